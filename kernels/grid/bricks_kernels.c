#include "kernels/grid/bricks.h"

#include "kernels/grid/sample.h"

enum { SIDE = BRICK_LONGEST_SIDE, LOADS_AT_ONCE = 4 };

/* Where a brick's box is in the source. */
typedef struct {
    int32_t first[3];
    bool crosses[3]; /* a bound */
    bool misses[3];  /* all that is within the bounds */
} Place;

typedef struct {
    union {
        float box[BRICK_FLOATS];
        Tally tallies[MARCH_THREADS];
    };
    uint32_t offsets[3][SIDE]; /* in the source, of each row, column and slice of the box, after the border */
    Place place;
} BrickShared;

/* `z` is the brick's first slice within the block. */
DEVICE void place_brick(const BricksArgs *args, const Block *tile, int32_t z, int thread, BrickShared *shared)
{
    const Sampler *sampler = &args->grid.sampler;
    const int axis = thread / SIDE, along = thread % SIDE;
    if (axis >= 3 || along >= args->bricks.box.size[axis])
        return;
    const double *row = args->grid.to_source.m[axis];
    double corner =
        row[0] * tile->first[0] + row[1] * tile->first[1] + row[2] * (args->grid.march.block.first[2] + z) + row[3];
    int32_t first = ((int32_t)floor(corner) + args->bricks.box.first[axis]) & -(axis ? 1 : args->bricks.run);
    int32_t end = first + args->bricks.box.size[axis];
    int32_t slot = max_i(volume_slot(&sampler->source, axis, first + along), 0);
    shared->offsets[axis][along] =
        (uint32_t)(slot * block_index(&sampler->source.held, axis == 0, axis == 1, axis == 2));
    if (along == 0) {
        shared->place.first[axis] = first;
        shared->place.crosses[axis] = sampler->bounded && (first < 0 || end > sampler->source.size[axis]);
        shared->place.misses[axis] = sampler->bounded && (end <= 0 || first >= sampler->source.size[axis]);
    }
}

SPECIALIZED void copy_box(const BricksArgs *args, int run, int32_t left, int thread, BrickShared *shared)
{
    const Bricks *bricks = &args->bricks;
    const Volume *source = &args->grid.sampler.source;
    const float *data = (const float *)source->data;
    for (int first = thread; first < bricks->cell_count; first += (int)LOADS_AT_ONCE * MARCH_THREADS) {
        uint32_t xs[LOADS_AT_ONCE], from[LOADS_AT_ONCE], to[LOADS_AT_ONCE];
        UNROLL
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            BrickCell cell = bricks->cells[min_i(first + i * MARCH_THREADS, bricks->cell_count - 1)];
            uint32_t x = xs[i] = cell & 0xff, y = cell >> 8 & 0xff, z = cell >> 16;
            from[i] = shared->offsets[1][y] + shared->offsets[2][z];
            to[i] = x + y * bricks->pitch + z * bricks->plane;
        }
        UNROLL
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            if (first + i * MARCH_THREADS >= bricks->cell_count)
                continue;
            if (run == 4 && left + xs[i] < (uint32_t)source->size[0])
                copy_quad_soon(&shared->box[to[i]], &data[from[i] + left + xs[i]]);
            else
                for (int j = 0; j < run; j++)
                    copy_soon(&shared->box[to[i] + j], &data[from[i] + shared->offsets[0][xs[i] + j]]);
        }
    }
}

/* `at` counts from the box's first cell, plus SPLITTER. */
SPECIALIZED float sample_box(const BricksArgs *args, int order, const Place *place, const double at[3],
                             const float *box)
{
    const Sampler *sampler = &args->grid.sampler;
    const Split splits[3] = {split(at[0]), split(at[1]), split(at[2])};
    if (place->crosses[0] | place->crosses[1] | place->crosses[2]) {
        bool inside = true;
        UNROLL
        for (int axis = 0; axis < 3; axis++)
            inside &= (uint32_t)(place->first[axis] + splits[axis].cell) <
                      (uint32_t)(sampler->source.size[axis] - splits[axis].between);
        if (!inside)
            return (float)sampler->outside;
    }
    const int pitch = args->bricks.pitch, plane = args->bricks.plane;
    const float *cell = box + (splits[0].cell + splits[1].cell * pitch + splits[2].cell * plane);
    return order == 3 ? cubic_at(cell, pitch, plane, 3, splits) : linear_at(DTYPE_F32, cell, 1, pitch, plane, splits);
}

SPECIALIZED void sample_brick(const BricksArgs *args, int order, const Block *tile, const Place *place, int32_t z,
                              int thread, const float *box, Tally *tally)
{
    const Block *block = &args->grid.march.block;
    const int width_bits = args->bricks.width_bits, slice_bits = width_bits + args->bricks.height_bits;
    const int x = thread & ((1 << width_bits) - 1), y = (thread & ((1 << slice_bits) - 1)) >> width_bits;
    if (x >= tile->size[0] || y >= tile->size[1])
        return;
    const int32_t end = min_i(z + BRICK_DEPTH, block->size[2]), step = MARCH_THREADS >> slice_bits;
    z += thread >> slice_bits;
    double foot[3], at[3];
    column_foot(&args->grid.to_source, tile->first[0] + x, tile->first[1] + y, foot);
    column_point(&args->grid.to_source, foot, block->first[2] + z, at);
    UNROLL
    for (int axis = 0; axis < 3; axis++)
        at[axis] = at[axis] - place->first[axis] + SPLITTER;
    const int64_t stride = args->grid.sampler.output_stride, onward = block_index(block, 0, 0, step) * stride;
    int64_t site = block_index(block, tile->first[0] + x, tile->first[1] + y, z) * stride;
    for (; z < end; z += step, site += onward) {
        float value = sample_box(args, order, place, at, box);
        ((float *)args->grid.output)[site] = value;
        tally_add(tally, value);
        column_point(&args->grid.to_source, at, step, at);
    }
}

SPECIALIZED void bricks_march(const BricksArgs *args, int order, int64_t group, BrickShared *shared)
{
    const int group_threads = MARCH_THREADS;
    const March *march = &args->grid.march;
    const Block tile = march_tile(march, group);
    PER_THREAD(Tally, tally);
    FOR_EACH_THREAD (thread)
        MINE(tally, thread) = tally_empty();
    for (int32_t z = tile.first[2]; z < tile.first[2] + tile.size[2]; z += BRICK_DEPTH) {
        FOR_EACH_THREAD (thread)
            place_brick(args, &tile, z, thread, shared);
        GROUP_SYNC();
        const Place place = shared->place;
        FOR_EACH_THREAD (thread) {
            if (place.misses[0] | place.misses[1] | place.misses[2])
                continue;
            if (args->bricks.run == 4)
                copy_box(args, 4, place.first[0], thread, shared);
            else
                copy_box(args, 1, place.first[0], thread, shared);
        }
        END_COPIES();
        AWAIT_COPIES(0);
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            sample_brick(args, order, &tile, &place, z, thread, shared->box, &MINE(tally, thread));
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        shared->tallies[thread] = MINE(tally, thread);
    march_finish(march, group, shared->tallies);
}

PACKED_GROUP_KERNEL(bricks_linear, args, group, MARCH_THREADS, 4, BrickShared, shared)
{
    bricks_march(args, 1, group, shared);
}

PACKED_GROUP_KERNEL(bricks_cubic, args, group, MARCH_THREADS, 4, BrickShared, shared)
{
    bricks_march(args, 3, group, shared);
}
