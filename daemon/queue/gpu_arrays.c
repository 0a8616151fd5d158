#include "daemon/queue/gpu_arrays.h"

#include "daemon/engine/cache.h"
#include "daemon/system/config.h"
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

typedef struct {
    Job *job;
    const Method *method;
    Message *message;
    size_t bytes; /* so far, which count against --max-body */
} Taking;

static Status take_array(Taking *taking, Buffer *memory, size_t front, const char *path, const json_t *entry)
{
    Array array = {0};
    TRY(safetensors_read_layout(entry, &array));
    size_t offset = (size_t)json_integer_value(json_object_get(entry, "offset")), size = array_bytes(&array);
    if (size == 0 || offset > front || size > front - offset)
        return INVALID("%s is empty, or lies beyond the %zu bytes of its memory", path, front);
    if ((taking->bytes += size) > config.max_body)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the arrays are larger than the %s of --max-body",
                    size_text(config.max_body).text);
    TRY(cache_borrow(taking->job->cache, memory, offset, &array));
    Status status = may_stay_on_device(taking->method, path, &array) ? STATUS_OK : buffer_fetch(array.buffer);
    if (status == STATUS_OK)
        status = message_set_array(taking->message, path, &array);
    array_release(&array);
    return status;
}

/* They lie in the first `front` bytes of the memory. */
static Status take_arrays(Taking *taking, Buffer *memory, size_t front, json_t *arrays)
{
    if (json_is_true(json_object_get(taking->message->json, "background")))
        return FAIL(STATUS_UNIMPLEMENTED, "a background job cannot take arrays straight to the GPU; send the bytes");
    const char *path;
    json_t *entry;
    json_object_foreach (arrays, path, entry)
        TRY(take_array(taking, memory, front, path, entry));
    return STATUS_OK;
}

static Status take_gpu_memory(Handover *handover, Taking *taking)
{
    json_int_t id, size, output = -1, position = -1;
    json_t *arrays;
    if (json_unpack(handover->gpu, "{sI sI so s?I s?I}", "id", &id, "bytes", &size, "arrays", &arrays, "output",
                    &output, "descriptor", &position) != 0 ||
        size <= 0)
        return INVALID("`gpu` must have an `id`, its `bytes` and its `arrays`");
    int descriptor = position < 0 ? -1 : handover->descriptors[position].number;
    TRY(mappings_get_gpu(&handover->mappings, taking->job->device, descriptor, (uint64_t)id, (size_t)size,
                         &handover->gpu_memory));
    if (output >= 0) {
        size_t first = outlet_aligned((size_t)output); /* kernels write whole vectors */
        handover->outlet = (Outlet){handover->gpu_memory, first, first, taking->job->cache};
        handover->outlet_position = (int)position;
    }
    return take_arrays(taking, handover->gpu_memory, (size_t)size, arrays);
}

static Status take_uploads(Handover *handover, Taking *taking)
{
    json_int_t position, size;
    json_t *arrays;
    if (json_unpack(handover->uploads, "{sI sI so}", "descriptor", &position, "bytes", &size, "arrays", &arrays) != 0 ||
        position < 0 || position >= handover->count)
        return INVALID("`uploads` must have a `descriptor`, its `bytes` and its `arrays`");
    const Handed *handed = &handover->descriptors[position];
    if (!handed->memory || handed->is_output || size <= 0 || (size_t)size > handed->memory->size)
        return INVALID("`uploads` must lie in sealed memory that has so many `bytes`, and is no output");
    mappings_pin(handover->mappings, taking->job->device, handed->memory, (size_t)size);
    return take_arrays(taking, handed->memory, (size_t)size, arrays);
}

Status gpu_arrays_take(Handover *handover, Job *job, const Method *method, Message *message)
{
    Taking taking = {job, method, message, handover->gap_bytes};
    if (handover->gpu)
        TRY_FIELD(HANDOVER_FIELD, take_gpu_memory(handover, &taking));
    if (handover->uploads)
        TRY_FIELD(HANDOVER_FIELD, take_uploads(handover, &taking));
    return STATUS_OK;
}

bool gpu_arrays_are_only_sites(const Handover *handover)
{
    const json_t *arrays = json_object_get(handover->gpu, "arrays");
    const char *dtype = json_string_value(json_object_get(json_object_get(arrays, "at"), "dtype"));
    return handover->count == 0 && json_object_size(arrays) == 1 && dtype && dtype[0] == 'F';
}
