/* Any site may read any cell of the source, so that grid is held whole on the device where it fits. Otherwise every
 * slab of the result, or chunk of sites, sees it pass by, one window of rows at a time. */
#include "daemon/engine/cache.h"
#include "daemon/engine/sites.h"
#include "daemon/engine/slabs.h"
#include "daemon/methods/grid/grid_input.h"
#include "kernels/grid/bricks.h"
#include "kernels/grid/cells.h"
#include "kernels/grid/spline.h"

typedef struct {
    int32_t first, end;
} RowRange;

typedef struct {
    const Array *array;
    bool worth_holding;
    Volume input;    /* without data */
    Sampler sampler; /* what every window shares. Its rows include the spline's margin */
    Spline spline;

    /* In one run: */
    Job *job;
    int32_t window_rows;
    Sampler loaded; /* of the first channel, if one window serves the whole run */
} Source;

typedef Status WindowFunction(Compute *compute, const Sampler *sampler, int64_t channel, void *context);

static int row_axis(const Source *source)
{
    return source->sampler.rank - 1;
}

static int32_t row_count(const Source *source)
{
    return source->sampler.source.size[row_axis(source)];
}

static bool has_spline(const Source *source)
{
    return source->sampler.order == 3;
}

/* On the device, for a window that owns so many rows. */
static size_t window_bytes(const Source *source, int64_t rows)
{
    const int axis = row_axis(source);
    Block sampled = volume_whole(&source->sampler.source), read = volume_whole(&source->input);
    sampled.size[axis] = (int32_t)min_i64(rows + 2 * SAMPLER_HALO, sampled.size[axis]);
    read.size[axis] =
        (int32_t)min_i64(sampled.size[axis] + (has_spline(source) ? 2 * SPLINE_HALO : 0), read.size[axis]);
    size_t bytes = (size_t)block_cells(read) * volume_cell_bytes(&source->input);
    if (has_spline(source))
        bytes += (size_t)(block_cells(sampled) * source->input.channels) * sizeof(float) +
                 channel_as_floats_bytes(&source->input, read) + spline_bytes(&source->spline, read, sampled);
    return bytes;
}

static RowRange source_all_rows(const Source *source)
{
    return (RowRange){0, row_count(source)};
}

/* The rows in which the cells of `block` fall, after `to_source`. */
static RowRange source_rows_under(const Source *source, const Affine *to_source, Block block)
{
    DBox box = block_after(to_source, block);
    double low = dvec3_at(dbox_corner(box, 0), row_axis(source)),
           high = dvec3_at(dbox_corner(box, 7), row_axis(source));
    double last = row_count(source) - 1;
    bool folds = !source->sampler.bounded && source->input.border != BORDER_NEAREST;
    if (!(low <= high) || (folds && (low < 1 || high > last - 1)))
        return source_all_rows(source);
    return (RowRange){(int32_t)fmin(fmax(low - 1, 0), last), (int32_t)fmin(fmax(high + 1, 0), last) + 1};
}

static Status read_input(const Source *source, Block window, Volume *input)
{
    Compute *compute = source->job->compute;
    *input = source->input;
    if (source->worth_holding && source->window_rows == row_count(source))
        return cache_array(source->job, source->array, &input->data);
    void *memory;
    input->held = window;
    TRY(buffer_fetch(source->array->buffer));
    TRY(compute_alloc(compute, "source window", (size_t)block_cells(window) * volume_cell_bytes(input), &memory));
    input->data = memory;
    return upload_window(compute, compute->stream, source->array, input, memory);
}

/* The channels' coefficients lie one after the other. */
static Status prefilter(const Source *source, Volume *coefficients)
{
    Compute *compute = source->job->compute;
    const int axis = row_axis(source);
    Block block = coefficients->held;
    for (int i = 0; i < 3; i++)
        block.first[i] -= source->spline.margin[i];
    Block window = volume_window(&source->input, axis, block.first[axis], block.size[axis], SPLINE_HALO);
    Volume input;
    float *values;
    TRY(read_input(source, window, &input));
    TRY(DEVICE_NEW(compute, "spline coefficients", block_cells(block) * input.channels, &values));
    coefficients->data = values;
    compute_stage(compute, "prefilter");
    for (int64_t channel = 0; channel < input.channels; channel++) {
        int64_t mark = compute_mark(compute);
        Volume floats;
        TRY(channel_as_floats(compute, &input, channel, window, &floats));
        TRY(spline_coefficients(compute, &source->spline, &floats, block, values + channel * block_cells(block)));
        compute_free_since(compute, mark);
    }
    compute_stage(compute, "resample");
    return STATUS_OK;
}

static Block inner_cells(const Sampler *sampler)
{
    const int32_t before = sampler->order == 3, after = before + 1;
    Block inner = {.size = {1, 1, 1}};
    for (int axis = 0; axis < sampler->rank; axis++) {
        bool is_rows = axis == sampler->rank - 1;
        int32_t end = min_i(sampler->source.size[axis] - after, SAMPLER_INNER_LIMIT);
        inner.first[axis] = max_i(before, is_rows ? sampler->own_first : 0);
        inner.size[axis] = max_i((is_rows ? min_i(end, sampler->own_end) : end) - inner.first[axis], 0);
    }
    return inner;
}

static Status load_window(const Source *source, RowRange rows, Sampler *sampler)
{
    *sampler = source->sampler;
    sampler->own_first = rows.first;
    sampler->own_end = rows.end;
    sampler->inner = inner_cells(sampler);
    Volume *sampled = &sampler->source;
    sampled->held = volume_window(sampled, row_axis(source), rows.first, rows.end - rows.first, SAMPLER_HALO);
    return has_spline(source) ? prefilter(source, sampled) : read_input(source, sampled->held, sampled);
}

/* Takes a share of what the job was granted above its minimum, and says how much. */
static Status source_open(Source *source, Job *job, RowRange rows, size_t *spent_bytes)
{
    const size_t least = window_bytes(source, 1), spare = job->granted_bytes - job->plan.min_bytes;
    int32_t fitting = 1, most = row_count(source);
    if (window_bytes(source, most) - least <= spare)
        fitting = most;
    while (fitting < most) {
        int32_t tried = fitting + (most - fitting + 1) / 2;
        if (window_bytes(source, tried) - least <= spare / 2)
            fitting = tried;
        else
            most = tried - 1;
    }
    source->job = job;
    source->window_rows = fitting;
    source->loaded = (Sampler){0};
    *spent_bytes = window_bytes(source, fitting) - least;
    return rows.end - rows.first <= fitting ? load_window(source, rows, &source->loaded) : STATUS_OK;
}

static Status visit_channels(const Source *source, const Sampler *window, WindowFunction *visit, void *context)
{
    int64_t apart = has_spline(source) ? block_cells(window->source.held) : 1;
    for (int64_t channel = 0; channel < source->input.channels; channel++) {
        Sampler sampler = *window;
        sampler.source = volume_channel(window->source, channel * apart);
        TRY(visit(source->job->compute, &sampler, channel, context));
    }
    return STATUS_OK;
}

/* Calls `visit` for every channel of every window that has some of `rows`. */
static Status source_visit(const Source *source, RowRange rows, WindowFunction *visit, void *context)
{
    if (source->loaded.source.data)
        return visit_channels(source, &source->loaded, visit, context);
    Compute *compute = source->job->compute;
    for (int32_t first = rows.first; first < rows.end; first += source->window_rows) {
        int64_t mark = compute_mark(compute);
        Sampler window;
        TRY(compute_progress(compute, 0));
        TRY(load_window(source, (RowRange){first, min_i(first + source->window_rows, rows.end)}, &window));
        TRY(visit_channels(source, &window, visit, context));
        compute_free_since(compute, mark);
    }
    return STATUS_OK;
}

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
    return resample_block(compute, args, visit->bricks, visit->summarized);
}

static Status resample_slab(Compute *compute, Slab *slab, const void *context)
{
    const Resampling *resampling = context;
    const Source *source = &resampling->source;
    bool in_one_pass = source->loaded.source.data && source->sampler.order > 0;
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
    const int32_t *margin = source->spline.margin;
    Affine to_world = grid_affine(&grid->grid), to_cells = affine_inverse(&to_world);
    Affine shift = affine_scale_shift(1, dvec3(margin[0], margin[1], margin[2]));
    shift.m[2][2] = source->sampler.rank == 3;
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
    TRY(bricks_plan(job->tuning, &job->arena, &resampling->source.sampler, &resampling->to_source,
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
    sampler.bounded = sampler.has_rim || request->border == BORDER_CONSTANT;
    const SlabInput *input = &query->inputs[0];
    *source = (Source){input->array, is_worth_holding(job, input->array), input->volume};
    source->input.border = !sampler.bounded                       ? (Border)request->border
                           : sampler.has_rim && sampler.order < 3 ? BORDER_NEAREST
                                                                  : BORDER_MIRROR;
    sampler.source = source->input;
    sampler.output_stride = source->input.channels;
    if (sampler.order == 3) {
        TRY(spline_plan(job->tuning, &job->arena, &source->input, &source->spline));
        sampler.source.dtype = DTYPE_F32;
        sampler.source.channels = 1;
        for (int axis = 0; axis < 3; axis++)
            sampler.source.size[axis] += 2 * source->spline.margin[axis];
    }
    source->sampler = sampler;
    query->held_bytes = window_bytes(source, 1);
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
    size_t whole_bytes = window_bytes(&resampling->source, row_count(&resampling->source));
    job->plan.full_bytes = max_size(job->plan.full_bytes, query.held_bytes) + whole_bytes - query.held_bytes;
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
