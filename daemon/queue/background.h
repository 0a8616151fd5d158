/* The line of background jobs. One is accepted onto disk and always run from there, so that a job that was just sent
 * and one that survived a restart take the same path. Only a few run at once, since each holds its inputs in memory;
 * two slots are left to short ones. Only the loop thread uses this. */
#pragma once

#include "daemon/queue/records.h"

/* Reads the jobs on disk. */
void background_open(void);

/* When the call that accepted a job has stored it. */
void background_add(Call *call);

/* A job that may start now, or that must only be ended; NULL if there is none. It leaves the line. */
Record *background_take(void);

/* When the call that ran a job has ended. A job that found the daemon unavailable goes back into the line. */
void background_conclude(Call *call);

void background_cancel(Record *record);

/* Removes the jobs that ended a day ago. */
void background_expire(void);

int background_waiting_count(void);
bool background_is_tidying(void); /* files are being removed on the pool */

/* Marks the jobs that are running, on disk. Safe in a signal handler. */
void background_blame(bool is_alone);

/* Whether a job that was taken for short has turned out long, and must go back to wait among the long ones. */
bool background_must_yield(const Call *call);
