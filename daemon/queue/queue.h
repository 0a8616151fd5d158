/* The queue: the state machine of every call (see call.h), and all that the HTTP server needs of the daemon. Only the
 * loop thread uses it, but for the functions that say otherwise. */
#pragma once

#include "daemon/queue/call.h"

typedef enum { SERVING, DRAINING, RESTARTING } Phase;

/* One device, with what belongs to it. */
typedef struct {
    Device device;
    Cache *cache;
    Scheduler *scheduler;
} Engine;

/* Reads the objects and jobs on disk. */
void queue_open(Engine *given, void (*on_call)(void)); /* `on_call` is told whenever one begins */
void queue_close(void);

/* ---- A client's call ---- */

/* Whether it is answered by the loop alone, also while the daemon is full or stopping. */
bool method_never_queues(const Method *method);

Status queue_begin(const Caller *caller, Call **call);
void queue_receive(Call *call, const void *data, size_t size);
void queue_end_body(Call *call);

/* For a call with a handover: its header, at first; and its descriptors, before the end of the body. The call borrows
 * the connection's mappings, and gives them back if it ends before the connection does. */
void queue_expect_handover(Call *call, const char *header);
void queue_take_descriptors(Call *call, const int *descriptors, int count, Mappings **mappings);
void queue_return_mappings(Call *call, Mappings **mappings);

/* The oldest message of a stream, or NULL; and having done with it. */
const Pieces *queue_peek_part(const Call *call);
void queue_pop_part(Call *call);

/* The client has its answer, or has hung up. It must not use the call again. */
void queue_leave(Call *call);

/* ---- The whole ---- */

/* Call it every few milliseconds while there are calls. It notices timeouts, and starts background jobs. */
void queue_review(void);

/* Removes the jobs and the kept results that have expired; and when `is_idle`, gives freed memory back to the system.
 */
void queue_tidy(bool is_idle);

/* From any thread. Outside SERVING new calls are refused, and background jobs are left on disk. Returns the former. */
Phase queue_leave_serving(Phase next);
Phase queue_phase(void);
Status queue_check_ready(void); /* `unavailable`, and why, unless it is serving */

void queue_interrupt_all(Interruption why);
bool queue_has_calls(void);
bool queue_is_tidying(void);

typedef struct {
    int calls, in_state[CALL_STATE_COUNT]; /* without the calls that never queue */
    int waiting_jobs;                      /* for a lane, for the reader of their parts, or on disk */
} QueueLoad;
QueueLoad queue_load(void);

const Engine *queue_engine(void);

/* From any thread: whether the end of another call would free host memory that matters. */
bool queue_others_hold_memory(void);

/* Marks the background jobs that are running as suspects of a fault. Safe in a signal handler. */
void queue_blame(void);
