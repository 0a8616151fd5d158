#include "daemon/jobs/scheduler.h"

#include "common/clock.h"
#include "daemon/calls/parts.h"
#include "daemon/jobs/run.h"
#include "daemon/system/config.h"

#include <semaphore.h>

enum { SMALL_LANE, SHORT_LANE, FIRST_OPEN_LANE, LANES = 4 };
enum { SMALL_STAGING_SHARE = 16, SMALL_BUDGET_SHARE = 16 };

/* The longest jobs, in a plan's milliseconds, that count as small. A plan's time includes a GPU's fixed costs, so on
 * the CPU a job that touches little memory is held to the GPU's bound. */
#define SMALL_ON_GPU_MS 1.0
#define SMALL_ON_CPU_MS 0.05
#define LITTLE_MEMORY_BYTES (1 << 20)

/* And as short: about a tenth of a second on a GPU, and a second on the CPU. */
#define SHORT_ON_GPU_MS 100.0
#define SHORT_ON_CPU_MS 2.0

typedef struct {
    pthread_t thread;
    pthread_cond_t assigned;
    Compute compute;
    size_t staging_bytes;
    Error opening;
    Call *_Atomic call;
} Lane;

static struct {
    pthread_mutex_t lock;
    CallLine queue;
    int queued;
    atomic_int running;
    size_t reserved, reserved_by_overtakers;
    bool stopping;
    Lane lanes[LANES];
    sem_t opened;
} self = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(self.queue)};

static size_t small_share(void)
{
    return the_device.budget / SMALL_BUDGET_SHARE;
}

/* A job that overtakes another leaves the open lanes to that one. */
static Lane *idle_lane_for(const Call *call, bool overtakes)
{
    int first = call->is_small ? SMALL_LANE : call->is_short ? SHORT_LANE : FIRST_OPEN_LANE;
    for (int i = first; i < (overtakes ? FIRST_OPEN_LANE : LANES); i++)
        if (!self.lanes[i].call)
            return &self.lanes[i];
    return NULL;
}

/* A job that is suspected of a fault shares the device with small jobs only. */
static bool clashes(const Call *call)
{
    for (int i = 0; i < LANES && !call->is_small; i++) {
        const Call *other = self.lanes[i].call;
        if (other && !other->is_small && (other->runs_alone || call->runs_alone))
            return true;
    }
    return false;
}

static void set_reservation(Call *call, size_t bytes)
{
    self.reserved += bytes - call->reserved_bytes;
    self.reserved_by_overtakers += call->has_overtaken ? bytes - call->reserved_bytes : 0;
    call->reserved_bytes = bytes;
}

static void leave_queue(Call *call)
{
    TAILQ_REMOVE(&self.queue, call, in_line);
    self.queued--;
}

/* Once a job waits, younger long ones wait behind it, and short ones pass only within what it does not need. */
static bool may_pass(const Call *call, const Call *blocked)
{
    return (call->is_small || (call->is_short && !blocked->runs_alone)) &&
           self.reserved_by_overtakers + call->job.granted_bytes + blocked->job.granted_bytes <= the_device.budget;
}

static void dispatch(void)
{
    const Call *blocked = NULL;
    for (Call *call = TAILQ_FIRST(&self.queue), *next; call && self.running < LANES; call = next) {
        next = TAILQ_NEXT(call, in_line);
        if (parts_are_waiting(call))
            continue;
        size_t needed = call->job.granted_bytes;
        Lane *lane = !blocked || may_pass(call, blocked) ? idle_lane_for(call, blocked != NULL) : NULL;
        if (!lane || self.reserved + needed > the_device.budget || clashes(call)) {
            blocked = blocked ? blocked : call;
            continue;
        }
        leave_queue(call);
        call->has_overtaken = blocked != NULL;
        set_reservation(call, needed);
        lane->call = call;
        self.running++;
        pthread_cond_signal(&lane->assigned);
    }
}

static Status enqueue(Call *call, bool is_new)
{
    call->queued_ms = clock_ms();
    pthread_mutex_lock(&self.lock);
    TAILQ_INSERT_TAIL(&self.queue, call, in_line);
    self.queued++;
    dispatch();
    bool refused = is_new && (size_t)self.queued > config.max_queue && TAILQ_LAST(&self.queue, CallLine) == call;
    if (refused)
        leave_queue(call);
    pthread_mutex_unlock(&self.lock);
    return refused
               ? FAIL(STATUS_UNAVAILABLE, "the queue is full: %zu jobs wait (--max-queue); try again", config.max_queue)
               : STATUS_OK;
}

Status scheduler_submit(Call *call)
{
    Job *job = &call->job;
    job->granted_bytes =
        max_size(job->plan.min_bytes, min_size(job->plan.full_bytes, the_device.budget - small_share()));
    bool has_gpu_bound = compute_is_gpu() || job->plan.full_bytes <= LITTLE_MEMORY_BYTES;
    call->is_small = !call->runs_alone && job->plan.gpu_ms <= (has_gpu_bound ? SMALL_ON_GPU_MS : SMALL_ON_CPU_MS);
    call->is_short = !call->runs_alone && job->plan.gpu_ms <= (compute_is_gpu() ? SHORT_ON_GPU_MS : SHORT_ON_CPU_MS);
    parts_begin(call);
    return enqueue(call, !call->runs_background_job);
}

void scheduler_requeue(Call *call)
{
    enqueue(call, false);
}

void scheduler_review(void)
{
    CallLine ended = TAILQ_HEAD_INITIALIZER(ended);
    pthread_mutex_lock(&self.lock);
    for (Call *call = TAILQ_FIRST(&self.queue), *next; call; call = next) {
        next = TAILQ_NEXT(call, in_line);
        if (call_check(call) != STATUS_OK) {
            leave_queue(call);
            TAILQ_INSERT_TAIL(&ended, call, in_line);
        }
    }
    for (Lane *lane = self.lanes; lane < self.lanes + LANES; lane++)
        if (lane->call && clock_ms() > lane->call->deadline_ms)
            call_interrupt(lane->call, INTERRUPTED_BY_DEADLINE);
    dispatch();
    pthread_mutex_unlock(&self.lock);
    for (Call *call = TAILQ_FIRST(&ended), *next; call; call = next) {
        next = TAILQ_NEXT(call, in_line);
        call_end_run(call, call_check(call));
    }
}

Status scheduler_reserve(Call *call, size_t bytes)
{
    if (bytes <= call->reserved_bytes)
        return STATUS_OK;
    if (bytes > the_device.budget)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "this needs at least %s of device memory, and --device-memory is %s; raise it, or "
                    "use a smaller input",
                    size_text(bytes).text, size_text(the_device.budget).text);
    pthread_mutex_lock(&self.lock);
    bool fits = self.reserved - call->reserved_bytes + bytes <= the_device.budget;
    if (fits)
        set_reservation(call, bytes);
    pthread_mutex_unlock(&self.lock);
    return fits ? STATUS_OK : FAIL(STATUS_UNAVAILABLE, "device memory is busy with other calls; try again");
}

static Call *await_call(Lane *lane)
{
    threads_watch((const void *)&lane->call);
    if (lane->call)
        return lane->call;
    pthread_mutex_lock(&self.lock);
    while (!lane->call && !self.stopping)
        pthread_cond_wait(&lane->assigned, &self.lock);
    Call *call = lane->call;
    pthread_mutex_unlock(&self.lock);
    return call;
}

static void free_lane(Lane *lane)
{
    pthread_mutex_lock(&self.lock);
    set_reservation(lane->call, 0);
    lane->call = NULL;
    self.running--;
    dispatch();
    pthread_mutex_unlock(&self.lock);
}

static void *serve_lane(void *argument)
{
    Lane *lane = argument;
    bool opened = compute_open(&lane->compute, lane == &self.lanes[SMALL_LANE], lane->staging_bytes) == STATUS_OK;
    if (!opened)
        lane->opening = *error_last();
    sem_post(&self.opened);
    if (!opened)
        return NULL;
    for (Call *call; (call = await_call(lane));) {
        Status status = job_run(call, &lane->compute);
        free_lane(lane);
        call_end_run(call, status);
    }
    compute_close(&lane->compute);
    return NULL;
}

Status scheduler_start(size_t staging_bytes)
{
    sem_init(&self.opened, 0, 0);
    for (int i = 0; i < LANES; i++) {
        Lane *lane = &self.lanes[i];
        pthread_cond_init(&lane->assigned, NULL);
        lane->staging_bytes = i == SMALL_LANE ? staging_bytes / SMALL_STAGING_SHARE : staging_bytes;
        TRY(host_charge(lane->staging_bytes));
        TRY(thread_start("geomd-lane", serve_lane, lane, &lane->thread));
    }
    for (int i = 0; i < LANES; i++)
        while (sem_wait(&self.opened) != 0)
            continue;
    for (int i = 0; i < LANES; i++)
        TRY(error_raise(&self.lanes[i].opening));
    return STATUS_OK;
}

void scheduler_stop(void)
{
    pthread_mutex_lock(&self.lock);
    self.stopping = true;
    pthread_mutex_unlock(&self.lock);
    for (int i = 0; i < LANES; i++) {
        pthread_cond_signal(&self.lanes[i].assigned);
        pthread_join(self.lanes[i].thread, NULL);
    }
}

SchedulerLoad scheduler_load(void)
{
    pthread_mutex_lock(&self.lock);
    SchedulerLoad load = {self.queued, self.running, self.reserved};
    pthread_mutex_unlock(&self.lock);
    return load;
}

int scheduler_running_count(void)
{
    return self.running;
}

double scheduler_longest_wait_ms(void)
{
    double now = clock_ms(), longest = 0;
    for (int i = 0; i < LANES; i++) {
        int64_t since = __atomic_load_n(&self.lanes[i].compute.waiting_since_ms, __ATOMIC_RELAXED);
        longest = since ? fmax(longest, now - (double)since) : longest;
    }
    return longest;
}
