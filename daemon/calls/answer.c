#include "daemon/calls/answer.h"

#include "common/clock.h"
#include "kernels/backend/profile.h"
#include "protocol/formats/formats.h"
#include "protocol/json_text.h"
#include "protocol/object_message.h"

#include <stdio.h>

enum { MOST_HEADER_BYTES = 8000 };

static json_t *milliseconds(double ms)
{
    return json_real(round(ms * 1e3) / 1e3);
}

static void add_output_figures(const Job *job, json_t *summary)
{
    for (int i = 0; i < job->output_figure_count; i++) {
        const Figures *figures = &job->output_figures[i].figures;
        double count = figures->count ? (double)figures->count : NAN;
        json_t *entry = json_pack(
            "{sI sI so so so so}", "count", (json_int_t)figures->count, "missing", (json_int_t)figures->missing, "min",
            json_number_or_null(figures->count ? figures->least : NAN), "max",
            json_number_or_null(figures->count ? figures->most : NAN), "mean",
            json_number_or_null(figures->sum / count), "rms", json_number_or_null(sqrt(figures->squares / count)));
        json_object_set_new(summary, job->output_figures[i].name, entry);
    }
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

void answer_add_report(const Call *call, json_t *json)
{
    json_t *summary = json_object();
    add_output_figures(&call->job, summary);
    json_object_update(summary, call->job.summary);
    json_object_set(summary, "warnings", call->job.request.warnings);
    json_object_set_new(json, "summary", summary);

    const Usage *used = &call->usage;
    json_t *usage =
        json_pack("{ss so so so sI sI}", "device", the_device.backend->name, "queue_ms", milliseconds(used->queue_ms),
                  "compute_ms", milliseconds(used->compute_ms), "total_ms", milliseconds(clock_ms() - call->began_ms),
                  "chunks", (json_int_t)used->chunks, "peak_device_bytes", (json_int_t)used->peak_device_bytes);
    if (used->profile)
        add_profile(used->profile, usage);
    json_object_set_new(json, "usage", usage);
}

static Status add_file(Call *call, Message *answer)
{
    const Format *format;
    Array content = {DTYPE_U8, 1};
    TRY(formats_find_writer(call->format, &format));
    TRY(formats_write(call->format, call->result, call->job.request.warnings, &content.buffer));
    content.shape[0] = (int64_t)content.buffer->size;
    Status status = message_set_array(answer, "file.content", &content);
    array_release(&content);
    TRY(status);
    bool gzipped = strcasestr(call->format, ".gz");
    TRY(message_set(answer, "file.media_type", json_string(gzipped ? "application/gzip" : format->media_type)));
    return message_set(answer, "file.name", json_sprintf("result.%s%s", format->extensions[0], gzipped ? ".gz" : ""));
}

static Status add_result(Call *call, const char *folder, Message *answer, Handle *kept)
{
    if (call->result && call->format)
        return add_file(call, answer);
    json_t *result = call->result_json ? json_incref(call->result_json) : json_object();
    TRY(message_set(answer, "result", result));
    if (!call->result)
        return STATUS_OK;
    if (!call->job.request.options.keep) {
        TRY(object_fetch(call->result));
        return object_to_message(call->result, answer, result);
    }
    TRY(store_keep(call->result, folder, kept));
    json_object_update_new(result, json_pack("{ss ss}", "kind", kind_name(call->result->kind), "handle", kept->text));
    return STATUS_OK;
}

Status answer_build(Call *call, const char *folder, Message *answer, Handle *kept)
{
    TRY(message_init(answer));
    TRY(add_result(call, folder, answer, kept));
    answer_add_report(call, answer->json);
    return json_check_memory();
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

static Status write_summary_header(json_t *report, Buffer **header)
{
    for (;;) {
        Writer out = {0};
        json_text_write(&out, NULL, report, JSON_TEXT_ASCII);
        writer_bytes(&out, "", 1);
        Largest largest = {0};
        if (out.size > MOST_HEADER_BYTES)
            find_largest(report, true, &largest);
        if (out.size > MOST_HEADER_BYTES && largest.bytes < 64)
            find_largest(json_object_get(report, "summary"), false, &largest);
        if (!largest.parent)
            return writer_finish(&out, header);
        writer_discard(&out);
        json_object_del(largest.parent, largest.key);
    }
}

Status answer_encode(const Message *answer, bool as_safetensors, Reply *reply)
{
    const json_t *file = json_object_get(answer->json, "file");
    if (!file)
        return reply_message(reply, 200, answer, as_safetensors);
    json_t *report = json_deep_copy(answer->json);
    json_object_del(report, "file");
    Status status = json_check_memory();
    if (status == STATUS_OK)
        status = write_summary_header(report, &reply->summary_header);
    json_decref(report);
    TRY(status);
    snprintf(reply->file_name, sizeof reply->file_name, "%s", json_string_value(json_object_get(file, "name")));
    Buffer *content = message_attachment(answer, json_object_get(file, "content"))->array.buffer;
    return reply_content(reply, json_string_value(json_object_get(file, "media_type")), buffer_retain(content));
}

void answer_reply(Call *call)
{
    if (call->error.code == STATUS_OK && !call->reply.http_code) {
        Message answer = {0};
        Handle kept = {""};
        if (answer_build(call, NULL, &answer, &kept) != STATUS_OK ||
            answer_encode(&answer, call->accepts_safetensors, &call->reply) != STATUS_OK)
            call->error = *error_last();
        if (kept.text[0] && (call->error.code != STATUS_OK || call->interruption == INTERRUPTED_BY_HANG_UP))
            store_delete(kept.text); /* nobody will learn its handle */
        message_release(&answer);
    }
    if (call->error.code != STATUS_OK)
        reply_error(&call->reply, &call->error);
}
