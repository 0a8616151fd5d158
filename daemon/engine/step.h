/* Steps: a method's run may run other methods, on results that stay on the device.
 *
 *     Job *sampling;
 *     SampleRequest *sample;
 *     TRY(STEP_NEW(job, sample, &sampling, &sample));      the request, with the table's defaults
 *     sample->mesh = mesh;
 *     TRY(step_run(sampling, 0.1));                        sampling->result and ->summary last as long as `job`
 *
 * Each step is planned only when its inputs exist, and is admitted like a job, ahead of those that have not begun. In
 * between the job holds no device memory, so jobs that wait cannot block each other: the results so far are in the
 * cache, which moves them to the host if it must. So whatever the run allocated or took from the cache ends at a step.
 */
#pragma once

#include "daemon/engine/job.h"
#include "protocol/methods/all.h"

#define DECLARE_HANDLER(name) extern const Handler name##_handler;
COMPUTE_METHODS(DECLARE_HANDLER)

/* A step computes its method's first output, unless `request.outputs` is changed. Its warnings are the job's. */
#define STEP_NEW(job, name, step, request) step_new(job, &name##_method, &name##_handler, step, request)
Status step_new(Job *job, const Method *method, const Handler *handler, Job **step, void *request_pointer);

/* `share` is how much of the job's progress the step stands for. */
Status step_run(Job *step, double share);

/* For a job that goes on with its own run after steps, and has set its `plan` anew: admits it again. */
Status step_resume(Job *job);

/* The last step: the job's own method is planned and run again, with `request` (which is copied) in place of the
 * caller's. It has the caller's outputs and options, so later parts come straight from it. */
Status step_continue(Job *job, const void *request, Object *result);
