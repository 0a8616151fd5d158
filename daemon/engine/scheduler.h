/* One device's line of jobs, and the lanes that run them. A lane is a thread with its streams and pinned buffers. A job
 * is admitted when its memory can be reserved, oldest first.
 *
 *     lane 0       small jobs only, on an urgent stream
 *     lane 1       small and short jobs
 *     lanes 2, 3   any job
 *
 * Small and short jobs pass a long one that waits, within the memory that it does not need. A plan only guesses a job's
 * time, so one that overstays in lane 0 or 1 is stopped, and starts again in the next class. */
#pragma once

#include "common/interruption.h"
#include "daemon/engine/job.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct Scheduler Scheduler;

typedef enum { JOB_SMALL, JOB_SHORT, JOB_LONG } JobClass;

typedef struct {
    double queue_ms, compute_ms;
    int64_t chunks;
    size_t peak_device_bytes;
    struct Profile *profile; /* from host_alloc, if the call asked for one */
} Usage;

/* A job's place with the scheduler. Starts as {0}. */
typedef struct Ticket {
    Job *job;
    bool runs_alone; /* it is suspected of a fault, so it shares the device with small jobs only */
    void *owner;
    void (*on_turn)(void *owner, bool is_running);
    void (*on_end)(void *owner, Status status); /* on the lane, which is free again; the result is in the job */

    /* For any thread. */
    int interruption; /* an Interruption; see ticket_interrupt */
    _Atomic JobClass class;
    _Atomic double progress;
    _Atomic(const char *) stage;

    Usage usage;

    /* The scheduler's own. */
    Scheduler *scheduler;
    TAILQ_ENTRY(Ticket) in_line;
    struct Lane *lane; /* also while it waits between two steps */
    bool is_in_line, has_overtaken, may_start_again;
    double queued_ms, started_ms;
    double step_from, step_span; /* the part of the progress that the present step covers */
    size_t wanted_bytes, reserved_bytes;
} Ticket;

typedef struct {
    int queued, running;
    size_t reserved_bytes;
} SchedulerLoad;

/* `staging_bytes` is the pinned memory of each lane for large jobs. */
Status scheduler_start(Device *device, size_t staging_bytes, Scheduler **started);
void scheduler_stop(Scheduler *self);

JobClass job_class(const Job *job);

/* Queues a planned job, or its next part. It is refused if it would have to wait behind `most_waiting` others. */
Status scheduler_submit(Scheduler *self, Ticket *ticket, size_t most_waiting);

/* The first reason stands. */
void ticket_interrupt(Ticket *ticket, Interruption why);

/* Takes an interrupted job out of the line. False if it has a lane, which will end it. */
bool scheduler_withdraw(Ticket *ticket);

/* Stops the jobs that have overstayed. Call it every few milliseconds. */
void scheduler_review(Scheduler *self);

/* For step.c, on a lane: frees all that the job holds on the device, then waits until `next` can have its memory. */
Status scheduler_readmit(Ticket *ticket, Job *next);

SchedulerLoad scheduler_load(Scheduler *self);

/* Neither takes a lock: the first is for signal handlers, and the second for when a lane is stuck. */
int scheduler_running_count(const Scheduler *self);
double scheduler_longest_wait_ms(const Scheduler *self);
