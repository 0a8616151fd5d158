/* One call of a method, from its body to its reply:
 *
 *     call_start → a pool: decode, check, plan → the scheduler → a lane: run → a pool: encode → `on_update`
 *
 * One thread has it at a time. Only what is marked atomic or locked may be touched by others. */
#pragma once

#include "daemon/calls/reply.h"
#include "daemon/methods/handler.h"
#include "daemon/store/store.h"
#include "daemon/system/job.h"
#include "daemon/system/threads.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef enum {
    NOT_INTERRUPTED,
    INTERRUPTED_BY_CANCEL,
    INTERRUPTED_BY_HANG_UP,
    INTERRUPTED_BY_SHUTDOWN,
    INTERRUPTED_BY_DEADLINE,
} Interruption;

enum { CALL_MOST_HANDLES = 16, CALL_MOST_WAITING_PARTS = 2 };

typedef struct {
    double queue_ms, compute_ms;
    int64_t chunks;
    size_t peak_device_bytes;
    struct Profile *profile;
} Usage;

struct Call {
    Job job;
    const Method *method;
    const Handler *handler;
    atomic_int references;
    Work work, wake;
    atomic_bool wake_is_posted;
    bool holds_memory;

    /* The request. */
    Buffer *body;
    char content_type[256];
    bool accepts_safetensors;
    Message message;
    struct {
        const char *handle;
        const Object *object;
    } handles[CALL_MOST_HANDLES]; /* that it named */
    int handle_count;
    double began_ms, deadline_ms;
    atomic_int interruption;

    /* Its job. */
    struct Record *record;
    bool runs_background_job; /* it has no client: its answer goes to disk */
    _Atomic double progress;
    _Atomic(const char *) stage;
    atomic_bool has_run;
    Usage usage;
    Error error; /* how its run ended */

    /* The scheduler's, under its lock; `in_line` also serves a job's waiters. */
    TAILQ_ENTRY(Call) in_line;
    double queued_ms;
    size_t reserved_bytes;
    bool is_small, is_short, runs_alone; /* a small job is short too */
    bool has_overtaken;

    /* The answer. A method that is served fills either `result` or `result_json`, or sets `is_deferred` to wait
     * for the job in `awaited_job`. */
    Object *result;
    json_t *result_json;
    const char *format;
    bool is_deferred;
    const char *awaited_job;
    Reply reply;
    atomic_bool has_reply;

    /* With `parts`, the reply has no body: the messages wait here, in a ring with one writer and one reader. */
    Pieces parts[CALL_MOST_WAITING_PARTS + 1];
    atomic_long parts_made, parts_taken;
    atomic_bool has_last_part;

    /* On the loop thread: there is a reply, or another part. */
    void (*on_update)(void *client);
    void *client;
};

typedef TAILQ_HEAD(CallLine, Call) CallLine;

Status call_new(const Method *method, Call **made);
Call *call_retain(Call *call);
void call_release(Call *call);

/* Sets it going, on a reference of its own, which call_finish ends. */
void call_start(Call *call);

/* The first steps, on the calling thread: decode and check the body, then serve the call or queue its job. */
void call_prepare(Call *call);

/* Replies with the result, or with this thread's last error. */
void call_finish(Call *call, Status status);

/* From a lane, or from the scheduler for a job that leaves the queue without running. */
void call_end_run(Call *call, Status status);

void call_interrupt(Call *call, Interruption why);

/* Fails if the call was interrupted or is out of time. */
Status call_check(const Call *call);

/* Has `on_update` called. */
void call_wake_client(Call *call);

int calls_in_flight(void);

/* Those whose end may free host memory that matters: not status calls, nor calls that wait for a job. */
int calls_holding_memory(void);
void call_set_holding_memory(Call *call, bool holds);

bool content_type_is_json(const char *content_type);
