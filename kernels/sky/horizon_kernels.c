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
    walker->slot = sky_slot(sky, thread);
    if (walker->slot < 0)
        return false;
    walker->observer = sky->observers[walker->slot];
    walker->metric = metric_at_cell(&sky->metric, walker->observer.x, walker->observer.y);
    return !isnan(walker->observer.z);
}

DEVICE Walk walk_towards(const Walker *walker, float east, float north)
{
    Walk walk = walk_from(&walker->sky->terrain, &walker->observer, heading_of(&walker->metric, east, north),
                          walker->sky->max_distance, 0);
    walk.drop = walker->sky->drop * walk.heading.step_length * walk.heading.step_length;
    return walk;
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
        Walk walk = walk_towards(&walker, azimuth.east, azimuth.north);
        float *tangent = &args->tangents[walker_entry(&walker, i)];
        *tangent = find_horizon(&args->sky.terrain, &walk, walker.observer.z, args->resumes ? *tangent : azimuth.lowest,
                                &summit);
    }
}

KERNEL(walk_crowns, args, thread)
{
    Walker walker;
    if (!walker_load(&args->sky, thread, &walker))
        return;
    for (int i = 0; i < args->azimuth_count; i++) {
        int64_t entry = walker_entry(&walker, i);
        Walk walk = walk_towards(&walker, args->azimuths[i].east, args->azimuths[i].north);
        Crowns crowns = {0};
        if (args->resumes)
            crowns = args->crowns[entry];
        find_crowns(&args->sky.terrain, &walk, &walker.observer, args->sky.trunk_share, max_f(args->tangents[entry], 0),
                    &crowns);
        args->crowns[entry] = crowns;
    }
}

DEVICE void note_hit(const Terrain *terrain, float distance, int32_t cell, PatchHit *hit)
{
    if (distance < hit->distance) {
        hit->distance = distance;
        int64_t row = cell / terrain->pitch - TERRAIN_PAD + terrain->first_row;
        hit->cell = (int32_t)(row * terrain->columns + cell % terrain->pitch - TERRAIN_PAD);
    }
}

/* `ray_step` is the ray's own length over one step. */
DEVICE void find_first_hit(const Terrain *terrain, const Walk *walk, float z, float rise, float ray_step, PatchHit *hit)
{
    Seeker seeker = {walk->first, 0};
    while ((float)(seeker.step - 2) * ray_step < hit->distance &&
           walk_seek(terrain, terrain->ceilings, walk, z, rise, &seeker)) {
        for (int32_t number = seeker.step; number < seeker.step + STRETCH_STEPS; number++) {
            Step step = walk_step(walk, number);
            if (side_height(terrain->heights, walk, step) - z > rise * step.side_along)
                note_hit(terrain, step.side_along * ray_step,
                         step.cell - (step.side_weight < 0.5f ? walk->major_stride : 0), hit);
            if (main_height(terrain->heights, walk, step) - z > rise * step.along)
                note_hit(terrain, step.along * ray_step, step.cell + (step.weight > 0.5f ? walk->minor_stride : 0),
                         hit);
        }
        seeker_pass(&seeker, walk, terrain->level_count - 1);
    }
}

/* A vertical ray crosses no line: it meets only what is at the observer's feet. */
DEVICE void cast_vertically(const SkyChunk *sky, const Observer *observer, bool upward, PatchHit *hit)
{
    if (is_void(observer->ground))
        return;
    float depth = observer->ground - observer->z;
    hit->shaded = upward && observer->tree > 0 && sky->trunk_share < 1 && depth + observer->tree > 0;
    if (upward ? depth > 1e-5f * fabsf(observer->ground) : depth <= 0) {
        hit->distance = fabsf(depth);
        hit->cell = (int32_t)observer->ground_cell;
    }
}

DEVICE void cast_patch(const Walker *walker, Vec3 direction, PatchHit *hit)
{
    const SkyChunk *sky = walker->sky;
    const Observer *observer = &walker->observer;
    float level = hypotf(direction.x, direction.y);
    if (level < 1e-6f) {
        cast_vertically(sky, observer, direction.z > 0, hit);
        return;
    }
    Walk walk = walk_towards(walker, direction.x / level, direction.y / level);
    float tangent = direction.z / level, step_length = walk.heading.step_length;
    find_first_hit(&sky->terrain, &walk, observer->z, tangent * step_length, step_length / level, hit);
    if (sky->terrain.trees && isinf(hit->distance) && !hit->shaded) {
        Crowns crowns = {0};
        find_crowns(&sky->terrain, &walk, observer, sky->trunk_share, tangent, &crowns);
        hit->shaded = crowns_shaded_to(&crowns, tangent) > tangent;
    }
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
