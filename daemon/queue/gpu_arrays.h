/* The arrays of a handover that go straight to the device: from GPU memory which the client has shared, or uploaded
 * from its shared memory. They are copied, and then are like a kept result's: on the device alone, until something
 * fetches them. The answer's arrays are copied into that GPU memory. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/queue/handover.h"

/* Adds such arrays to the message, if the handover has any. It must have been filled. */
Status gpu_arrays_take(Handover *handover, Job *job, const Method *method, Message *message);
