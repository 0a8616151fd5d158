#include "daemon/engine/sites.h"
#include "daemon/methods/grid/grid_input.h"
#include "daemon/methods/grid/resample_source.h"
#include "kernels/grid/dispatch.h"

typedef struct {
    Source source;
    bool at_cells;    /* through the slab driver; other sites go through the sites driver */
    Affine to_source; /* from the result's cells, or from the world */
    Bricks bricks;
} Resampling;

static void *channel_of(void *output, const Sampler *sampler, int64_t channel)
{
    return (uint8_t *)output + channel * (sampler->order ? (int)sizeof(float) : dtype_size(sampler->source.dtype));
}

typedef struct {
    ResampleGridArgs args;
    const Bricks *bricks;
    FloatOutput *summarized;
} CellsVisit;

static Status visit_cells(Compute *compute, const Sampler *sampler, int64_t channel, void *context)
{
    const CellsVisit *visit = context;
    ResampleGridArgs args = visit->args;
    args.sampler = *sampler;
    args.output = channel_of(args.output, sampler, channel);
    if (visit->bricks && visit->bricks->cells)
        return bricks_resample(compute, args, visit->bricks, visit->summarized);
    return grid_kernels(compute->tuning)->resample(compute, args, visit->summarized);
}

static Status resample_slab(Compute *compute, Slab *slab, const void *context)
{
    const Resampling *resampling = context;
    const Source *source = &resampling->source;
    bool in_one_pass = source_is_loaded(source) && source->sampler.order > 0;
    CellsVisit visit = {{.tiling.block = slab->block, .to_source = resampling->to_source, .output = slab->outputs[0]},
                        in_one_pass ? &resampling->bricks : NULL,
                        in_one_pass ? &slab->summarized : &(FloatOutput){0}};
    return source_visit(source, source_rows_under(source, &resampling->to_source, slab->block), visit_cells, &visit);
}

static size_t resample_scratch_bytes(const Slab *slab, const void *context)
{
    return resample_block_bytes(&((const Resampling *)context)->bricks, slab->block);
}

static Status visit_sites(Compute *compute, const Sampler *sampler, int64_t channel, void *context)
{
    const SiteChunk *chunk = context;
    ResampleSitesArgs args = {*chunk, *sampler, channel_of(chunk->outputs[0], sampler, channel)};
    LAUNCH(compute, resample_sites, chunk->threads, &args);
    return STATUS_OK;
}

static Status resample_chunk(Compute *compute, const SiteChunk *chunk, const void *source)
{
    return source_visit(source, source_all_rows(source), visit_sites, (void *)chunk);
}

/* From the world to the sampler's cells. */
static Affine world_to_source(const Source *source, const Object *grid)
{
    Affine to_world = grid_affine(&grid->grid), to_cells = affine_inverse(&to_world), shift = source_from_cells(source);
    return affine_compose(&shift, &to_cells);
}

/* Cells of another size, from the first centre up to the last. */
static Status respace(const At *at, Grid *grid)
{
    if (!isnan(at->margin))
        return INVALID_FIELD("margin", "has no meaning here: `spacing` keeps the grid's extent");
    if (at->spacing_count > 1 && at->spacing_count != grid->rank)
        return INVALID_FIELD("spacing", "must be one number, or %d for this grid", grid->rank);
    double cells = 1;
    for (int axis = 0; axis < grid->rank; axis++) {
        double size = floor((double)(grid->size[axis] - 1) * fabs(grid->spacing[axis] / at->spacing[axis]) + 1e-7) + 1;
        cells *= size;
        if (!(size <= VOLUME_LONGEST_AXIS && cells <= 0x1p40))
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "a spacing of %g makes too many cells; use a coarser one",
                        at->spacing[axis]);
        grid->size[axis] = (int64_t)size;
        grid->spacing[axis] = copysign(at->spacing[axis], grid->spacing[axis]);
    }
    return STATUS_OK;
}

static Status plan_cells(Job *job, const ResampleRequest *request, SlabQuery *query, Resampling *resampling)
{
    const At *at = &request->sites.at;
    if (at->object) {
        query->like = at->object;
        query->grid = at->object->grid;
        TRY_FIELD("at", grid_check_axes(&query->grid));
    } else if (at->spacing_count) {
        TRY_FIELD("at", respace(at, &query->grid));
    }
    Affine transform, to_world = grid_affine(&query->grid);
    TRY(affine_from_field(&request->sites.transform, "transform", &transform));
    Affine moved = affine_compose(&transform, &to_world);
    resampling->to_source = affine_compose(&resampling->to_source, &moved);
    const int64_t *size = query->grid.size;
    if (grid_kernels(job->tuning)->has_bricks)
        TRY(bricks_plan(&job->arena, &resampling->source.sampler, &resampling->to_source,
                        (Block){.size = {(int32_t)size[0], (int32_t)size[1], (int32_t)size[2]}}, &resampling->bricks));
    query->inputs[0] = (SlabInput){0};
    query->scratch_bytes = resample_scratch_bytes;
    query->run = resample_slab;
    query->context = resampling;
    return slabs_plan(job, query);
}

static Status plan_sites(Job *job, const ResampleRequest *request, const SlabQuery *like)
{
    const Array *cell = &like->outputs[0];
    SitesQuery query = {.request = &request->sites,
                        .dimensions = like->grid.rank == 3 ? 3 : 0,
                        .outputs = {{cell->dtype, cell->rank ? array_count(cell) : 0}},
                        .held_bytes = like->held_bytes,
                        .site_ns = like->cell_ns};
    return sites_plan(job, &query);
}

static Status plan_source(Job *job, const ResampleRequest *request, SlabQuery *query, Source *source)
{
    if (request->order != 0 && request->order != 1 && request->order != 3)
        return INVALID_FIELD("order", "must be 0 (nearest), 1 (linear) or 3 (cubic), not %lld",
                             (long long)request->order);
    Dtype dtype = query->outputs[0].dtype = request->order ? DTYPE_F32 : query->outputs[0].dtype;
    Sampler sampler = {.rank = query->grid.rank, .order = (int)request->order, .outside = request->border_value};
    if (!dtype_is_float(dtype) && isnan(sampler.outside))
        sampler.outside = 0;
    if (!dtype_holds(dtype, sampler.outside))
        return INVALID_FIELD("border_value", "is %.15g, which the grid's %s cannot hold", sampler.outside,
                             dtype_name(dtype));
    sampler.has_rim = request->border < 0;
    query->inputs[0].volume.border = sampler.has_rim ? BORDER_CONSTANT : (Border)request->border;
    TRY(source_plan(job, &query->inputs[0], sampler, source));
    query->held_bytes = source_least_bytes(source);
    query->cell_ns *= request->order == 3 ? 10 : 3;
    return STATUS_OK;
}

static Status resample_plan(Job *job, const ResampleRequest *request)
{
    SlabQuery query;
    Resampling *resampling;
    TRY(grid_query(&request->input, &query));
    TRY(ARENA_ZEROED(&job->arena, 1, &resampling));
    TRY(plan_source(job, request, &query, &resampling->source));
    job->prepared = resampling;

    const Object *grid = request->input.grid, *at = request->sites.at.object ? request->sites.at.object : grid;
    bool has_heights = at->kind == KIND_GRID && at->grid.rank < grid->grid.rank && object_find(at, "values");
    resampling->at_cells = at->kind == KIND_GRID && !has_heights;
    resampling->to_source = world_to_source(&resampling->source, grid);
    TRY(resampling->at_cells ? plan_cells(job, request, &query, resampling) : plan_sites(job, request, &query));
    job->plan.min_bytes = max_size(job->plan.min_bytes, query.held_bytes);
    job->plan.full_bytes =
        max_size(job->plan.full_bytes, query.held_bytes) + source_whole_bytes(&resampling->source) - query.held_bytes;
    job->plan.gpu_ms += 1e-6 * COPY_CELL_NS * (double)object_site_count(grid);
    return STATUS_OK;
}

static Status resample_run(Job *job, const ResampleRequest *request, Object *result)
{
    Resampling *resampling = job->prepared;
    Source *source = &resampling->source;
    RowRange rows = resampling->at_cells ? source_rows_under(source, &resampling->to_source, slabs_block(job))
                                         : source_all_rows(source);
    size_t spent_bytes;
    TRY(source_open(source, job, rows, &spent_bytes));
    job->granted_bytes -= spent_bytes; /* the driver has the rest */
    Status status = resampling->at_cells ? slabs_run(job, result)
                                         : sites_run(job, &resampling->to_source, resample_chunk, source, result);
    job->granted_bytes += spent_bytes;
    return status;
}

COMPUTE_HANDLER(resample, ResampleRequest, INPUTS_ANYWHERE);
