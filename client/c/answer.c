#include "client/c/internal.h"
#include "protocol/json_text.h"
#include "protocol/safetensors.h"

#include <math.h>
#include <stdlib.h>

Status answer_decode(Buffer *content, bool is_safetensors, const char *summary, geomd_answer **made)
{
    geomd_answer *answer;
    Status status = host_alloc_zeroed(sizeof *answer, &answer);
    if (status != STATUS_OK) {
        buffer_release(content);
        return status;
    }
    answer->content = content;
    if (summary)
        status = json_text_decode(&(Buffer){.data = (uint8_t *)summary, .size = strlen(summary)}, &answer->message);
    else
        status = is_safetensors ? safetensors_decode(content, SIZE_MAX, &answer->message)
                                : json_text_decode(content, &answer->message);
    if (status != STATUS_OK) {
        geomd_answer_free(answer);
        return FAIL(STATUS_INTERNAL, "what came back is not an answer of geomd's: %s", error_last()->message);
    }
    *made = answer;
    return STATUS_OK;
}

void geomd_answer_free(geomd_answer *answer)
{
    if (!answer)
        return;
    message_release(&answer->message);
    buffer_release(answer->content);
    arena_release(&answer->texts);
    host_free(answer);
}

static Status find(const geomd_answer *answer, const char *path, const json_t **found)
{
    if (!answer || !path)
        return INVALID("there is no answer, or no path, to look in");
    *found = answer->message.json;
    for (const char *step = path; *step && *found;) {
        size_t length = strcspn(step, ".");
        bool is_position = json_is_array(*found) && strspn(step, "0123456789") == length;
        *found = is_position ? json_array_get(*found, strtoul(step, NULL, 10)) : json_object_getn(*found, step, length);
        step += length + (step[length] == '.');
    }
    return *found ? STATUS_OK : FAIL(STATUS_NOT_FOUND, "the answer has no %s", path);
}

static Status get_array(const geomd_answer *answer, const char *path, geomd_array *array)
{
    const json_t *value;
    TRY(find(answer, path, &value));
    const Attachment *attachment = message_attachment(&answer->message, value);
    if (!attachment)
        return INVALID("%s is not an array; geomd_get_json gives it", path);
    if (array->size < SIZE_THROUGH(geomd_array, data))
        return INVALID("a geomd_array must start as GEOMD_ARRAY_INIT");
    const Array *found = &attachment->array;
    geomd_array whole = {array->size,  (geomd_dtype)found->dtype, found->rank,
                         found->shape, array_count(found),        array_data(found)};
    memcpy(array, &whole, array->size < sizeof whole ? array->size : sizeof whole);
    return STATUS_OK;
}

geomd_code geomd_get_array(geomd_answer *answer, const char *path, geomd_array *array)
{
    return (geomd_code)get_array(answer, path, array);
}

static Status get_number(const geomd_answer *answer, const char *path, double *number)
{
    const json_t *value;
    TRY(find(answer, path, &value));
    *number = json_is_number(value) ? json_number_value(value)
              : json_is_null(value) ? NAN
                                    : (double)json_is_true(value);
    return json_is_number(value) || json_is_null(value) || json_is_boolean(value) ? STATUS_OK
                                                                                  : INVALID("%s is not a number", path);
}

geomd_code geomd_get_number(geomd_answer *answer, const char *path, double *number)
{
    return (geomd_code)get_number(answer, path, number);
}

static Status get_string(const geomd_answer *answer, const char *path, const char **text)
{
    const json_t *value;
    TRY(find(answer, path, &value));
    *text = json_string_value(value);
    return *text && !message_attachment(&answer->message, value) ? STATUS_OK : INVALID("%s is not a string", path);
}

geomd_code geomd_get_string(geomd_answer *answer, const char *path, const char **text)
{
    return (geomd_code)get_string(answer, path, text);
}

static Status get_json(geomd_answer *answer, const char *path, const char **json)
{
    const json_t *value;
    TRY(find(answer, path, &value));
    Writer *text;
    TRY(writer_new(&answer->texts, &text));
    json_text_write(text, &answer->message, value, 0);
    writer_bytes(text, "", 1);
    *json = (const char *)text->data;
    return text->status;
}

geomd_code geomd_get_json(geomd_answer *answer, const char *path, const char **json)
{
    return (geomd_code)get_json(answer, path, json);
}

const void *geomd_get_content(geomd_answer *answer, size_t *size)
{
    *size = answer ? answer->content->size : 0;
    return answer ? answer->content->data : NULL;
}

const char *geomd_get_file_name(geomd_answer *answer)
{
    return answer && answer->file_name[0] ? answer->file_name : NULL;
}

int geomd_was_written(geomd_answer *answer)
{
    return answer && answer->was_written;
}
