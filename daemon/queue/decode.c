#include "daemon/queue/decode.h"

#include "daemon/engine/join.h"
#include "daemon/queue/gpu_arrays.h"
#include "daemon/system/config.h"
#include "protocol/json_text.h"
#include "protocol/methods/all.h"
#include "protocol/multipart.h"
#include "protocol/safetensors.h"

#include <strings.h>

/* Of an object in memory, that a method without a device may pass over as light work. */
enum { LIGHT_OBJECT_BYTES = 4 << 20 };

static bool has_media_type(const char *content_type, const char *media_type)
{
    return strncasecmp(content_type, media_type, strlen(media_type)) == 0;
}

bool content_type_is_form(const char *content_type)
{
    return has_media_type(content_type, "multipart/form-data");
}

bool content_type_is_json(const char *content_type)
{
    return !has_media_type(content_type, SAFETENSORS_MEDIA_TYPE) && !content_type_is_form(content_type);
}

/* Leaves the files of a form to their readers, if it can. A background job needs its whole body, to store it. */
static bool decode_around_files(Call *call)
{
    MissingFile files[HANDOVER_MOST_GAPS];
    const char *content_type = call->caller.content_type;
    int count = content_type_is_form(content_type) ? handover_list_files(call->handover, files) : 0;
    if (count > 0 &&
        multipart_decode_around(call->body, content_type, config.max_json, files, count, &call->message) == STATUS_OK) {
        const json_t *background = json_object_get(call->message.json, "background");
        if (!background || json_is_false(background))
            return true;
    }
    message_release(&call->message);
    return false;
}

static Status decode_message(Call *call)
{
    const char *content_type = call->caller.content_type;
    if (call->delivery == DELIVER_TO_DISK)
        TRY(job_read_request(&call->stored, call->caller.content_type, &call->body));
    if (call->handover) {
        TRY(handover_check(call->handover, call->job.device, call->body->size));
        call->job.outlet = &call->handover->outlet;
        if (decode_around_files(call))
            return STATUS_OK;
        TRY(handover_fill(call->handover, &call->body));
    }
    if (content_type_is_json(content_type) && call->body->size > config.max_json && call->handover)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the JSON is larger than the %s of --max-json",
                    size_text(config.max_json).text);
    if (content_type_is_json(content_type))
        return json_text_decode(call->body, &call->message);
    if (has_media_type(content_type, SAFETENSORS_MEDIA_TYPE))
        return safetensors_decode(call->body, config.max_json, &call->message);
    return multipart_decode(call->body, content_type, config.max_json, &call->message);
}

static Status check_id(const char *id)
{
    size_t length = strlen(id);
    bool printable = length > 0 && length < JOB_ID_LIMIT;
    for (size_t i = 0; printable && i < length; i++)
        printable = (unsigned char)id[i] >= ' ' && id[i] != 0x7f;
    return printable ? STATUS_OK : INVALID_FIELD("job", "must be 1 to %d bytes of printable text", JOB_ID_LIMIT - 1);
}

static Status read_options(Call *call)
{
    const CallOptions *options = &call->job.request.options;
    TRY(decode_message(call));
    if (call->handover)
        TRY(gpu_arrays_take(call->handover, &call->job, call->caller.method, &call->message));
    TRY(request_parse_options(call->caller.method, &call->message, &call->job.request));
    if (!options->job || call->delivery == DELIVER_TO_DISK)
        return STATUS_OK;
    TRY(check_id(options->job));
    return digest_message(call->caller.method->name, &call->message, options->background, &call->stored.request);
}

typedef struct {
    Call *call;
    bool may_be_heavy, met_heavy;
} Pass;

static Status require_heavy(Pass *pass)
{
    pass->met_heavy = !pass->may_be_heavy;
    return pass->met_heavy ? FAIL(STATUS_UNAVAILABLE, "this is heavy work") : STATUS_OK;
}

bool decode_suits_loop(const Call *call)
{
    const Method *method = call->caller.method;
    return (method == &project_points_method || method == &winding_number_method || method == &cast_rays_method) &&
           !call->message.json && (!call->handover || gpu_arrays_are_only_sites(call->handover)) &&
           call->delivery != DELIVER_TO_DISK && call->body->size <= LOOP_BODY_BYTES;
}

static bool is_light(const Call *call, const Object *object)
{
    const Job *job = &call->job;
    if (object && call->is_on_loop && !__atomic_load_n(&object->bounds_state, __ATOMIC_RELAXED))
        return false; /* the first plan for an object passes over it */
    if (!object || job->handler->serve)
        return object && object_bytes(object) <= LIGHT_OBJECT_BYTES;
    return job->handler->inputs == INPUTS_ANYWHERE || object_bytes_off_host(object) <= LIGHT_BYTES;
}

static Status find_handle(void *context, const char *handle, Object **object)
{
    Call *call = ((Pass *)context)->call;
    Job *job = &call->job;
    if (job->handle_count == JOB_MOST_HANDLES)
        return INVALID("a call takes at most %d handles", JOB_MOST_HANDLES);
    Status status = store_find_in_memory(job->space, handle, object);
    if (status != STATUS_OK && call->delivery != DELIVER_TO_DISK)
        return status;
    if (!is_light(call, *object)) {
        object_release(*object);
        TRY(require_heavy(context));
        status = store_find(job->space, handle, object);
        if (status != STATUS_OK && call->delivery == DELIVER_TO_DISK)
            status = store_read_copy(job_folder(&call->stored), handle, object);
        TRY(status);
    }
    job->handles[job->handle_count].text = handle;
    job->handles[job->handle_count++].object = *object;
    return STATUS_OK;
}

static Status read_files(void *context, const File *files, int count, const FileOptions *options, KindSet wanted,
                         json_t *warnings, Object *object)
{
    TRY(require_heavy(context));
    return read_ahead_take(((Pass *)context)->call->ahead, files, count, options, wanted, warnings, object);
}

static Status join(void *context, Request *request, const char *field, const Part *parts, int count, Object *joined)
{
    TRY(require_heavy(context));
    return objects_join(request, field, parts, count, joined);
}

static Status plan(Job *job)
{
    TRY(job_plan(job));
    if (!job->request.options.estimate)
        return job_check_fits(job);
    const Plan *plan = &job->plan;
    json_object_update_new(job->summary,
                           json_pack("{sI sI sI}", "min_device_bytes", (json_int_t)min_size(plan->min_bytes, INT64_MAX),
                                     "full_device_bytes", (json_int_t)min_size(plan->full_bytes, INT64_MAX),
                                     "result_bytes", (json_int_t)min_size(plan->result_bytes, INT64_MAX)));
    return STATUS_OK;
}

Status decode_call(Call *call)
{
    Job *job = &call->job;
    Pass pass = {call, call->work.is_heavy};
    if (!call->message.json) {
        TRY(read_options(call));
        /* A job gets its id before any heavy work. A background call that repeats a job is answered without its
         * inputs, which may be gone by now. */
        bool awaits_id = call->caller.method->computes && call->delivery != DELIVER_TO_DISK;
        if (awaits_id && (call->body->size > LIGHT_BYTES || job->request.options.background))
            return STATUS_OK;
        pass.may_be_heavy &= !awaits_id;
    }
    job->handle_count = 0;
    Status status = request_parse_fields(
        &call->message, &(Resolver){&pass, find_handle, read_files, formats_go_together, join}, &job->request);
    if (status == STATUS_OK && call->is_on_loop && call->handover) /* either would fetch the sites */
        pass.met_heavy |= job->request.mask_grid || frames_need_settling(&job->request);
    call->wants_heavy |= pass.met_heavy && !call->is_on_loop;
    if (pass.met_heavy)
        return STATUS_OK;
    read_ahead_end(&call->ahead);
    if (status == STATUS_OK && call->caller.method->computes)
        status = plan(job); /* which may read files too */
    TRY(handover_check_unchanged(call->handover));
    TRY(status);
    call->is_decoded = true;
    if (call->caller.method->computes)
        return STATUS_OK;
    job->summary = json_object();
    if (job->handler) {
        call->state = CALL_RUN;
        TRY(job->handler->serve(job, job->request.fields));
    }
    return json_check_memory();
}
