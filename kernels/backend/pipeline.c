#include "kernels/backend/pipeline.h"

typedef struct {
    Compute *compute;
    const Pipeline *stages;
    int64_t chunk_count;
    Event *uploaded, *computed[PIPELINE_SLOTS];
    double progress_from, progress_span;
} Run;

static void order(Compute *compute, Stream *first, Event *event, Stream *then)
{
    compute_note(compute, compute->device->backend->event_record(event, first), "ordering streams");
    compute_note(compute, compute->device->backend->stream_follow(then, event), "ordering streams");
}

static Status start_chunk(const Run *run, int64_t chunk)
{
    Compute *compute = run->compute;
    double share = run->progress_span / (double)run->chunk_count, from = run->progress_from + share * (double)chunk;
    compute_progress_span(compute, from, from + share);
    TRY(compute_progress(compute, 0));
    TRY(run->stages->stage_in(run->stages->context, chunk, transfer_inward(compute)));
    order(compute, transfer_inward(compute), run->uploaded, compute->stream);
    TRY(run->stages->compute(run->stages->context, chunk));
    compute_stage(compute, NULL);
    compute_note(compute,
                 compute->device->backend->event_record(run->computed[chunk % PIPELINE_SLOTS], compute->stream),
                 "computing");
    return STATUS_OK;
}

/* Afterwards the chunk's slot is free. */
static Status finish_chunk(const Run *run, int64_t chunk)
{
    TRY(compute_wait_event(run->compute, run->computed[chunk % PIPELINE_SLOTS]));
    return run->stages->stage_out(run->stages->context, chunk, transfer_outward(run->compute));
}

static Status run_overlapped(Run *run)
{
    Compute *compute = run->compute;
    TRY(compute_event_new(compute, &run->uploaded));
    for (int slot = 0; slot < PIPELINE_SLOTS; slot++)
        TRY(compute_event_new(compute, &run->computed[slot]));
    order(compute, compute->stream, run->computed[0], transfer_inward(compute)); /* allocation is in stream order */
    for (int64_t chunk = 0; chunk <= run->chunk_count; chunk++) {
        if (chunk < run->chunk_count)
            TRY(start_chunk(run, chunk));
        if (chunk > 0)
            TRY(finish_chunk(run, chunk - 1));
    }
    return STATUS_OK;
}

/* One chunk has nothing to overlap with, and one stream answers sooner. */
static Status run_alone(Compute *compute, const Pipeline *stages)
{
    TRY(compute_progress(compute, 0));
    TRY(stages->stage_in(stages->context, 0, compute->stream));
    TRY(stages->compute(stages->context, 0));
    compute_stage(compute, NULL);
    return stages->stage_out(stages->context, 0, compute->stream);
}

Status pipeline_run(Compute *compute, const Pipeline *pipeline, int64_t chunk_count)
{
    compute->chunk_count += chunk_count;
    if (chunk_count <= 1)
        return chunk_count ? run_alone(compute, pipeline) : STATUS_OK;
    Run run = {compute, pipeline, chunk_count, .progress_from = compute->progress_from,
               .progress_span = compute->progress_span};
    Status status = run_overlapped(&run);
    transfer_drain(compute);
    compute_progress_span(compute, run.progress_from, run.progress_from + run.progress_span);
    return status;
}

Status pipeline_alloc_slots(Compute *compute, const char *name, int64_t count, int64_t at_a_time, size_t item_bytes,
                            uint8_t *slots[PIPELINE_SLOTS])
{
    if (at_a_time >= count)
        return transfer_alloc_items(compute, name, count, item_bytes, &slots[0]);
    for (int slot = 0; slot < PIPELINE_SLOTS; slot++)
        TRY(compute_alloc(compute, name, (size_t)at_a_time * item_bytes, &slots[slot]));
    return STATUS_OK;
}
