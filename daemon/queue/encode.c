#include "daemon/queue/encode.h"

#include "common/clock.h"
#include "daemon/engine/cache.h"
#include "daemon/engine/names.h"
#include "daemon/engine/sink.h"
#include "kernels/backend/profile.h"
#include "protocol/object_message.h"
#include "protocol/safetensors.h"

/* Of disk, for what a job's answer has beside its arrays, and for its outcome. */
enum { REPORT_BYTES = 32 << 10 };

static json_t *milliseconds(double ms)
{
    return json_real(round(ms * 1e3) / 1e3);
}

static void add_profile(const Profile *profile, json_t *usage)
{
    json_t *stages = json_array(), *allocations = json_array();
    for (const ProfileLine *line = profile->stages; line < profile->stages + profile->stage_count; line++)
        json_array_append_new(stages, json_pack("{ss so sI}", "name", line->name, "ms", milliseconds(line->amount),
                                                "count", (json_int_t)line->count));
    for (const ProfileLine *line = profile->allocations; line < profile->allocations + profile->allocation_count;
         line++)
        json_array_append_new(allocations, json_pack("{ss sI sI}", "name", line->name, "bytes",
                                                     (json_int_t)line->amount, "count", (json_int_t)line->count));
    json_object_set_new(usage, "stages", stages);
    json_object_set_new(usage, "allocations", allocations);
}

static Status add_report(const Call *call, json_t *answer)
{
    const Usage *used = &call->ticket.usage;
    json_t *usage = json_pack("{ss so so so sI sI}", "device", call->job.device->backend->name, "queue_ms",
                              milliseconds(used->queue_ms), "compute_ms", milliseconds(used->compute_ms), "total_ms",
                              milliseconds(clock_ms() - call->began_ms), "chunks", (json_int_t)used->chunks,
                              "peak_device_bytes", (json_int_t)used->peak_device_bytes);
    if (used->profile)
        add_profile(used->profile, usage);
    json_object_set_new(answer, "summary", job_summary(&call->job));
    json_object_set_new(answer, "usage", usage);
    return json_check_memory();
}

static Status add_file(const Object *object, const char *format_name, json_t *warnings, OutputFiles *outputs,
                       Message *answer)
{
    const Format *format;
    Array content = {DTYPE_U8, 1};
    TRY(formats_find_writer(format_name, &format));
    TRY(outputs && outputs->were_written ? buffer_new(0, &content.buffer)
                                         : formats_write(format_name, object, warnings, outputs, &content.buffer));
    content.shape[0] = (int64_t)content.buffer->size;
    Status status = message_set_array(answer, "file.content", &content);
    array_release(&content);
    TRY(status);
    bool gzipped = strcasestr(format_name, ".gz");
    TRY(message_set(answer, "file.media_type", json_string(gzipped ? "application/gzip" : format->media_type)));
    return message_set(answer, "file.name", json_sprintf("result.%s%s", format->extensions[0], gzipped ? ".gz" : ""));
}

static Status add_result(Call *call, const char *format, Message *answer)
{
    Job *job = &call->job;
    if (job->result && format) {
        OutputFiles *outputs = call->handover ? &call->handover->outputs : NULL;
        TRY(write_ahead_take(&call->write_ahead, job, outputs));
        return add_file(job->result, format, job->request.warnings, outputs, answer);
    }
    json_t *result = job->result_json ? json_incref(job->result_json) : json_object();
    TRY(message_set(answer, "result", result));
    if (!job->result)
        return STATUS_OK;
    if (!job->request.options.keep) {
        if (!job_keeps_outputs(job) || !call->caller.accepts_safetensors || call->delivery != DELIVER_REPLY)
            TRY(object_fetch(job->result)); /* otherwise the handover takes them from the device */
        return object_to_message(job->result, answer, result);
    }
    Handle *kept = &call->stored.kept;
    TRY(cache_stop_borrowing(job->result));
    TRY(call->delivery == DELIVER_TO_DISK ? store_keep_in(job_folder(&call->stored), job->result, kept)
                                          : store_keep(job->space, job->result, kept));
    json_object_update_new(result, json_pack("{ss ss}", "kind", kind_name(job->result->kind), "handle", kept->text));
    ObjectName name = result_name(job);
    return name.text[0] ? store_set_name(job->space, kept->text, &name) : STATUS_OK;
}

static Status build_answer(Call *call, const char *format, Message *answer)
{
    TRY(message_init(answer));
    TRY(add_result(call, format, answer));
    return add_report(call, answer->json);
}

static Status reply_with(Call *call, const Message *answer)
{
    TRY(json_object_get(answer->json, "file")
            ? reply_file(&call->reply, answer, call->caller.wants_whole_summary)
            : reply_message(&call->reply, 200, answer, call->caller.accepts_safetensors));
    return call->handover ? handover_write(call->handover, &call->reply) : STATUS_OK;
}

/* ---- Parts ---- */

static Status push_part(Call *call, const Message *message)
{
    Pieces *pieces = &call->parts[call->parts_made % COUNT_OF(call->parts)];
    Status status = safetensors_encode(message, 0, pieces);
    if (status != STATUS_OK)
        pieces_release(pieces);
    else
        call->parts_made++;
    return status;
}

static Status encode_part(Call *call, Message *part)
{
    Job *job = &call->job;
    TRY(message_init(part));
    TRY(add_result(call, NULL, part));
    TRY(message_set(part, "offset", json_integer(job->rows.first)));
    TRY(push_part(call, part));
    object_release(job->result);
    job->result = NULL;
    int64_t end = job->rows.first + job->rows.count, overlap = job->request.options.parts.overlap;
    call->has_more_parts = end < job->plan.rows;
    job_begin_rows(job, end - overlap, overlap);
    return STATUS_OK;
}

static void end_parts(Call *call)
{
    Message last = {.json = call->error.code == STATUS_OK ? json_object() : error_as_last_part(&call->error)};
    if (call->error.code == STATUS_OK)
        add_report(call, last.json);
    push_part(call, &last);
    message_release(&last);
    call->reply.code = call->error.code;
}

/* ---- Background jobs ---- */

/* Only the size of the result's arrays is known beforehand, so that is what is reserved. A file may be larger; if it
 * finds no room, the arrays are stored with the name of its format, and it is written when it is fetched. */
static Status store_answer(Call *call, Message *answer)
{
    const char *format = call->job.request.options.format;
    TRY(build_answer(call, format, answer));
    Status status = job_write_answer(&call->stored, answer);
    if (status != STATUS_RESOURCE_EXHAUSTED || !format)
        return status;
    message_release(answer);
    TRY(build_answer(call, NULL, answer));
    TRY(message_set(answer, "format", json_string(format)));
    return job_write_answer(&call->stored, answer);
}

static Status write_deferred_file(Message *answer, Arena *arena)
{
    Object *result;
    TRY(object_new_in(arena, KIND_NONE, &result));
    TRY(object_from_message(answer, json_object_get(answer->json, "result"), result));
    TRY(add_file(result, json_string_value(json_object_get(answer->json, "format")), NULL, NULL, answer));
    json_object_del(answer->json, "result");
    json_object_del(answer->json, "format");
    return STATUS_OK;
}

Status encode_stored_answer(Call *call)
{
    Message answer = {0};
    Status status = job_read_answer(&call->stored, &answer);
    if (status == STATUS_DATA_LOSS && !disk_exists(job_file(&call->stored, "job.json")))
        status = FAIL(STATUS_NOT_FOUND, "the job \"%s\" has just been deleted", call->stored.id);
    if (status == STATUS_OK && json_object_get(answer.json, "format"))
        status = write_deferred_file(&answer, &call->job.arena);
    if (status == STATUS_OK)
        status = reply_with(call, &answer);
    message_release(&answer);
    return status;
}

Status encode_repeat(Call *call)
{
    return reply_json(&call->reply, 202, json_pack("{ss}", "job", call->stored.id));
}

static Status reserve_answer(Call *call)
{
    const Job *job = &call->job;
    size_t bytes = min_size(job->plan.result_bytes, SIZE_MAX / 4);
    if (job->plan.bound_result)
        TRY(job->plan.bound_result(job, &bytes));
    bool takes_inputs = job_wants_whole_object(job) && !job->plan.bound_result;
    for (int i = 0; i < job->request.object_count; i++) {
        const Object *input = job->request.objects[i];
        bytes += store_attribute_bytes(input) + (takes_inputs ? object_bytes(input) : 0);
    }
    TRY(disk_reserve(job->space, disk_blocks(bytes + REPORT_BYTES)));
    call->stored.reserved_bytes = disk_blocks(bytes + REPORT_BYTES);
    return STATUS_OK;
}

static Status store_request(Call *call)
{
    const Job *job = &call->job;
    StoredJob *stored = &call->stored;
    stored->accepted = unix_seconds();
    stored->deadline = stored->accepted + (call->deadline_ms - clock_ms()) / 1e3;
    stored->is_short = job_class(job) != JOB_LONG;
    TRY(reserve_answer(call));
    TRY(encode_repeat(call)); /* first, since nothing may fail once the job is on disk */
    TRY(job_make_folder(stored));
    for (int i = 0; i < job->handle_count; i++)
        TRY(store_copy_into(job_folder(stored), job->handles[i].text, job->handles[i].object));
    return job_write_request(stored, call->caller.content_type, call->body);
}

bool acceptance_is_heavy(const Call *call)
{
    const Job *job = &call->job;
    for (int i = 0; i < job->handle_count; i++)
        if (object_bytes(job->handles[i].object) > LIGHT_BYTES &&
            (job->plan.bound_result || !store_is_stored(job->space, job->handles[i].text)))
            return true;
    return false;
}

Status encode_acceptance(Call *call)
{
    Status status = store_request(call);
    if (status == STATUS_OK)
        return STATUS_OK;
    Error error = *error_last();
    disk_unreserve(call->job.space, call->stored.reserved_bytes);
    if (call->stored.folder[0])
        job_remove(&call->stored);
    return error_raise(&error);
}

/* ---- Any call ---- */

size_t encode_answer_bytes(const Call *call)
{
    const Job *job = &call->job;
    const CallOptions *options = &job->request.options;
    if (!job->result || (options->keep && call->delivery != DELIVER_TO_DISK))
        return 0;
    if (options->format)
        return SIZE_MAX;
    bool shares_arrays = call->delivery == DELIVER_PARTS || call->caller.accepts_safetensors;
    if (!shares_arrays)
        return object_bytes(job->result);
    bool is_handed = call->handover && call->delivery == DELIVER_REPLY;
    return is_handed ? handover_bytes_to_write(call->handover, job->result) : object_bytes_off_host(job->result);
}

Status encode_answer(Call *call)
{
    Message answer = {0};
    Status status;
    if (call->delivery == DELIVER_PARTS)
        status = encode_part(call, &answer);
    else if (call->delivery == DELIVER_TO_DISK)
        status = store_answer(call, &answer);
    else if ((status = build_answer(call, call->job.request.options.format, &answer)) == STATUS_OK)
        status = reply_with(call, &answer);
    message_release(&answer);
    return status;
}

/* The end must be told, whatever the budget says. A background job that found the daemon unavailable has not ended. */
static void encode_ending(Call *call)
{
    bool nobody_gets_handle = call->error.code != STATUS_OK ||
                              __atomic_load_n(&call->ticket.interruption, __ATOMIC_RELAXED) == INTERRUPTED_BY_HANG_UP;
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    json_forget_overdraft();
    if (call->delivery == DELIVER_TO_DISK) {
        if (call->error.code != STATUS_UNAVAILABLE &&
            job_write_outcome(&call->stored, &call->error, unix_seconds()) != STATUS_OK &&
            call->error.code == STATUS_OK)
            call->error = *error_last();
    } else if (call->parts_made > 0) {
        end_parts(call);
    } else if (call->error.code != STATUS_OK) {
        reply_error(&call->reply, &call->error);
    }
    if (nobody_gets_handle && call->caller.method->computes && call->stored.kept.text[0]) {
        store_delete(call->job.space, call->stored.kept.text);
        call->stored.kept = (Handle){""};
    }
    host_set_policy(policy);
}

void encode_call(Call *call)
{
    disk_draw_on(call->delivery == DELIVER_TO_DISK ? &call->stored.reserved_bytes : NULL);
    call->has_more_parts = false;
    if (call->deletes_stored)
        (call->stored.has_ended ? job_remove : job_disown)(&call->stored);
    if (call->error.code == STATUS_OK)
        call_attempt(call, call->encode);
    Status unwritten = call->error.code == STATUS_OK ? STATUS_OK : handover_empty_outputs(call->handover);
    if (unwritten != STATUS_OK)
        call_fail(call, unwritten);
    if (!call->has_more_parts) {
        encode_ending(call);
        write_ahead_end(&call->write_ahead);
        job_release(&call->job); /* here, since a client may take long to read its reply */
        message_release(&call->message);
        read_ahead_end(&call->ahead);
        buffer_release(call->body);
        call->body = NULL;
        handover_close(call->handover);
    }
    disk_draw_on(NULL);
}
