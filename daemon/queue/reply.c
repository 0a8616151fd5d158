#include "daemon/queue/reply.h"

#include "protocol/json_text.h"
#include "protocol/safetensors.h"

#include <stdio.h>

/* nginx, as installed, takes 4 KiB for all of a response's headers. */
enum { MOST_SUMMARY_BYTES = 2900 };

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

typedef struct {
    json_t *parent;
    const char *key;
    size_t bytes;
} Largest;

/* Lists go first; text or an object only when no list is left to drop. */
static void find_largest(json_t *object, bool lists_only, Largest *largest)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        size_t bytes = json_dumpb(value, NULL, 0, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
        if ((lists_only ? json_array_size(value) > 0 : true) && bytes > largest->bytes)
            *largest = (Largest){object, key, bytes};
        if (lists_only)
            find_largest(value, true, largest);
    }
}

static Status add_summary(Reply *reply, json_t *report, bool wants_whole)
{
    for (;;) {
        Writer out = {0};
        json_text_write(&out, NULL, report, JSON_TEXT_ASCII);
        Largest largest = {0};
        if (out.size > MOST_SUMMARY_BYTES)
            find_largest(report, true, &largest);
        if (out.size > MOST_SUMMARY_BYTES && largest.bytes < 64)
            find_largest(json_object_get(report, "summary"), false, &largest);
        if (!largest.parent) {
            writer_bytes(&out, "", 1);
            return writer_finish(&out, &reply->summary_header);
        }
        if (wants_whole && !reply->summary_bytes) {
            Buffer *whole;
            TRY(writer_finish(&out, &whole));
            reply->summary_bytes = whole->size;
            TRY(pieces_add(&reply->body, whole));
        }
        writer_discard(&out);
        json_object_del(largest.parent, largest.key);
    }
}

Status reply_file(Reply *reply, const Message *answer, bool wants_whole_summary)
{
    const json_t *file = json_object_get(answer->json, "file");
    snprintf(reply->file_name, sizeof reply->file_name, "%s", json_string_value(json_object_get(file, "name")));
    Buffer *content = message_attachment(answer, json_object_get(file, "content"))->array.buffer;
    TRY(reply_content(reply, json_string_value(json_object_get(file, "media_type")), buffer_retain(content)));
    json_t *report = json_deep_copy(answer->json);
    json_object_del(report, "file");
    Status status = json_check_memory();
    if (status == STATUS_OK)
        status = add_summary(reply, report, wants_whole_summary);
    json_decref(report);
    return status;
}

json_t *error_as_last_part(const Error *error)
{
    json_t *json = error_to_json(error);
    json_object_set_new(json, "error", error_to_json(error));
    return json;
}

Status reply_last_part(Reply *reply, const Error *error)
{
    reply->code = error->code;
    Message message = {.json = error_as_last_part(error)};
    Status status = reply_message(reply, status_http_code(reply->code), &message, true);
    message_release(&message);
    return status;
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
    buffer_release(reply->handover_header);
    pieces_release(&reply->body);
    *reply = (Reply){0};
}
