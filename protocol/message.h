/* A request or an answer, whichever way it crosses the wire: a JSON tree in which some values stand for arrays or
 * files that are held beside it. */
#pragma once

#include "common/array.h"
#include "protocol/file.h"

#include <jansson.h>

enum { JSON_MOST_DEPTH = 32 };

typedef struct {
    Array array; /* a tensor, or else */
    File *files; /* the files of one field */
    int file_count;
} Attachment;

/* Starts as {0}. */
typedef struct {
    json_t *json;
    Attachment *attachments;
    int attachment_count;
} Message;

/* An encoded message. Arrays are pieces of their own, so nothing is copied. Starts as {0}. */
typedef struct {
    Buffer **pieces;
    int count;
    size_t size;
} Pieces;

Status message_init(Message *message); /* an empty JSON object */
void message_release(Message *message);

/* Makes jansson's memory count against the host budget. Call it before any JSON exists. */
void json_use_host_memory(void);

/* Trees are built unchecked, and this is called at the end. It reports whether JSON has outgrown the budget on this
 * thread since the last call. */
Status json_check_memory(void);

/* Parses JSON text of any type. The caller releases `*value`. */
Status json_parse(const void *text, size_t length, json_t **value);

/* A JSON number, or null if it is not finite. */
json_t *json_number_or_null(double value);

/* Each sets the value at a dotted path, making objects on the way, and refuses a path that is taken. */
Status message_set(Message *message, const char *path, json_t *value); /* takes over `value`, even on failure */
Status message_set_array(Message *message, const char *path, const Array *array);
Status message_add_file(Message *message, const char *path, const File *file); /* the same path may take several */

/* A new value that stands for `array`, to be placed anywhere in the tree. */
Status message_attach(Message *message, const Array *array, json_t **value);

/* What a value stands for, or NULL if it is plain JSON. */
const Attachment *message_attachment(const Message *message, const json_t *value);

/* A tensor, a nested list or one number, as an array for the caller to release. Lists give f64, with null as NaN, or
 * bool. */
Status message_array(const Message *message, const json_t *value, Array *array);

Status pieces_add(Pieces *pieces, Buffer *piece); /* takes over the reference, even on failure */
void pieces_release(Pieces *pieces);
