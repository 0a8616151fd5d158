#include "daemon/store/stored_job.h"

#include "common/clock.h"
#include "daemon/store/checked_file.h"
#include "protocol/methods/all.h"
#include "protocol/safetensors.h"
#include "protocol/text.h"

#include <math.h>
#include <stdio.h>

#define HEX_DIGITS "0123456789abcdef"
#define ID_PREFIX "{\"id\":"

enum { MOST_CLOCK_STEP_SECONDS = 3600 };

DiskPath job_folder(const StoredJob *job)
{
    return disk_path(job->space, "jobs/%s", job->folder);
}

DiskPath job_file(const StoredJob *job, const char *name)
{
    return disk_within(job_folder(job), name);
}

static Digest digest_of(const char *id)
{
    return digest_bytes(id, strlen(id));
}

static void name_damaged(const char *digest, char *id)
{
    snprintf(id, JOB_ID_LIMIT, "damaged-%.*s", DIGEST_DIGITS, digest);
}

void job_id_if_damaged(const char *id, char damaged[JOB_ID_LIMIT])
{
    name_damaged(digest_of(id).text, damaged);
}

void job_set_outcome(StoredJob *job, const Error *error, double ended)
{
    json_t *json = error->code == STATUS_OK ? NULL : error_to_json(error);
    job->has_ended = true;
    job->ended = ended;
    job->code = error->code;
    job->failure = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_decref(json);
}

Status job_raise_outcome(const StoredJob *job)
{
    if (job->code == STATUS_OK)
        return STATUS_OK;
    json_t *json = job->failure ? json_loads(job->failure, 0, NULL) : NULL;
    Error error;
    error_from_json(json, &error);
    json_decref(json);
    return error_raise(&error);
}

static Status write_json(const StoredJob *job, const char *name, json_t *json)
{
    Status status = sealed_write_json(job_file(job, name), json);
    json_decref(json);
    return status;
}

Status job_make_folder(StoredJob *job)
{
    snprintf(job->folder, sizeof job->folder, "%s-%.8s", digest_of(job->id).text, digest_random().text);
    TRY(disk_prepare(job->space));
    return disk_make_folder(job_folder(job));
}

Status job_write_request(const StoredJob *job, const char *content_type, Buffer *body)
{
    Pieces content = {0};
    Status status = pieces_add(&content, buffer_retain(body));
    if (status == STATUS_OK)
        status = sealed_write(job_file(job, "body"), &content);
    pieces_release(&content);
    TRY(status);
    return write_json(job, "job.json",
                      json_pack("{ss ss so ss sf so sI sb}", "id", job->id, "method", job->method->name, "content_type",
                                text_to_json(content_type, strlen(content_type)), "request", job->request.text,
                                "accepted", job->accepted, "deadline", json_number_or_null(job->deadline),
                                "result_bytes", (json_int_t)job->reserved_bytes, "short", job->is_short));
}

static Status damaged(const StoredJob *job, const char *name)
{
    return FAIL(STATUS_DATA_LOSS, "the stored file %s is damaged; job_delete this job, and send it again",
                job_file(job, name).text);
}

static Status read_json(const StoredJob *job, const char *name, json_t **json)
{
    Buffer *text;
    TRY(disk_read(job_file(job, name), &text));
    Status status = sealed_parse_json(text, json);
    buffer_release(text);
    return status == STATUS_DATA_LOSS ? damaged(job, name) : status;
}

Status job_read_request(const StoredJob *job, char content_type[CONTENT_TYPE_LIMIT], Buffer **body)
{
    json_t *json;
    TRY(read_json(job, "job.json", &json));
    const char *type = json_string_value(json_object_get(json, "content_type"));
    snprintf(content_type, CONTENT_TYPE_LIMIT, "%s", type ? type : "");
    json_decref(json);
    return sealed_read(job_file(job, "body"), body);
}

Status job_write_answer(const StoredJob *job, const Message *answer)
{
    Pieces content = {0};
    Status status = safetensors_encode(answer, 0, &content);
    if (status == STATUS_OK)
        status = sealed_write(job_file(job, "answer"), &content);
    pieces_release(&content);
    return status;
}

Status job_read_answer(const StoredJob *job, Message *answer)
{
    Buffer *content;
    TRY(sealed_read(job_file(job, "answer"), &content));
    Status status = safetensors_decode(content, SIZE_MAX, answer);
    buffer_release(content);
    return status;
}

/* Removes the files of ours that are not among the names in `spared`. */
static void remove_own(void *spared, DiskPath folder, const char *name)
{
    bool is_own = names_find(NAMES("body", "answer", "outcome.json", "suspect", "guilty", "canceled"), name) >= 0 ||
                  store_names_object(name, "") || store_names_object(name, STORED_SUFFIX);
    if (is_own && names_find(spared, name) < 0)
        disk_remove(disk_within(folder, name));
}

Status job_write_outcome(const StoredJob *job, const Error *error, double ended)
{
    bool succeeded = error->code == STATUS_OK;
    TRY(write_json(job, "outcome.json",
                   json_pack("{sf ss* so*}", "ended", ended, "kept", job->kept.text[0] ? job->kept.text : NULL, "error",
                             succeeded ? NULL : error_to_json(error))));
    disk_list(job_folder(job), remove_own, (void *)NAMES("outcome.json", succeeded ? "answer" : NULL, job->kept.text));
    return STATUS_OK;
}

void job_disown(const StoredJob *job)
{
    disk_remove(job_file(job, "job.json"));
    disk_sync_parent(job_file(job, "job.json"));
}

void job_remove(const StoredJob *job)
{
    job_disown(job);
    if (job->kept.text[0])
        store_delete(job->space, job->kept.text);
    disk_list(job_folder(job), remove_own, (void *)NAMES(NULL));
    disk_remove_empty_folder(job_folder(job));
}

/* ---- After a restart ---- */

static Status read_identity(StoredJob *job)
{
    json_t *json, *deadline;
    TRY(read_json(job, "job.json", &json));
    const char *id, *method, *content_type, *request;
    json_int_t result_bytes;
    int is_short = false;
    bool is_sound = json_unpack(json, "{ss ss ss ss sF so sI s?b !}", "id", &id, "method", &method, "content_type",
                                &content_type, "request", &request, "accepted", &job->accepted, "deadline", &deadline,
                                "result_bytes", &result_bytes, "short", &is_short) == 0 &&
                    method_find(method, &job->method) == STATUS_OK;
    if (is_sound) {
        snprintf(job->id, sizeof job->id, "%s", id);
        snprintf(job->request.text, sizeof job->request.text, "%s", request);
        job->deadline = json_is_number(deadline) ? json_number_value(deadline) : INFINITY;
        job->reserved_bytes = (size_t)result_bytes;
        job->is_short = is_short;
    } else {
        job->method = NULL;
    }
    json_decref(json);
    return is_sound ? STATUS_OK : damaged(job, "job.json");
}

/* The id stands first in job.json, so it often survives. */
static void salvage_id(StoredJob *job)
{
    name_damaged(job->folder, job->id);
    Buffer *text;
    if (disk_read(job_file(job, "job.json"), &text) != STATUS_OK)
        return;
    size_t skipped = strlen(ID_PREFIX);
    json_t *json = text->size <= skipped ? NULL
                                         : json_loadb((const char *)text->data + skipped, text->size - skipped,
                                                      JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    const char *id = json_string_value(json);
    bool has_digest = job->folder[DIGEST_DIGITS] == '-'; /* release 0.1.0 named its folders at random */
    if (id && *id && (!has_digest || strncmp(job->folder, digest_of(id).text, DIGEST_DIGITS) == 0))
        snprintf(job->id, sizeof job->id, "%s", id);
    json_decref(json);
    buffer_release(text);
}

static Status read_outcome(StoredJob *job)
{
    json_t *json, *failure = NULL;
    TRY(read_json(job, "outcome.json", &json));
    const char *kept = "";
    double ended;
    bool is_sound = json_unpack(json, "{sF s?s s?o !}", "ended", &ended, "kept", &kept, "error", &failure) == 0 &&
                    ended > job->accepted - MOST_CLOCK_STEP_SECONDS &&
                    (!*kept || failure || store_names_object(kept, ""));
    if (is_sound) {
        Error error = {0};
        if (failure)
            error_from_json(failure, &error);
        job_set_outcome(job, &error, ended);
        snprintf(job->kept.text, sizeof job->kept.text, "%s", kept);
    }
    json_decref(json);
    return is_sound ? STATUS_OK : damaged(job, "outcome.json");
}

static void find_kept(void *job, DiskPath folder, const char *name)
{
    if (store_names_object(name, ""))
        snprintf(((StoredJob *)job)->kept.text, sizeof(Handle), "%s", name);
}

static Status read_job(StoredJob *job)
{
    TRY(read_identity(job));
    job->is_suspect = disk_exists(job_file(job, "suspect"));
    job->is_canceled = disk_exists(job_file(job, "canceled"));
    Status status = read_outcome(job);
    if (status != STATUS_NOT_FOUND || !disk_exists(job_file(job, "guilty")))
        return status == STATUS_NOT_FOUND ? STATUS_OK : status;
    error_record(STATUS_INTERNAL, "this job brought the device or the daemon down, and did so again when it ran alone");
    Error guilt = *error_last();
    job_set_outcome(job, &guilt, unix_seconds());
    job_write_outcome(job, &guilt, job->ended);
    return STATUS_OK;
}

static void recall(void *context, DiskPath folder, const char *name)
{
    const char *rest = name + strspn(name, HEX_DIGITS);
    if (rest != name + DIGEST_DIGITS || (*rest && (*rest != '-' || strlen(rest) != 9)))
        return; /* not ours */
    StoredJob job = {.space = folder.space};
    snprintf(job.folder, sizeof job.folder, "%s", name);
    Status status = read_job(&job);
    if (status == STATUS_NOT_FOUND) {
        job_remove(&job);
        return;
    }
    if (status != STATUS_OK) {
        job_set_outcome(&job, error_last(), INFINITY);
        if (!job.method)
            salvage_id(&job);
        if (!disk_exists(job_file(&job, "body"))) /* or else the objects in its folder are its inputs */
            disk_list(job_folder(&job), find_kept, &job);
    }
    if (job.kept.text[0])
        store_recall_kept(job_folder(&job), job.kept);
    if (job.has_ended || disk_reserve(job.space, job.reserved_bytes) != STATUS_OK)
        job.reserved_bytes = 0;
    (*(void (**)(const StoredJob *))context)(&job);
}

void jobs_recall(void (*take)(const StoredJob *job))
{
    for (Space *space = spaces(); space; space = space->next)
        disk_list(disk_path(space, "jobs"), recall, &take);
}
