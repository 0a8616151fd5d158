#include "protocol/json_text.h"

#include "protocol/number_text.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_EMPTY_LISTS = 1 << 22 };

/* Floats keep a point, so that a reader that tells them from integers sees one type. */
static void write_real(Writer *out, Dtype dtype, double value)
{
    if (!isfinite(value)) {
        writer_text(out, "null");
        return;
    }
    size_t start = out->size;
    if (dtype == DTYPE_F32)
        write_float(out, (float)value);
    else
        write_double(out, value);
    if (out->status == STATUS_OK && !memchr(out->data + start, '.', out->size - start) &&
        !memchr(out->data + start, 'e', out->size - start))
        writer_text(out, ".0");
}

void json_text_write_number(Writer *out, Dtype dtype, const void *data, int64_t index)
{
    if (dtype_is_float(dtype))
        write_real(out, dtype, dtype_load(dtype, data, index));
    else
        write_element(out, dtype, data, index);
}

static void write_list(Writer *out, const Array *array, int axis, int64_t *next)
{
    if (axis < array->rank) {
        writer_text(out, "[");
        for (int64_t i = 0; i < array->shape[axis] && out->status == STATUS_OK; i++) {
            if (i)
                writer_text(out, ",");
            write_list(out, array, axis + 1, next);
        }
        writer_text(out, "]");
    } else if (array->dtype == DTYPE_BOOL) {
        writer_text(out, array_get(array, (*next)++) != 0 ? "true" : "false");
    } else {
        json_text_write_number(out, array->dtype, array_data(array), (*next)++);
    }
}

/* An array of no bytes, such as one of the shape [10^12, 0], may still be any number of brackets. */
static void write_array(Writer *out, const Array *array)
{
    double lists = 1;
    for (int axis = 0; axis < array->rank && array->shape[axis] > 0; axis++)
        lists *= (double)array->shape[axis];
    if (array_count(array) > 0 || lists <= MOST_EMPTY_LISTS)
        write_list(out, array, 0, &(int64_t){0});
    else if (out->status == STATUS_OK)
        out->status = FAIL(STATUS_RESOURCE_EXHAUSTED,
                           "an array of the shape %s is too many empty lists for JSON; ask for safetensors",
                           array_shape_text(array).text);
}

static int append_text(const char *text, size_t size, void *out)
{
    writer_bytes(out, text, size);
    return 0;
}

static void write_atom(Writer *out, const json_t *value, int flags)
{
    size_t options = JSON_ENCODE_ANY | (flags & JSON_TEXT_ASCII ? JSON_ENSURE_ASCII : 0);
    if (json_dump_callback(value, append_text, out, options) != 0 && out->status == STATUS_OK)
        out->status = FAIL(STATUS_RESOURCE_EXHAUSTED, "no host memory is left for JSON; raise --host-memory");
}

void json_text_write_key(Writer *out, const char *key, int flags)
{
    if (key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789_.")] == '\0') { /* most are, and need no escapes */
        writer_text(out, "\"");
        writer_text(out, key);
        writer_text(out, "\":");
        return;
    }
    json_t *name = json_string_nocheck(key);
    write_atom(out, name, flags);
    writer_text(out, ":");
    json_decref(name);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void write_object(Writer *out, const Message *message, json_t *object, int flags)
{
    const char **keys, *key;
    json_t *member;
    size_t count = 0;
    if (out->status != STATUS_OK || (out->status = host_alloc(json_object_size(object) * sizeof *keys, &keys)))
        return;
    json_object_foreach (object, key, member)
        keys[count++] = key;
    if (flags & JSON_TEXT_SORTED)
        qsort(keys, count, sizeof *keys, compare_keys);
    writer_text(out, "{");
    for (size_t i = 0; i < count; i++) {
        writer_text(out, i ? "," : "");
        json_text_write_key(out, keys[i], flags);
        json_text_write(out, message, json_object_get(object, keys[i]), flags);
    }
    writer_text(out, "}");
    host_free(keys);
}

void json_text_write(Writer *out, const Message *message, const json_t *value, int flags)
{
    const Attachment *attachment = message ? message_attachment(message, value) : NULL;
    if (attachment) {
        write_array(out, &attachment->array);
    } else if (json_is_object(value)) {
        write_object(out, message, (json_t *)value, flags);
    } else if (json_is_array(value)) {
        writer_text(out, "[");
        for (size_t i = 0; i < json_array_size(value) && out->status == STATUS_OK; i++) {
            writer_text(out, i ? "," : "");
            json_text_write(out, message, json_array_get(value, i), flags);
        }
        writer_text(out, "]");
    } else if (json_is_real(value)) {
        write_real(out, DTYPE_F64, json_real_value(value));
    } else if (json_is_integer(value)) {
        write_integer(out, json_integer_value(value));
    } else {
        write_atom(out, value, flags);
    }
}

Status json_text_encode(const Message *message, Pieces *pieces)
{
    Writer out = {0};
    json_text_write(&out, message, message->json, 0);
    writer_text(&out, "\n");
    Buffer *text;
    TRY(writer_finish(&out, &text));
    return pieces_add(pieces, text);
}

Status json_text_decode(const Buffer *body, Message *message)
{
    if (body->size == 0)
        return message_init(message);
    TRY(json_parse(body->data, body->size, &message->json));
    return json_is_object(message->json) ? STATUS_OK : INVALID("the JSON must be an object: {\"field\": value, ...}");
}
