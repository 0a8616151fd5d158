/* The queue and the lanes. A job is admitted when its memory can be reserved, oldest first. One lane takes only small
 * jobs and one only short ones, and these have a share of the budget to themselves. */
#pragma once

#include "daemon/calls/call.h"

typedef struct {
    int queued, running;
    size_t reserved_bytes;
} SchedulerLoad;

/* `staging_bytes` is the pinned memory of each lane for large jobs. */
Status scheduler_start(size_t staging_bytes);
void scheduler_stop(void);

Status scheduler_submit(Call *call);
void scheduler_requeue(Call *call);

/* Ends queued jobs that were interrupted or are out of time, and starts those that can run now. */
void scheduler_review(void);

/* For a lane: grows the job's reservation, if its plan fell short. */
Status scheduler_reserve(Call *call, size_t bytes);

SchedulerLoad scheduler_load(void);

/* Neither takes a lock: the first is for signal handlers, and the second for when a lane is stuck. */
int scheduler_running_count(void);
double scheduler_longest_wait_ms(void);
