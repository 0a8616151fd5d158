/* A GPU's resampling of a volume at a grid, through shared memory. The taps of a rotated grid lie on so many cache
 * lines that reading them in place is bound by the cache. So a group takes a brick of the result, of up to 16 by 16 by
 * 8 cells, and first copies the cells under it into a box in shared memory:
 *
 *     +-------------+
 *     |    # # #    |    the box is aligned with the source's axes
 *     |  # # # # #  |    only the cells # are copied: those that the brick's taps can reach
 *     |    # # #    |
 *     +-------------+
 *
 * All bricks have the same shape in the source, give or take a cell, so the host lists those cells once. */
#pragma once

#include "kernels/grid/sampler.h"

enum { BRICK_DEPTH = 8, BRICK_FLOATS = 12032, BRICK_SIDE_BITS = 6, BRICK_LONGEST_SIDE = 1 << BRICK_SIDE_BITS };

/* The first cell of a run. */
typedef struct __attribute__((aligned(8))) {
    uint32_t offset; /* in the source, from the box's first cell */
    uint32_t packed; /* x, y and z in the box, of BRICK_SIDE_BITS each; and above them its place in shared memory */
} BrickCell;

typedef struct {
    int width_bits, height_bits;
    int run;          /* cells that are copied at once: 4 if the source's rows are aligned, else 1 */
    Block box;        /* around the taps, from the cell under a brick's first; then moved left to the start of a run */
    int pitch, plane; /* of the box in shared memory */
    const BrickCell *cells;
    int cell_count;
} Bricks;

/* The source is plain float and 3D, with fewer than 2³² cells, and one window owns every site. */
typedef struct {
    ResampleGridArgs grid;
    Bricks bricks;
} BricksArgs;
KERNEL_DECLARE(bricks_linear, BricksArgs);
KERNEL_DECLARE(bricks_cubic, BricksArgs);

/* Leaves `bricks` without cells where they cannot serve, or would not pay. Its cells are on the host. */
Status bricks_plan(const Tuning *tuning, Arena *arena, const Sampler *sampler, const Affine *to_source, Block whole,
                   Bricks *bricks);

/* `args` comes with the block of its tiling. Without `bricks` that have cells, the taps are read in place. */
Status resample_block(Compute *compute, ResampleGridArgs args, const Bricks *bricks, FloatOutput *target);

/* The most that resampling a block allocates, in bricks or without. */
size_t resample_block_bytes(const Bricks *bricks, Block block);

/* The box around where a block's cells fall. */
DBox block_after(const Affine *to_source, Block block);
