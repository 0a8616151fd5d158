/* The driver of every method that makes a grid from grids. It cuts the result into slabs along its first axis, gives
 * each the rows of the inputs that it reaches, runs them through the pipeline, and builds the result and its summary.
 *
 *     input rows     [ halo | slab 0 | halo ]
 *                             [ halo | slab 1 | halo ]        each bracket is a window
 *     result rows           [ slab 0 | slab 1 ]
 *
 * Where everything fits, stored and kept inputs stay on the device, and so does a kept result. */
#pragma once

#include "daemon/engine/job.h"
#include "kernels/grid/tiling.h"

enum { SLAB_MOST_INPUTS = 2, SLAB_MOST_OUTPUTS = 4 };

/* Row r of the result reads the cells within `halo` of `offset + r`, or of `offset - r`, along `axis`. */
typedef struct {
    const Array *array;
    Volume volume; /* without data */
    int axis;
    int64_t offset, halo;
    bool reversed;
} SlabInput;

typedef struct {
    Block block;                     /* the cells of the result to compute */
    Volume inputs[SLAB_MOST_INPUTS]; /* each holds at least its window */
    Block windows[SLAB_MOST_INPUTS];
    void *outputs[SLAB_MOST_OUTPUTS]; /* NULL where not wanted */
    FloatOutput summarized;           /* the query's `summarized` output, if that is wanted and has one float a cell */
} Slab;

typedef struct {
    const Object *like; /* the result has its attributes */
    Grid grid;
    SlabInput inputs[SLAB_MOST_INPUTS];
    Array outputs[SLAB_MOST_OUTPUTS]; /* by position in the method's outputs: the type and shape of one cell's values */
    int summarized;                   /* the output whose moments the kernels may gather */

    /* Queues the work on one slab. Device memory that it allocates is freed after it; `scratch_bytes` bounds that, for
     * a slab without data, and never less for a larger one. Both get `context`, which must last as long as the job. */
    Status (*run)(Compute *compute, Slab *slab, const void *context);
    size_t (*scratch_bytes)(const Slab *slab, const void *context);
    const void *context;
    size_t held_bytes; /* the method's own, on the device throughout */
    double cell_ns;    /* a rough time on a large GPU */
} SlabQuery;

/* Fills job->plan. */
Status slabs_plan(Job *job, const SlabQuery *query);

Status slabs_run(Job *job, Object *result);

/* The cells of the result that this run computes. */
Block slabs_block(const Job *job);

/* Whether an input's array will be wanted again, or is on the device already. */
bool is_worth_holding(const Job *job, const Array *array);

/* Copies the cells that `volume` is to hold from `array` to `device`. */
Status upload_window(Compute *compute, Stream *stream, const Array *array, const Volume *volume, void *device);

/* The grid of a block's cells, which stay where they are in the world. */
Grid grid_block(const Grid *grid, Block block);
