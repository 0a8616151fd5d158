/* A cloud as a grid of heights. Where memory is short, the points go by in pieces, once for each band of rows. */
#include "kernels/clouds/rasterize.h"

#include "daemon/engine/feed.h"
#include "daemon/engine/job.h"
#include "daemon/engine/placement.h"
#include "daemon/engine/sink.h"
#include "protocol/methods/clouds.h"
#include "protocol/text_field.h"

#include <float.h>

enum { LEAST_PIECE = 1 << 14, MOST_PIECE = 1 << 22, MOST_CLASSES = 256 };

static const int32_t noise_classes[] = {7, 18}; /* low and high, in LAS */

typedef struct {
    const Array *points, *classification;
    const int32_t *classes;
    int class_count;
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
    uint64_t *accumulators;
    RasterBand band;
} Binning;

static Status choose_classes(const RasterizeRequest *request, Raster *raster)
{
    const Array *field = object_find(request->cloud, "classification");
    raster->classification = field && array_width(field) == 1 && !text_field_strings(field) ? field : NULL;
    raster->classes = noise_classes;
    raster->class_count = COUNT_OF(noise_classes);
    if (!array_given(&request->classes))
        return STATUS_OK;
    if (!raster->classification)
        return INVALID_FIELD("classes", "the cloud has no `classification` field of one number a point; use a "
                                        "classified LAS file, or leave `classes` out");
    int64_t count = array_count(&request->classes);
    if (count < 1 || count > MOST_CLASSES)
        return INVALID_FIELD("classes", "must list 1 to %d classes; leave it out for all but noise", MOST_CLASSES);
    raster->classes = array_data(&request->classes);
    raster->class_count = (int)count;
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
    TRY(choose_classes(request, raster));
    TRY(lay_out(request, raster));

    int64_t count = raster->points->shape[0], cells = raster->columns * raster->rows;
    size_t value_bytes = dtype_size(raster->points->dtype);
    raster->accumulators = request->reduce == RASTERIZE_MEAN ? 4 : 1;
    raster->point_bytes = 3 * value_bytes + (raster->classification ? dtype_size(raster->classification->dtype) : 0);
    raster->row_bytes = (size_t)raster->columns * (raster->accumulators * sizeof(uint64_t) + value_bytes);
    raster->fixed_bytes = MOST_CLASSES * sizeof(int32_t) + sink_overhead_bytes(cells);
    job->prepared = raster;
    job->plan = (Plan){.min_bytes = device_bytes(raster, min_i64(count, LEAST_PIECE), 1),
                       .full_bytes = device_bytes(raster, count, raster->rows),
                       .result_bytes = (size_t)cells * value_bytes,
                       .gpu_ms = 1e-7 * (double)(count + cells)};
    return STATUS_OK;
}

static Status open_binning(Binning *work, const RasterizeRequest *request)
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
    size_t value_bytes = dtype_size(raster->points->dtype), cells = (size_t)(work->band_rows * raster->columns);
    TRY(feed_open(&work->points, job, raster->points, 3 * value_bytes, slot));
    if (raster->classification) {
        work->band.class_dtype = raster->classification->dtype;
        work->band.class_count = raster->class_count;
        work->band.leaves_classes_out = !array_given(&request->classes);
        TRY(feed_open(&work->classification, job, raster->classification, dtype_size(work->band.class_dtype), slot));
        TRY(compute_upload_new(job->compute, "classes", raster->classes, (size_t)raster->class_count * sizeof(int32_t),
                               &work->band.classes));
    }
    TRY(DEVICE_NEW(job->compute, "cells", cells * raster->accumulators, &work->accumulators));
    work->band.highest = request->reduce == RASTERIZE_MIN ? NULL : work->accumulators;
    work->band.lowest = request->reduce == RASTERIZE_MIN ? work->accumulators : NULL;
    if (request->reduce == RASTERIZE_MEAN) {
        work->band.lowest = work->accumulators + cells;
        work->band.sums = work->accumulators + 2 * cells;
        work->band.counts = work->accumulators + 3 * cells;
    }
    return compute_alloc(job->compute, "values", cells * value_bytes, &work->band.values);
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

static Status fill_band(Binning *work, int64_t first_row)
{
    const Raster *raster = work->raster;
    work->band.first_row = first_row;
    work->band.rows = min_i64(work->band_rows, raster->rows - first_row);
    compute_fill(work->job->compute, work->accumulators, 0,
                 (size_t)(work->band_rows * raster->columns * raster->accumulators) * sizeof(uint64_t));
    TRY(visit_points(work, &kernel_raster_extremes));
    if (work->band.sums)
        TRY(visit_points(work, &kernel_raster_sums));
    LAUNCH(work->job->compute, raster_values, work->band.rows * raster->columns, &work->band);
    return STATUS_OK;
}

static Status fill_values(Binning *work, Object *result)
{
    const Raster *raster = work->raster;
    Array layout = object_field_layout(result, raster->points->dtype, 0);
    if (work->band_rows == raster->rows) {
        TRY(fill_band(work, 0));
        TRY(summarize_array(work->job, "values", layout.dtype, work->band.values, array_count(&layout)));
        return deliver_array(work->job, result, "values", layout, work->band.values);
    }
    uint8_t *values;
    size_t row_bytes = (size_t)raster->columns * dtype_size(layout.dtype);
    TRY(object_add(result, "values", layout, &values));
    for (int64_t row = 0; row < raster->rows; row += work->band_rows) {
        TRY(fill_band(work, row));
        TRY(compute_download(work->job->compute, values + row * row_bytes, work->band.values,
                             work->band.rows * row_bytes));
    }
    summary_add_moments(work->job, "values", moments_on_host(values, layout.dtype == DTYPE_F64, array_count(&layout)));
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
    compute_stage(job->compute, "rasterize");
    TRY(open_binning(&work, request));
    return fill_values(&work, result);
}

COMPUTE_HANDLER(rasterize, RasterizeRequest, INPUTS_ANYWHERE);
