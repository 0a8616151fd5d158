/* One compute call, as its method sees it. */
#pragma once

#include "kernels/backend/compute.h"
#include "kernels/sites/figures.h"
#include "protocol/formats/formats.h"
#include "protocol/request.h"

/* What a call needs, known before it runs. `estimate` reports it, and admission reserves it. Cached things that the job
 * holds, such as a BVH or a resident array, count as its own. */
typedef struct {
    size_t min_bytes;  /* on the device: in chunks, without the buffers that only buy speed */
    size_t full_bytes; /* in one go */
    size_t result_bytes;
    double gpu_ms; /* a rough guess for a large GPU; it only picks the lane */
    int64_t rows;  /* the length of the result's first axis, for `parts` */
} Plan;

/* The rows of the first axis that one run computes: all of them, unless the call asked for `parts`. */
typedef struct {
    int64_t first, count;
    int64_t repeated; /* so many at the front were in the part before, and stay out of the summary */
} Rows;

enum { JOB_MOST_OUTPUTS = 8 };

typedef struct Job {
    Request request;
    Plan plan;
    void *prepared;  /* whatever the method's plan leaves for its run, in `arena` */
    Arena arena;     /* host memory that lasts until the call is answered */
    json_t *summary; /* the method adds its own figures */

    /* While it runs: */
    Compute *compute;
    size_t granted_bytes; /* from min_bytes to full_bytes; it follows from the budget alone, never from the load */
    Rows rows;

    /* The drivers' and the cache's own: */
    void *driver;
    struct {
        const char *name;
        Figures figures;
    } output_figures[JOB_MOST_OUTPUTS];
    int output_figure_count;
    struct CacheHold *holds;
} Job;

/* `output` is a position in the method's list of outputs. A plan may change `request.outputs`, where the default
 * depends on the other fields: `request.options.outputs` is NULL if the caller named none. */
static inline bool job_wants(const Job *job, int output)
{
    return job->request.outputs >> output & 1;
}

/* Whether the result will be kept or written as a file, and so must stand on its own. */
static inline bool job_wants_whole_object(const Job *job)
{
    return job->request.options.keep || formats_want_sites(job->request.options.format);
}

#define JOB_WARN(job, ...) warn((job)->request.warnings, __VA_ARGS__)
