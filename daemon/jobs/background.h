/* Background jobs. One is accepted onto disk and always run from there, a few at a time, so that a job that was just
 * sent and one that survived a restart take the same path. */
#pragma once

#include "daemon/jobs/records.h"

/* Reads the jobs on disk. */
void background_open(void);

/* Under records_lock: queues a job that is on disk. */
void background_add(struct Record *record);

/* For a call that ran a background job, when it ends. */
void background_conclude(Call *call);

/* These two take foreground jobs too. `description` gets the job as it is afterwards. */
Status job_cancel(const char *id, json_t **description);
Status job_delete(const char *id);

/* Starts what can start, and ends waits that are over. After background_stop, jobs stay on disk. */
void background_review(void);
void background_stop(void);

/* Deletes jobs that ended a day ago. */
void background_expire(void);

int background_waiting_count(void);

/* Marks the jobs that are running, on disk. Safe in a signal handler. */
void background_blame(void);
