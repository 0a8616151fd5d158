#include "daemon/engine/sink.h"

#include "daemon/engine/cache.h"

enum { SITES_PER_PARTIAL = 8192, MOST_PARTIALS = 1024, MOST_SUMMARIZED_ON_HOST = 16384 };

static int partials_for(int64_t count)
{
    return (int)min_i64(max_i64(divide_up(count, SITES_PER_PARTIAL), 1), MOST_PARTIALS);
}

size_t sink_overhead_bytes(int64_t chunk_sites)
{
    return (size_t)partials_for(chunk_sites) * sizeof(Moments);
}

void summary_add_moments(Job *job, const char *name, Moments moments)
{
    int i = 0;
    while (i < job->output_moment_count && strcmp(job->output_moments[i].name, name) != 0)
        i++;
    if (i == JOB_MOST_OUTPUTS)
        return;
    job->output_moment_count = max_i(job->output_moment_count, i + 1);
    job->output_moments[i].name = name;
    job->output_moments[i].moments = moments_merge(job->output_moments[i].moments, moments);
}

static Status open_partials(Sink *sink, int64_t chunk_sites)
{
    sink->partial_count = partials_for(chunk_sites);
    return transfer_alloc_zeroed(sink->job->compute, "summary", sink_overhead_bytes(chunk_sites), &sink->partials);
}

static void gather(const Sink *sink, const void *values, int64_t count)
{
    MomentsArgs args = {values, sink->array.dtype == DTYPE_F64, count, sink->partials,
                        min_i(partials_for(count), sink->partial_count)};
    compute_stage(sink->job->compute, "summary");
    LAUNCH(sink->job->compute, gather_moments, args.groups, &args);
}

static Status merge_partials(const Sink *sink, Moments *all)
{
    Moments partials[MOST_PARTIALS];
    *all = (Moments){0};
    TRY(compute_download(sink->job->compute, partials, sink->partials, (size_t)sink->partial_count * sizeof(Moments)));
    compute_free(sink->job->compute, sink->partials);
    for (int i = 0; i < sink->partial_count; i++)
        *all = moments_merge(*all, partials[i]);
    return STATUS_OK;
}

static Status close_partials(const Sink *sink)
{
    Moments all;
    TRY(merge_partials(sink, &all));
    summary_add_moments(sink->job, sink->name, all);
    return STATUS_OK;
}

Status moments_of_array(Job *job, Dtype dtype, const void *device, int64_t count, Moments *moments)
{
    Sink sink = {.job = job, .array.dtype = dtype};
    TRY(open_partials(&sink, count));
    gather(&sink, device, count);
    return merge_partials(&sink, moments);
}

Status summarize_array(Job *job, const char *name, Dtype dtype, const void *device, int64_t count)
{
    Moments moments;
    TRY(moments_of_array(job, dtype, device, count, &moments));
    summary_add_moments(job, name, moments);
    return STATUS_OK;
}

/* The array's buffer lasts until the run ends, and longer if the result takes it. */
static Status allocate_on_host(Job *job, Array *array)
{
    TRY(array_allocate(array));
    return buffer_defer(&job->compute->arena, array->buffer);
}

/* A method that can stream its rows as parts never reads or changes them again, so they can go straight to the client.
 */
static bool are_rows_final(const Job *job)
{
    const CallOptions *options = &job->request.options;
    return job->request.method->has_parts && !options->keep && !options->parts.group.given &&
           !frames_change_result(job->request.frames);
}

static bool is_only_sent(const Job *job)
{
    return job->outlet && are_rows_final(job) && !job->request.options.format;
}

static Status allocate_for_sending(Job *job, Array *array)
{
    size_t offset, size = array_bytes(array);
    if (!is_only_sent(job) || job->outlet->cache || size < OUTLET_LEAST_BYTES ||
        !outlet_claim(job->outlet, size, &offset))
        return allocate_on_host(job, array);
    TRY(buffer_slice(job->outlet->memory, offset, size, &array->buffer));
    return buffer_defer(&job->compute->arena, array->buffer);
}

/* Kernels write straight to a client's GPU memory. */
static Status allocate_whole(Sink *sink)
{
    Job *job = sink->job;
    size_t offset, size = array_bytes(&sink->array);
    if (!is_only_sent(job) || !job->outlet->cache || !outlet_claim(job->outlet, size, &offset))
        return compute_alloc(job->compute, sink->name, size, &sink->whole);
    sink->whole = job->outlet->memory->data + offset;
    TRY(cache_borrow(job->cache, job->outlet->memory, offset, &sink->array));
    return buffer_defer(&job->compute->arena, sink->array.buffer);
}

static Status keep_on_device(Job *job, const void *device, Array *array)
{
    TRY(cache_adopt(job, device, array));
    return buffer_defer(&job->compute->arena, array->buffer);
}

Status deliver_array(Job *job, Object *result, const char *name, Array layout, const void *device)
{
    if (job_keeps_outputs(job) && array_bytes(&layout) > 0) {
        TRY(keep_on_device(job, device, &layout));
    } else {
        TRY(allocate_on_host(job, &layout));
        TRY(compute_download(job->compute, array_data(&layout), device, array_bytes(&layout)));
        compute_free(job->compute, device);
    }
    return object_put(result, name, &layout);
}

Status sink_open(Sink *sink, Job *job, const char *name, Array layout, SinkShape shape)
{
    *sink =
        (Sink){.job = job, .name = name, .array = layout, .sites = shape.sites, .repeated_sites = shape.repeated_sites};
    sink->site_bytes = shape.sites ? array_bytes(&layout) / (size_t)shape.sites : 0;
    sink->summarized = !shape.has_own_moments && dtype_is_float(layout.dtype) && array_count(&layout) == shape.sites;
    if (shape.on_device && array_bytes(&layout) > 0) {
        TRY(allocate_whole(sink));
    } else {
        TRY(allocate_for_sending(job, &sink->array));
        TRY(pipeline_alloc_slots(job->compute, name, shape.sites, shape.chunk_sites, sink->site_bytes, sink->slots));
    }
    if (sink->summarized && (sink->whole || shape.sites > MOST_SUMMARIZED_ON_HOST))
        TRY(open_partials(sink, shape.chunk_sites));
    return STATUS_OK;
}

Status sinks_show_draft(Job *job, const Sink *sinks, int count, int64_t chunks, const Object *result, Draft **shown)
{
    *shown = NULL;
    if (!job->draft || job->draft->object || chunks < 2 || !are_rows_final(job))
        return STATUS_OK;
    Object *object;
    TRY(object_new_in(&job->compute->arena, KIND_NONE, &object));
    TRY(object_copy(object, result));
    int64_t sites = 0;
    for (const Sink *sink = sinks; sink < sinks + count; sink++)
        if (sink->job) {
            TRY(object_put(object, sink->name, &sink->array));
            sites = sink->sites;
        }
    if (sites > 0)
        draft_show(*shown = job->draft, object, sites);
    return STATUS_OK;
}

void *sink_chunk(const Sink *sink, int64_t chunk, int64_t first)
{
    return sink->whole ? sink->whole + (size_t)first * sink->site_bytes : sink->slots[chunk % PIPELINE_SLOTS];
}

void sink_summarize(Sink *sink, int64_t chunk, int64_t first, int64_t count)
{
    int64_t skipped = max_i64(sink->repeated_sites - first, 0);
    if (sink->partials && skipped < count)
        gather(sink, (uint8_t *)sink_chunk(sink, chunk, first) + (size_t)skipped * sink->site_bytes, count - skipped);
}

Status sink_stage_out(Sink *sink, int64_t chunk, int64_t first, int64_t count, Stream *stream)
{
    if (sink->whole)
        return STATUS_OK;
    bool is_pinned = outlet_has_pinned(sink->job->outlet, sink->array.buffer);
    return (is_pinned ? transfer_download_pinned : transfer_download)(
        sink->job->compute, stream, sink->array.buffer->data + (size_t)first * sink->site_bytes,
        sink_chunk(sink, chunk, first), (size_t)count * sink->site_bytes);
}

Status sink_close(Sink *sink, Object *result)
{
    if (sink->partials)
        TRY(close_partials(sink));
    else if (sink->summarized)
        summary_add_moments(sink->job, sink->name,
                            moments_on_host(sink->array.buffer->data + (size_t)sink->repeated_sites * sink->site_bytes,
                                            sink->array.dtype == DTYPE_F64,
                                            array_count(&sink->array) - sink->repeated_sites));
    for (int slot = 0; slot < PIPELINE_SLOTS; slot++)
        compute_free(sink->job->compute, sink->slots[slot]);
    if (sink->whole)
        TRY(sink->array.buffer ? compute_wait(sink->job->compute)
                               : keep_on_device(sink->job, sink->whole, &sink->array));
    return object_put(result, sink->name, &sink->array);
}
