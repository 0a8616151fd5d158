/* A site is a place at which a query is asked: a point, a vertex or the centre of a cell. A kernel gets a chunk:
 *
 *     KERNEL(query, args, thread)
 *     {
 *         Site site;
 *         if (!site_load(&args->chunk, thread, &site))
 *             return;
 *         site_write_f32(&args->chunk, &site, QUERY_HEIGHT, site.asked ? site.position.z : NAN);
 *     }
 *
 * Each run of 32 threads gets sites that are close together: a stretch of a curve, or a tile of a grid. */
#pragma once

#include "kernels/math/affine.h"

enum { SITE_MOST_OUTPUTS = 8, SITE_MOST_INPUTS = 2, SITE_TILE_THREADS = 32 };

/* Every array holds this chunk's sites alone, in the caller's order. */
typedef struct {
    int64_t first, count; /* of the call's sites */
    int64_t threads;      /* to launch: `count`, and more where tiles overhang */
    Affine to_local;      /* from a point as it was given, or from a cell's (x, y, z), to the query's frame */

    Positions points;      /* no data for a grid */
    const uint32_t *order; /* the slot that each thread takes; NULL for its own */

    int32_t start[3], size[3]; /* a grid's chunk is this block of cells, along x, y, z */
    int32_t tile_bits[3], tiles[3];
    const void *heights; /* of a 2D grid against something 3D, in place of z; or NULL */
    Dtype height_dtype;

    const uint8_t *mask;
    Positions normals; /* no data unless the query asked, and the sites have them */
    Affine normals_to_local;
    const void *inputs[SITE_MOST_INPUTS];
    void *outputs[SITE_MOST_OUTPUTS]; /* NULL where not wanted. A client can change them: never read an index back */
} SiteChunk;

typedef struct {
    int64_t slot;  /* its entry in the chunk's arrays */
    bool asked;    /* false if it is masked or not finite: write "no answer" */
    DVec3 exact;   /* in the query's frame */
    Vec3 position; /* the same, rounded */
} Site;

/* The cell of a thread, within the chunk's block. False where a tile overhangs. */
PORTABLE bool site_cell(const SiteChunk *chunk, int64_t thread, int32_t cell[3])
{
    uint32_t tile = (uint32_t)(thread / SITE_TILE_THREADS), within = (uint32_t)thread % SITE_TILE_THREADS;
    bool inside = true;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t along = axis < 2 ? tile % (uint32_t)chunk->tiles[axis] : tile;
        int bits = chunk->tile_bits[axis];
        cell[axis] = (int32_t)(along << bits | (within & ((1u << bits) - 1)));
        inside = inside && cell[axis] < chunk->size[axis];
        tile /= (uint32_t)chunk->tiles[axis];
        within >>= bits;
    }
    return inside;
}

/* False if the thread has no site, and must write nothing. */
PORTABLE bool site_load(const SiteChunk *chunk, int64_t thread, Site *site)
{
    DVec3 given;
    if (chunk->points.data) {
        site->slot = chunk->order ? chunk->order[thread] : thread;
        given = positions_get(chunk->points, site->slot);
    } else {
        int32_t cell[3];
        if (!site_cell(chunk, thread, cell))
            return false;
        site->slot = ((int64_t)cell[2] * chunk->size[1] + cell[1]) * chunk->size[0] + cell[0];
        given = dvec3(chunk->start[0] + cell[0], chunk->start[1] + cell[1], chunk->start[2] + cell[2]);
        if (chunk->heights)
            given.z = dtype_load(chunk->height_dtype, chunk->heights, site->slot);
    }
    site->exact = affine_point(&chunk->to_local, given);
    site->position = vec3_from(site->exact);
    site->asked = dvec3_is_finite(site->exact) && (!chunk->mask || chunk->mask[site->slot]);
    return true;
}

/* Of unit length, in the query's frame. */
PORTABLE Vec3 site_normal(const SiteChunk *chunk, const Site *site)
{
    return vec3_from(dvec3_unit(affine_vector(&chunk->normals_to_local, positions_get(chunk->normals, site->slot))));
}

/* These do nothing for an output that is not wanted. */
PORTABLE void site_write_f32(const SiteChunk *chunk, const Site *site, int output, float value)
{
    if (chunk->outputs[output])
        ((float *)chunk->outputs[output])[site->slot] = value;
}

PORTABLE void site_write_i32(const SiteChunk *chunk, const Site *site, int output, int32_t value)
{
    if (chunk->outputs[output])
        ((int32_t *)chunk->outputs[output])[site->slot] = value;
}

PORTABLE void site_write_vec3(const SiteChunk *chunk, const Site *site, int output, Vec3 value)
{
    if (chunk->outputs[output])
        ((Vec3 *)chunk->outputs[output])[site->slot] = value;
}
