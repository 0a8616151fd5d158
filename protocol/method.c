#include "protocol/method.h"

const char *const format_names[] = {
    "ply", "obj",        "stl", "csv", "las",     "laz",    "geojson",     "tif",         "png", "nrrd", "nii",
    "mrc", "colmap_map", "bal", "nvm", "bundler", "colmap", "colmap_text", "safetensors", "npy", "html", NULL};

static const Field parts_fields[] = {
    {FIELD(Parts, size, FIELD_INTEGER), "Entries of the first axis in each part.", .required = true,
     .range = AT_LEAST(1)},
    {FIELD(Parts, overlap, FIELD_INTEGER), "How many of them each part shares with the one before.", .fallback = "0",
     .range = AT_LEAST(0)},
    {0},
};

const Field call_option_fields[] = {
    {FIELD(CallOptions, outputs, FIELD_NAMES), "Which outputs to compute. The default is the first."},
    {FIELD(CallOptions, keep, FIELD_BOOL),
     "Leave the result in the daemon, on the device while it fits, and answer with its handle."},
    {FIELD(CallOptions, format, FIELD_STRING),
     "Answer with a file in this format; add `.gz` to have it gzipped. Over HTTP, `summary` and `usage` then "
     "travel in the `Geomd-Summary` header.",
     .choices = format_names},
    {FIELD(CallOptions, parts, FIELD_GROUP),
     "Answer with a stream of safetensors messages, each with a part of the result and its `offset`, then one with the "
     "summary or the error.",
     .members = parts_fields},
    {FIELD(CallOptions, estimate, FIELD_BOOL),
     "Compute nothing; `summary` has `min_device_bytes`, `full_device_bytes` and `result_bytes`."},
    {FIELD(CallOptions, profile, FIELD_BOOL), "List each stage's time and each allocation's size in `usage`."},
    {FIELD(CallOptions, timeout, FIELD_NUMBER),
     "Seconds after which the call fails with `deadline_exceeded`. Waiting and restarts count.", .range = ABOVE(0)},
    {FIELD(CallOptions, background, FIELD_BOOL),
     "Answer with the job's id as soon as the job and its inputs are on disk. `job_result` then gives the result."},
    {FIELD(CallOptions, job, FIELD_STRING),
     "The job's id: to watch or cancel a foreground call, or to repeat a background call without running it twice."},
    {0},
};

const Field *fields_find(const Field *fields, const char *name)
{
    for (; fields && fields->name; fields++)
        if (strcmp(fields->name, name) == 0)
            return fields;
    return NULL;
}

const Field *method_field(const Method *method, const char *name)
{
    const Field *field = fields_find(method->fields, name);
    return field || !method->computes ? field : fields_find(call_option_fields, name);
}
