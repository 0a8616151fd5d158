/* A request or an answer, whichever way it crosses the wire: a JSON tree in which some values stand for arrays or
 * files that are held beside it. */
#pragma once

#include "common/array.h"
#include "protocol/file.h"
#include "protocol/json_tree.h"
#include "protocol/pieces.h"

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

Status message_init(Message *message); /* an empty JSON object */
void message_release(Message *message);

/* Each sets the value at a dotted path, making objects on the way, and refuses a path that is taken. */
Status message_set(Message *message, const char *path, json_t *value); /* takes over `value`, even on failure */
Status message_set_array(Message *message, const char *path, const Array *array);
Status message_add_file(Message *message, const char *path, const File *file); /* the same path may take several */

/* A new value that stands for `array`, to be placed anywhere in the tree. */
Status message_attach(Message *message, const Array *array, json_t **value);

/* What a value stands for, or NULL if it is plain JSON. */
const Attachment *message_attachment(const Message *message, const json_t *value);

/* The files that a value stands for, or NULL. With options beside them, the value is {"file": files, "crs": …}. */
const Attachment *message_files(const Message *message, const json_t *value);

/* A tensor, a nested list or one number, as an array for the caller to release. Lists give f64, with null as NaN, or
 * bool. */
Status message_array(const Message *message, const json_t *value, Array *array);
