/* What the daemon does for a method of the table. */
#pragma once

#include "daemon/system/job.h"

typedef struct Call Call;

/* Inputs that are kept results are fetched to the host first, unless the method says that it reaches their arrays only
 * through the cache, the drivers, object_bounds and buffer_fetch. */
typedef enum { INPUTS_ON_HOST, INPUTS_ANYWHERE } InputPlace;

typedef struct {
    /* A compute method. `plan` refuses what the table cannot, and fills job->plan; it has no device. `run` fills a new
     * object on a lane, once for each part. */
    Status (*plan)(Job *job, const void *request);
    Status (*run)(Job *job, const void *request, Object *result);
    InputPlace inputs;

    /* Any other method: see daemon/calls/call.h. */
    Status (*serve)(Call *call, const void *request);
    bool never_queues;
} Handler;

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

#define SERVING_HANDLER(name, RequestType, on_loop)                     \
    static Status name##_serve_untyped(Call *call, const void *request) \
    {                                                                   \
        return name##_serve(call, (const RequestType *)request);        \
    }                                                                   \
    const Handler name##_handler = {.serve = name##_serve_untyped, .never_queues = on_loop}

const Handler *handler_of(const Method *method);
