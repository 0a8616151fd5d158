/* Every change of state is made here, and on the loop thread, with two exceptions that save a small call a change of
 * thread each: a lane tells when a job starts to run, and encodes an answer that takes no time. */
#include "daemon/queue/queue.h"

#include "common/clock.h"
#include "daemon/engine/step.h"
#include "daemon/queue/background.h"
#include "daemon/queue/decode.h"
#include "daemon/queue/encode.h"
#include "daemon/queue/job_methods.h"
#include "daemon/system/config.h"

#include <malloc.h>
#include <stdlib.h>

static Engine *engine;
static void (*on_new_call)(void);
static CallList calls = TAILQ_HEAD_INITIALIZER(calls);
static _Atomic Phase phase;
static atomic_int holding_memory;
static size_t awaiting_count;
static bool is_tidying, is_review_due;

static void begin_encoding(Call *call);
static void review_if_due(void);

bool method_never_queues(const Method *method)
{
    return method == &job_status_method || method == &job_cancel_method;
}

static void set_holding_memory(Call *call, bool holds)
{
    holding_memory += holds - call->holds_memory;
    call->holds_memory = holds;
}

static void enter(Call *call, CallState state)
{
    call->state = state;
    set_holding_memory(call,
                       !method_never_queues(call->caller.method) && !call->awaited &&
                           (state != CALL_DELIVER || call->parts_made > 0 || call->reply.body.size > LIGHT_BYTES));
}

static void fail(Call *call, Status status)
{
    call_fail(call, status);
    begin_encoding(call);
}

static void run_work(Call *call, void (*run)(void *), void (*after)(void *), bool is_heavy)
{
    call->work = (Work){run, after, call, is_heavy};
    if (method_never_queues(call->caller.method) && (!call->body || call->body->size <= LOOP_BODY_BYTES)) {
        json_forget_overdraft();
        run(call);
        after(call);
    } else {
        pool_run(&call->work);
    }
}

/* ---- Deliver ---- */

static void free_call(Call *call)
{
    record_conclude(call);
    set_holding_memory(call, false);
    TAILQ_REMOVE(&calls, call, in_list);
    upload_discard(&call->upload);
    read_ahead_end(&call->ahead);
    if (call->handover)
        mappings_release(call->handover->mappings, phase == SERVING);
    handover_free(call->handover);
    reply_release(&call->reply);
    for (int i = 0; i < COUNT_OF(call->parts); i++)
        pieces_release(&call->parts[i]);
    host_free(call->ticket.usage.profile);
    host_free(call);
}

static void submit(Call *call, size_t most_waiting)
{
    enter(call, CALL_WAIT);
    Status status = scheduler_submit(engine->scheduler, &call->ticket, most_waiting);
    if (status != STATUS_OK)
        fail(call, status);
}

/* The job waits here while its reader is behind, and holds no lane. */
static void continue_parts(Call *call)
{
    if (call->state != CALL_DELIVER || call->is_done)
        return;
    if (is_interrupted(&call->ticket.interruption))
        fail(call, interruption_status(&call->ticket.interruption));
    else if (call->parts_made - call->parts_taken < CALL_MOST_WAITING_PARTS)
        submit(call, SIZE_MAX);
}

static void deliver(void *owner)
{
    Call *call = owner;
    enter(call, CALL_DELIVER);
    call->is_done = !call->has_more_parts;
    is_review_due |= call->record && call->record->is_background;
    if (call->delivery == DELIVER_TO_DISK)
        background_conclude(call);
    else if (call->encode == encode_acceptance && call->error.code == STATUS_OK)
        background_add(call);
    else if (call->is_done && call->reply.body.size <= LIGHT_BYTES)
        record_conclude(call); /* a large reply takes long enough to be watched and stopped */

    if (call->caller.on_update)
        call->caller.on_update(call->caller.client);
    if (call->is_done && !call->caller.on_update)
        free_call(call);
    else
        continue_parts(call);
    review_if_due();
}

const Pieces *queue_peek_part(const Call *call)
{
    return call->parts_taken < call->parts_made ? &call->parts[call->parts_taken % COUNT_OF(call->parts)] : NULL;
}

void queue_pop_part(Call *call)
{
    pieces_release(&call->parts[call->parts_taken % COUNT_OF(call->parts)]);
    call->parts_taken++;
    continue_parts(call);
}

/* ---- Encode ---- */

static void encode(void *call)
{
    encode_call(call);
}

static void after_run(void *call)
{
    begin_encoding(call);
}

static void begin_encoding(Call *call)
{
    if (call->error.code != STATUS_OK)
        draft_stop(call->job.draft);
    call->work = (Work){.after = after_run, .owner = call};
    if (write_ahead_delays(&call->write_ahead, &call->work)) {
        enter(call, CALL_ENCODE);
        return;
    }
    bool is_heavy = call->encode == encode_answer ? encode_answer_bytes(call) > LIGHT_BYTES : call->wants_heavy;
    is_heavy |= call->encode == encode_acceptance && acceptance_is_heavy(call);
    enter(call, CALL_ENCODE);
    run_work(call, encode, deliver, is_heavy && call->error.code == STATUS_OK);
}

/* ---- Wait and run ---- */

static void on_turn(void *call, bool is_running)
{
    ((Call *)call)->state = is_running ? CALL_RUN : CALL_WAIT;
}

/* On the lane. */
static void on_run_end(void *owner, Status status)
{
    Call *call = owner;
    if (status != STATUS_OK)
        call_fail(call, status);
    bool is_quick = call->delivery != DELIVER_TO_DISK && !call->write_ahead.draft.object &&
                    (status != STATUS_OK || encode_answer_bytes(call) <= LANE_ANSWER_BYTES);
    call->state = CALL_ENCODE;
    if (is_quick)
        encode_call(call);
    call->work.after = is_quick ? deliver : after_run;
    loop_post(&call->work);
}

/* For the call's `awaited` job. Such calls may take half of the connections. */
static void await_job(Call *call)
{
    if (phase == SERVING && awaiting_count < (config.max_connections + 1) / 2) {
        awaiting_count++;
        enter(call, CALL_WAIT);
        return;
    }
    call->awaited = NULL;
    fail(call, FAIL(STATUS_UNAVAILABLE, "the job has not ended, and this call cannot wait for it now: the daemon is "
                                        "stopping, or half of --max-connections wait already. Try again"));
}

/* ---- Decode ---- */

static void decode(void *call)
{
    call_attempt(call, decode_call);
}

static void after_decode(void *owner);

/* With nothing else to do, the loop decodes a small query itself, which halves its caller's wait. */
static void begin_decoding(Call *call)
{
    enter(call, CALL_DECODE);
    if (holding_memory > 1 || !decode_suits_loop(call)) {
        run_work(call, decode, after_decode, call->wants_heavy);
        return;
    }
    call->work = (Work){.owner = call};
    call->is_on_loop = true;
    json_forget_overdraft();
    decode(call);
    call->is_on_loop = false;
    after_decode(call);
}

/* Gives a compute call its id. A repeat of a background job waits until that is on disk. */
static Status claim(Call *call)
{
    const CallOptions *options = &call->job.request.options;
    Record *repeated;
    TRY(record_claim(call, &repeated));
    if (repeated && !repeated->is_stored)
        call->awaited = call->stored.id;
    if (options->background)
        call->encode = repeated ? encode_repeat : encode_acceptance;
    else if (options->parts.group.given)
        call->delivery = DELIVER_PARTS;
    if (options->background && !repeated && (size_t)background_waiting_count() >= config.max_queue)
        return FAIL(STATUS_UNAVAILABLE, "the queue is full: %zu jobs wait (--max-queue); try again", config.max_queue);
    return STATUS_OK;
}

static Status take_decoded(Call *call)
{
    const Method *method = call->caller.method;
    const Request *request = &call->job.request;
    TRY(error_raise(&call->error));
    if (call->delivery == DELIVER_TO_DISK)
        return STATUS_OK;
    double timeout = method == &job_result_method && call->is_decoded ? ((const JobRequest *)request->fields)->timeout
                                                                      : request->options.timeout;
    call->deadline_ms = isnan(timeout) ? INFINITY : call->began_ms + 1e3 * timeout;
    if (!call->job.handler && call->is_decoded)
        return job_methods_serve(call, &calls);
    if (method->computes && !request->options.estimate && !call->record)
        TRY(claim(call));
    if (clock_ms() > call->deadline_ms)
        ticket_interrupt(&call->ticket, INTERRUPTED_BY_DEADLINE);
    return STATUS_OK;
}

/* Also for a call that has awaited a job. */
static void after_decode(void *owner)
{
    Call *call = owner;
    const Method *method = call->caller.method;
    is_review_due |= method == &job_cancel_method || method == &job_delete_method;
    Status status = take_decoded(call);
    if (status != STATUS_OK) {
        call->awaited = NULL;
        fail(call, status);
    } else if (call->awaited) {
        await_job(call);
    } else if (!call->is_decoded && call->encode != encode_repeat) {
        begin_decoding(call);
    } else if (method->computes && !call->job.request.options.estimate && call->encode == encode_answer) {
        if (call->handover)
            write_ahead_offer(&call->write_ahead, &call->job, &call->handover->outputs);
        submit(call, call->delivery == DELIVER_TO_DISK ? SIZE_MAX : config.max_queue);
    } else {
        begin_encoding(call);
    }
}

OBJECT_METHODS(DECLARE_HANDLER)

/* NULL for the methods about jobs, which the queue serves itself. */
static const Handler *handler_of(const Method *method)
{
#define RETURN_IF_NAMED(name)     \
    if (method == &name##_method) \
        return &name##_handler;
    COMPUTE_METHODS(RETURN_IF_NAMED)
    OBJECT_METHODS(RETURN_IF_NAMED)
    return NULL;
}

/* ---- Receive ---- */

static Status new_call(const Caller *caller, Call **made)
{
    TRY(host_alloc_zeroed(sizeof **made, made));
    Call *call = *made;
    call->caller = *caller;
    call->job =
        (Job){handler_of(caller->method), caller->space, &engine->device, &engine->device.tuning, engine->cache};
    call->ticket = (Ticket){&call->job, .owner = call, .on_turn = on_turn, .on_end = on_run_end};
    call->stored = (StoredJob){.space = caller->space, .method = caller->method};
    call->encode = encode_answer;
    call->began_ms = clock_ms();
    call->deadline_ms = INFINITY;
    TAILQ_INSERT_TAIL(&calls, call, in_list);
    on_new_call();
    return STATUS_OK;
}

Status queue_begin(const Caller *caller, Call **call)
{
    if (!method_never_queues(caller->method))
        TRY(queue_check_ready());
    Upload upload = {0};
    Status status = upload_begin(&upload, caller->claimed_bytes, content_type_is_json(caller->content_type));
    if (status == STATUS_OK && (status = new_call(caller, call)) == STATUS_OK)
        (*call)->upload = upload;
    else
        upload_discard(&upload);
    return status;
}

/* HTTP cannot answer in the middle of a body, so the rest of it is thrown away. */
static void refuse_body(Call *call, Status status)
{
    call_fail(call, status);
    upload_discard(&call->upload);
    read_ahead_end(&call->ahead);
    set_holding_memory(call, false);
    record_conclude(call);
    call->caller.job[0] = '\0';
}

static Status receive(Call *call, const void *data, size_t size)
{
    const Caller *caller = &call->caller;
    Upload *upload = &call->upload;
    if (upload->received == 0 && caller->claimed_bytes >= READ_AHEAD_LEAST_BYTES && !upload->spool.is_open &&
        content_type_is_form(caller->content_type) && !call->handover && !method_never_queues(caller->method)) {
        TRY(upload_fix(upload, caller->claimed_bytes));
        call->ahead = read_ahead_begin(caller->method, caller->content_type, upload->whole);
        set_holding_memory(call, call->ahead);
    }
    TRY(upload_add(upload, data, size));
    if (call->ahead)
        read_ahead_advance(call->ahead, upload->received);
    return STATUS_OK;
}

void queue_receive(Call *call, const void *data, size_t size)
{
    Status status = call->error.code == STATUS_OK ? receive(call, data, size) : STATUS_OK;
    if (status != STATUS_OK)
        refuse_body(call, status);
}

void queue_expect_handover(Call *call, const char *header)
{
    Status status = handover_new(header, &call->handover);
    if (status != STATUS_OK)
        refuse_body(call, status);
}

void queue_take_descriptors(Call *call, const int *descriptors, int count, Mappings **mappings)
{
    call->handover->mappings = *mappings;
    *mappings = NULL;
    Status status = handover_take(call->handover, descriptors, count);
    if (status != STATUS_OK && call->error.code == STATUS_OK)
        refuse_body(call, status);
}

void queue_return_mappings(Call *call, Mappings **mappings)
{
    if (call->is_done && call->handover && call->handover->mappings) {
        *mappings = call->handover->mappings;
        call->handover->mappings = NULL;
    }
}

void queue_end_body(Call *call)
{
    Status status =
        call->error.code == STATUS_OK ? upload_finish(&call->upload, &call->body) : error_raise(&call->error);
    if (status != STATUS_OK) {
        fail(call, status);
        return;
    }
    call->wants_heavy = call->body->size > LIGHT_BYTES || call->handover;
    begin_decoding(call);
}

static void start_background_job(Record *record)
{
    const StoredJob *job = &record->job;
    Call *call;
    if (new_call(&(Caller){job->method, job->space}, &call) != STATUS_OK)
        abort(); /* the loop may overdraw its budget, so the system itself has no memory; the job is safe on disk */
    double now = unix_seconds();
    record->call = call;
    call->record = record;
    call->stored = *job;
    call->delivery = DELIVER_TO_DISK;
    call->ticket.runs_alone = job->is_suspect;
    call->ticket.usage.queue_ms = 1e3 * fmax(now - job->accepted, 0);
    call->deadline_ms = call->began_ms + 1e3 * (job->deadline - now);
    call->began_ms -= call->ticket.usage.queue_ms;
    if (job->is_canceled || now > job->deadline)
        ticket_interrupt(&call->ticket, job->is_canceled ? INTERRUPTED_BY_CANCEL : INTERRUPTED_BY_DEADLINE);
    else
        call->wants_heavy = disk_size(job_file(job, "body")) > LIGHT_BYTES;
    begin_decoding(call);
}

/* ---- Stopping a call, in any state ---- */

/* Where a thread is at work on the call, that thread notices. Wherever the call only waits, it is moved on here. */
static void stop_if_interrupted(Call *call)
{
    const int *flag = &call->ticket.interruption;
    if (!is_interrupted(flag) || __atomic_load_n(flag, __ATOMIC_RELAXED) == INTERRUPTED_BY_OVERSTAY)
        return;
    switch (atomic_load(&call->state)) {
    case CALL_RECEIVE:
        if (call->error.code == STATUS_OK)
            refuse_body(call, interruption_status(flag));
        break;
    case CALL_DECODE:
        pool_hurry(&call->work);
        break;
    case CALL_ENCODE:
        draft_stop(call->job.draft);
        pool_hurry(&call->work);
        break;
    case CALL_WAIT:
        awaiting_count -= call->awaited != NULL;
        if (call->awaited || scheduler_withdraw(&call->ticket)) {
            call->awaited = NULL;
            fail(call, interruption_status(flag));
        }
        break;
    case CALL_DELIVER:
        if (!call->is_done) {
            continue_parts(call);
        } else if (call->record && !call->is_cut_off && call->caller.on_update) {
            call_fail(call, interruption_status(flag));
            call->is_cut_off = true;
            call->caller.on_update(call->caller.client);
        }
        break;
    default:
        break;
    }
}

void queue_leave(Call *call)
{
    call->caller.on_update = NULL;
    ticket_interrupt(&call->ticket, INTERRUPTED_BY_HANG_UP);
    bool only_waits_for_client = call->is_done || call->state == CALL_RECEIVE;
    if (!call->is_done)
        stop_if_interrupted(call);
    if (only_waits_for_client)
        free_call(call);
}

void queue_interrupt_all(Interruption why)
{
    Call *call;
    TAILQ_FOREACH (call, &calls, in_list)
        ticket_interrupt(&call->ticket, why);
}

static bool is_awaited_pending(const Call *call)
{
    Record *record;
    if (phase != SERVING || record_find(call->job.space, call->awaited, &record) != STATUS_OK || !record->is_background)
        return false;
    return call->caller.method->computes ? !record->is_stored : !record->job.has_ended;
}

/* No call is freed in here: one that is moved on goes to the pool first, or still has its client. */
void queue_review(void)
{
    double now = clock_ms();
    is_review_due = false;
    Call *call;
    TAILQ_FOREACH (call, &calls, in_list) {
        if (now > call->deadline_ms)
            ticket_interrupt(&call->ticket, INTERRUPTED_BY_DEADLINE);
        if (call->delivery == DELIVER_TO_DISK && (phase != SERVING || background_must_yield(call)))
            ticket_interrupt(&call->ticket, INTERRUPTED_BY_SHUTDOWN);
        stop_if_interrupted(call);
        if (call->awaited && !is_awaited_pending(call)) {
            awaiting_count--;
            call->awaited = NULL;
            after_decode(call);
        }
    }
    for (Record *record; phase == SERVING && (record = background_take());)
        start_background_job(record);
    scheduler_review(engine->scheduler);
}

static void review_if_due(void)
{
    if (is_review_due)
        queue_review();
}

/* ---- The whole ---- */

static void tidy(void *is_idle)
{
    store_expire();
    if (!*(bool *)is_idle)
        return;
    device_trim(&engine->device);
    host_trim();
    malloc_trim(0);
}

static void after_tidy(void *unused)
{
    is_tidying = false;
}

void queue_tidy(bool is_idle)
{
    static bool trims;
    static Work work = {tidy, after_tidy, &trims, .is_heavy = true};
    background_expire();
    if (is_tidying)
        return;
    is_tidying = true;
    trims = is_idle;
    pool_run(&work);
}

Phase queue_phase(void)
{
    return phase;
}

/* A signal to stop counts also during a restart. */
Phase queue_leave_serving(Phase next)
{
    Phase former = SERVING;
    if (!atomic_compare_exchange_strong(&phase, &former, next) && next == DRAINING)
        phase = DRAINING;
    return former;
}

Status queue_check_ready(void)
{
    if (phase == SERVING)
        return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE, "the daemon is %s; try again",
                phase == DRAINING ? "stopping" : "restarting after a device fault");
}

bool queue_has_calls(void)
{
    return !TAILQ_EMPTY(&calls) || pool_uses_spare();
}

bool queue_is_tidying(void)
{
    return is_tidying || background_is_tidying();
}

QueueLoad queue_load(void)
{
    QueueLoad load = {.waiting_jobs = scheduler_load(engine->scheduler).queued + background_waiting_count()};
    Call *call;
    TAILQ_FOREACH (call, &calls, in_list)
        if (!method_never_queues(call->caller.method)) {
            CallState state = call->state; /* as an index, GCC would not load it atomically */
            load.calls++;
            load.waiting_jobs += state == CALL_DELIVER && !call->is_done;
            load.in_state[state]++;
        }
    return load;
}

const Engine *queue_engine(void)
{
    return engine;
}

bool queue_others_hold_memory(void)
{
    return holding_memory > 1 || uploads_hold_memory();
}

void queue_blame(void)
{
    background_blame(scheduler_running_count(engine->scheduler) <= 1);
}

void queue_open(Engine *given, void (*on_call)(void))
{
    on_new_call = on_call;
    engine = given;
    HostPolicy policy = host_set_policy(HOST_OVERDRAW); /* nothing that was stored may be left out */
    store_open();
    background_open();
    host_set_policy(policy);
}

void queue_close(void)
{
    records_close();
    store_close();
    spaces_close();
}
