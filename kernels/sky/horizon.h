/* The kernels of the sky over a raster. Observers are placed; their horizons are found, a batch of azimuths at a time;
 * the light above those is added to their sums; and the sums become outputs. */
#pragma once

#include "kernels/sites/site.h"
#include "kernels/sky/crowns.h"
#include "kernels/sky/sky_rays.h"

/* The horizon's tangent where a ray meets nothing at all. */
#define NO_HORIZON (-1e10f)

/* Where the brightened band along the horizon is looked for: 0.1° up. */
#define HORIZON_BAND_TANGENT 0.00175f

enum { SUM_VIEW, SUM_HOURS, SUM_DIRECT, SUM_DIFFUSE };

typedef struct __attribute__((aligned(16))) {
    float of[SKY_SUMS];
} Sums;

typedef struct {
    float east, north;
    float lowest;    /* a horizon below this tangent is reported as this */
    Heading heading; /* across a scene that is swept */

    /* Its suns, as a table: entry 0 has them all, the last none, and those between are for horizons at even steps of
     * steepness, SUN_ENTRIES_PER_STEEPNESS to the unit, from the lowest sun's on. */
    int32_t first_entry, entry_count;
    float least_steepness;
} Azimuth;

enum { SUN_ENTRIES_PER_STEEPNESS = 400 }; /* 0.15° to 0.3° each */

/* The suns above some elevation. Energies are on a horizontal surface, and on a wall that faces the azimuth. */
typedef struct __attribute__((aligned(16))) {
    float hours, direct_up, diffuse_up, unused;
    float direct_forward, diffuse_forward;
} SunEntry;

/* From 0 to 1, nearly as the elevation grows, and far cheaper. */
PORTABLE float steepness_of(float tangent)
{
    return tangent * quick_inverse(1 + tangent);
}

/* What all these kernels take. Arrays have an entry for each site of the chunk. */
typedef struct {
    SiteChunk chunk; /* its frame is the scene's cells, and the terrain's heights */
    Terrain terrain;
    Metric metric;
    bool is_mirrored; /* the map's x runs against the ground's */
    float drop;       /* of the ground below the horizontal, over the square of the distance */
    float max_distance, trunk_share, transmissivity;
    Observer *observers;
    Vec3 *normals; /* NULL for horizontal observers */
    Sums *sums;
} SkyChunk;

/* Places the observers of some rows of the scene. The terrain must hold one row more before them and two after. */
typedef struct {
    SkyChunk sky;
    int32_t first_row, end_row;
    bool on_surface; /* their own z is ignored */
    float lift;
} PlaceArgs;
KERNEL_DECLARE(place_observers, PlaceArgs);

typedef struct {
    SkyChunk sky;
    const Azimuth *azimuths;
    int azimuth_count;
    bool resumes;    /* other strips of the scene have been searched already */
    float *tangents; /* [azimuths, sites] */
    Crowns *crowns;  /* likewise; NULL without a canopy */
} Horizons;

KERNEL_DECLARE(walk_horizons, Horizons);
KERNEL_DECLARE(walk_crowns, Horizons); /* after the tangents */

/* Nearly the same tangents, where they are positive, for observers on whole rows of the scene and with unlimited reach.
 * Those of azimuths whose major axis is x are transposed. Launched over azimuth_count · groups_each groups. */
enum { SWEEP_THREADS = 128 };
typedef struct {
    Horizons horizons;
    const float *transposed_heights;
    float lift;
    int groups_each;
} SweepArgs;
KERNEL_DECLARE(sweep_horizons, SweepArgs);

typedef struct {
    Horizons horizons;
    bool swept;
    const SunEntry *suns; /* NULL to measure the dome: */
    bool by_cosine;
    float view_weight, band_weight; /* of one azimuth, in SUM_VIEW and SUM_DIFFUSE */
    float *angles;                  /* the batch's first column of a [sites, angle_count] output, or NULL */
    int angle_count;
} GatherArgs;
KERNEL_DECLARE(gather_light, GatherArgs);

/* The same for the dome alone over horizontal observers without trees, in runs of sites that a CPU takes as vectors. */
enum { DOME_RUN = 16 };
KERNEL_DECLARE(gather_level_dome, GatherArgs);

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

typedef struct {
    SkyChunk sky;
    SkyOutput outputs[SITE_MOST_OUTPUTS];
} FinishArgs;
KERNEL_DECLARE(finish_sums, FinishArgs);

/* A thread's entry in the chunk's arrays, or -1. */
PORTABLE int64_t sky_slot(const SkyChunk *sky, int64_t thread)
{
    Site site;
    return site_load(&sky->chunk, thread, &site) ? site.slot : -1;
}
