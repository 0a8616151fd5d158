#include "daemon/drivers/site_plan.h"

#include "daemon/drivers/sink.h"
#include "daemon/store/cache.h"
#include "kernels/sites/order.h"
#include "protocol/object_check.h"

typedef struct {
    Job *job;
    const SitePlan *plan;
    SiteCut cut;
    int64_t first_site;
    /* The run as a block of cells along x, y, z (points are one row), and the block that each chunk takes of it. */
    int64_t start[3], size[3], step[3], steps[3];
    SiteChunk shared; /* what all chunks have in common */
    Box focus;
    struct {
        const uint8_t *whole;
        uint8_t *slots[PIPELINE_SLOTS];
    } sources[SOURCE_COUNT];
    Sink sinks[SITE_MOST_OUTPUTS];
    ChunkFunction *run_chunk;
    const void *context;
} Run;

/* A chunk is whole slices, or else whole rows of one, or else part of a row: always one stretch of each array. */
static int64_t divide_into_chunks(Run *run)
{
    const Object *at = run->plan->at;
    int first_axis = at->kind == KIND_GRID ? at->grid.rank - 1 : 0;
    int64_t room = max_i64(run->cut.chunk_sites, 1), chunks = 1;
    for (int axis = 0; axis < 3; axis++) {
        run->start[axis] = axis == first_axis ? run->job->rows.first : 0;
        run->size[axis] = axis == first_axis ? run->job->rows.count : axis < first_axis ? at->grid.size[axis] : 1;
        int64_t step = max_i64(min_i64(room, run->size[axis]), 1);
        run->step[axis] = step < run->size[axis] && step > 8 ? step - step % 8 : step; /* whole tiles */
        run->steps[axis] = divide_up(run->size[axis], run->step[axis]);
        room /= max_i64(run->size[axis], 1);
        chunks *= run->steps[axis];
    }
    return chunks;
}

static void choose_tiles(SiteChunk *chunk)
{
    static const int32_t brick[3] = {2, 2, 1}, patch[3] = {3, 2, 0}, line[3] = {5, 0, 0};
    memcpy(chunk->tile_bits, chunk->size[2] > 1 ? brick : chunk->size[1] > 1 ? patch : line, sizeof line);
    chunk->threads = SITE_TILE_THREADS;
    for (int axis = 0; axis < 3; axis++) {
        chunk->tiles[axis] = (int32_t)divide_up(chunk->size[axis], 1 << chunk->tile_bits[axis]);
        chunk->threads *= chunk->tiles[axis];
    }
}

static SiteChunk locate_chunk(const Run *run, int64_t number)
{
    SiteChunk chunk = run->shared;
    chunk.first = run->first_site;
    chunk.count = 1;
    for (int64_t axis = 0, stride = 1; axis < 3; stride *= run->size[axis++]) {
        int64_t offset = number % run->steps[axis] * run->step[axis];
        number /= run->steps[axis];
        chunk.start[axis] = (int32_t)(run->start[axis] + offset);
        chunk.size[axis] = (int32_t)min_i64(run->step[axis], run->size[axis] - offset);
        chunk.first += offset * stride;
        chunk.count *= chunk.size[axis];
    }
    chunk.threads = chunk.count;
    if (run->plan->at->kind == KIND_GRID)
        choose_tiles(&chunk);
    return chunk;
}

static const void *source_chunk(const Run *run, int which, int64_t number, int64_t first)
{
    if (run->sources[which].whole)
        return run->sources[which].whole + (size_t)first * run->plan->sources[which].site_bytes;
    return run->sources[which].slots[number % PIPELINE_SLOTS];
}

static Status stage_in(void *context, int64_t number, Stream *stream)
{
    Run *run = context;
    SiteChunk chunk = locate_chunk(run, number);
    for (int which = 0; which < SOURCE_COUNT; which++) {
        const SiteSource *source = &run->plan->sources[which];
        if (source->array && !run->sources[which].whole)
            TRY(transfer_upload(run->job->compute, stream, run->sources[which].slots[number % PIPELINE_SLOTS],
                                source->array->buffer->data + (size_t)chunk.first * source->site_bytes,
                                (size_t)chunk.count * source->site_bytes));
    }
    return STATUS_OK;
}

static Status compute_chunk(void *context, int64_t number)
{
    Run *run = context;
    Compute *compute = run->job->compute;
    SiteChunk chunk = locate_chunk(run, number);
    chunk.points.data = source_chunk(run, SOURCE_POINTS, number, chunk.first);
    chunk.heights = source_chunk(run, SOURCE_HEIGHTS, number, chunk.first);
    chunk.mask = source_chunk(run, SOURCE_MASK, number, chunk.first);
    chunk.normals.data = source_chunk(run, SOURCE_NORMALS, number, chunk.first);
    for (int i = 0; i < SITE_MOST_INPUTS; i++)
        chunk.inputs[i] = source_chunk(run, SOURCE_INPUTS + i, number, chunk.first);
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        chunk.outputs[i] = sink_chunk(&run->sinks[i], number, chunk.first - run->first_site);

    int64_t mark = compute_mark(compute);
    if (run->cut.sorted) {
        compute_stage(compute, "sort sites");
        TRY(site_order(compute, run->focus, &chunk));
    }
    compute_stage(compute, "query");
    TRY(run->run_chunk(compute, &chunk, run->context));
    compute_free_since(compute, mark);
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        sink_summarize(&run->sinks[i], number, chunk.first - run->first_site, chunk.count);
    return STATUS_OK;
}

static Status stage_out(void *context, int64_t number, Stream *stream)
{
    Run *run = context;
    SiteChunk chunk = locate_chunk(run, number);
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        if (job_wants(run->job, i))
            TRY(sink_stage_out(&run->sinks[i], number, chunk.first - run->first_site, chunk.count, stream));
    return STATUS_OK;
}

static Status open_sources(Run *run)
{
    static const char *const names[] = {"sites", "site heights", "mask", "site normals", "site input"};
    for (int which = 0; which < SOURCE_COUNT; which++) {
        const SiteSource *source = &run->plan->sources[which];
        if (!source->array)
            continue;
        if (source->outlives_call && run->cut.resident_sources) {
            TRY(cache_array(run->job, source->array, &run->sources[which].whole));
            continue;
        }
        TRY(buffer_fetch(source->array->buffer));
        TRY(pipeline_alloc_slots(run->job->compute, names[min_i(which, SOURCE_INPUTS)], run->cut.sites,
                                 run->cut.chunk_sites, source->site_bytes, run->sources[which].slots));
    }
    return STATUS_OK;
}

static Status open_sinks(Run *run)
{
    Job *job = run->job;
    SinkShape shape = {run->cut.sites, run->cut.chunk_sites, job->rows.repeated * run->plan->row_sites,
                       run->cut.resident_outputs};
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++) {
        if (!job_wants(job, i))
            continue;
        const SiteOutput *output = &run->plan->query.outputs[i];
        Array layout = object_field_layout(run->plan->at, output->dtype, output->channels);
        layout.shape[0] = job->rows.count;
        TRY(sink_open(&run->sinks[i], job, job->request.method->outputs[i].name, layout, shape));
        run->sinks[i].summarized &= output->channels == 0;
    }
    return STATUS_OK;
}

static Positions positions_layout(const SiteSource *source)
{
    const Array *array = source->array;
    return array ? (Positions){NULL, array->dtype == DTYPE_F64, (int)array->shape[array->rank - 1]} : (Positions){0};
}

static void describe_chunks(Run *run, const Affine *to_local)
{
    const SitePlan *plan = run->plan;
    SiteChunk *shared = &run->shared;
    Affine given_to_local = affine_compose(to_local, &plan->transform), cell_to_world = grid_affine(&plan->at->grid);
    shared->to_local = plan->at->kind == KIND_GRID ? affine_compose(&given_to_local, &cell_to_world) : given_to_local;
    shared->normals_to_local = affine_for_normals(&given_to_local);
    shared->points = positions_layout(&plan->sources[SOURCE_POINTS]);
    shared->normals = positions_layout(&plan->sources[SOURCE_NORMALS]);
    if (plan->sources[SOURCE_HEIGHTS].array)
        shared->height_dtype = plan->sources[SOURCE_HEIGHTS].array->dtype;

    DBox target = affine_box(to_local, plan->query.target_box);
    double reach = dvec3_length(dbox_size(target));
    DVec3 centre = reach > 0 && isfinite(reach) ? dbox_centre(target) : dvec3(0, 0, 0);
    reach = reach > 0 ? 4 * reach : INFINITY;
    run->focus = (Box){vec3_from(dvec3_sub(centre, dvec3(reach, reach, reach))),
                       vec3_from(dvec3_add(centre, dvec3(reach, reach, reach)))};
}

/* A part of a grid is a grid of its own. */
static Status begin_grid_result(const Job *job, const SitePlan *plan, Object *result)
{
    TRY(object_copy_attributes(result, plan->at));
    Grid *grid = &result->grid;
    Affine to_world = grid_affine(grid);
    for (int row = 0; row < 3; row++)
        grid->origin[row] += to_world.m[row][grid->rank - 1] * (double)job->rows.first;
    grid->size[grid->rank - 1] = job->rows.count;
    if (array_given(&plan->query.request->transform)) {
        to_world = grid_affine(grid);
        to_world = affine_compose(&plan->transform, &to_world);
        grid_set_affine(grid, &to_world);
    }
    return STATUS_OK;
}

static Status cut_to_rows(const Rows *rows, Object *cloud)
{
    TRY(object_fetch(cloud));
    for (int i = 0; i < cloud->member_count; i++) {
        Array whole = cloud->members[i].array, part = whole;
        part.shape[0] = rows->count;
        TRY(array_view(&part, whole.buffer, (size_t)(rows->first * array_width(&whole) * dtype_size(whole.dtype))));
        cloud->members[i].array = part;
        array_release(&whole);
    }
    return STATUS_OK;
}

static Status begin_result(const Job *job, const SitePlan *plan, Object *result)
{
    result->kind = plan->at->kind;
    if (result->kind == KIND_GRID)
        return begin_grid_result(job, plan, result);
    if (!job_wants_whole_object(job) && !plan->made_here)
        return STATUS_OK;
    if (array_given(&plan->query.request->transform))
        TRY(object_move(plan->at, &plan->transform, result));
    else
        TRY(object_copy(result, plan->at));
    return job->request.options.parts.group.given ? cut_to_rows(&job->rows, result) : STATUS_OK;
}

Status sites_run(Job *job, const Affine *to_local, ChunkFunction *run_chunk, const void *context, Object *result)
{
    const SitePlan *plan = job->driver;
    Run run = {job,
               plan,
               site_plan_cut(job, plan, job->rows.count * plan->row_sites),
               job->rows.first * plan->row_sites,
               .run_chunk = run_chunk,
               .context = context};
    describe_chunks(&run, to_local);
    TRY(begin_result(job, plan, result));
    TRY(open_sinks(&run));
    TRY(open_sources(&run));
    TRY(pipeline_run(job->compute, &(Pipeline){&run, stage_in, compute_chunk, stage_out}, divide_into_chunks(&run)));
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        if (job_wants(job, i))
            TRY(sink_close(&run.sinks[i], result));
    return STATUS_OK;
}

typedef struct {
    Kernel *kernel;
    SiteChunk *args;
} KernelCall;

static Status launch_on_chunk(Compute *compute, const SiteChunk *chunk, const void *context)
{
    const KernelCall *call = context;
    *call->args = *chunk;
    compute_launch(compute, call->kernel, call->args, chunk->threads);
    return STATUS_OK;
}

Status sites_run_kernel(Job *job, const Affine *to_local, Kernel *kernel, SiteChunk *args, Object *result)
{
    return sites_run(job, to_local, launch_on_chunk, &(KernelCall){kernel, args}, result);
}
