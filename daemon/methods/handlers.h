#pragma once

#include "daemon/engine/job.h"

/* NULL for the methods about jobs, which the queue serves itself. */
const Handler *handler_of(const Method *method);
