/* Feeds a marching group: planes of its tile and halo are copied into a ring in shared memory while the one before is
 * used. Each thread copies the same four columns of a few rows from every plane, so it works out the borders along x
 * and y only once. The volume is plain float, with planes of fewer than 2³¹ cells. */
#pragma once

#include "kernels/grid/copies.h"
#include "kernels/grid/march.h"

enum { PLANE_STAGES = 2, PLANE_MOST_ROWS = 4 };

/* The halo along x is whole quads, so that a tile's quads lie in the ring as they do in memory. */
#define RING_FLOATS(width, height, radius) \
    (PLANE_STAGES * ((width) + 2 * ROUND_TO_QUADS(radius)) * ((height) + 2 * (radius)))

/* One group's march. */
typedef struct {
    const Volume *volume;
    Block tile;
    int margin;        /* the halo along x */
    int pitch, rows;   /* of a plane in the ring */
    int32_t corner[3]; /* of the halo, in the volume */
    int planes, lead;  /* how many it reads, and how many of them before its first output */
    float *ring;
} Walk;

/* A thread's cells, within a plane of the volume. */
typedef struct {
    int32_t rows[PLANE_MOST_ROWS], columns[4]; /* -1 where there is nothing to copy */
    int place, apart; /* in a plane of the ring: its first cell, and the step between its columns */
    bool is_quad;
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
    walk.ring = shared_address(ring);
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

DEVICE void walk_fill(const Walk *walk, int plane, int thread)
{
    const float value = walk->volume->border_value;
    const Quad quad = {{value, value, value, value}};
    const int count = walk->rows * walk->pitch / 4;
    UNROLL
    for (int first = 0; first < count; first += MARCH_THREADS)
        if (first + thread < count)
            ((Quad *)walk_plane(walk, plane))[first + thread] = quad;
}

DEVICE void walk_copy_rows(const Walk *walk, const PlaneOffsets *offsets, bool as_quads, const float *from, float *to)
{
    const int at_once = walk_rows_at_once(walk);
    UNROLL
    for (int i = 0; i < PLANE_MOST_ROWS; i++) {
        if (i * at_once >= walk->rows || offsets->rows[i] < 0)
            continue;
        if (as_quads)
            copy_quad_soon(&to[i * at_once * walk->pitch], &from[(uint32_t)offsets->rows[i]], true);
        else
            copy_soon(&to[i * at_once * walk->pitch], &from[(uint32_t)offsets->rows[i]]);
    }
}

DEVICE void walk_copy(const Walk *walk, const PlaneOffsets *offsets, int plane, int thread)
{
    const Volume *volume = walk->volume;
    const int32_t slot = volume_plane_slot(volume, walk->corner[2] + plane);
    if (slot < 0) {
        walk_fill(walk, plane, thread);
        return;
    }
    const float *from = volume_plane(volume, slot);
    float *to = walk_plane(walk, plane) + offsets->place;
    UNROLL
    for (int j = 0; j < 4; j++, to += offsets->apart) {
        const float *column = from + (uint32_t)max_i(offsets->columns[j], 0);
        OPAQUE(column);
        if (j == 0 && offsets->is_quad) {
            walk_copy_rows(walk, offsets, true, column, to);
            return;
        }
        if (offsets->columns[j] >= 0)
            walk_copy_rows(walk, offsets, false, column, to);
    }
}

/* While `plane` is in use, starts to copy the one that takes the free place in the ring. */
DEVICE void walk_fetch_ahead(const Walk *walk, const PlaneOffsets *offsets, int plane, int thread)
{
    if (plane + PLANE_STAGES - 1 < walk->planes)
        walk_copy(walk, offsets, plane + PLANE_STAGES - 1, thread);
    END_COPIES();
}

/* The first threads take the tile, in whole lines of memory, and the last ones the halo beside it. Where rows are not
 * aligned, neighbouring threads take neighbouring cells of the tile. */
DEVICE PlaneOffsets walk_offsets(const Walk *walk, int thread)
{
    const Volume *volume = walk->volume;
    const bool is_aligned = volume->held.size[0] % 4 == 0 && quad_is_aligned(volume->data);
    const int halo_quads = walk->margin / 2, tile_quads = walk->pitch / 4 - halo_quads;
    const int at_once = walk_rows_at_once(walk), in_halo = thread - tile_quads * at_once;
    int x = walk->margin + thread % tile_quads * (is_aligned ? 4 : 1), y = thread / tile_quads;
    if (in_halo >= 0) {
        x = 4 * (in_halo % halo_quads) + (in_halo % halo_quads < halo_quads / 2 ? 0 : 4 * tile_quads);
        y = in_halo / halo_quads;
    }
    PlaneOffsets offsets = {{0}, {0}, y * walk->pitch + x, is_aligned || in_halo >= 0 ? 1 : tile_quads, is_aligned};
    UNROLL
    for (int j = 0; j < 4; j++) {
        offsets.columns[j] = volume_slot(volume, 0, walk->corner[0] + x + j * offsets.apart);
        offsets.is_quad &= offsets.columns[j] == (offsets.columns[0] & ~3) + j;
    }
    UNROLL
    for (int i = 0; i < PLANE_MOST_ROWS; i++) {
        bool is_mine = y < at_once && y + i * at_once < walk->rows;
        int32_t row = is_mine ? volume_slot(volume, 1, walk->corner[1] + y + i * at_once) : -1;
        offsets.rows[i] = row < 0 ? -1 : row * volume->held.size[0];
    }
    return offsets;
}

/* The constant is put in the ring once, and stays wherever nothing is copied. */
DEVICE void walk_clear(const Walk *walk)
{
    const int group_threads = MARCH_THREADS;
    FOR_EACH_THREAD (thread) {
        for (int plane = 0; plane < PLANE_STAGES; plane++)
            walk_fill(walk, plane, thread);
    }
    GROUP_SYNC();
}

/* After walk_clear. */
DEVICE void walk_prime(const Walk *walk, PlaneOffsets *offsets, int thread)
{
    *offsets = walk_offsets(walk, thread);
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

/* The cell of the march's block that the first plane would complete, at `x` and `y` within the tile. */
DEVICE int64_t walk_output(const Walk *walk, const March *march, int x, int y)
{
    const int32_t *first = walk->tile.first;
    return block_index(&march->block, first[0] + x, first[1] + y, first[2] - walk->lead);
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
