/* The arrays of a handover that go straight to the device: from GPU memory which the client has shared, or uploaded
 * from its shared memory. They are borrowed (engine/cache.h) until the job copies them. The answer's arrays go into
 * that GPU memory. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/queue/handover.h"

/* Adds such arrays to the message, if the handover has any. It must have been filled. */
Status gpu_arrays_take(Handover *handover, Job *job, const Method *method, Message *message);

/* Whether all that it hands over is points as `at`, in GPU memory that is mapped already. Taking those needs no wait.
 */
bool gpu_arrays_are_only_sites(const Handover *handover);
