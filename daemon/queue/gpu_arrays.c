#include "daemon/queue/gpu_arrays.h"

#include "daemon/engine/cache.h"
#include "protocol/safetensors.h"

#include <stdio.h>

/* Points and cells, in floats, are read only by methods. A request's other arrays are checked on the host. */
static bool may_stay_on_device(const Method *method, const char *path, const Array *array)
{
    char name[64];
    const char *member = path + strcspn(path, ".");
    snprintf(name, sizeof name, "%.*s", (int)(member - path), path);
    const Field *field = method_field(method, name);
    return field && (field->type == FIELD_OBJECT || field->type == FIELD_SITES) && dtype_is_float(array->dtype) &&
           (!*member || strcmp(member, ".points") == 0 || strcmp(member, ".values") == 0);
}

static Status take_array(const Buffer *memory, Job *job, const Method *method, const char *path, const json_t *entry,
                         Message *message)
{
    Array array = {0};
    TRY(safetensors_read_layout(entry, &array));
    size_t offset = (size_t)json_integer_value(json_object_get(entry, "offset")), size = array_bytes(&array);
    if (size == 0 || offset > memory->size || size > memory->size - offset)
        return INVALID("%s is empty, or lies beyond the %zu bytes of GPU memory", path, memory->size);
    if (size > job->device->budget / 4)
        return FAIL(STATUS_UNIMPLEMENTED, "%s takes over a quarter of --device-memory; send the bytes", path);
    TRY(cache_import(job->cache, memory->data + offset, &array));
    Status status = may_stay_on_device(method, path, &array) ? STATUS_OK : buffer_fetch(array.buffer);
    if (status == STATUS_OK)
        status = message_set_array(message, path, &array);
    array_release(&array);
    return status;
}

static Status take_arrays(Handover *handover, Job *job, const Method *method, Message *message)
{
    json_int_t id, size, output = -1;
    json_t *arrays, *entry;
    if (json_unpack(handover->gpu, "{sI sI so s?I}", "id", &id, "bytes", &size, "arrays", &arrays, "output", &output) !=
            0 ||
        size <= 0)
        return INVALID("`gpu` must have a `descriptor`, an `id`, its `bytes` and its `arrays`");
    if (json_is_true(json_object_get(message->json, "background")))
        return FAIL(STATUS_UNIMPLEMENTED, "a background job cannot take GPU memory; send the bytes");
    Handed *handed = handover->descriptors;
    while (!handed->is_gpu)
        handed++;
    TRY(mappings_get_gpu(&handover->mappings, job->device, handed->number, (uint64_t)id, (size_t)size,
                         &handed->memory));
    const char *path;
    json_object_foreach (arrays, path, entry)
        TRY(take_array(handed->memory, job, method, path, entry, message));
    if (output >= 0)
        handover->outlet = (Outlet){handed->memory, (size_t)output, job->cache};
    return STATUS_OK;
}

Status gpu_arrays_take(Handover *handover, Job *job, const Method *method, Message *message)
{
    if (handover->gpu)
        TRY_FIELD(HANDOVER_FIELD, take_arrays(handover, job, method, message));
    return STATUS_OK;
}
