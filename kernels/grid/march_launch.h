/* The host's side of march.h. */
#pragma once

#include "kernels/backend/compute.h"
#include "kernels/grid/march.h"

/* Floats to be computed, on the device. */
typedef struct {
    float *values;
    Moments *figures; /* on the device, or NULL. A kernel that can adds the values to them, and sets `tallied` */
    bool tallied;
} FloatOutput;

typedef struct {
    int32_t width, height;
    int32_t least_depth; /* a group's depth is a multiple of this */
    int32_t groups;      /* z is cut until there are about so many; at most 8192 */
} MarchShape;

/* One with tiles of the given size, and no partials. */
March march_in_tiles(Block block, int32_t width, int32_t height, int32_t depth);

/* Has partials if `target` has figures. */
Status march_begin(Compute *compute, Block block, MarchShape shape, const FloatOutput *target, March *march);

/* After the launch: adds the partials to the target's figures. */
void march_end(Compute *compute, const March *march, FloatOutput *target);

/* The most that march_begin allocates, for tiles of at least 32 by 8. */
size_t march_bytes(Block block);

/* Gathers the figures of `count` values in a pass of its own, unless the kernel that wrote them did. */
Status output_tally(Compute *compute, FloatOutput *target, int64_t count);
size_t output_tally_bytes(int64_t count);
