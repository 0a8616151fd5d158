/* From a call with `background` to a job on disk, and its 202. */
#pragma once

#include "daemon/calls/call.h"

/* Stores the call as a job, unless it repeats one, and sets its reply. */
Status accept_job(Call *call);

/* For a call that names an object that is gone: a repeat of a job still gets its 202, and any other keeps its error. */
Status accept_if_repeat(Call *call);
