/* Messages as JSON text, with arrays as nested lists. */
#pragma once

#include "protocol/message.h"
#include "protocol/writer.h"

enum {
    JSON_TEXT_ASCII = 1,  /* escape everything else, as a header needs */
    JSON_TEXT_SORTED = 2, /* keys in order, so that equal content gives equal text */
};

/* `message` holds the arrays that `value` refers to, on the host, and may be NULL if there are none. */
void json_text_write(Writer *out, const Message *message, const json_t *value, int flags);

void json_text_write_key(Writer *out, const char *key, int flags); /* with its colon */
void json_text_write_number(Writer *out, Dtype dtype, const void *data, int64_t index);

Status json_text_encode(const Message *message, Pieces *pieces);

/* No text at all is an empty message. */
Status json_text_decode(const Buffer *body, Message *message);
