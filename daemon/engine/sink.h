/* Where an output array goes: kept on the device or brought to the host, and into the summary if it is a scalar float.
 */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/engine/outlet.h"
#include "kernels/backend/pipeline.h"

/* Whether outputs should stay on the device: they will be kept, or copied to a client's GPU memory. */
static inline bool job_keeps_outputs(const Job *job)
{
    return job->request.options.keep || (job->outlet && job->outlet->cache && !job->request.options.format);
}

/* For an array that was computed in one go, in a whole allocation of the job's, which this takes over. It is not
 * summarized. `layout` is an ARRAY_OF or an object_field_layout. */
Status deliver_array(Job *job, Object *result, const char *name, Array layout, const void *device);

/* Adds `count` floats on the device to the summary, under `name`, which must outlive the job. */
Status summarize_array(Job *job, const char *name, Dtype dtype, const void *device, int64_t count);

/* The same without the summary. */
Status moments_of_array(Job *job, Dtype dtype, const void *device, int64_t count, Moments *moments);

/* For moments that a method has gathered itself. */
void summary_add_moments(Job *job, const char *name, Moments moments);

/* An output that a pipeline fills chunk by chunk. */
typedef struct {
    Job *job;
    const char *name;
    Array array;
    int64_t sites;
    size_t site_bytes;
    uint8_t *whole; /* on the device, if it is kept there */
    uint8_t *slots[PIPELINE_SLOTS];
    Moments *partials; /* on the device; NULL if there is no summary, or the host makes it */
    int partial_count;
    bool summarized;
    int64_t repeated_sites;
} Sink;

typedef struct {
    int64_t sites, chunk_sites; /* in the array, and at most in one chunk */
    int64_t repeated_sites;     /* at the front, to be left out of the summary */
    bool on_device;             /* one allocation of the whole array, which is then kept, instead of the slots */
    bool has_own_moments;       /* which its owner adds to the summary */
} SinkShape;

/* Device bytes that a sink needs besides its array or slots. */
size_t sink_overhead_bytes(int64_t chunk_sites);

/* The output is a scalar if `layout` has as many elements as there are sites. */
Status sink_open(Sink *sink, Job *job, const char *name, Array layout, SinkShape shape);

/* Before a pipeline of so many chunks fills the sinks, of which those that were not opened are {0}. If the job has a
 * draft and can use it, this shows `result` there as it will be with them. Otherwise `*shown` is NULL. */
Status sinks_show_draft(Job *job, const Sink *sinks, int count, int64_t chunks, const Object *result, Draft **shown);

/* Where the kernels write a chunk that begins at site `first`. */
void *sink_chunk(const Sink *sink, int64_t chunk, int64_t first);

/* In the pipeline's compute stage, after the kernels; then in its last stage. */
void sink_summarize(Sink *sink, int64_t chunk, int64_t first, int64_t count);
Status sink_stage_out(Sink *sink, int64_t chunk, int64_t first, int64_t count, Stream *stream);

Status sink_close(Sink *sink, Object *result);
