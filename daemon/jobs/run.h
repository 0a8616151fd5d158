#pragma once

#include "daemon/calls/call.h"

/* Runs an admitted job, or its next part, on a lane's Compute. It leaves the result in the call, and nothing held. */
Status job_run(Call *call, Compute *compute);
