/* What goes back over HTTP. */
#pragma once

#include "protocol/error_json.h"
#include "protocol/message.h"

#define JSON_MEDIA_TYPE "application/json"

/* Starts as {0}. */
typedef struct {
    int http_code;
    Status code;
    char media_type[64];
    char file_name[64];
    Buffer *summary_header; /* NUL-ended, with a file */
    Pieces body;
} Reply;

Status reply_message(Reply *reply, int http_code, const Message *message, bool as_safetensors);
Status reply_json(Reply *reply, int http_code, json_t *json);                /* takes over `json` */
Status reply_content(Reply *reply, const char *media_type, Buffer *content); /* takes over `content` */

/* Replaces whatever the reply held. It needs no room in the budget. */
void reply_error(Reply *reply, const Error *error);
void reply_release(Reply *reply);
