#include "protocol/message.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ATTACHMENTS = 4096, MOST_FILES = 1024 };

Status message_init(Message *message)
{
    *message = (Message){.json = json_object()};
    return message->json ? STATUS_OK : json_out_of_memory();
}

void message_release(Message *message)
{
    for (int i = 0; i < message->attachment_count; i++) {
        Attachment *attachment = &message->attachments[i];
        array_release(&attachment->array);
        for (int file = 0; file < attachment->file_count; file++)
            buffer_release(attachment->files[file].content);
        host_free(attachment->files);
    }
    host_free(message->attachments);
    json_decref(message->json);
    *message = (Message){0};
}

/* A stand-in is a string that begins with NUL, which the parser never lets through. */
static Status new_attachment(Message *message, json_t **value)
{
    if (message->attachment_count == MOST_ATTACHMENTS)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "a message holds at most %d arrays and files", MOST_ATTACHMENTS);
    TRY(host_resize((size_t)(message->attachment_count + 1) * sizeof(Attachment), &message->attachments));
    char text[16] = "";
    int length = snprintf(text + 1, sizeof text - 1, "%d", message->attachment_count);
    *value = json_stringn_nocheck(text, (size_t)length + 1);
    if (!*value)
        return json_out_of_memory();
    message->attachments[message->attachment_count++] = (Attachment){0};
    return STATUS_OK;
}

const Attachment *message_attachment(const Message *message, const json_t *value)
{
    const char *text = json_string_value(value);
    if (!text || text[0] != '\0' || json_string_length(value) == 0)
        return NULL;
    long index = strtol(text + 1, NULL, 10);
    return index >= 0 && index < message->attachment_count ? &message->attachments[index] : NULL;
}

const Attachment *message_files(const Message *message, const json_t *value)
{
    const Attachment *attachment =
        message_attachment(message, json_is_object(value) ? json_object_get(value, "file") : value);
    return attachment && attachment->files ? attachment : NULL;
}

/* The value of a key. Files become an object, to which their options can be added. */
static json_t *open_value(Message *message, json_t *parent, const char *key, size_t length)
{
    json_t *value = json_object_getn(parent, key, length);
    if (json_is_string(value) && message_files(message, value))
        json_object_setn_new_nocheck(parent, key, length, json_pack("{sO}", "file", value));
    return json_object_getn(parent, key, length);
}

Status message_attach(Message *message, const Array *array, json_t **value)
{
    TRY(new_attachment(message, value));
    message->attachments[message->attachment_count - 1].array = array_share(array);
    return STATUS_OK;
}

/* Finds the object that holds the path's last step, and that step. */
static Status walk(Message *message, const char *path, json_t **parent, const char **key)
{
    json_t *valid = json_string(path);
    json_decref(valid);
    TRY(json_check_memory());
    if (!valid)
        return INVALID("a field's name is not UTF-8");
    *parent = message->json;
    *key = path;
    int depth = 1;
    for (const char *dot; (dot = strchr(*key, '.')); *key = dot + 1) {
        size_t length = (size_t)(dot - *key);
        json_t *child = open_value(message, *parent, *key, length);
        if (++depth > JSON_MOST_DEPTH)
            return INVALID_FIELD(path, "nests more than %d deep", JSON_MOST_DEPTH);
        if (child && !json_is_object(child))
            return INVALID_FIELD(path, "is given twice: whole, and in parts");
        if (!child && json_object_setn_new_nocheck(*parent, *key, length, child = json_object()) != 0)
            return json_out_of_memory();
        *parent = child;
    }
    return STATUS_OK;
}

Status message_set(Message *message, const char *path, json_t *value)
{
    json_t *parent;
    const char *key;
    Status status = walk(message, path, &parent, &key);
    json_t *present = status == STATUS_OK ? open_value(message, parent, key, strlen(key)) : NULL;
    if (json_is_object(present) && json_is_object(value)) /* `at.values` may come before `at` */
        status = json_object_update_missing(present, value) == 0 ? STATUS_OK : json_out_of_memory();
    else if (present && !json_is_null(present))
        status = INVALID_FIELD(path, "is given twice");
    else if (status == STATUS_OK && json_object_set(parent, key, value) != 0)
        status = json_out_of_memory();
    json_decref(value);
    return status;
}

Status message_set_array(Message *message, const char *path, const Array *array)
{
    json_t *value;
    TRY(message_attach(message, array, &value));
    return message_set(message, path, value);
}

Status message_add_file(Message *message, const char *path, const File *file)
{
    json_t *parent, *value;
    const char *key;
    TRY(walk(message, path, &parent, &key));
    Attachment *attachment = (Attachment *)message_files(message, json_object_get(parent, key));
    if (!attachment) {
        TRY(new_attachment(message, &value));
        if (json_is_object(json_object_get(parent, key)) && !(value = json_pack("{so}", "file", value)))
            return json_out_of_memory();
        TRY(message_set(message, path, value));
        attachment = &message->attachments[message->attachment_count - 1];
    }
    if (attachment->file_count == MOST_FILES)
        return INVALID_FIELD(path, "has more than %d files", MOST_FILES);
    TRY(host_resize((size_t)(attachment->file_count + 1) * sizeof(File), &attachment->files));
    attachment->files[attachment->file_count++] = *file;
    buffer_retain(file->content);
    return STATUS_OK;
}

/* Lists are read into an array whose shape their first entries gave. Until it has a buffer, only their lengths are
 * checked. */
static Status read_list(const json_t *value, const Array *array, int axis, int64_t *next)
{
    if (axis < array->rank) {
        if (!json_is_array(value) || (int64_t)json_array_size(value) != array->shape[axis])
            return INVALID("the lists are ragged near entry %s: the first ones have the shape %s",
                           array_count(array) ? array_position_text(array, *next).text : "[0]",
                           array_shape_text(array).text);
        if (!array->buffer && axis + 1 == array->rank) {
            *next += array->shape[axis];
            return STATUS_OK;
        }
        for (size_t i = 0; i < json_array_size(value); i++)
            TRY(read_list(json_array_get(value, i), array, axis + 1, next));
    } else if (array->dtype == DTYPE_BOOL && json_is_boolean(value)) {
        ((uint8_t *)array_data(array))[(*next)++] = json_is_true(value);
    } else if (array->dtype == DTYPE_F64 && (json_is_number(value) || json_is_null(value))) {
        ((double *)array_data(array))[(*next)++] = json_is_null(value) ? NAN : json_number_value(value);
    } else {
        return INVALID("entry %s must be %s", array_position_text(array, *next).text,
                       array->dtype == DTYPE_BOOL ? "true or false, as the first is" : "a number, or null for NaN");
    }
    return STATUS_OK;
}

Status message_array(const Message *message, const json_t *value, Array *array)
{
    const Attachment *attachment = message_attachment(message, value);
    if (attachment && !attachment->files) {
        *array = array_share(&attachment->array);
        return STATUS_OK;
    }
    if (json_is_string(value) || json_is_object(value))
        return INVALID("must be an array of numbers");
    Array read = {0};
    const json_t *first = value;
    for (; json_is_array(first); first = json_array_get(first, 0)) {
        if (read.rank == ARRAY_MAX_RANK)
            return INVALID("has more than %d axes", ARRAY_MAX_RANK);
        read.shape[read.rank++] = (int64_t)json_array_size(first);
    }
    read.dtype = json_is_boolean(first) ? DTYPE_BOOL : DTYPE_F64;
    if (read.rank > 1) /* a long first row must not claim memory for all the others */
        TRY(read_list(value, &read, 0, &(int64_t){0}));
    TRY(array_allocate(&read));
    Status status = read_list(value, &read, 0, &(int64_t){0});
    if (status != STATUS_OK)
        array_release(&read);
    *array = read;
    return status;
}
