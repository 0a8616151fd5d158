/* The arrays of a handover that lie in GPU memory which the client has shared. They are copied out of it, and then are
 * like a kept result's: on the device alone, until something fetches them. The answer's arrays are copied into it. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/queue/handover.h"

/* Maps that memory, if the handover has any, and adds its arrays to the message. */
Status gpu_arrays_take(Handover *handover, Job *job, const Method *method, Message *message);
