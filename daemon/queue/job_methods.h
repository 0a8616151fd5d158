/* job_status, job_result, job_cancel, job_delete and job_list. They read and change records, so they run on the loop.
 */
#pragma once

#include "daemon/queue/call.h"

/* Sets the call's result or its `encode`, or else `awaited`; then it is to be served again when that job may have
 * ended. `calls` are all calls, among which are those that have no record yet. */
Status job_methods_serve(Call *call, const CallList *calls);
