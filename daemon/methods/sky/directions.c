#include "daemon/methods/sky/directions.h"

#include <stdlib.h>

enum { MOST_PATCHES = 1000000 };

Vec3 direction_at(double azimuth, double elevation)
{
    return vec3_from(dvec3(sin(azimuth) * cos(elevation), cos(azimuth) * cos(elevation), sin(elevation)));
}

static Status rays_new(Arena *arena, int64_t count, DomeWeighting weighting, SkyRays *rays)
{
    *rays = (SkyRays){.count = count, .by_cosine = weighting != DOME_SOLID_ANGLE};
    return ARENA_ZEROED(arena, count, &rays->rays);
}

static void normalize_weights(SkyRays *rays, DomeWeighting weighting)
{
    double total = 0;
    for (int64_t i = 0; weighting == DOME_OVERCAST && i < rays->count; i++)
        rays->rays[i].weight *= 1 + 2 * rays->rays[i].direction.z;
    for (int64_t i = 0; i < rays->count; i++)
        total += rays->rays[i].weight * (rays->by_cosine ? rays->rays[i].direction.z : 1);
    for (int64_t i = 0; i < rays->count; i++)
        rays->rays[i].weight = (float)(rays->rays[i].weight / total);
}

static int compare_azimuths(const void *one, const void *other)
{
    Vec3 a = ((const SkyRay *)one)->direction, b = ((const SkyRay *)other)->direction;
    float difference = atan2f(a.x, a.y) - atan2f(b.x, b.y);
    return (difference > 0) - (difference < 0);
}

/* A Fibonacci spiral: equal solid angles, and no two rays at one elevation or azimuth for an edge to line up with. */
Status rays_spread_evenly(Arena *arena, int64_t count, DomeWeighting weighting, SkyRays *rays)
{
    TRY(rays_new(arena, count, weighting, rays));
    const double golden_angle = PI * (3 - sqrt(5));
    for (int64_t i = 0; i < count; i++) {
        rays->rays[i].direction =
            direction_at(golden_angle * ((double)i + 0.5), asin(((double)i + 0.5) / (double)count));
        rays->rays[i].weight = 1;
    }
    /* Ring by ring, so that a ray is often stopped by the face that stopped the one before. */
    int64_t ring = (int64_t)ceil(2 * sqrt((double)count));
    for (int64_t first = 0; first < count; first += ring)
        qsort(rays->rays + first, (size_t)min_i64(ring, count - first), sizeof *rays->rays, compare_azimuths);
    normalize_weights(rays, weighting);
    return STATUS_OK;
}

/* Tregenza's (1987) dome, with each patch but the zenith's cut into `split` × `split`, as Reinhart does. */
static Status rays_of_dome(Arena *arena, int split, DomeWeighting weighting, SkyRays *rays)
{
    static const int ring_patches[] = {30, 30, 24, 24, 18, 12, 6};
    TRY(rays_new(arena, 144 * split * split + 1, weighting, rays));
    int rings = COUNT_OF(ring_patches) * split;
    double height = PI / 2 / (rings + 0.5);
    SkyRay *ray = rays->rays;
    for (int ring = 0; ring < rings; ring++) {
        int count = ring_patches[ring / split] * split;
        for (int i = 0; i < count; i++, ray++) {
            ray->direction = direction_at(2 * PI * i / count, (ring + 0.5) * height);
            ray->weight = (float)((sin((ring + 1) * height) - sin(ring * height)) / count);
        }
    }
    ray->direction = vec3(0, 0, 1);
    ray->weight = (float)(1 - sin(rings * height));
    normalize_weights(rays, weighting);
    return STATUS_OK;
}

static Status rays_of_arrays(Arena *arena, const Patches *patches, SkyRays *rays)
{
    int64_t count = patches->directions.shape[0];
    if (count == 0 || count > MOST_PATCHES)
        return INVALID_FIELD("directions", "has %lld patches; give from 1 to %d", (long long)count, MOST_PATCHES);
    if (patches->radiation.shape[0] != count)
        return INVALID_FIELD("radiation", "has %lld entries, but there are %lld directions; give one for each",
                             (long long)patches->radiation.shape[0], (long long)count);
    const double *radiation = array_data(&patches->radiation);
    double most = 0;
    for (int64_t i = 0; i < count; i++)
        most = fmax(most, radiation[i]);
    if (most == 0)
        return INVALID_FIELD("radiation", "is 0 for every patch, so no share of it can be taken");

    TRY(rays_new(arena, count, DOME_SOLID_ANGLE, rays));
    for (int64_t i = 0; i < count; i++) {
        DVec3 given = ((const DVec3 *)array_data(&patches->directions))[i];
        double length = hypot(hypot(given.x, given.y), given.z);
        if (length == 0 || isinf(length))
            return INVALID_FIELD("directions", "row %lld has no usable length, so it points nowhere", (long long)i);
        rays->rays[i].direction = vec3_from(dvec3(given.x / length, given.y / length, given.z / length));
        rays->rays[i].weight = (float)(radiation[i] / most);
    }
    normalize_weights(rays, DOME_SOLID_ANGLE);
    return STATUS_OK;
}

Status rays_of_patches(Arena *arena, const Patches *patches, DomeWeighting weighting, SkyRays *rays)
{
    if (patches->group.choice < 0)
        return rays_of_arrays(arena, patches, rays);
    return rays_of_dome(arena, patches->group.choice == PATCHES_REINHART ? 2 : 1, weighting, rays);
}
