#include "daemon/engine/generate.h"

#include "daemon/engine/sink.h"

enum { LEAST_SPAN = 1 << 12 };

typedef struct {
    Compute *compute;
    const Generator *generator;
    Kernel *kernel;
    ItemSpan *span;
    int64_t span_points;
    Sink sinks[SPAN_MOST_ARRAYS];
} Run;

static size_t point_bytes(const Generator *generator)
{
    size_t bytes = 0;
    for (int i = 0; i < generator->array_count; i++)
        bytes += (size_t)dtype_size(generator->arrays[i].dtype) * (size_t)max_i(generator->arrays[i].channels, 1);
    return bytes;
}

static int64_t largest_span(const Job *job, const Generator *generator)
{
    return max_i64(min_i64(generator->count, job->tuning->generated_points), 1);
}

static size_t bytes_with(const Job *job, const Generator *generator, int64_t points_on_device)
{
    return generator->held_bytes + (size_t)generator->array_count * sink_overhead_bytes(largest_span(job, generator)) +
           (size_t)points_on_device * point_bytes(generator);
}

Plan generator_plan(const Job *job, const Generator *generator)
{
    int64_t largest = largest_span(job, generator);
    return (Plan){.min_bytes = bytes_with(job, generator, PIPELINE_SLOTS * min_i64(largest, LEAST_SPAN)),
                  .full_bytes = bytes_with(job, generator, max_i64(generator->count, PIPELINE_SLOTS * largest)),
                  .result_bytes = (size_t)generator->count * point_bytes(generator),
                  .gpu_ms = 1e-6 * (double)generator->count,
                  .rows = generator->count};
}

static int64_t points_in(const Run *run, int64_t chunk)
{
    return min_i64(run->span_points, run->generator->count - chunk * run->span_points);
}

static Status stage_nothing_in(void *context, int64_t chunk, Stream *stream)
{
    return STATUS_OK;
}

static Status make_span(void *context, int64_t chunk)
{
    Run *run = context;
    int64_t first = run->span->first = chunk * run->span_points;
    for (int i = 0; i < run->generator->array_count; i++)
        run->span->arrays[i] = sink_chunk(&run->sinks[i], chunk, first);
    compute_stage(run->compute, "points");
    compute_launch(run->compute, run->kernel, run->span, points_in(run, chunk));
    for (int i = 0; i < run->generator->array_count; i++)
        sink_summarize(&run->sinks[i], chunk, first, points_in(run, chunk));
    return STATUS_OK;
}

static Status stage_span_out(void *context, int64_t chunk, Stream *stream)
{
    Run *run = context;
    for (int i = 0; i < run->generator->array_count; i++)
        TRY(sink_stage_out(&run->sinks[i], chunk, chunk * run->span_points, points_in(run, chunk), stream));
    return STATUS_OK;
}

Status generator_run(Job *job, const Generator *generator, Kernel *kernel, ItemSpan *span, size_t granted_bytes,
                     Object *cloud)
{
    int64_t count = generator->count;
    int64_t room = (int64_t)((granted_bytes - bytes_with(job, generator, 0)) / max_size(point_bytes(generator), 1));
    bool on_device = generator->keep && count > 0 && room >= count;
    Run run = {job->compute, generator, kernel, span,
               on_device ? largest_span(job, generator) : min_i64(largest_span(job, generator), room / PIPELINE_SLOTS)};
    for (int i = 0; i < generator->array_count; i++) {
        const GeneratedArray *array = &generator->arrays[i];
        Array layout = array->channels ? ARRAY_OF(array->dtype, count, array->channels) : ARRAY_OF(array->dtype, count);
        TRY(sink_open(&run.sinks[i], job, array->name, layout,
                      (SinkShape){.sites = count, .chunk_sites = run.span_points, .on_device = on_device}));
    }
    Pipeline pipeline = {&run, stage_nothing_in, make_span, stage_span_out};
    TRY(pipeline_run(job->compute, &pipeline, divide_up(count, run.span_points)));
    cloud->kind = KIND_CLOUD;
    for (int i = 0; i < generator->array_count; i++)
        TRY(sink_close(&run.sinks[i], cloud));
    return STATUS_OK;
}
