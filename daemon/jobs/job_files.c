#include "daemon/jobs/job_files.h"

#include "daemon/calls/answer.h"
#include "daemon/store/checked_file.h"
#include "protocol/safetensors.h"

#include <stdio.h>

DiskPath job_file(const Record *record, const char *name)
{
    return disk_path("%s/%s", record->folder.text, name);
}

static Status write_json(const Record *record, const char *name, json_t *json)
{
    Status status = disk_write_json(job_file(record, name).text, json);
    json_decref(json);
    return status;
}

static Status write_body(const Record *record, Buffer *body)
{
    Pieces content = {0};
    Status status = pieces_add(&content, buffer_retain(body));
    if (status == STATUS_OK)
        status = sealed_write(job_file(record, "body").text, &content);
    pieces_release(&content);
    return status;
}

Status job_files_write_request(const Record *record, const Call *call)
{
    TRY(disk_make_folder(record->folder.text));
    for (int i = 0; i < call->handle_count; i++)
        TRY(store_copy_into(record->folder.text, call->handles[i].handle, call->handles[i].object));
    TRY(write_body(record, call->body));
    return write_json(record, "job.json",
                      json_pack("{ss ss so ss sf so sI}", "id", record->id, "method", record->method->name,
                                "content_type", text_to_json(record->content_type, strlen(record->content_type)),
                                "request", record->request.text, "accepted", record->accepted, "deadline",
                                json_number_or_null(record->deadline), "result_bytes",
                                (json_int_t)record->reserved_disk_bytes));
}

Status job_files_read_body(const Record *record, Buffer **body)
{
    return sealed_read(job_file(record, "body").text, body);
}

Status job_files_write_answer(const Record *record, Call *call, Handle *kept)
{
    Message answer = {0};
    Pieces content = {0};
    Status status = answer_build(call, record->folder.text, &answer, kept);
    if (status == STATUS_OK && (status = safetensors_encode(&answer, 0, &content)) == STATUS_OK)
        status = sealed_write(job_file(record, "answer").text, &content);
    pieces_release(&content);
    message_release(&answer);
    return status;
}

Status job_files_read_answer(const char *folder, bool as_safetensors, Reply *reply)
{
    Buffer *content;
    TRY(sealed_read(disk_path("%s/answer", folder).text, &content));
    Message answer = {0};
    Status status = safetensors_decode(content, SIZE_MAX, &answer);
    if (status == STATUS_OK)
        status = answer_encode(&answer, as_safetensors, reply);
    message_release(&answer);
    buffer_release(content);
    return status;
}

typedef struct {
    const Record *record;
    const char *kept;
    bool succeeded;
} Tidying;

static void remove_unless_needed(void *context, const char *name, size_t bytes)
{
    const Tidying *tidying = context;
    bool is_answer = strcmp(name, "answer") == 0 || strcmp(name, tidying->kept) == 0;
    if (!strstr(name, ".json") && !(is_answer && tidying->succeeded))
        disk_remove(job_file(tidying->record, name).text);
}

Status job_files_write_outcome(const Record *record, const Error *error, const Handle *kept, double ended)
{
    bool succeeded = error->code == STATUS_OK;
    TRY(write_json(record, "outcome.json",
                   json_pack("{sf ss* so*}", "ended", ended, "kept", kept->text[0] ? kept->text : NULL, "error",
                             succeeded ? NULL : error_to_json(error))));
    disk_list(record->folder.text, remove_unless_needed, &(Tidying){record, kept->text, succeeded});
    return STATUS_OK;
}

static Status read_identity(json_t *json, Record *record)
{
    const char *id, *method, *content_type, *request;
    json_t *deadline;
    json_int_t result_bytes;
    if (json_unpack(json, "{ss ss ss ss sF so sI}", "id", &id, "method", &method, "content_type", &content_type,
                    "request", &request, "accepted", &record->accepted, "deadline", &deadline, "result_bytes",
                    &result_bytes) != 0)
        return FAIL(STATUS_DATA_LOSS, "%s/job.json is damaged", record->folder.text);
    snprintf(record->id, sizeof record->id, "%s", id);
    snprintf(record->content_type, sizeof record->content_type, "%s", content_type);
    snprintf(record->request.text, sizeof record->request.text, "%s", request);
    record->deadline = json_is_number(deadline) ? json_number_value(deadline) : INFINITY;
    record->reserved_disk_bytes = (size_t)result_bytes;
    return method_find(method, &record->method);
}

static void read_outcome(Record *record)
{
    json_t *json;
    Status status = disk_read_json(job_file(record, "outcome.json").text, &json);
    record->has_ended = status != STATUS_NOT_FOUND;
    record->ended = record->accepted;
    if (status != STATUS_OK) {
        record->error = record->has_ended ? *error_last() : (Error){0};
        return;
    }
    const char *kept = "";
    json_t *error = NULL;
    json_unpack(json, "{s?F s?s s?o}", "ended", &record->ended, "kept", &kept, "error", &error);
    snprintf(record->kept.text, sizeof record->kept.text, "%s", kept);
    if (error)
        error_from_json(error, &record->error);
    json_decref(json);
}

Status job_files_read_record(const char *name, Record *record)
{
    record->folder = disk_path("jobs/%s", name);
    json_t *json;
    TRY(disk_read_json(job_file(record, "job.json").text, &json));
    Status status = read_identity(json, record);
    json_decref(json);
    TRY(status);
    record->is_background = true;
    record->is_suspect = disk_exists(job_file(record, "suspect").text);
    record->is_canceled = disk_exists(job_file(record, "canceled").text);
    TAILQ_INIT(&record->waiters);
    read_outcome(record);
    return STATUS_OK;
}

void job_files_disown(const Record *record)
{
    disk_remove(job_file(record, "job.json").text);
    disk_sync_parent(job_file(record, "job.json").text);
}

void job_files_remove(const Record *record)
{
    job_files_disown(record);
    if (record->kept.text[0])
        store_delete(record->kept.text);
    disk_remove(record->folder.text);
}
