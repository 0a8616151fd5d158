#include "protocol/text_field.h"

#include "common/interruption.h"
#include "protocol/json_tree.h"
#include "protocol/text.h"

#include <string.h>

/* Known by its `release`. */
typedef struct {
    Buffer buffer;
    json_t *strings;
    size_t mean_bytes; /* of an entry as JSON, rounded up; 0 until it is asked for */
    int32_t indices[];
} TextBuffer;

static void release_strings(Buffer *buffer)
{
    json_decref(((TextBuffer *)buffer)->strings);
}

static TextBuffer *text_buffer(const Array *array)
{
    Buffer *whole = array->buffer;
    while (whole && whole->parent)
        whole = whole->parent;
    return whole && whole->release == release_strings ? (TextBuffer *)whole : NULL;
}

json_t *text_field_strings(const Array *array)
{
    const TextBuffer *text = text_buffer(array);
    return text ? text->strings : NULL;
}

size_t text_field_bytes(const Array *array)
{
    TextBuffer *text = text_buffer(array);
    size_t count = text ? (size_t)array_count(array) : 0;
    size_t mean = count ? __atomic_load_n(&text->mean_bytes, __ATOMIC_RELAXED) : 0, sum = 0;
    if (count && !mean) {
        for (size_t i = 0; i < count; i++)
            sum += json_string_length(text_field_get(array, (int64_t)i)) + strlen("\"\",");
        mean = (sum + count - 1) / count;
        __atomic_store_n(&text->mean_bytes, mean, __ATOMIC_RELAXED);
    }
    return count * mean;
}

json_t *text_field_get(const Array *array, int64_t index)
{
    json_t *string = json_array_get(text_field_strings(array), (size_t)((const int32_t *)array_data(array))[index]);
    return string ? string : json_null();
}

Status text_field_allocate(json_t *strings, int64_t count, Array *array)
{
    *array = ARRAY_OF(DTYPE_I32, count);
    TextBuffer *made;
    TRY(host_alloc(sizeof *made + array_bytes(array), &made));
    made->buffer = (Buffer){(uint8_t *)made->indices, array_bytes(array), .references = 1, .release = release_strings};
    made->strings = json_incref(strings);
    made->mean_bytes = 0;
    array->buffer = &made->buffer;
    return STATUS_OK;
}

Status dictionary_new(Arena *arena, Dictionary *dictionary)
{
    TRY(json_defer(arena, dictionary->strings = json_array()));
    return json_defer(arena, dictionary->indices = json_object());
}

Status dictionary_index(const Dictionary *dictionary, const char *text, size_t length, int32_t *index)
{
    TRY(interruption_check());
    length = strnlen(text, length); /* in a message, a string with a NUL stands for an array */
    const json_t *known = json_object_getn(dictionary->indices, text, length);
    *index = (int32_t)(known ? (size_t)json_integer_value(known) : json_array_size(dictionary->strings));
    if (known)
        return STATUS_OK;
    if (json_array_append_new(dictionary->strings, text_to_json(text, length)) != 0 ||
        json_object_setn_new_nocheck(dictionary->indices, text, length, json_integer(*index)) != 0)
        return json_out_of_memory();
    return json_check_memory();
}

bool json_is_text_list(const json_t *value)
{
    size_t first = 0;
    while (json_is_null(json_array_get(value, first)))
        first++;
    return json_is_string(json_array_get(value, first));
}

static Status index_list(Arena *arena, const json_t *list, Array *array)
{
    Dictionary dictionary;
    TRY(dictionary_new(arena, &dictionary));
    TRY(text_field_allocate(dictionary.strings, (int64_t)json_array_size(list), array));
    TRY(buffer_defer(arena, array->buffer));
    int32_t *indices = array_data(array);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        indices[i] = -1;
        if (json_is_string(entry))
            TRY(dictionary_index(&dictionary, json_string_value(entry), json_string_length(entry), &indices[i]));
        else if (!json_is_null(entry))
            return INVALID("entry [%zu] must be a string, as the first is, or null", i);
    }
    buffer_retain(array->buffer);
    return STATUS_OK;
}

Status text_field_from_json(const json_t *list, Array *array)
{
    Arena arena = {0};
    Status status = index_list(&arena, list, array);
    arena_release(&arena);
    return status;
}

json_t *text_field_to_json(const Array *array)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < array->shape[0]; i++)
        json_array_append(list, text_field_get(array, i));
    return list;
}
