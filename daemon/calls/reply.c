#include "daemon/calls/reply.h"

#include "protocol/json_text.h"
#include "protocol/safetensors.h"
#include "protocol/text.h"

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
    json_check_memory();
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

json_t *error_to_json(const Error *error)
{
    char message[sizeof error->field + sizeof error->message + 2];
    size_t named = strlen(error->field);
    if (named && !(strncmp(error->message, error->field, named) == 0 && error->message[named] == ':'))
        snprintf(message, sizeof message, "%s: %s", error->field, error->message);
    else
        snprintf(message, sizeof message, "%s", error->message);
    return json_pack("{ss so so*}", "code", status_name(error->code), "message", text_to_json(message, strlen(message)),
                     "field", named ? text_to_json(error->field, named) : NULL);
}

void error_from_json(const json_t *json, Error *error)
{
    const char *code = "internal", *message = "", *field = "";
    json_unpack((json_t *)json, "{s?s s?s s?s}", "code", &code, "message", &message, "field", &field);
    error->code = status_from_name(code);
    snprintf(error->message, sizeof error->message, "%s", message);
    snprintf(error->field, sizeof error->field, "%s", field);
}
