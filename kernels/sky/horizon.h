/* The kernels of the sky over a raster. Observers are placed; their horizons are found, a batch of azimuths at a time;
 * and the light above those is added to their sums. */
#pragma once

#include "kernels/sky/bounce.h"
#include "kernels/sky/terrain_ray.h"

/* The horizon's tangent where a ray meets nothing at all, and one that stands for the zenith. */
#define NO_HORIZON (-1e10f)
#define STEEPEST 1e9f

typedef struct {
    float east, north;
    float lowest; /* a horizon below this tangent is reported as this */

    /* Its suns: a column of a table for each period that has any. */
    int32_t first_column, column_count;
    float least_steepness;
} Azimuth;

/* A horizon's level is 0 below an azimuth's lowest sun, and from there rises in even steps of steepness. */
enum { SUN_LEVELS_PER_STEEPNESS = 400 }; /* 0.15° to 0.3° each */

/* Its first entry, for horizons up to `first_level`, has all its suns; the last has none. */
typedef struct __attribute__((aligned(16))) {
    int32_t period, first_level, first_entry, entry_count;
} SunColumn;

/* The suns above some level. Energies are on surfaces that face up, east and north. */
typedef struct __attribute__((aligned(16))) {
    float hours, direct_up, circumsolar_up, unused;
    float direct_east, direct_north, circumsolar_east, circumsolar_north;
} SunEntry;

/* A sky has a column of these for each azimuth of the dome, at even steps of steepness from 0 to 1. Each is the light
 * from above its step, on surfaces that face up and along the azimuth. */
enum { SKY_LEVELS = 32, SKY_COLUMN = SKY_LEVELS + 1 };
typedef struct __attribute__((aligned(16))) {
    float up, forward, band_up, band_forward;
} SkyAbove;

/* From 0 to 1, nearly as the elevation grows, and far cheaper. */
PORTABLE float steepness_of(float tangent)
{
    return tangent * quick_inverse(1 + tangent);
}

/* What all these kernels take. Arrays have an entry for each site of the chunk. */
typedef struct {
    SiteChunk chunk; /* its frame is the scene's cells, and the terrain's heights */
    Landscape land;
    Observer *observers;
    float *eyes;   /* their z again, packed for the beams; NULL on the terrain of a mesh */
    Vec3 *normals; /* NULL for horizontal observers */
    LightSums sums;
} SkyChunk;

/* Places the observers of some rows of the scene. The terrain must hold so many more rows before and after them. */
enum { PLACING_ROWS_BEFORE = 2, PLACING_ROWS_AFTER = 3 };
typedef struct {
    SkyChunk sky;
    int32_t first_row, end_row;
    bool on_surface; /* their own z is ignored */
    float lift;
    float tolerance;  /* how far a site may lie below the cells around it */
    uint64_t *counts; /* of those that are answered, and of those that lie deeper; NULL `on_surface` */
} PlaceArgs;
KERNEL_DECLARE(place_observers, PlaceArgs);

typedef struct {
    SkyChunk sky;
    const Azimuth *azimuths;
    int azimuth_count;
    bool resumes;          /* other strips of the scene have been searched already */
    float *tangents;       /* [azimuths, sites] */
    uint8_t *crown_counts; /* likewise; NULL without a canopy */
    Span *crowns;          /* [azimuths, CROWN_MOST_SPANS, sites] */
} Horizons;

KERNEL_DECLARE(walk_horizons, Horizons);
KERNEL_DECLARE(walk_crowns, Horizons); /* after the tangents */

PORTABLE CrownList crowns_of(const Horizons *horizons, int azimuth, int64_t slot)
{
    int64_t sites = horizons->sky.chunk.count;
    CrownList list = {horizons->crown_counts + (azimuth * sites + slot),
                      horizons->crowns + (azimuth * CROWN_MOST_SPANS * sites + slot), sites};
    return list;
}

typedef struct {
    Horizons horizons;
    const SunColumn *columns; /* for gather_suns */
    const SunEntry *entries;
    const SkyAbove *skies; /* for gather_skies: [skies, angle_count, SKY_COLUMN], from the batch's first azimuth */
    int sky_count;
    DomeWeighting weighting; /* the rest is for gather_dome */
    float view_weight;       /* of one azimuth */
    float *angles;           /* the batch's first column of a [sites, angle_count] output, or NULL */
    int angle_count;
} GatherArgs;
KERNEL_DECLARE(gather_dome, GatherArgs);
KERNEL_DECLARE(gather_skies, GatherArgs);
KERNEL_DECLARE(gather_suns, GatherArgs);

/* A path of bounce light, between two of its turns. */
typedef struct {
    Path path;
    Observer from;
    Lamp lamp;
    float lamp_light; /* that it adds by way of `from`, unless it is shaded; 0 at the site itself */

    int shade; /* what the turn has found: in the lamp's way, the first crown, and the next hit */
    float crown_along, hit_along, hit_length;
    GroundHit hit;
} RasterPath;

/* An observer takes up to so many paths along each azimuth. A steep one gets more of its light that way. */
#define STEEP_NORMAL 0.7f
enum { LEVEL_ROUNDS = 3, STEEP_ROUNDS = 12 };

typedef struct {
    Horizons horizons; /* of the dome */
    BounceLight light;
    int first_azimuth, azimuth_total, rounds;

    RasterPath *paths; /* for a scene in strips: [azimuths, sites] of one round */
    int round, turn;
    uint32_t *any_alive;
} BounceArgs;
KERNEL_DECLARE(bounce_on_raster, BounceArgs);
KERNEL_DECLARE(turn_paths, BounceArgs); /* begins them, or ends the turn before */
KERNEL_DECLARE(trace_paths, BounceArgs);

enum { PATCH_BATCH = 8 }; /* one byte of `visible` */

typedef struct {
    float distance; /* to the ground; infinite if the ray reaches the sky */
    int32_t cell;
    bool shaded; /* by a crown */
} PatchHit;

typedef struct {
    SkyChunk sky;
    const SkyRay *patches; /* all of them */
    int32_t patch_count, first_patch;
    bool by_cosine, resumes;
    PatchHit *hits; /* [PATCH_BATCH, sites] */
    uint8_t *visible;
    float *hit_distance;
    int32_t *hit_index;
} PatchArgs;
KERNEL_DECLARE(walk_patches, PatchArgs);
KERNEL_DECLARE(gather_patches, PatchArgs);

/* A thread's entry in the chunk's arrays, or -1. Unlike site_load, it does not work out where the site is. */
PORTABLE int64_t sky_slot(const SkyChunk *sky, int64_t thread)
{
    const SiteChunk *chunk = &sky->chunk;
    if (chunk->points.data)
        return chunk->order ? chunk->order[thread] : thread;
    int32_t cell[3];
    return site_cell(chunk, thread, cell) ? ((int64_t)cell[2] * chunk->size[1] + cell[1]) * chunk->size[0] + cell[0]
                                          : -1;
}

/* The same, and -1 also for a site that has no answer. */
PORTABLE int64_t answered_slot(const SkyChunk *sky, int64_t thread)
{
    int64_t slot = sky_slot(sky, thread);
    return slot >= 0 && !isnan(sky->sums.dome[slot].view) ? slot : -1;
}
