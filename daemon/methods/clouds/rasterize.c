/* A cloud as grids of heights. Each is a layer: some of the classes, reduced in some way. Where memory is short, the
 * points go by in pieces, and a layer that needs no filling is made in bands of rows. */
#include "kernels/clouds/rasterize.h"

#include "daemon/engine/feed.h"
#include "daemon/engine/job.h"
#include "daemon/engine/placement.h"
#include "daemon/engine/sink.h"
#include "kernels/clouds/holes.h"
#include "protocol/methods/clouds.h"
#include "protocol/text_field.h"

#include <float.h>
#include <stdio.h>

enum { LEAST_PIECE = 1 << 14, MOST_PIECE = 1 << 22, MOST_CLASSES = 256 };

static const int32_t noise_classes[] = {7, 18}; /* low and high, in LAS */
static const int32_t ground_class = 2;

enum { OUTPUT_VALUES, OUTPUT_GROUND, OUTPUT_CANOPY };

typedef struct {
    int reduce;
    const int32_t *classes;
    int class_count;
    bool leaves_classes_out;
} Layer;

static const Layer ground_layer = {RASTERIZE_MEAN, &ground_class, 1};
static const Layer all_but_noise = {RASTERIZE_MAX, noise_classes, COUNT_OF(noise_classes), true};

typedef struct {
    const Array *points, *classification;
    Layer values, trees;
    int64_t wide_side; /* of a square of empty cells that is not filled; 1 without `fill` */
    bool in_one_band;
    RasterCells cells;
    double west, north; /* in cells */
    int64_t columns, rows;
    int accumulators;                           /* of 8 bytes, in each cell */
    size_t point_bytes, row_bytes, fixed_bytes; /* on the device */
} Raster;

typedef struct {
    Job *job;
    const Raster *raster;
    Feed points, classification;
    int64_t piece, band_rows;
    int32_t *classes;
    RasterBand band;
} Binning;

static Status take_classes(const Raster *raster, const Array *classes, Layer *layer)
{
    if (!raster->classification)
        return INVALID("the cloud has no `classification` field of one number a point; use a classified LAS file");
    int64_t count = array_count(classes);
    if (count < 1 || count > MOST_CLASSES)
        return INVALID("must list 1 to %d classes", MOST_CLASSES);
    *layer = (Layer){layer->reduce, array_data(classes), (int)count};
    return STATUS_OK;
}

static Status choose_layers(const Job *job, const RasterizeRequest *request, Raster *raster)
{
    const Array *field = object_find(request->cloud, "classification");
    raster->classification = field && array_width(field) == 1 && !text_field_strings(field) ? field : NULL;
    raster->values = raster->trees = all_but_noise;
    raster->values.reduce = request->reduce;
    if (array_given(&request->classes))
        TRY_FIELD("classes", take_classes(raster, &request->classes, &raster->values));
    bool needs_ground = job_wants(job, OUTPUT_GROUND) || job_wants(job, OUTPUT_CANOPY);
    if (needs_ground)
        TRY_FIELD(raster->classification ? "canopy_classes" : "cloud",
                  take_classes(raster, &request->canopy_classes, &raster->trees));
    raster->wide_side = (int64_t)fmin(request->fill / request->spacing + 1e-9, INT32_MAX) + 1;
    raster->in_one_band = needs_ground || raster->wide_side > 1;
    raster->accumulators = needs_ground || request->reduce == RASTERIZE_MEAN ? 4 : 1;
    return STATUS_OK;
}

/* In degrees, cells are `spacing` metres wide at the nearest quarter degree of latitude, which neighbouring tiles
 * mostly share. */
static Status size_cells(const RasterizeRequest *request, DBox box, RasterCells *cells)
{
    *cells = (RasterCells){request->spacing, request->spacing};
    Frame frame;
    Status known = frame_of(request->cloud, false, &frame);
    if (known != STATUS_INVALID_ARGUMENT) /* a crs that is only a label */
        TRY(known);
    TRY(frame_require_heights(&frame));
    if (frame.in_degrees) {
        Affine ground;
        DVec3 centre = dbox_centre(box);
        TRY(frame_ground(&frame, dvec3(centre.x, trunc(4 * centre.y + copysign(0.499, centre.y)) / 4, 0), &ground));
        cells->width = fmin(cells->width / ground.m[0][0], 360);
        cells->height /= ground.m[1][1];
    }
    DVec3 farthest = dvec3_max(box.high, dvec3_scale(box.low, -1));
    double rounding = object_positions(request->cloud)->dtype == DTYPE_F32 ? FLT_EPSILON : 4 * DBL_EPSILON;
    cells->slack = fmin(fmax(rounding * fmax(farthest.x / cells->width, farthest.y / cells->height), 1e-7), 0.01);
    return STATUS_OK;
}

static Status lay_out(const RasterizeRequest *request, Raster *raster)
{
    DBox box;
    TRY(object_bounds(request->cloud, &box));
    if (dbox_is_empty(box))
        return INVALID_FIELD("cloud", "has no finite points, so there is nothing for a grid to cover");
    TRY_FIELD("cloud", size_cells(request, box, &raster->cells));
    raster->west = west_edge(raster->cells, box.low.x);
    raster->north = north_edge(raster->cells, box.high.y);
    double columns = west_edge(raster->cells, box.high.x) - raster->west + 1;
    double rows = raster->north - north_edge(raster->cells, box.low.y) + 1;
    if (!(columns * rows * dtype_size(raster->points->dtype) <= (double)host_limit())) {
        error_record(STATUS_RESOURCE_EXHAUSTED,
                     "the grid would have %.6g × %.6g cells, more than memory holds; the cloud spans %.6g × %.6g, so "
                     "use a larger spacing or remove stray points",
                     columns, rows, dbox_size(box).x, dbox_size(box).y);
        error_blame("spacing");
        return STATUS_RESOURCE_EXHAUSTED;
    }
    raster->columns = (int64_t)columns;
    raster->rows = (int64_t)rows;
    return STATUS_OK;
}

static size_t device_bytes(const Raster *raster, int64_t points, int64_t rows)
{
    return (size_t)points * raster->point_bytes + (size_t)rows * raster->row_bytes + raster->fixed_bytes;
}

static Status rasterize_plan(Job *job, const RasterizeRequest *request)
{
    Raster *raster;
    TRY(ARENA_ZEROED(&job->arena, 1, &raster));
    raster->points = object_positions(request->cloud);
    if (raster->points->shape[1] != 3)
        return INVALID_FIELD("cloud", "has 2D points, and so no heights; give points of shape [N, 3]");
    TRY(choose_layers(job, request, raster));
    TRY(lay_out(request, raster));

    int64_t count = raster->points->shape[0], cells = raster->columns * raster->rows;
    size_t value_bytes = dtype_size(raster->points->dtype);
    raster->point_bytes = 3 * value_bytes + (raster->classification ? dtype_size(raster->classification->dtype) : 0);
    size_t scratch = max_size(raster->accumulators * sizeof(uint64_t), raster->in_one_band ? FILL_CELL_BYTES : 0);
    size_t layers = job_wants(job, OUTPUT_VALUES) + (job_wants(job, OUTPUT_CANOPY) ? 3 : job_wants(job, OUTPUT_GROUND));
    raster->row_bytes = (size_t)raster->columns * (scratch + layers * value_bytes);
    raster->fixed_bytes = MOST_CLASSES * sizeof(int32_t) + sink_overhead_bytes(cells);
    job->prepared = raster;
    job->plan =
        (Plan){.min_bytes = device_bytes(raster, min_i64(count, LEAST_PIECE), raster->in_one_band ? raster->rows : 1),
               .full_bytes = device_bytes(raster, count, raster->rows),
               .result_bytes = (size_t)cells * value_bytes * (size_t)count_ones_u32(job->request.outputs),
               .gpu_ms = 1e-7 * (double)(count + cells)};
    return STATUS_OK;
}

static Status open_binning(Binning *work)
{
    const Raster *raster = work->raster;
    Job *job = work->job;
    int64_t count = raster->points->shape[0], slot = FEED_WHOLE;
    work->piece = MOST_PIECE;
    work->band_rows = raster->rows;
    if (job->granted_bytes < job->plan.full_bytes) {
        size_t spare = job->granted_bytes - job->plan.min_bytes;
        slot = min_i64(count, min_i64(MOST_PIECE, LEAST_PIECE + (int64_t)(spare / 8 / raster->point_bytes)));
        work->piece = slot;
        work->band_rows =
            min_i64(raster->rows, (int64_t)((job->granted_bytes - device_bytes(raster, slot, 0)) / raster->row_bytes));
    }
    TRY(feed_open(&work->points, job, raster->points, 3 * (size_t)dtype_size(raster->points->dtype), slot));
    if (!raster->classification)
        return STATUS_OK;
    work->band.class_dtype = raster->classification->dtype;
    TRY(feed_open(&work->classification, job, raster->classification, dtype_size(work->band.class_dtype), slot));
    return DEVICE_NEW(job->compute, "classes", MOST_CLASSES, &work->classes);
}

static Status visit_points(Binning *work, Kernel *kernel)
{
    const Raster *raster = work->raster;
    for (int64_t first = 0; first < raster->points->shape[0]; first += work->piece) {
        int64_t count = min_i64(work->piece, raster->points->shape[0] - first);
        TRY(compute_progress(work->job->compute, (double)work->band.first_row / (double)raster->rows));
        TRY(feed_piece(&work->points, first, count, &work->band.points.data));
        if (raster->classification)
            TRY(feed_piece(&work->classification, first, count, &work->band.classification));
        compute_launch(work->job->compute, kernel, &work->band, count);
    }
    return STATUS_OK;
}

static Status bin_band(Binning *work, const Layer *layer, int64_t first_row, void *values)
{
    Compute *compute = work->job->compute;
    RasterBand *band = &work->band;
    band->first_row = first_row;
    band->rows = min_i64(work->band_rows, work->raster->rows - first_row);
    band->values = values;
    band->classes = work->classes;
    band->class_count = layer->class_count;
    band->leaves_classes_out = layer->leaves_classes_out;
    compute_stage(compute, "rasterize");
    if (work->classes)
        TRY(compute_upload(compute, work->classes, layer->classes, (size_t)layer->class_count * sizeof(int32_t)));

    bool is_mean = layer->reduce == RASTERIZE_MEAN;
    size_t cells = (size_t)(band->rows * band->columns), count = is_mean ? 4 * cells : cells;
    uint64_t *accumulators;
    TRY(DEVICE_NEW(compute, "cells", count, &accumulators));
    compute_fill(compute, accumulators, 0, count * sizeof *accumulators);
    band->highest = layer->reduce == RASTERIZE_MIN ? NULL : accumulators;
    band->lowest = is_mean ? accumulators + cells : layer->reduce == RASTERIZE_MIN ? accumulators : NULL;
    band->sums = is_mean ? accumulators + 2 * cells : NULL;
    band->counts = is_mean ? accumulators + 3 * cells : NULL;
    TRY(visit_points(work, &kernel_raster_extremes));
    if (is_mean)
        TRY(visit_points(work, &kernel_raster_sums));
    LAUNCH(compute, raster_values, (int64_t)cells, band);
    compute_free(compute, accumulators);
    return STATUS_OK;
}

static Status bin_in_bands(Binning *work, Object *result)
{
    const Raster *raster = work->raster;
    Array layout = object_field_layout(result, raster->points->dtype, 0);
    uint8_t *values, *band;
    size_t row_bytes = (size_t)raster->columns * dtype_size(layout.dtype);
    TRY(object_add(result, "values", layout, &values));
    TRY(DEVICE_NEW(work->job->compute, "values", (size_t)work->band_rows * row_bytes, &band));
    for (int64_t row = 0; row < raster->rows; row += work->band_rows) {
        TRY(bin_band(work, &raster->values, row, band));
        TRY(compute_download(work->job->compute, values + row * row_bytes, band, work->band.rows * row_bytes));
    }
    summary_add_moments(work->job, "values", moments_on_host(values, layout.dtype == DTYPE_F64, array_count(&layout)));
    return STATUS_OK;
}

/* ---- Whole layers ---- */

static int64_t cell_count(const Raster *raster)
{
    return raster->columns * raster->rows;
}

static Status bin_layer(Binning *work, const Layer *layer, void **values)
{
    size_t bytes = (size_t)cell_count(work->raster) * dtype_size(work->raster->points->dtype);
    TRY(compute_alloc(work->job->compute, "values", bytes, values));
    return bin_band(work, layer, 0, *values);
}

static Status fill_layer(const Binning *work, void *values, int64_t wide_side)
{
    const Raster *raster = work->raster;
    if (wide_side == 1)
        return STATUS_OK;
    return fill_holes(work->job->compute,
                      (HolesArgs){values, raster->points->dtype, raster->columns, raster->rows, wide_side});
}

/* Refuses a layer without a point, and lists the classes that have some. `lacking` is "no point is of …". */
static Status require_points(const Binning *work, const void *values, const char *lacking)
{
    const Raster *raster = work->raster;
    Moments moments;
    TRY(moments_of_array(work->job, raster->points->dtype, values, cell_count(raster), &moments));
    if (moments.count > 0)
        return STATUS_OK;
    TRY(buffer_fetch(raster->classification->buffer));
    bool present[MOST_CLASSES] = {0};
    for (int64_t i = 0; i < raster->classification->shape[0]; i++)
        if (dtype_holds(DTYPE_U8, array_get(raster->classification, i)))
            present[(int)array_get(raster->classification, i)] = true;
    char list[MOST_CLASSES * sizeof ", 255"] = "";
    for (int number = 0, length = 0; number < MOST_CLASSES; number++)
        if (present[number])
            length += snprintf(list + length, sizeof list - (size_t)length, length ? ", %d" : "%d", number);
    return INVALID("no point is of %s; the cloud has the classes %s", lacking, list);
}

static Status make_canopy(Binning *work, const void *ground, void **canopy)
{
    const Raster *raster = work->raster;
    void *any = NULL;
    TRY(bin_layer(work, &raster->trees, canopy));
    TRY_FIELD("canopy_classes", require_points(work, *canopy, "these classes"));
    if (raster->wide_side > 1)
        TRY(bin_layer(work, &all_but_noise, &any));
    CanopyArgs args = {raster->points->dtype, *canopy, ground, any};
    LAUNCH(work->job->compute, canopy_heights, cell_count(raster), &args);
    compute_free(work->job->compute, any);
    TRY(fill_layer(work, *canopy, raster->wide_side));
    LAUNCH(work->job->compute, clear_canopy_holes, cell_count(raster), &args);
    return STATUS_OK;
}

static Status bin_whole(Binning *work, Object *result)
{
    Job *job = work->job;
    const Raster *raster = work->raster;
    void *layers[OUTPUT_CANOPY + 1] = {0};
    if (job_wants(job, OUTPUT_VALUES)) {
        TRY(bin_layer(work, &raster->values, &layers[OUTPUT_VALUES]));
        TRY(fill_layer(work, layers[OUTPUT_VALUES], raster->wide_side));
    }
    if (job_wants(job, OUTPUT_GROUND) || job_wants(job, OUTPUT_CANOPY)) {
        TRY(bin_layer(work, &ground_layer, &layers[OUTPUT_GROUND]));
        TRY_FIELD("cloud", require_points(work, layers[OUTPUT_GROUND], "class 2, the ground"));
        TRY(fill_layer(work, layers[OUTPUT_GROUND], 0));
    }
    if (job_wants(job, OUTPUT_CANOPY))
        TRY(make_canopy(work, layers[OUTPUT_GROUND], &layers[OUTPUT_CANOPY]));
    Array layout = object_field_layout(result, raster->points->dtype, 0);
    for (int output = 0; output < COUNT_OF(layers); output++) {
        const char *name = job->request.method->outputs[output].name;
        if (!job_wants(job, output))
            continue;
        TRY(summarize_array(job, name, layout.dtype, layers[output], cell_count(raster)));
        TRY(deliver_array(job, result, name, layout, layers[output]));
    }
    return STATUS_OK;
}

static Status rasterize_run(Job *job, const RasterizeRequest *request, Object *result)
{
    const Raster *raster = job->prepared;
    result->kind = KIND_GRID;
    TRY(object_copy_place(result, request->cloud));
    grid_set_shape(&result->grid, 2, (int64_t[]){raster->rows, raster->columns});
    result->grid.origin[0] = (raster->west + 0.5) * raster->cells.width;
    result->grid.origin[1] = (raster->north - 0.5) * raster->cells.height;
    result->grid.spacing[0] = raster->cells.width;
    result->grid.spacing[1] = -raster->cells.height;

    Binning work = {job, raster,
                    .band = {.points = positions_of(raster->points, NULL),
                             .cells = raster->cells,
                             .west = raster->west,
                             .north = raster->north,
                             .columns = raster->columns,
                             .sum_unit = ldexp(1, leading_zeros_u64((uint64_t)raster->points->shape[0]) - 1)}};
    TRY(open_binning(&work));
    return work.band_rows == raster->rows ? bin_whole(&work, result) : bin_in_bands(&work, result);
}

COMPUTE_HANDLER(rasterize, RasterizeRequest, INPUTS_ANYWHERE);
