#include "kernels/grid/bricks.h"
#include "kernels/grid/sample.h"
#include "kernels/grid/tiling_gpu.h"

enum { SIDE = BRICK_LONGEST_SIDE, LOADS_AT_ONCE = 8 };

/* How a brick's box lies in the source. */
enum {
    MEETS_BORDER = 1,  /* some of its cells must be found through the border */
    CROSSES_BOUND = 2, /* some sites may have no answer */
    MISSES = 4,        /* no site has an answer */
};

typedef struct __attribute__((aligned(16))) {
    int32_t first[3];
    uint8_t lies[3];
} BoxPlace;

typedef struct {
    union {
        float box[BRICK_FLOATS];
        Tally tallies[TILE_THREADS];
    };
    uint32_t offsets[3][SIDE]; /* in the source, of each row, column and slice of the box, after the border */
    BoxPlace place;
} BrickShared;

DEVICE uint32_t cell_along(BrickCell cell, int axis)
{
    return cell.packed >> axis * BRICK_SIDE_BITS & (SIDE - 1);
}

DEVICE uint32_t cell_place(BrickCell cell)
{
    return cell.packed >> 3 * BRICK_SIDE_BITS;
}

/* `z` is the brick's first slice within the block. */
DEVICE void place_brick(const BricksArgs *args, const Block *tile, int32_t z, int axis, BoxPlace *place)
{
    const Sampler *sampler = &args->grid.sampler;
    const Block *box = &args->bricks.box, *held = &sampler->source.held;
    const double *row = args->grid.to_source.m[axis];
    double corner =
        row[0] * tile->first[0] + row[1] * tile->first[1] + row[2] * (args->grid.tiling.block.first[2] + z) + row[3];
    const int32_t first = ((int32_t)floor(corner) + box->first[axis]) & -(axis ? 1 : args->bricks.run);
    const int32_t end = first + box->size[axis], size = sampler->source.size[axis];
    const bool crosses = first < 0 || end > size, misses = end <= 0 || first >= size;
    const bool is_held = first >= held->first[axis] && end <= held->first[axis] + held->size[axis];
    const bool needs_border = !sampler->bounded || sampler->has_rim || sampler->order == 3;
    place->first[axis] = first;
    place->lies[axis] = (needs_border && (crosses || !is_held) ? MEETS_BORDER : 0) |
                        (sampler->bounded && crosses ? CROSSES_BOUND : 0) | (sampler->bounded && misses ? MISSES : 0);
}

/* No site uses the cells of the box that lie outside the source, so their reads are only clamped to valid memory. */
DEVICE void copy_box(const BricksArgs *args, int order, int run, const BoxPlace *place, int thread, float *box)
{
    const Bricks *bricks = &args->bricks;
    const Block *held = &args->grid.sampler.source.held;
    const float *data = (const float *)args->grid.sampler.source.data;
    const uint32_t corner =
        (uint32_t)block_index(held, place->first[0], place->first[1], place->first[2] - held->first[2]);
    const uint32_t last = (uint32_t)(block_cells(*held) - run);
    NO_UNROLL
    for (int first = thread; first < bricks->cell_count; first += (int)LOADS_AT_ONCE * TILE_THREADS) {
        BrickCell cells[LOADS_AT_ONCE];
        UNROLL
        for (int i = 0; i < LOADS_AT_ONCE; i++)
            cells[i] = bricks->cells[min_i(first + i * TILE_THREADS, bricks->cell_count - 1)];
        UNROLL
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            const uint32_t index = corner + cells[i].offset;
            const float *from = &data[index < last ? index : last];
            if (first + i * TILE_THREADS >= bricks->cell_count)
                continue;
            if (run == 4)
                copy_quad_async(&box[cell_place(cells[i])], from, order == 1);
            else
                copy_async(&box[cell_place(cells[i])], from);
        }
    }
}

DEVICE void copy_box_at_border(const BricksArgs *args, BrickShared *shared)
{
    const int thread = threadIdx.x;
    const BoxPlace *place = &shared->place;
    const Bricks *bricks = &args->bricks;
    const Volume *source = &args->grid.sampler.source;
    const int axis = thread / SIDE, along = thread % SIDE;
    if (axis < 3 && along < bricks->box.size[axis]) {
        int32_t slot = max_i(volume_slot(source, axis, place->first[axis] + along), 0);
        shared->offsets[axis][along] = (uint32_t)(slot * block_index(&source->held, axis == 0, axis == 1, axis == 2));
    }
    GROUP_SYNC();
    NO_UNROLL
    for (int i = thread; i < bricks->cell_count; i += TILE_THREADS) {
        const BrickCell cell = bricks->cells[i];
        const float *row = (const float *)source->data +
                           (shared->offsets[1][cell_along(cell, 1)] + shared->offsets[2][cell_along(cell, 2)]);
        const uint32_t x = (uint32_t)place->first[0] + cell_along(cell, 0);
        if (bricks->run == 4 && x < (uint32_t)source->size[0]) {
            copy_quad_async(&shared->box[cell_place(cell)], &row[x], false);
            continue;
        }
        NO_UNROLL
        for (int j = 0; j < bricks->run; j++)
            copy_async(&shared->box[cell_place(cell) + j], &row[shared->offsets[0][cell_along(cell, 0) + j]]);
    }
}

/* `at` counts from the box's first cell. */
DEVICE float sample_box(const Bricks *bricks, int order, const float *box, const Split at[3])
{
    const float *cell = box + (at[0].cell + at[1].cell * bricks->pitch + at[2].cell * bricks->plane);
    return order == 3 ? cubic_at(cell, bricks->pitch, bricks->plane, 3, at)
                      : linear_at(DTYPE_F32, cell, 1, bricks->pitch, bricks->plane, at);
}

DEVICE bool is_within_bounds(const Sampler *sampler, const BoxPlace *place, const Split at[3])
{
    bool inside = true;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const int32_t cell = place->first[axis] + at[axis].cell, size = sampler->source.size[axis];
        const bool on_rim = (cell == -1 && at[axis].t >= (float)(0.5 - RIM_SLACK)) ||
                            (cell == size - 1 && at[axis].t <= (float)(0.5 + RIM_SLACK));
        inside &= (uint32_t)cell < (uint32_t)(size - at[axis].between) || (sampler->has_rim && on_rim);
    }
    return inside;
}

/* A thread's column of sites. It takes every `step`th of them. */
typedef struct {
    double foot[3];
    int32_t z, step; /* within the block */
    float *output;   /* NULL if the column is outside the block */
    Tally tally;
} SiteColumn;

DEVICE SiteColumn column_begin(const BricksArgs *args, const Block *tile, int thread)
{
    const Block *block = &args->grid.tiling.block;
    const int width_bits = args->bricks.width_bits, slice_bits = width_bits + args->bricks.height_bits;
    const int x = thread & ((1 << width_bits) - 1), y = (thread & ((1 << slice_bits) - 1)) >> width_bits;
    SiteColumn column = {{0}, tile->first[2] + (thread >> slice_bits), TILE_THREADS >> slice_bits, NULL, tally_empty()};
    column_foot(&args->grid.to_source, tile->first[0] + x, tile->first[1] + y, column.foot);
    if (x < tile->size[0] && y < tile->size[1])
        column.output =
            (float *)args->grid.output +
            block_index(block, tile->first[0] + x, tile->first[1] + y, column.z) * args->grid.sampler.output_stride;
    return column;
}

DEVICE void sample_column(const BricksArgs *args, int order, bool crosses, const BoxPlace *place, int32_t end,
                          const float *box, SiteColumn *column)
{
    const Sampler *sampler = &args->grid.sampler;
    const Block *block = &args->grid.tiling.block;
    const int64_t onward = block_index(block, 0, 0, column->step) * sampler->output_stride;
    double at[3];
    column_point(&args->grid.to_source, column->foot, block->first[2] + column->z, at);
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        at[axis] = at[axis] - place->first[axis] + SPLITTER;
    NO_UNROLL
    for (; column->z < end; column->z += column->step, column->output += onward) {
        const Split splits[3] = {split(at[0]), split(at[1]), split(at[2])};
        const float value = crosses && !is_within_bounds(sampler, place, splits)
                                ? (float)sampler->outside
                                : sample_box(&args->bricks, order, box, splits);
        *column->output = value;
        tally_add(&column->tally, value);
        column_point(&args->grid.to_source, at, column->step, at);
    }
}

DEVICE void load_box(const BricksArgs *args, int order, const BoxPlace *place, int lies, BrickShared *shared)
{
    const int thread = threadIdx.x;
    if (lies & MISSES)
        return;
    if (lies & MEETS_BORDER) {
        copy_box_at_border(args, shared);
    } else {
        if (args->bricks.run == 4)
            copy_box(args, order, 4, place, thread, shared->box);
        else
            copy_box(args, order, 1, place, thread, shared->box);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
}

DEVICE void bricks_tile(const BricksArgs *args, int order, int64_t group, BrickShared *shared)
{
    const int thread = threadIdx.x;
    const Tiling *tiling = &args->grid.tiling;
    const Block tile = tile_at(tiling, group);
    shared = (BrickShared *)shared_address(shared->box);
    SiteColumn column = column_begin(args, &tile, thread);
    for (int32_t z = tile.first[2]; z < tile.first[2] + tile.size[2]; z += BRICK_DEPTH) {
        if (thread < 3)
            place_brick(args, &tile, z, thread, &shared->place);
        GROUP_SYNC();
        const BoxPlace place = shared->place;
        const int lies = place.lies[0] | place.lies[1] | place.lies[2];
        const int32_t end = min_i(z + BRICK_DEPTH, tiling->block.size[2]);
        load_box(args, order, &place, lies, shared);
        GROUP_SYNC();
        if (!column.output)
            continue;
        if (order == 3 || lies & CROSSES_BOUND)
            sample_column(args, order, lies & CROSSES_BOUND, &place, end, shared->box, &column);
        else
            sample_column(args, order, false, &place, end, shared->box, &column);
    }
    merge_tallies(tiling, group, column.tally, shared->tallies);
}

PACKED_GROUP_KERNEL(bricks_linear, args, group, TILE_THREADS, 4, BrickShared, shared)
{
    bricks_tile(args, 1, group, shared);
}

PACKED_GROUP_KERNEL(bricks_cubic, args, group, TILE_THREADS, 4, BrickShared, shared)
{
    bricks_tile(args, 3, group, shared);
}
