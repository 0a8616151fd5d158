/* The host's side of resampling at a grid. */
#pragma once

#include "kernels/grid/bricks.h"
#include "kernels/grid/march_launch.h"

/* Leaves `bricks` without cells where they cannot serve, or would not pay. Its cells are on the host. */
Status bricks_plan(Arena *arena, const Sampler *sampler, const Affine *to_source, Block whole, Bricks *bricks);

/* `args` has the block of its march. `bricks` may be NULL. */
Status resample_block(Compute *compute, ResampleGridArgs args, const Bricks *bricks, FloatOutput *target);

/* The most that it allocates. */
size_t resample_block_bytes(const Bricks *bricks, Block block);

/* The box around where a block's cells fall. */
DBox block_after(const Affine *to_source, Block block);
