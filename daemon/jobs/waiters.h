/* Calls of `job_result`, which wait for a background job without holding a thread. */
#pragma once

#include "daemon/jobs/records.h"

/* Finishes the call with the answer of the job that it awaits, now or when that ends. */
void waiters_add(Call *call);

/* Under records_lock: answers all that wait for this job, or only those that hung up or are out of time. */
void waiters_end(Record *record, bool all);
