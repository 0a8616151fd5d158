/* The first half plans: it finds the sites, and cuts them into chunks that fit the memory granted and last about 10 ms.
 * The second half runs those chunks through the pipeline. */
#include "daemon/engine/sites.h"

#include "daemon/engine/cache.h"
#include "daemon/engine/mask.h"
#include "daemon/engine/sink.h"
#include "kernels/sites/order.h"
#include "protocol/object_check.h"
#include "protocol/periods.h"

#include <inttypes.h>

enum {
    SOURCE_POINTS,
    SOURCE_HEIGHTS,
    SOURCE_MASK,
    SOURCE_NORMALS,
    SOURCE_INPUTS,
    SOURCE_COUNT = SOURCE_INPUTS + SITE_MOST_INPUTS
};

/* An array with one entry a site that goes to the device. */
typedef struct {
    const Array *array; /* NULL if there is none */
    size_t site_bytes;
    bool outlives_call;
} SiteSource;

typedef struct {
    SitesQuery query;
    const Object *at;
    Affine transform;
    Array mask;
    int64_t sites, row_sites; /* in all, and in each entry of the first axis */
    SiteSource sources[SOURCE_COUNT];
} SitePlan;

/* How one run is cut. */
typedef struct {
    int64_t sites, chunk_sites;
    bool resident_sources; /* those that outlive the call are whole on the device, in the cache */
    bool resident_outputs;
    bool sorted;
} SiteCut;

#define CHUNK_NS 10e6
#define STREAMED_CHUNK_BYTES 32e6 /* enough to hide a copy's latency, and little enough to start overlapping soon */
#define MOST_CHUNK_SITES (1 << 28)

enum { LEAST_CHUNK_SITES = 256, LEAST_SORTED_SITES = 2048, DEFAULT_MARGIN_CELLS = 3 };

static size_t output_site_bytes(const SiteOutput *output)
{
    return size_product((size_t)max_i64(output->channels, 1), (size_t)dtype_size(output->dtype));
}

/* Sums are in double, so that absurd sizes stay absurd instead of wrapping. */
static size_t to_size(double bytes)
{
    return bytes < 0x1p62 ? (size_t)bytes : (size_t)1 << 62;
}

static double cut_bytes(const Job *job, const SitePlan *plan, SiteCut cut)
{
    double staged = (double)cut.chunk_sites * (cut.chunk_sites < cut.sites ? PIPELINE_SLOTS : 1);
    double bytes = (double)plan->query.held_bytes + (double)cut.chunk_sites * (double)plan->query.site_bytes;
    for (const SiteSource *source = plan->sources; source < plan->sources + SOURCE_COUNT; source++)
        bytes +=
            (double)source->site_bytes * (cut.resident_sources && source->outlives_call ? (double)plan->sites : staged);
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        if (job_wants(job, i))
            bytes += (double)output_site_bytes(&plan->query.outputs[i]) *
                         (cut.resident_outputs ? (double)cut.sites : staged) +
                     (double)sink_overhead_bytes(cut.chunk_sites);
    return bytes + (cut.sorted ? (double)site_order_bytes(cut.chunk_sites) : 0);
}

static SiteCut roomiest_cut(const Job *job, const SitePlan *plan, int64_t sites)
{
    bool sorted = plan->query.sorted && plan->sources[SOURCE_POINTS].site_bytes && sites >= LEAST_SORTED_SITES;
    SiteCut cut = {sites, sites, true, job_keeps_outputs(job), sorted};

    double streamed = 0;
    for (const SiteSource *source = plan->sources; source < plan->sources + SOURCE_COUNT; source++)
        streamed += source->outlives_call ? 0 : (double)source->site_bytes;
    for (int i = 0; i < SITE_MOST_OUTPUTS && !cut.resident_outputs; i++)
        streamed += job_wants(job, i) ? (double)output_site_bytes(&plan->query.outputs[i]) : 0;
    double timely = CHUNK_NS / (fmax(plan->query.site_ns, 1e-3) * job->tuning->site_slowdown);
    double least = (double)job->tuning->filling_sites;
    timely = fmax(timely, (double)plan->query.least_chunk_sites);
    double most = fmin(fmax(fmin(timely, STREAMED_CHUNK_BYTES / fmax(streamed, 1e-3)), least), MOST_CHUNK_SITES);
    if (plan->query.largest_chunks)
        most = MOST_CHUNK_SITES;
    if ((double)sites > 1.5 * most)
        cut.chunk_sites = divide_up(sites, (int64_t)ceil((double)sites / most));
    return cut;
}

static SiteCut leanest_cut(SiteCut cut)
{
    return (SiteCut){cut.sites, min_i64(cut.sites, LEAST_CHUNK_SITES), false, false, false};
}

static SiteCut site_plan_cut(const Job *job, const SitePlan *plan, int64_t sites)
{
    const SiteCut roomiest = roomiest_cut(job, plan, sites), leanest = leanest_cut(roomiest);
    /* Staying on the device is worth chunks of an eighth of the size, and no less. */
    for (int concessions = 0; concessions < 3; concessions++) {
        SiteCut cut = roomiest;
        cut.resident_sources = concessions < 1;
        cut.resident_outputs &= concessions < 2;
        int64_t least = max_i64(concessions < 2 ? roomiest.chunk_sites / 8 : 0, leanest.chunk_sites);
        for (; cut.chunk_sites >= least; cut.chunk_sites -= cut.chunk_sites / 8 + 1) {
            cut.sorted &= cut.chunk_sites >= LEAST_SORTED_SITES;
            if (cut_bytes(job, plan, cut) <= (double)job->granted_bytes)
                return cut;
        }
    }
    return leanest;
}

static Status lay_grid(Job *job, const SitesQuery *query, const Object **laid)
{
    const At *at = &query->request->at;
    if (dbox_is_empty(query->target_box))
        return INVALID("`spacing` alone needs a target with some extent to lay the grid around");
    Object *object;
    TRY(object_new_in(&job->arena, KIND_GRID, &object));
    Grid *grid = &object->grid;
    grid->rank = query->dimensions == 2 ? 2 : 3;
    double given_margin = isnan(at->margin) ? query->request->margin : at->margin;
    for (int axis = 0; axis < grid->rank; axis++) {
        double spacing = at->spacing[axis],
               margin = isnan(given_margin) ? DEFAULT_MARGIN_CELLS * spacing : given_margin;
        double length = dvec3_at(dbox_size(query->target_box), axis) + 2 * margin;
        double steps = fmin(ceil(length / spacing * (1 - 1e-12)), 0x1p60);
        grid->size[axis] = (int64_t)steps + 1;
        grid->spacing[axis] = spacing;
        grid->origin[axis] = dvec3_at(query->target_box.low, axis) - margin;
    }
    TRY(object_copy_place(object, job->request.objects[0]));
    if (isnan(given_margin) && grid->rank == 3) /* for isosurface, which refuses a level beyond it */
        TRY(object_set_meta(
            object, "default_margin",
            json_real(DEFAULT_MARGIN_CELLS * fmin(at->spacing[0], fmin(at->spacing[1], at->spacing[2])))));
    *laid = object;
    return object_check(object, GRIDS);
}

static void set_source(SitePlan *plan, int which, const Array *array, bool outlives_call)
{
    if (array && array_given(array) && plan->sites)
        plan->sources[which] = (SiteSource){array, array_bytes(array) / (size_t)plan->sites, outlives_call};
}

static Status take_sites(SitePlan *plan, const Object *at)
{
    const SitesQuery *query = &plan->query;
    const Array *positions = object_positions(at), *mask = &plan->mask;
    if (positions && positions->shape[1] == 2 && query->dimensions == 3 && positions->shape[0] > 0)
        return INVALID_FIELD("at", "has points with 2 coordinates, but this is asked in 3D; add z");
    plan->at = at;
    plan->sites = object_site_count(at);
    Array layout = object_field_layout(at, DTYPE_U8, 0);
    plan->row_sites = array_width(&layout);
    if (array_given(mask) && array_count(mask) != plan->sites)
        return INVALID_FIELD("mask", "has %" PRId64 " entries for %" PRId64 " sites", array_count(mask), plan->sites);

    memset(plan->sources, 0, sizeof plan->sources);
    bool lasting = at->has_handle || (positions && !buffer_is_on_host(positions->buffer));
    set_source(plan, SOURCE_POINTS, positions, lasting);
    const Array *values = object_find(at, "values");
    if (at->kind == KIND_GRID && at->grid.rank == 2 && query->dimensions == 3 && values &&
        array_count(values) == plan->sites)
        set_source(plan, SOURCE_HEIGHTS, values, lasting);
    const Array *normals = object_find(at, "normals");
    if (query->with_normals && normals && dtype_is_float(normals->dtype) &&
        (positions || array_count(normals) == 3 * plan->sites))
        set_source(plan, SOURCE_NORMALS, normals, lasting);
    set_source(plan, SOURCE_MASK, mask, false);
    for (int i = 0; i < SITE_MOST_INPUTS; i++)
        set_source(plan, SOURCE_INPUTS + i, query->inputs[i], false);
    return STATUS_OK;
}

static Status choose_sites(Job *job, SitePlan *plan)
{
    const SitesQuery *query = &plan->query;
    const Object *at = query->at ? query->at : query->request->at.object;
    if (!at && (query->sites_to_come || !query->request->at.spacing_count)) {
        plan->sites = query->sites_to_come;
        plan->row_sites = 1;
        plan->sources[SOURCE_POINTS].site_bytes = sizeof(DVec3);
        plan->sources[SOURCE_NORMALS].site_bytes = query->with_normals ? sizeof(DVec3) : 0;
        plan->sources[SOURCE_MASK].site_bytes = array_given(&query->request->mask);
        return STATUS_OK;
    }
    if (!at)
        TRY_FIELD("at", lay_grid(job, query, &at));
    plan->mask = query->request->mask;
    if (job->request.mask_grid)
        TRY_FIELD("mask", mask_at_sites(&job->arena, job->request.mask_grid, at, &plan->mask));
    return take_sites(plan, at);
}

static void fill_job_plan(Job *job, const SitePlan *plan)
{
    const SitesQuery *query = &plan->query;
    const Parts *parts = &job->request.options.parts;
    int64_t rows = plan->at ? object_field_layout(plan->at, DTYPE_U8, 0).shape[0] : plan->sites;
    int64_t run_sites = parts->group.given ? min_i64(parts->size, rows) * plan->row_sites : plan->sites;
    SiteCut roomiest = roomiest_cut(job, plan, run_sites), whole = roomiest;
    whole.chunk_sites = run_sites;
    double least = fmax(cut_bytes(job, plan, leanest_cut(roomiest)), (double)query->setup_bytes), result = 0;
    for (int i = 0; i < SITE_MOST_OUTPUTS; i++)
        result += job_wants(job, i) ? (double)plan->sites * (double)output_site_bytes(&query->outputs[i]) : 0;
    job->plan = (Plan){
        .min_bytes = to_size(least),
        .full_bytes = to_size(fmax(least, fmax(cut_bytes(job, plan, whole), cut_bytes(job, plan, roomiest)))),
        .result_bytes = to_size(result),
        .gpu_ms = query->setup_ms + (double)run_sites * query->site_ns * 1e-6,
        .rows = rows,
    };
}

Status sites_plan(Job *job, const SitesQuery *query)
{
    SitePlan *plan;
    TRY(ARENA_ZEROED(&job->arena, 1, &plan));
    job->driver = plan;
    plan->query = *query;
    TRY(affine_from_field(&query->request->transform, "transform", &plan->transform));
    TRY(choose_sites(job, plan));
    fill_job_plan(job, plan);
    return STATUS_OK;
}

const Object *sites_object(const Job *job)
{
    return ((const SitePlan *)job->driver)->at;
}

bool sites_are_float32(const SitesRequest *request)
{
    const Array *positions = request->at.object ? object_positions(request->at.object) : NULL;
    return positions && positions->dtype == DTYPE_F32;
}

/* ---- Running ---- */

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
    Draft *draft; /* or NULL */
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
    draft_advance(run->draft, chunk.first - run->first_site + chunk.count);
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
    if (!job_wants_whole_object(job))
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
    if (plan->query.periods)
        TRY(object_set_meta(result, META_PERIODS, json_incref(plan->query.periods)));
    TRY(open_sinks(&run));
    TRY(open_sources(&run));
    int64_t chunks = divide_into_chunks(&run);
    TRY(sinks_show_draft(job, run.sinks, SITE_MOST_OUTPUTS, chunks, result, &run.draft));
    TRY(pipeline_run(job->compute, &(Pipeline){&run, stage_in, compute_chunk, stage_out}, chunks));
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
