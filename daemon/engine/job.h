/* A job, as its method sees it, and the handler by which the engine sees a method. */
#pragma once

#include "daemon/engine/draft.h"
#include "daemon/engine/frames.h"
#include "daemon/store/space.h"
#include "kernels/backend/compute.h"
#include "kernels/sites/moments.h"
#include "protocol/formats/formats.h"
#include "protocol/request.h"

typedef struct Job Job;
typedef struct Cache Cache;

/* What a job needs, known before it runs. `estimate` reports it, and admission reserves it. Cached things that the job
 * holds, such as a BVH or a resident array, count as its own. */
typedef struct {
    size_t min_bytes;  /* on the device: in chunks, without the buffers that only buy speed */
    size_t full_bytes; /* in one go */
    size_t result_bytes;
    double gpu_ms; /* a rough guess for a large GPU; it only picks the lane */
    int64_t rows;  /* the length of the result's first axis, for `parts` */

    /* Where `result_bytes` is a guess: works out a bound, on the host. A background job reserves that much disk. */
    Status (*bound_result)(const Job *job, size_t *bytes);
} Plan;

/* The rows of the first axis that one run computes: all of them, unless the call asked for `parts`. */
typedef struct {
    int64_t first, count;
    int64_t repeated; /* so many at the front were in the part before, and stay out of the summary */
} Rows;

/* Inputs that are kept results are fetched to the host first, unless the method says that it reaches their arrays only
 * through the cache, the drivers, object_bounds and buffer_fetch. */
typedef enum { INPUTS_ON_HOST, INPUTS_ANYWHERE } InputPlace;

typedef struct {
    /* A compute method. `plan` refuses what the table cannot, and fills job->plan; it may not use the device. `run`
     * fills a new object on a lane, once for each part. */
    Status (*plan)(Job *job, const void *request);
    Status (*run)(Job *job, const void *request, Object *result);
    InputPlace inputs;

    /* A method that needs no device. It runs on the pool, and sets job->result or job->result_json. */
    Status (*serve)(Job *job, const void *request);
} Handler;

enum { JOB_MOST_OUTPUTS = 8, JOB_MOST_HANDLES = 256 };

struct Job {
    const Handler *handler;
    Space *space;
    Device *device;
    const Tuning *tuning; /* the device's */
    Cache *cache;         /* likewise */

    struct Outlet *outlet; /* or NULL */
    Draft *draft;          /* or NULL */

    Request request;
    struct {
        const char *text;
        const Object *object;
    } handles[JOB_MOST_HANDLES]; /* that the request named */
    int handle_count;

    Plan plan;
    void *prepared;  /* whatever the method's plan leaves for its run, in `arena` */
    Arena arena;     /* host memory that lasts until the call is answered */
    json_t *summary; /* the method adds its own figures */

    /* While it runs: */
    Compute *compute;
    size_t granted_bytes; /* from min_bytes to full_bytes; it follows from the budget alone, never from the load */
    Rows rows;

    Object *result;
    json_t *result_json; /* for a result that is no object */

    /* The engine's own: */
    const void *fields; /* what it was planned for: the request's, unless it has continued after its steps */
    struct Ticket *ticket;
    void *driver;
    struct {
        const char *name;
        Moments moments;
    } output_moments[JOB_MOST_OUTPUTS];
    int output_moment_count;
    struct CacheHold *holds;
};

/* Plans the job from its request, forgetting any earlier plan and run. */
Status job_plan(Job *job);

/* Makes job->result, on a lane. */
Status job_run(Job *job);

/* Refuses a plan that could never be admitted. */
Status job_check_fits(const Job *job);

/* Sets the rows of the part that begins at `first`. */
void job_begin_rows(Job *job, int64_t first, int64_t repeated);

/* Its outputs' figures, then the method's own, then the warnings. */
json_t *job_summary(const Job *job);

void job_release(Job *job);

/* `output` is a position in the method's list of outputs. A plan may change `request.outputs`, where the default
 * depends on the other fields: `request.options.outputs` is NULL if the caller named none. */
static inline bool job_wants(const Job *job, int output)
{
    return job->request.outputs >> output & 1;
}

/* Whether the result must stand on its own: it will be kept or written as a file, or the job made its sites itself. */
static inline bool job_wants_whole_object(const Job *job)
{
    return job->request.options.keep || formats_want_sites(job->request.options.format) ||
           job->fields != job->request.fields;
}

/* The frame that the inputs share. A first input that is a grid is still in it; other inputs are in true lengths. */
static inline const Frame *job_frame(const Job *job)
{
    return frames_shared(job->request.frames);
}

#define JOB_WARN(job, ...) warn((job)->request.warnings, __VA_ARGS__)

/* Ends a method's file, which has defined name_plan and name_run with its own request type. */
#define COMPUTE_HANDLER(name, RequestType, input_place)                             \
    static Status name##_plan_untyped(Job *job, const void *request)                \
    {                                                                               \
        return name##_plan(job, (const RequestType *)request);                      \
    }                                                                               \
    static Status name##_run_untyped(Job *job, const void *request, Object *result) \
    {                                                                               \
        return name##_run(job, (const RequestType *)request, result);               \
    }                                                                               \
    const Handler name##_handler = {.plan = name##_plan_untyped, .run = name##_run_untyped, .inputs = input_place}

#define SERVING_HANDLER(name, RequestType)                            \
    static Status name##_serve_untyped(Job *job, const void *request) \
    {                                                                 \
        return name##_serve(job, (const RequestType *)request);       \
    }                                                                 \
    const Handler name##_handler = {.serve = name##_serve_untyped}
