#include "daemon/engine/scheduler.h"

#include "common/clock.h"
#include "daemon/engine/cache.h"
#include "daemon/system/pool.h"
#include "kernels/backend/profile.h"

#include <semaphore.h>

enum { LANE_COUNT = 4, SMALL_STAGING_SHARE = 16, SMALL_BUDGET_SHARE = 16 };

/* A plan's time includes a GPU's fixed costs, so a job that touches little memory is small on any device. */
#define LITTLE_MEMORY_BYTES (1 << 20)
#define LITTLE_PLAN_MS 1.0

/* A job has overstayed in the small lane after this long, and in the short lane after so many times the longest plan.
 */
#define SMALL_STAY_MS 100.0
#define SHORT_STAY_FACTOR 5.0

typedef struct Lane {
    Scheduler *scheduler;
    pthread_t thread;
    pthread_cond_t admitted;
    Compute compute;
    size_t staging_bytes;
    Error opening;
    Ticket *ticket;
} Lane;

struct Scheduler {
    Device *device;
    pthread_mutex_t lock;
    TAILQ_HEAD(, Ticket) line;
    int queued;
    atomic_int running;
    size_t reserved, reserved_by_overtakers;
    bool stopping;
    Lane lanes[LANE_COUNT]; /* a job takes none that stands before its class */
    sem_t opened;
};

/* ---- Admission: all under the lock ---- */

static Lane *idle_lane_for(Scheduler *self, const Ticket *ticket, bool overtakes)
{
    /* A job that overtakes another leaves the open lanes to that one. */
    for (int i = (int)ticket->class; i < (overtakes ? JOB_LONG : LANE_COUNT); i++)
        if (!self->lanes[i].ticket)
            return &self->lanes[i];
    return NULL;
}

static bool clashes(const Scheduler *self, const Ticket *ticket)
{
    for (int i = 0; i < LANE_COUNT && ticket->class != JOB_SMALL; i++) {
        const Ticket *other = self->lanes[i].ticket;
        if (other && other != ticket && other->class != JOB_SMALL && (other->runs_alone || ticket->runs_alone))
            return true;
    }
    return false;
}

static void set_reservation(Scheduler *self, Ticket *ticket, size_t bytes)
{
    self->reserved += bytes - ticket->reserved_bytes;
    self->reserved_by_overtakers += ticket->has_overtaken ? bytes - ticket->reserved_bytes : 0;
    ticket->reserved_bytes = bytes;
}

static void leave_line(Scheduler *self, Ticket *ticket)
{
    TAILQ_REMOVE(&self->line, ticket, in_line);
    ticket->is_in_line = false;
    self->queued--;
}

static bool may_pass(const Scheduler *self, const Ticket *ticket, const Ticket *blocked)
{
    return (ticket->class == JOB_SMALL || (ticket->class == JOB_SHORT && !blocked->runs_alone)) &&
           self->reserved_by_overtakers + ticket->wanted_bytes + blocked->wanted_bytes <= self->device->budget;
}

static void dispatch(Scheduler *self)
{
    const Ticket *blocked = NULL;
    for (Ticket *ticket = TAILQ_FIRST(&self->line), *next; ticket && (ticket->lane || self->running < LANE_COUNT);
         ticket = next) {
        next = TAILQ_NEXT(ticket, in_line);
        Lane *lane = ticket->lane ? ticket->lane : idle_lane_for(self, ticket, blocked != NULL);
        if (!lane || (blocked && !may_pass(self, ticket, blocked)) ||
            self->reserved + ticket->wanted_bytes > self->device->budget || clashes(self, ticket)) {
            blocked = blocked ? blocked : ticket;
            continue;
        }
        leave_line(self, ticket);
        ticket->has_overtaken = blocked != NULL;
        ticket->started_ms = clock_ms();
        set_reservation(self, ticket, ticket->wanted_bytes);
        self->running += !ticket->lane;
        ticket->lane = lane;
        lane->ticket = ticket;
        pthread_cond_signal(&lane->admitted);
    }
}

/* A job that is between two steps has waited its turn already. */
static void join_line(Scheduler *self, Ticket *ticket, Job *job)
{
    size_t budget = self->device->budget;
    job->granted_bytes =
        max_size(job->plan.min_bytes, min_size(job->plan.full_bytes, budget - budget / SMALL_BUDGET_SHARE));
    ticket->wanted_bytes = job->granted_bytes;
    ticket->queued_ms = clock_ms();
    ticket->is_in_line = true;
    if (ticket->lane)
        TAILQ_INSERT_HEAD(&self->line, ticket, in_line);
    else
        TAILQ_INSERT_TAIL(&self->line, ticket, in_line);
    self->queued++;
    dispatch(self);
}

/* ---- From other threads ---- */

JobClass job_class(const Job *job)
{
    double small_ms = job->plan.full_bytes <= LITTLE_MEMORY_BYTES ? LITTLE_PLAN_MS : job->tuning->small_plan_ms;
    return job->plan.gpu_ms <= small_ms                     ? JOB_SMALL
           : job->plan.gpu_ms <= job->tuning->short_plan_ms ? JOB_SHORT
                                                            : JOB_LONG;
}

Status scheduler_submit(Scheduler *self, Ticket *ticket, size_t most_waiting)
{
    ticket->scheduler = self;
    ticket->job->ticket = ticket;
    ticket->class = ticket->runs_alone ? JOB_LONG : (JobClass)max_i((int)ticket->class, (int)job_class(ticket->job));
    ticket->may_start_again = ticket->job->rows.first == 0;
    pthread_mutex_lock(&self->lock);
    join_line(self, ticket, ticket->job);
    bool refused = ticket->is_in_line && (size_t)self->queued > most_waiting;
    if (refused)
        leave_line(self, ticket);
    pthread_mutex_unlock(&self->lock);
    return refused ? FAIL(STATUS_UNAVAILABLE, "the queue is full: %zu jobs wait (--max-queue); try again", most_waiting)
                   : STATUS_OK;
}

static bool swap_interruption(Ticket *ticket, Interruption from, Interruption to)
{
    return __sync_bool_compare_and_swap(&ticket->interruption, from, to);
}

void ticket_interrupt(Ticket *ticket, Interruption why)
{
    if (!swap_interruption(ticket, INTERRUPTED_BY_OVERSTAY, why))
        swap_interruption(ticket, NOT_INTERRUPTED, why);
}

bool scheduler_withdraw(Ticket *ticket)
{
    Scheduler *self = ticket->scheduler;
    pthread_mutex_lock(&self->lock);
    bool was_in_line = ticket->is_in_line, has_lane = ticket->lane;
    if (was_in_line) {
        leave_line(self, ticket);
        if (has_lane)
            pthread_cond_signal(&ticket->lane->admitted);
        dispatch(self);
    }
    pthread_mutex_unlock(&self->lock);
    return was_in_line && !has_lane;
}

/* The short lane is taken back only when another job wants it, since more work is lost. */
void scheduler_review(Scheduler *self)
{
    const Tuning *tuning = &self->device->tuning;
    double stays_ms[JOB_LONG] = {SMALL_STAY_MS, INFINITY};
    pthread_mutex_lock(&self->lock);
    Ticket *ticket;
    TAILQ_FOREACH (ticket, &self->line, in_line)
        if (ticket->class != JOB_LONG)
            stays_ms[JOB_SHORT] = SHORT_STAY_FACTOR * tuning->short_plan_ms * tuning->site_slowdown;
    for (int class = JOB_SMALL; class < JOB_LONG; class ++) {
        ticket = self->lanes[class].ticket;
        if (!ticket || ticket->is_in_line || clock_ms() - ticket->started_ms < stays_ms[class])
            continue;
        ticket->class = (JobClass)(class + 1);
        if (ticket->may_start_again) /* else parts have gone out, and only the later ones are moved */
            swap_interruption(ticket, NOT_INTERRUPTED, INTERRUPTED_BY_OVERSTAY);
    }
    pthread_mutex_unlock(&self->lock);
}

SchedulerLoad scheduler_load(Scheduler *self)
{
    pthread_mutex_lock(&self->lock);
    SchedulerLoad load = {self->queued, self->running, self->reserved};
    pthread_mutex_unlock(&self->lock);
    return load;
}

int scheduler_running_count(const Scheduler *self)
{
    return self->running;
}

double scheduler_longest_wait_ms(const Scheduler *self)
{
    double now = clock_ms(), longest = 0;
    for (int i = 0; i < LANE_COUNT; i++) {
        int64_t since = __atomic_load_n(&self->lanes[i].compute.waiting_since_ms, __ATOMIC_RELAXED);
        longest = since ? fmax(longest, now - (double)since) : longest;
    }
    return longest;
}

/* ---- On a lane ---- */

static Status on_progress(void *owner, double fraction)
{
    Ticket *ticket = owner;
    const Job *job = ticket->job;
    fraction = ticket->step_from + fraction * ticket->step_span;
    if (job->request.options.parts.group.given && job->plan.rows > 0)
        fraction = ((double)job->rows.first + fraction * (double)job->rows.count) / (double)job->plan.rows;
    if (fraction > ticket->progress)
        ticket->progress = fmin(fraction, 1);
    return interruption_status(&ticket->interruption);
}

static void on_stage(void *owner, const char *name)
{
    ((Ticket *)owner)->stage = name;
}

/* Grows the job's reservation, if its plan fell short. */
static Status on_reserve(void *owner, size_t bytes)
{
    Ticket *ticket = owner;
    Scheduler *self = ticket->scheduler;
    if (bytes <= ticket->reserved_bytes)
        return STATUS_OK;
    if (bytes > self->device->budget)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "this needs at least %s of device memory, and --device-memory is %s; raise it, or "
                    "use a smaller input",
                    size_text(bytes).text, size_text(self->device->budget).text);
    pthread_mutex_lock(&self->lock);
    bool fits = self->reserved - ticket->reserved_bytes + bytes <= self->device->budget;
    if (fits)
        set_reservation(self, ticket, bytes);
    pthread_mutex_unlock(&self->lock);
    return fits ? STATUS_OK : FAIL(STATUS_UNAVAILABLE, "device memory is busy with other calls; try again");
}

static Status begin_turn(Ticket *ticket)
{
    ticket->usage.queue_ms += clock_ms() - ticket->queued_ms;
    ticket->usage.compute_ms -= clock_ms();
    ticket->on_turn(ticket->owner, true);
    compute_begin(&ticket->lane->compute,
                  (ComputeOwner){ticket, on_progress, on_stage, on_reserve, &ticket->interruption},
                  ticket->usage.profile);
    return interruption_status(&ticket->interruption);
}

static Status end_turn(Ticket *ticket)
{
    Compute *compute = &ticket->lane->compute;
    Status status = compute_end(compute);
    cache_release_job(ticket->job);
    ticket->usage.compute_ms += clock_ms();
    ticket->usage.chunks += compute->chunk_count;
    ticket->usage.peak_device_bytes = max_size(ticket->usage.peak_device_bytes, compute->peak_bytes);
    return status;
}

Status scheduler_readmit(Ticket *ticket, Job *next)
{
    Scheduler *self = ticket->scheduler;
    TRY(compute_wait(ticket->job->compute));
    end_turn(ticket);
    ticket->on_turn(ticket->owner, false);
    pthread_mutex_lock(&self->lock);
    set_reservation(self, ticket, 0);
    join_line(self, ticket, next);
    while (ticket->is_in_line)
        pthread_cond_wait(&ticket->lane->admitted, &self->lock);
    pthread_mutex_unlock(&self->lock);
    next->compute = ticket->job->compute;
    return begin_turn(ticket);
}

/* Leaves the result in the job, and nothing held. */
static Status run_job(Ticket *ticket)
{
    Job *job = ticket->job;
    int64_t chunks = ticket->usage.chunks;
    json_forget_overdraft();
    if (job->request.options.profile && !ticket->usage.profile)
        TRY(host_alloc_zeroed(sizeof(Profile), &ticket->usage.profile));
    job->compute = &ticket->lane->compute;
    ticket->step_from = 0;
    ticket->step_span = 1;
    Status status = begin_turn(ticket);
    if (status == STATUS_OK)
        status = job_run(job);
    Error error = *error_last();
    Status ending = end_turn(ticket);
    job->compute = NULL;
    ticket->usage.chunks = max_i64(ticket->usage.chunks, chunks + 1);
    if (ending != STATUS_OK || status == STATUS_OK) /* the device's failure explains any other */
        return ending;
    error_raise(&error);
    return status;
}

static Ticket *await_ticket(Lane *lane)
{
    Scheduler *self = lane->scheduler;
    pthread_mutex_lock(&self->lock);
    while (!lane->ticket && !self->stopping)
        pthread_cond_wait(&lane->admitted, &self->lock);
    Ticket *ticket = lane->ticket;
    pthread_mutex_unlock(&self->lock);
    return ticket;
}

static void free_lane(Scheduler *self, Ticket *ticket)
{
    pthread_mutex_lock(&self->lock);
    set_reservation(self, ticket, 0);
    ticket->lane->ticket = NULL;
    ticket->lane = NULL;
    self->running--;
    dispatch(self);
    pthread_mutex_unlock(&self->lock);
}

static Status start_again(Ticket *ticket)
{
    ticket->usage.chunks = 0;
    if (ticket->usage.profile)
        *ticket->usage.profile = (Profile){0};
    TRY(job_plan(ticket->job));
    ticket->on_turn(ticket->owner, false);
    return scheduler_submit(ticket->scheduler, ticket, SIZE_MAX);
}

static void *serve_lane(void *argument)
{
    Lane *lane = argument;
    Scheduler *self = lane->scheduler;
    bool opened =
        compute_open(&lane->compute, self->device, lane == &self->lanes[JOB_SMALL], lane->staging_bytes) == STATUS_OK;
    if (!opened)
        lane->opening = *error_last();
    sem_post(&self->opened);
    if (!opened)
        return NULL;
    for (Ticket *ticket; (ticket = await_ticket(lane));) {
        Status status = run_job(ticket);
        free_lane(self, ticket);
        bool was_stopped =
            swap_interruption(ticket, INTERRUPTED_BY_OVERSTAY, NOT_INTERRUPTED) && status == STATUS_CANCELED;
        if (was_stopped && (status = start_again(ticket)) == STATUS_OK)
            continue;
        ticket->on_end(ticket->owner, status);
    }
    compute_close(&lane->compute);
    return NULL;
}

Status scheduler_start(Device *device, size_t staging_bytes, Scheduler **started)
{
    TRY(host_alloc(sizeof **started, started));
    Scheduler *self = *started;
    *self = (Scheduler){device, PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(self->line)};
    sem_init(&self->opened, 0, 0);
    for (int i = 0; i < LANE_COUNT; i++) {
        Lane *lane = &self->lanes[i];
        *lane = (Lane){self, .admitted = PTHREAD_COND_INITIALIZER,
                       .staging_bytes = i == JOB_SMALL ? staging_bytes / SMALL_STAGING_SHARE : staging_bytes};
        TRY(host_charge(lane->staging_bytes));
        TRY(thread_start("geomd-lane", serve_lane, lane, &lane->thread));
    }
    for (int i = 0; i < LANE_COUNT; i++)
        while (sem_wait(&self->opened) != 0)
            continue;
    for (int i = 0; i < LANE_COUNT; i++)
        TRY(error_raise(&self->lanes[i].opening));
    return STATUS_OK;
}

void scheduler_stop(Scheduler *self)
{
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_mutex_unlock(&self->lock);
    for (int i = 0; i < LANE_COUNT; i++) {
        pthread_cond_signal(&self->lanes[i].admitted);
        pthread_join(self->lanes[i].thread, NULL);
    }
    host_free(self);
}
