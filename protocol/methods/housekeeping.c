#include "protocol/methods/housekeeping.h"

#define OBJECT_FIELD                                                                                     \
    {                                                                                                    \
        FIELD(ObjectRequest, object, FIELD_OBJECT), "A handle, an object or a file.", .required = true,  \
                                                                                      .kinds = ALL_KINDS \
    }

static const Field object_fields[] = {OBJECT_FIELD, {0}};

static const Output description[] = {
    {"arrays", "object", "Each array's `dtype` and `shape`, by name. The object's attributes stand beside it."},
    {"min", "[2 or 3]", "The low corner of the box around the sites."},
    {"max", "[2 or 3]", "Its high corner."},
    {"area", "number", "Of a mesh."},
    {"volume", "number", "A closed mesh's; below 0 if it is wound inside out."},
    {"bodies", "integer", "From `describe`: how many separate pieces a mesh has."},
    {"manifold", "bool", "From `describe`: whether the faces around each vertex are one fan, all wound the same way."},
    {"closed", "bool", "Whether a mesh has no boundary, once vertices at the same position are taken as one."},
    {0},
};

static const Field put_fields[] = {
    OBJECT_FIELD,
    {FIELD(ObjectRequest, name, FIELD_STRING),
     "What `list` and the console call it. The default is the file's name. It replaces any earlier name, and has no "
     "part in the handle."},
    {0},
};

const Method put_method = {
    .name = "put",
    .summary = "Store an object until it is deleted, and get its handle.",
    .details = "The object is on disk before the answer. The same content gives the same handle on every daemon. Given "
               "the handle of a kept result, it stores that result, and answers with the handle of its content.",
    .fields = put_fields,
    .request_size = sizeof(ObjectRequest),
    .figures = description,
};

const Method describe_method = {
    .name = "describe",
    .summary = "Tell what an object holds.",
    .fields = object_fields,
    .request_size = sizeof(ObjectRequest),
    .figures = description,
};

static const Field get_fields[] = {
    OBJECT_FIELD,
    {FIELD(ObjectRequest, outputs, FIELD_NAMES),
     "The arrays wanted; the default is all. A file has the object's geometry as well."},
    {FIELD(ObjectRequest, format, FIELD_STRING), "Answer with a file in this format; add `.gz` to have it gzipped.",
     .choices = format_names},
    {0},
};

const Method get_method = {
    .name = "get",
    .summary = "Fetch an object, or convert a file to another format.",
    .fields = get_fields,
    .request_size = sizeof(ObjectRequest),
};

static const Field page_fields[] = {
    {FIELD(PageRequest, page_size, FIELD_INTEGER), "The most entries in one answer.", .fallback = "1000",
     .range = BETWEEN(1, 10000)},
    {FIELD(PageRequest, page_token, FIELD_STRING), "The `next_page_token` of the answer before."},
    {0},
};

const Method list_method = {
    .name = "list",
    .summary = "List stored objects and kept results.",
    .details = "`result.objects` has each one's `handle`, `name` if it has one, `kind`, `bytes`, `stored` (false for a "
               "kept result) and "
               "`resident` (any of `device`, `host`, `disk`), in the order of the handles. `result.next_page_token` is "
               "there while more follow.",
    .fields = page_fields,
    .request_size = sizeof(PageRequest),
};

static const Field delete_fields[] = {
    {FIELD(DeleteRequest, object, FIELD_HANDLE), "The handle.", .required = true},
    {0},
};

const Method delete_method = {
    .name = "delete",
    .summary = "Remove an object, for every client.",
    .details = "A job that was already accepted keeps what it needs.",
    .fields = delete_fields,
    .request_size = sizeof(DeleteRequest),
};

#define JOB_FIELD                                                               \
    {                                                                           \
        FIELD(JobRequest, job, FIELD_STRING), "The job's id.", .required = true \
    }

static const Field job_fields[] = {JOB_FIELD, {0}};

const Method job_status_method = {
    .name = "job_status",
    .summary = "Tell how far a job is.",
    .details = "`result` has `job`, `method`, `background`, `state` (`queued`, `running`, `done`, `failed` or "
               "`canceled`), `progress` (0 to 1), `stage`, and the `error` of a job that failed.",
    .fields = job_fields,
    .request_size = sizeof(JobRequest),
};

static const Field job_result_fields[] = {
    JOB_FIELD,
    {FIELD(JobRequest, timeout, FIELD_NUMBER), "Seconds to wait. Running out ends the wait, not the job.",
     .range = AT_LEAST(0)},
    {0},
};

const Method job_result_method = {
    .name = "job_result",
    .summary = "Wait for a background job, then answer as the call itself would have.",
    .details = "The result stays for 24 hours or until `job_delete`, across restarts.",
    .fields = job_result_fields,
    .request_size = sizeof(JobRequest),
};

const Method job_cancel_method = {
    .name = "job_cancel",
    .summary = "Stop a job.",
    .details = "Answers like `job_status`. A job that has ended stays as it is.",
    .fields = job_fields,
    .request_size = sizeof(JobRequest),
};

const Method job_delete_method = {
    .name = "job_delete",
    .summary = "Forget a job and its result, stopping it first if it still runs.",
    .fields = job_fields,
    .request_size = sizeof(JobRequest),
};

const Method job_list_method = {
    .name = "job_list",
    .summary = "List jobs that are queued or running, and those that are remembered.",
    .details = "`result.jobs` has what `job_status` says of each, in the order of the ids. `result.next_page_token` is "
               "there while more follow.",
    .fields = page_fields,
    .request_size = sizeof(PageRequest),
};
