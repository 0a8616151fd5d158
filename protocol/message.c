#include "protocol/message.h"

#include "protocol/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ATTACHMENTS = 4096, MOST_FILES = 64 };

static _Thread_local Error json_memory_error;

/* jansson's lexer aborts after a failed allocation. So the budget is overdrawn, and the failure noted for the reader.
 */
static void *json_allocate(size_t bytes)
{
    void *memory;
    if (host_alloc(bytes, &memory) == STATUS_OK)
        return memory;
    json_memory_error = *error_last();
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    Status status = host_alloc(bytes, &memory);
    host_set_policy(policy);
    return status == STATUS_OK ? memory : NULL;
}

void json_use_host_memory(void)
{
    json_set_alloc_funcs(json_allocate, host_free);
    json_object_seed(0);
}

Status json_check_memory(void)
{
    Status status = json_memory_error.code == STATUS_OK ? STATUS_OK : error_raise(&json_memory_error);
    json_memory_error.code = STATUS_OK;
    return status;
}

static Status out_of_memory(void)
{
    TRY(json_check_memory());
    return FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for JSON");
}

static Status check_depth(const char *text, size_t length)
{
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else if (text[i] == ']' || text[i] == '}')
            depth--;
        else if ((text[i] == '[' || text[i] == '{') && ++depth > JSON_MOST_DEPTH)
            return INVALID("the JSON nests more than %d deep, at byte %zu", JSON_MOST_DEPTH, i);
    }
    return STATUS_OK;
}

typedef struct {
    const char *at;
    size_t left;
} Feed;

/* The text ends early once memory has run out. */
static size_t feed_parser(void *block, size_t room, void *context)
{
    Feed *feed = context;
    size_t size = json_memory_error.code != STATUS_OK ? 0 : room < feed->left ? room : feed->left;
    if (size == 0)
        return 0;
    memcpy(block, feed->at, size);
    *feed = (Feed){feed->at + size, feed->left - size};
    return size;
}

Status json_parse(const void *text, size_t length, json_t **value)
{
    const char *start = text;
    if (length >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0) {
        start += 3;
        length -= 3;
    }
    if (length >= 2 && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0))
        return INVALID("the JSON is UTF-16; save it as UTF-8");
    TRY(check_depth(start, length));
    json_error_t error;
    size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES;
    *value = json_load_callback(feed_parser, &(Feed){start, length}, flags, &error);
    if (!*value && json_error_code(&error) == json_error_numeric_overflow) /* JavaScript writes 1e20 in full */
        *value = json_load_callback(feed_parser, &(Feed){start, length}, flags | JSON_DECODE_INT_AS_REAL, &error);
    Status status = json_check_memory();
    if (status != STATUS_OK) {
        json_decref(*value);
        *value = NULL;
        return status;
    }
    if (!*value)
        return INVALID("not valid JSON at line %d, column %d: %s%s", error.line, error.column, error.text,
                       strstr(error.text, "'NaN'") ? " (write NaN as null)" : "");
    return STATUS_OK;
}

json_t *json_number_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

Status message_init(Message *message)
{
    *message = (Message){.json = json_object()};
    return message->json ? STATUS_OK : out_of_memory();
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
        return out_of_memory();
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
        json_t *child = json_object_getn(*parent, *key, length);
        if (++depth > JSON_MOST_DEPTH)
            return INVALID_FIELD(path, "nests more than %d deep", JSON_MOST_DEPTH);
        if (child && !json_is_object(child))
            return INVALID_FIELD(path, "is given twice: whole, and in parts");
        if (!child && json_object_setn_new_nocheck(*parent, *key, length, child = json_object()) != 0)
            return out_of_memory();
        *parent = child;
    }
    return STATUS_OK;
}

Status message_set(Message *message, const char *path, json_t *value)
{
    json_t *parent;
    const char *key;
    Status status = walk(message, path, &parent, &key);
    json_t *present = status == STATUS_OK ? json_object_get(parent, key) : NULL;
    if (json_is_object(present) && json_is_object(value)) /* `at.values` may come before `at` */
        status = json_object_update_missing(present, value) == 0 ? STATUS_OK : out_of_memory();
    else if (present && !json_is_null(present))
        status = INVALID_FIELD(path, "is given twice");
    else if (status == STATUS_OK && json_object_set(parent, key, value) != 0)
        status = out_of_memory();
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
    Attachment *attachment = (Attachment *)message_attachment(message, json_object_get(parent, key));
    if (!attachment || !attachment->files) {
        TRY(new_attachment(message, &value));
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

Status pieces_add(Pieces *pieces, Buffer *piece)
{
    Status status = host_resize((size_t)(pieces->count + 1) * sizeof *pieces->pieces, &pieces->pieces);
    if (status != STATUS_OK) {
        buffer_release(piece);
        return status;
    }
    pieces->pieces[pieces->count++] = piece;
    pieces->size += piece->size;
    return STATUS_OK;
}

void pieces_release(Pieces *pieces)
{
    for (int i = 0; i < pieces->count; i++)
        buffer_release(pieces->pieces[i]);
    host_free(pieces->pieces);
    *pieces = (Pieces){0};
}
