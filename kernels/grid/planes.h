/* Feeds a marching group: planes of its tile and halo are copied into a ring in shared memory while earlier ones are
 * used. Each thread copies the same cells of every plane, so it works out the borders along x and y only once. The
 * volume is plain float, with planes of fewer than 2³¹ cells. */
#pragma once

#include "kernels/grid/march.h"

enum { PLANE_STAGES = 3, PLANE_MOST_LOADS = 13 };

#define ROUND_TO_QUADS(count) (((count) + 3) / 4 * 4)
#define RING_FLOATS(width, height, radius) \
    (PLANE_STAGES * ROUND_TO_QUADS((width) + 2 * (radius)) * ((height) + 2 * (radius)))

/* One group's march. */
typedef struct {
    const Volume *volume;
    Block tile;
    int pitch, rows;   /* of a plane in the ring */
    int32_t corner[3]; /* of the halo, in the volume */
    int planes, lead;  /* how many it reads, and how many of them before its first output */
    float *ring;
} Walk;

/* A thread's cells, within a plane of the volume. */
typedef struct {
    int32_t at[PLANE_MOST_LOADS]; /* -1 for the constant */
    bool has_constants;
} PlaneOffsets;

/* A `flat` walk has no halo along z. */
DEVICE Walk walk_begin(const Volume *volume, const March *march, int64_t group, int width, int height, int radius,
                       bool flat, float *ring)
{
    Walk walk;
    walk.volume = volume;
    walk.tile = march_tile(march, group);
    walk.pitch = ROUND_TO_QUADS(width + 2 * radius);
    walk.rows = height + 2 * radius;
    for (int axis = 0; axis < 3; axis++)
        walk.corner[axis] = march->block.first[axis] + walk.tile.first[axis] - (axis == 2 && flat ? 0 : radius);
    walk.lead = flat ? 0 : 2 * radius;
    walk.planes = walk.tile.size[2] + walk.lead;
    walk.ring = ring;
    return walk;
}

DEVICE float *walk_plane(const Walk *walk, int plane)
{
    return walk->ring + (unsigned)plane % PLANE_STAGES * (walk->pitch * walk->rows);
}

DEVICE bool walk_loads(const Walk *walk, int load, int thread)
{
    int cells = walk->pitch * walk->rows;
    return (load + 1) * MARCH_THREADS <= cells ||
           (load * MARCH_THREADS < cells && load * MARCH_THREADS + thread < cells);
}

DEVICE void walk_copy(const Walk *walk, const PlaneOffsets *offsets, int plane, int thread)
{
    const Volume *volume = walk->volume;
    int32_t slot = volume_slot(volume, 2, walk->corner[2] + plane);
    const float *from = (const float *)volume->data + block_index(&volume->held, 0, 0, max_i(slot, 0));
    float *to = walk_plane(walk, plane) + thread;
    OPAQUE(from);
    if (slot >= 0 && !offsets->has_constants) {
        UNROLL
        for (int i = 0; i < PLANE_MOST_LOADS; i++)
            if (walk_loads(walk, i, thread))
                copy_soon(&to[i * MARCH_THREADS], &from[offsets->at[i]]);
        return;
    }
    UNROLL
    for (int i = 0; i < PLANE_MOST_LOADS; i++) {
        if (!walk_loads(walk, i, thread))
            continue;
        if ((slot | offsets->at[i]) < 0)
            to[i * MARCH_THREADS] = volume->border_value;
        else
            copy_soon(&to[i * MARCH_THREADS], &from[offsets->at[i]]);
    }
}

/* While `plane` is in use, starts to copy the one that takes the free place in the ring. */
DEVICE void walk_fetch_ahead(const Walk *walk, const PlaneOffsets *offsets, int plane, int thread)
{
    if (plane + PLANE_STAGES - 1 < walk->planes)
        walk_copy(walk, offsets, plane + PLANE_STAGES - 1, thread);
    END_COPIES();
}

DEVICE void walk_prime(const Walk *walk, PlaneOffsets *offsets, int thread)
{
    offsets->has_constants = false;
    UNROLL
    for (int i = 0; i < PLANE_MOST_LOADS; i++) {
        if (i * MARCH_THREADS >= walk->pitch * walk->rows)
            continue;
        int cell = i * MARCH_THREADS + thread;
        int32_t column = volume_slot(walk->volume, 0, walk->corner[0] + cell % walk->pitch);
        int32_t row = volume_slot(walk->volume, 1, walk->corner[1] + cell / walk->pitch);
        offsets->at[i] = (column | row) < 0 ? -1 : row * walk->volume->held.size[0] + column;
        offsets->has_constants |= offsets->at[i] < 0;
    }
    for (int plane = 1 - PLANE_STAGES; plane < 0; plane++)
        walk_fetch_ahead(walk, offsets, plane, thread);
}

/* Waits until the next plane has arrived, and every thread has left the one before it. */
DEVICE void walk_wait(void)
{
    AWAIT_COPIES(PLANE_STAGES - 2);
    GROUP_SYNC();
}

/* The cell of the march's block that `plane` completes, at `x` and `y` within the tile. */
DEVICE int64_t walk_output(const Walk *walk, const March *march, int x, int y, int plane)
{
    const int32_t *first = walk->tile.first;
    return block_index(&march->block, first[0] + x, first[1] + y, first[2] - walk->lead) +
           plane * block_index(&march->block, 0, 0, 1);
}

/* Reads `count` floats, rounded up to whole quads. */
DEVICE void read_quads(const float *from, int count, float *to)
{
    UNROLL
    for (int i = 0; i < count; i += 4) {
        Quad quad = *(const Quad *)&from[i];
        UNROLL
        for (int j = 0; j < 4; j++)
            to[i + j] = quad.at[j];
    }
}
