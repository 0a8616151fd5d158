/* What goes back over HTTP. */
#pragma once

#include "protocol/message.h"
#include "protocol/text.h"

#define JSON_MEDIA_TYPE "application/json"

/* Starts as {0}. */
typedef struct {
    int http_code;
    Status code;
    char media_type[64];
    char file_name[64];
    Buffer *summary_header;  /* NUL-ended, with a file */
    size_t summary_bytes;    /* if not 0, so many at the end of the body are the whole summary */
    Buffer *handover_header; /* NUL-ended, if there was a handover */
    Pieces body;
} Reply;

Status reply_message(Reply *reply, int http_code, const Message *message, bool as_safetensors);
Status reply_json(Reply *reply, int http_code, json_t *json);                /* takes over `json` */
Status reply_content(Reply *reply, const char *media_type, Buffer *content); /* takes over `content` */

/* An answer that has a `file`. The rest of it goes into a header, cut to what proxies let through; if it had to be cut
 * and the client `wants_whole_summary`, it follows the file as well. */
Status reply_file(Reply *reply, const Message *answer, bool wants_whole_summary);

/* An error as the last message of a stream: its own members stand at the top, as in any error, and under `error`, which
 * tells it from a summary. The second is for a stream whose call cannot be waited for. */
json_t *error_as_last_part(const Error *error);
Status reply_last_part(Reply *reply, const Error *error);

/* Replaces whatever the reply held. It needs no room in the budget. */
void reply_error(Reply *reply, const Error *error);
void reply_release(Reply *reply);
