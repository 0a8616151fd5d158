/* Feeds a marching group: planes of its tile and halo are copied into a ring in shared memory while earlier ones are
 * used. Each thread copies the same four columns of a few rows from every plane, so it works out the borders along x
 * and y only once. The volume is plain float, with planes of fewer than 2³¹ cells. */
#pragma once

#include "kernels/grid/march.h"

enum { PLANE_STAGES = 3, PLANE_MOST_ROWS = 4 };

/* The halo along x is whole quads, so that a tile's quads lie in the ring as they do in memory. */
#define RING_FLOATS(width, height, radius) \
    (PLANE_STAGES * ((width) + 2 * ROUND_TO_QUADS(radius)) * ((height) + 2 * (radius)))

/* One group's march. */
typedef struct {
    const Volume *volume;
    Block tile;
    int margin; /* the halo along x */
    int pitch, rows;    /* of a plane in the ring */
    int32_t corner[3];  /* of the halo, in the volume */
    int planes, lead;   /* how many it reads, and how many of them before its first output */
    int apart;          /* a thread's columns: side by side if rows are aligned, else so that a warp's are */
    float *ring;
} Walk;

/* A thread's cells, within a plane of the volume. */
typedef struct {
    int32_t rows[PLANE_MOST_ROWS], columns[4]; /* -1 for the constant */
    int place;                                 /* of the first, in a plane of the ring */
    bool has_constants, is_quad;
} PlaneOffsets;

/* A `flat` walk has no halo along z. */
DEVICE Walk walk_begin(const Volume *volume, const March *march, int64_t group, int width, int height, int radius,
                       bool flat, float *ring)
{
    Walk walk;
    walk.volume = volume;
    walk.tile = march_tile(march, group);
    walk.margin = ROUND_TO_QUADS(radius);
    walk.pitch = width + 2 * walk.margin;
    walk.rows = height + 2 * radius;
    const int halo[3] = {walk.margin, radius, flat ? 0 : radius};
    for (int axis = 0; axis < 3; axis++)
        walk.corner[axis] = march->block.first[axis] + walk.tile.first[axis] - halo[axis];
    walk.lead = 2 * halo[2];
    walk.planes = walk.tile.size[2] + walk.lead;
    walk.apart = volume->held.size[0] % 4 == 0 && quad_is_aligned(volume->data) ? 1 : walk.pitch / 4;
    walk.ring = ring;
    return walk;
}

DEVICE float *walk_plane(const Walk *walk, int plane)
{
    return walk->ring + (unsigned)plane % PLANE_STAGES * (walk->pitch * walk->rows);
}

DEVICE int walk_rows_at_once(const Walk *walk)
{
    return MARCH_THREADS / (walk->pitch / 4);
}

DEVICE bool walk_copies_row(const Walk *walk, int i, int thread)
{
    const int at_once = walk_rows_at_once(walk), left = walk->rows - i * at_once;
    return left > 0 && thread < min_i(left, at_once) * (walk->pitch / 4);
}

/* `from` is NULL for a plane of the constant. */
DEVICE void walk_copy_cells(const Walk *walk, const PlaneOffsets *offsets, bool has_constants, int thread,
                            const float *from, float *to)
{
    UNROLL
    for (int i = 0; i < PLANE_MOST_ROWS; i++, to += walk_rows_at_once(walk) * walk->pitch) {
        if (!walk_copies_row(walk, i, thread))
            continue;
        UNROLL
        for (int j = 0; j < 4; j++) {
            if (has_constants && (!from || (offsets->rows[i] | offsets->columns[j]) < 0))
                to[j * walk->apart] = walk->volume->border_value;
            else
                copy_soon(&to[j * walk->apart], from + (uint32_t)(offsets->rows[i] + offsets->columns[j]));
        }
    }
}

DEVICE void walk_copy(const Walk *walk, const PlaneOffsets *offsets, int plane, int thread)
{
    const Volume *volume = walk->volume;
    int32_t slot = volume_slot(volume, 2, walk->corner[2] + plane);
    const float *from = (const float *)volume->data + block_index(&volume->held, 0, 0, max_i(slot, 0));
    float *to = walk_plane(walk, plane) + offsets->place;
    OPAQUE(from);
    if (slot >= 0 && offsets->is_quad) {
        UNROLL
        for (int i = 0; i < PLANE_MOST_ROWS; i++)
            if (walk_copies_row(walk, i, thread))
                copy_quad_soon(&to[i * walk_rows_at_once(walk) * walk->pitch],
                               from + (uint32_t)(offsets->rows[i] + offsets->columns[0]));
    } else if (slot >= 0 && !offsets->has_constants) {
        walk_copy_cells(walk, offsets, false, thread, from, to);
    } else {
        walk_copy_cells(walk, offsets, true, thread, slot < 0 ? NULL : from, to);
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
    const int y = thread / (walk->pitch / 4), x = thread % (walk->pitch / 4) * (walk->apart == 1 ? 4 : 1);
    offsets->place = y * walk->pitch + x;
    offsets->has_constants = false;
    offsets->is_quad = walk->apart == 1;
    UNROLL
    for (int j = 0; j < 4; j++) {
        offsets->columns[j] = volume_slot(walk->volume, 0, walk->corner[0] + x + j * walk->apart);
        offsets->has_constants |= offsets->columns[j] < 0;
        offsets->is_quad &= offsets->columns[j] == (offsets->columns[0] & ~3) + j;
    }
    UNROLL
    for (int i = 0; i < PLANE_MOST_ROWS; i++) {
        if (i * walk_rows_at_once(walk) >= walk->rows)
            continue;
        int32_t row = volume_slot(walk->volume, 1, walk->corner[1] + y + i * walk_rows_at_once(walk));
        offsets->rows[i] = row < 0 ? -1 : row * walk->volume->held.size[0];
        offsets->has_constants |= row < 0 && walk_copies_row(walk, i, thread);
    }
    offsets->is_quad &= !offsets->has_constants;
    NO_UNROLL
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

/* The four cells from `x` on and the halo on either side of them, in row `y` of a plane of the ring. */
DEVICE void walk_read(const Walk *walk, int plane, int x, int y, int radius, float *line)
{
    const int margin = ROUND_TO_QUADS(radius);
    const float *from = walk_plane(walk, plane) + y * walk->pitch + x;
    UNROLL
    for (int i = 0; i <= 2 * margin; i += 4) {
        Quad quad = *(const Quad *)&from[i];
        UNROLL
        for (int j = 0; j < 4; j++) {
            int place = i + j - (margin - radius);
            if (place >= 0 && place < 4 + 2 * radius)
                line[place] = quad.at[j];
        }
    }
}
