/* What people call a job's inputs and its result. A name is one line of UTF-8, whatever a file was called. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/store/store.h"

/* That of the file or of the handle that was given for a field, or of the first of several. */
ObjectName input_name(const Job *job, const char *field);

/* Such as "sky_view of town.tif". Empty if the sites, or else the first input, have no name. */
ObjectName result_name(const Job *job);
