#include "protocol/safetensors.h"

#include "protocol/json_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH_BYTES = 8, HEADER_ALIGNMENT = 8, LONGEST_PATH = 1024 };

static const char *const dtype_codes[DTYPE_LIMIT] = {"",    "BOOL", "U8",  "I8",  "U16", "I16",
                                                     "U32", "I32",  "I64", "F32", "F64"};

Status safetensors_read_layout(const json_t *entry, Array *array)
{
    const char *code = json_string_value(json_object_get(entry, "dtype"));
    for (int dtype = DTYPE_BOOL; code && dtype < DTYPE_LIMIT; dtype++)
        if (strcmp(dtype_codes[dtype], code) == 0)
            array->dtype = (Dtype)dtype;
    if (array->dtype == DTYPE_NONE)
        return INVALID("the dtype %s is not supported; use BOOL, U8, I8, U16, I16, U32, I32, I64, F32 or F64",
                       code ? code : "(none)");
    const json_t *shape = json_object_get(entry, "shape");
    if (!json_is_array(shape) || json_array_size(shape) > ARRAY_MAX_RANK)
        return INVALID("the tensor's shape must list at most %d sizes", ARRAY_MAX_RANK);
    for (; array->rank < (int)json_array_size(shape); array->rank++) {
        const json_t *size = json_array_get(shape, (size_t)array->rank);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return INVALID("the tensor's shape must list whole numbers, 0 or more");
        array->shape[array->rank] = json_integer_value(size);
    }
    return STATUS_OK;
}

static int64_t data_offset(const json_t *entry, size_t which)
{
    const json_t *offset = json_array_get(json_object_get(entry, "data_offsets"), which);
    return json_is_integer(offset) ? json_integer_value(offset) : -1;
}

/* `unclaimed` keeps tensors from overlapping so much that copies of them outgrow the body. */
static Status read_tensor(Buffer *body, size_t data_start, const json_t *entry, size_t *unclaimed, Array *array)
{
    TRY(safetensors_read_layout(entry, array));
    int64_t begin = data_offset(entry, 0), end = data_offset(entry, 1);
    if (begin < 0 || end < begin || (size_t)(end - begin) != array_bytes(array))
        return INVALID("the tensor's data_offsets do not fit its shape %s and dtype", array_shape_text(array).text);
    if ((size_t)end > body->size - data_start)
        return INVALID("the data is cut off: the tensor ends at byte %" PRId64 " of %zu", end, body->size - data_start);
    if (array_bytes(array) > *unclaimed)
        return INVALID("the tensor overlaps another");
    *unclaimed -= array_bytes(array);
    return array_view(array, body, data_start + (size_t)begin);
}

static Status read_header(Buffer *body, size_t data_start, json_t *header, Message *message)
{
    if (!json_is_object(header))
        return INVALID("the safetensors header must be a JSON object");
    const json_t *text = json_object_get(json_object_get(header, "__metadata__"), "json");
    if (text && !json_is_string(text))
        return INVALID("__metadata__.json must be a string of JSON text");
    Buffer json = {.data = (uint8_t *)json_string_value(text), .size = json_string_length(text)};
    TRY(json_text_decode(&json, message));

    size_t unclaimed = body->size - data_start;
    const char *path;
    json_t *entry;
    json_object_foreach (header, path, entry) {
        if (strcmp(path, "__metadata__") == 0)
            continue;
        Array array = {0};
        TRY_FIELD(path, read_tensor(body, data_start, entry, &unclaimed, &array));
        Status status = message_set_array(message, path, &array);
        array_release(&array);
        TRY(status);
    }
    return STATUS_OK;
}

Status safetensors_decode(Buffer *body, size_t most_json, Message *message)
{
    uint64_t length = UINT64_MAX;
    if (body->size >= LENGTH_BYTES)
        memcpy(&length, body->data, LENGTH_BYTES);
    if (body->size < LENGTH_BYTES || length > body->size - LENGTH_BYTES)
        return INVALID("not safetensors, or cut off: the header does not fit in these %zu bytes", body->size);
    if (length > most_json)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the safetensors header is %s, more than the %s of --max-json",
                    size_text(length).text, size_text(most_json).text);
    json_t *header;
    Status status = json_parse(body->data + LENGTH_BYTES, length, &header);
    if (status != STATUS_OK) {
        error_prefix("the safetensors header");
        return status;
    }
    status = read_header(body, LENGTH_BYTES + length, header, message);
    json_decref(header);
    return status;
}

Status safetensors_measure(const uint8_t *data, size_t size, size_t *length)
{
    uint64_t header_bytes;
    *length = 0;
    if (size < LENGTH_BYTES || (memcpy(&header_bytes, data, LENGTH_BYTES), header_bytes > size - LENGTH_BYTES))
        return STATUS_OK;
    json_t *header, *entry;
    const char *path;
    TRY(json_parse(data + LENGTH_BYTES, header_bytes, &header));
    int64_t end = 0;
    json_object_foreach (header, path, entry)
        end = data_offset(entry, 1) > end ? data_offset(entry, 1) : end;
    json_decref(header);
    *length = LENGTH_BYTES + header_bytes + (size_t)end;
    return STATUS_OK;
}

typedef struct {
    json_t *path;
    const Array *array;
    int order;
} Tensor;

typedef struct {
    const Message *message;
    Tensor *tensors;
    int count;
} Gathering;

/* A copy of `object` without its tensors, which are gathered instead. */
static json_t *gather(Gathering *gathering, json_t *object, const char *prefix)
{
    json_t *plain = json_object(), *value;
    const char *key;
    json_object_foreach (object, key, value) {
        char path[LONGEST_PATH];
        snprintf(path, sizeof path, "%s%s%s", prefix, *prefix ? "." : "", key);
        const Attachment *attachment = message_attachment(gathering->message, value);
        if (attachment && gathering->count < gathering->message->attachment_count) {
            gathering->tensors[gathering->count] = (Tensor){json_string(path), &attachment->array, gathering->count};
            gathering->count++;
        } else {
            json_object_set_new_nocheck(plain, key,
                                        json_is_object(value) ? gather(gathering, value, path) : json_incref(value));
        }
    }
    return plain;
}

/* The widest types come first, which aligns every tensor without gaps. */
static int compare_placement(const void *first, const void *second)
{
    const Tensor *a = first, *b = second;
    int wider = dtype_size(b->array->dtype) - dtype_size(a->array->dtype);
    return wider ? wider : a->order - b->order;
}

static int compare_paths(const void *first, const void *second)
{
    return strcmp(json_string_value(((const Tensor *)first)->path), json_string_value(((const Tensor *)second)->path));
}

static void write_entry(Writer *out, const Gathering *gathering, const Tensor *tensor)
{
    size_t begin = 0;
    for (int i = 0; i < gathering->count; i++)
        if (compare_placement(&gathering->tensors[i], tensor) < 0)
            begin += array_bytes(gathering->tensors[i].array);
    writer_text(out, ",");
    json_text_write(out, NULL, tensor->path, 0);
    writer_printf(out, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}", dtype_codes[tensor->array->dtype],
                  array_shape_text(tensor->array).text, begin, begin + array_bytes(tensor->array));
}

static Status write_header(const Gathering *gathering, const json_t *plain, int flags, Buffer **header)
{
    Writer text = {0}, out = {0};
    json_text_write(&text, gathering->message, plain, flags);
    out.status = text.status;
    json_t *quoted = text.status == STATUS_OK ? json_stringn_nocheck((char *)text.data, text.size) : NULL;
    writer_discard(&text);

    WRITER_PUT(&out, uint64_t, 0);
    writer_text(&out, "{\"__metadata__\":{\"json\":");
    json_text_write(&out, NULL, quoted, 0);
    json_decref(quoted);
    writer_text(&out, "}");
    for (int i = 0; i < gathering->count; i++)
        write_entry(&out, gathering, &gathering->tensors[i]);
    writer_text(&out, "}");
    writer_bytes(&out, "        ", -out.size % HEADER_ALIGNMENT);
    if (out.status == STATUS_OK)
        memcpy(out.data, &(uint64_t){out.size - LENGTH_BYTES}, LENGTH_BYTES);
    return writer_finish(&out, header);
}

static Status write_pieces(Gathering *gathering, const json_t *plain, int flags, Pieces *pieces)
{
    TRY(json_check_memory());
    if (flags & JSON_TEXT_SORTED) {
        qsort(gathering->tensors, (size_t)gathering->count, sizeof(Tensor), compare_paths);
        for (int i = 0; i < gathering->count; i++)
            gathering->tensors[i].order = i;
    }
    Buffer *header;
    TRY(write_header(gathering, plain, flags, &header));
    TRY(pieces_add(pieces, header));
    qsort(gathering->tensors, (size_t)gathering->count, sizeof(Tensor), compare_placement);
    for (int i = 0; i < gathering->count; i++)
        if (gathering->tensors[i].array->buffer->size)
            TRY(pieces_add(pieces, buffer_retain(gathering->tensors[i].array->buffer)));
    return STATUS_OK;
}

Status safetensors_encode(const Message *message, int flags, Pieces *pieces)
{
    Gathering gathering = {.message = message};
    TRY(host_alloc((size_t)message->attachment_count * sizeof(Tensor), &gathering.tensors));
    json_t *plain = gather(&gathering, message->json, "");
    Status status = write_pieces(&gathering, plain, flags, pieces);
    json_decref(plain);
    for (int i = 0; i < gathering.count; i++)
        json_decref(gathering.tensors[i].path);
    host_free(gathering.tensors);
    return status;
}
