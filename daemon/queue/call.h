/* A call: one request, from its first byte to its last. queue.c moves it through these states:
 *
 *     RECEIVE → DECODE → WAIT → RUN → ENCODE → DELIVER
 *      loop      pool      ↑    lane   pool     loop
 *                          └──── the next part ───┘
 *
 * A call that fails goes straight to ENCODE, with its error. One thread has it at a time. Any other may only read
 * `state`, and use what its ticket offers to any thread. */
#pragma once

#include "daemon/engine/scheduler.h"
#include "daemon/queue/handover.h"
#include "daemon/queue/read_ahead.h"
#include "daemon/queue/reply.h"
#include "daemon/queue/upload.h"
#include "daemon/queue/write_ahead.h"
#include "daemon/store/stored_job.h"
#include "daemon/system/pool.h"

typedef enum { CALL_RECEIVE, CALL_DECODE, CALL_WAIT, CALL_RUN, CALL_ENCODE, CALL_DELIVER, CALL_STATE_COUNT } CallState;

#define CALL_STATE_NAMES NAMES("receive", "decode", "wait", "run", "encode", "deliver")

typedef enum {
    DELIVER_REPLY,
    DELIVER_PARTS,
    DELIVER_TO_DISK, /* it runs a background job, and has no client. That job was accepted by another call */
} Delivery;

/* So many messages wait for the reader of a stream, and then the last. */
enum { CALL_MOST_WAITING_PARTS = 2 };

/* Up to this size, a body or an answer is light work. */
enum { LIGHT_BYTES = 256 << 10 };

/* Up to these, it is not worth handing to the pool. */
enum { LOOP_BODY_BYTES = 4 << 10, LANE_ANSWER_BYTES = 16 << 10 };

/* What the headers say, and who sent them. */
typedef struct {
    const Method *method;
    Space *space;
    char content_type[CONTENT_TYPE_LIMIT];
    char job[JOB_ID_LIMIT]; /* the id that the body will give, if a header has told it */
    size_t claimed_bytes;
    bool accepts_safetensors, wants_whole_summary;

    void (*on_update)(void *client); /* on the loop: there is a reply or another part, or the call is cut off */
    void *client;
} Caller;

typedef struct Call {
    _Atomic CallState state;
    Delivery delivery;
    Caller caller;
    Job job;
    Ticket ticket;
    Error error;
    double began_ms, deadline_ms;

    Upload upload;
    Handover *handover; /* or NULL */
    ReadAhead *ahead;   /* or NULL */
    Buffer *body;
    Message message;
    bool is_decoded, wants_heavy;
    bool is_on_loop; /* during a pass of decoding that the loop makes itself */

    /* The job that it stands for or acts on, as the pool may see it: records belong to the loop. */
    StoredJob stored;
    bool deletes_stored; /* whatever becomes of the call, since the record is gone already */
    Status (*encode)(struct Call *call);

    WriteAhead write_ahead;
    Reply reply;
    Pieces parts[CALL_MOST_WAITING_PARTS + 1]; /* a ring with one writer and one reader */
    atomic_long parts_made, parts_taken;
    bool has_more_parts;

    /* The loop's own. */
    Work work;
    TAILQ_ENTRY(Call) in_list;
    struct Record *record;
    const char *awaited; /* in WAIT: the id of a job that it waits for, instead of a lane */
    bool holds_memory;
    bool is_done;    /* the reply, or the last part, is there */
    bool is_cut_off; /* it was canceled, or ran out of time, while a large reply was on its way */
} Call;

typedef TAILQ_HEAD(CallList, Call) CallList;

/* Keeps this thread's last failure as the call's. Running out of memory for JSON explains any other. */
static inline void call_fail(Call *call, Status status)
{
    Status starved = json_check_memory();
    call->error = *error_last();
    call->error.code = starved != STATUS_OK ? starved : status;
}

/* Does work that an interruption stops, wherever it reads or writes, and keeps its failure. */
static inline void call_attempt(Call *call, Status (*work)(Call *call))
{
    const int *flag = &call->ticket.interruption;
    interruption_watch(flag);
    Status status = is_interrupted(flag) ? STATUS_CANCELED : work(call);
    interruption_watch(NULL);
    if (status != STATUS_OK)
        call_fail(call, is_interrupted(flag) ? interruption_status(flag) : status);
}
