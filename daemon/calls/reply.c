#include "daemon/calls/reply.h"

#include "protocol/json_text.h"
#include "protocol/safetensors.h"

#include <stdio.h>

static void set_head(Reply *reply, int http_code, const char *media_type)
{
    reply->http_code = http_code;
    snprintf(reply->media_type, sizeof reply->media_type, "%s", media_type);
}

Status reply_message(Reply *reply, int http_code, const Message *message, bool as_safetensors)
{
    TRY(json_check_memory());
    set_head(reply, http_code, as_safetensors ? SAFETENSORS_MEDIA_TYPE : JSON_MEDIA_TYPE);
    return as_safetensors ? safetensors_encode(message, 0, &reply->body) : json_text_encode(message, &reply->body);
}

Status reply_json(Reply *reply, int http_code, json_t *json)
{
    Status status = reply_message(reply, http_code, &(Message){.json = json}, false);
    json_decref(json);
    return status;
}

Status reply_content(Reply *reply, const char *media_type, Buffer *content)
{
    set_head(reply, 200, media_type);
    return pieces_add(&reply->body, content);
}

void reply_error(Reply *reply, const Error *error)
{
    Error kept = *error;
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    json_forget_overdraft();
    reply_release(reply);
    reply_json(reply, status_http_code(kept.code), error_to_json(&kept));
    reply->code = kept.code;
    host_set_policy(policy);
}

void reply_release(Reply *reply)
{
    buffer_release(reply->summary_header);
    pieces_release(&reply->body);
    *reply = (Reply){0};
}
