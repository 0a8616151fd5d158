/* Horizons and single rays for observers anywhere, each walking by itself through the pyramid of ceilings. */
#include "kernels/sky/horizon.h"

typedef struct {
    const SkyChunk *sky;
    int64_t slot;
    Observer observer;
    Metric metric;
} Walker;

/* False if the thread has no observer. */
DEVICE bool walker_load(const SkyChunk *sky, int64_t thread, Walker *walker)
{
    walker->sky = sky;
    walker->slot = answered_slot(sky, thread);
    if (walker->slot < 0)
        return false;
    walker->observer = sky->observers[walker->slot];
    walker->metric = metric_at_cell(&sky->land.metric, walker->observer.x, walker->observer.y);
    return true;
}

DEVICE Walk walk_along_azimuth(const Walker *walker, const Azimuth *azimuth)
{
    const Landscape *land = &walker->sky->land;
    return walk_towards(land, &walker->metric, &walker->observer, azimuth->east, azimuth->north, land->max_distance);
}

/* Its entry for one ray of the batch. */
DEVICE int64_t walker_entry(const Walker *walker, int ray)
{
    return ray * walker->sky->chunk.count + walker->slot;
}

DEVICE float stretch_rise(const Terrain *terrain, const Walk *walk, int32_t first, float z, float rise)
{
    UNROLL
    for (int32_t step = 0; step < STRETCH_STEPS; step++)
        rise = step_rise(terrain->heights, walk, walk_step(walk, first + step), z, rise);
    return rise;
}

/* `*summit` is the step near which the azimuth before found its horizon. Trying that first lets far more be skipped. */
DEVICE float find_horizon(const Terrain *terrain, const Walk *walk, float z, float lowest, int32_t *summit)
{
    float least = lowest * walk->heading.step_length, rise = least;
    if (*summit > walk->first && *summit <= walk->last)
        rise = stretch_rise(terrain, walk, *summit, z, rise);
    Seeker seeker = {walk->first, 0};
    while (walk_seek(terrain, terrain->ceilings, walk, z, rise, &seeker)) {
        float higher = stretch_rise(terrain, walk, seeker.step, z, rise);
        *summit = higher > rise ? seeker.step : *summit;
        rise = higher;
        seeker_pass(&seeker, walk, terrain->level_count - 1);
    }
    return rise > least ? rise / walk->heading.step_length : lowest;
}

KERNEL(walk_horizons, args, thread)
{
    Walker walker;
    if (!walker_load(&args->sky, thread, &walker))
        return;
    int32_t summit = 0;
    for (int i = 0; i < args->azimuth_count; i++) {
        Azimuth azimuth = args->azimuths[i];
        Walk walk = walk_along_azimuth(&walker, &azimuth);
        float *tangent = &args->tangents[walker_entry(&walker, i)];
        *tangent = find_horizon(&args->sky.land.terrain, &walk, walker.observer.z,
                                args->resumes ? *tangent : azimuth.lowest, &summit);
    }
}

KERNEL(walk_crowns, args, thread)
{
    Walker walker;
    if (!walker_load(&args->sky, thread, &walker))
        return;
    for (int i = 0; i < args->azimuth_count; i++) {
        Walk walk = walk_along_azimuth(&walker, &args->azimuths[i]);
        find_crowns(&args->sky.land, &walk, &walker.observer, max_f(args->tangents[walker_entry(&walker, i)], 0),
                    crowns_of(args, i, walker.slot));
    }
}

/* A cell of the terrain's arrays, counted row by row in the scene. */
DEVICE int32_t scene_cell(const Terrain *terrain, int32_t cell)
{
    int64_t row = cell / terrain->pitch - TERRAIN_PAD + terrain->first_row;
    return (int32_t)(row * terrain->columns + cell % terrain->pitch - TERRAIN_PAD);
}

/* A vertical ray crosses no line: it meets only what is at the observer's feet. */
DEVICE void cast_vertically(const Landscape *land, const Observer *observer, bool upward, PatchHit *hit)
{
    if (is_void(observer->ground))
        return;
    Span crown = crown_overhead(observer, land->trunk_share);
    hit->shaded = upward && crown.high > 0;
    if (!upward) {
        int corner = nearest_corner(observer);
        hit->distance = max_f(observer->z - observer->ground, 0);
        hit->cell = (int32_t)((int64_t)(observer->y + corner / 2) * land->terrain.columns + observer->x + corner % 2);
    }
}

DEVICE void cast_patch(const Walker *walker, Vec3 direction, PatchHit *hit)
{
    const Landscape *land = &walker->sky->land;
    const Observer *observer = &walker->observer;
    if (hypotf(direction.x, direction.y) < 1e-6f) {
        cast_vertically(land, observer, direction.z > 0, hit);
        return;
    }
    TerrainRay ray = terrain_ray(land, &walker->metric, observer, direction, land->max_distance);
    Crossing met;
    if (meets_ground(&land->terrain, &ray, observer->z, &met) && met.along * ray.length < hit->distance) {
        hit->distance = met.along * ray.length;
        hit->cell = scene_cell(&land->terrain, met.cell);
    }
    if (land->terrain.trees && isinf(hit->distance) && !hit->shaded)
        hit->shaded = first_crown(land, &ray.walk, observer, ray.rise, INFINITY) < INFINITY;
}

KERNEL(walk_patches, args, thread)
{
    Walker walker;
    if (!walker_load(&args->sky, thread, &walker))
        return;
    for (int i = 0; i < min_i(PATCH_BATCH, args->patch_count - args->first_patch); i++) {
        PatchHit hit = {INFINITY, -1, false};
        if (args->resumes)
            hit = args->hits[walker_entry(&walker, i)];
        cast_patch(&walker, args->patches[args->first_patch + i].direction, &hit);
        args->hits[walker_entry(&walker, i)] = hit;
    }
}
