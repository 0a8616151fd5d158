/* The grid that `resample` reads, on the device. Any site may read any cell, so it is held whole where that fits.
 * Otherwise every chunk of sites sees it pass by, one window of rows at a time. */
#pragma once

#include "daemon/engine/slabs.h"
#include "kernels/grid/sampler.h"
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

/* `sampler` has its rank, order and outside value. */
Status source_plan(Job *job, const SlabInput *input, Sampler sampler, Source *source);

/* On the device: with the smallest windows, and whole. */
size_t source_least_bytes(const Source *source);
size_t source_whole_bytes(const Source *source);

/* From the grid's cell numbers to the sampler's. */
Affine source_from_cells(const Source *source);

RowRange source_all_rows(const Source *source);

/* The rows in which the cells of `block` fall, after `to_source`. */
RowRange source_rows_under(const Source *source, const Affine *to_source, Block block);

/* Takes a share of what the job was granted above its minimum, and says how much. */
Status source_open(Source *source, Job *job, RowRange rows, size_t *spent_bytes);

/* Calls `visit` for every channel of every window that has some of `rows`. */
typedef Status WindowFunction(Compute *compute, const Sampler *sampler, int64_t channel, void *context);
Status source_visit(const Source *source, RowRange rows, WindowFunction *visit, void *context);

static inline bool source_is_loaded(const Source *source)
{
    return source->loaded.source.data != NULL;
}
