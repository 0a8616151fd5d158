/* The sky as seen from sites on or near a mesh. Every site casts a ray in each of the same directions.
 *
 * Eight directions in a row are a fan, which gives one byte for a site, with a bit for each ray that is open: one that
 * reaches the sky. A thread takes one site and a batch of up to four fans, so that even a few sites fill the device.
 * A terrain around the mesh then closes more of them, and its canopy dims some. The sums add up the open rays in their
 * order, so none depends on how the work was divided. */
#pragma once

#include "kernels/query/ray/trace.h"
#include "kernels/sites/site.h"
#include "kernels/sky/horizon.h"

enum { FAN_RAYS = 8, BATCH_MOST_FANS = 4, BATCH_PATH_STARTS = 32 };

typedef struct {
    RayHeading heading;
    float weight;
} AimedRay;

/* The suns of one period that share a ray. Energies are on a surface that faces their own mean direction. */
typedef struct __attribute__((aligned(16))) {
    Vec3 direction;
    int32_t ray;
    float hours, direct, circumsolar;
} RaySun;

typedef struct __attribute__((aligned(16))) {
    float x[FAN_RAYS], y[FAN_RAYS], z[FAN_RAYS];
} Fan;

/* Lengths are in the tree's frame. */
typedef struct {
    SiteChunk chunk;
    RayTree tree;
    const AimedRay *rays;
    const Fan *fans;
    int32_t ray_count, fan_count;
    int32_t batch_fans, batch_count;
    double lift, world_per_unit;
    float *depths; /* [sites]: added to the lift of those that lie just behind a face; or NULL */
    float most_depth;
    float max_distance;
    float blind_distance; /* the rays of a site without a normal start this far along */
    bool tilted, by_cosine;
    int32_t first_dome_ray;    /* those before it are the suns' */
    const RaySun *suns;        /* by period */
    const int32_t *sun_starts; /* one more than there are periods */
    const float *skies;        /* [skies, rays of the dome]: the light along each, on a surface that faces it */
    BounceLight bounce;
    LightSums sums;

    Landscape land;       /* the terrain, if there is one: */
    Observer *on_terrain; /* the sites there; else NULL */
    Affine to_cells, from_cells;
    uint8_t *dimmed; /* like `open`; NULL without a canopy */

    float drop,
        top; /* of the ground below the horizontal, over the square of the distance; and the mesh's greatest z */
    bool only_curved; /* sky_trace_hits keeps the answers of the rays that are straight */

    uint8_t *visible;     /* [sites, fans], or NULL */
    float *hit_distances; /* [sites, rays], or NULL */
    int32_t *hit_faces;
    int64_t first_item; /* of a launch that traces */
    uint8_t *open;      /* [fans, sites] */
} MeshSkyArgs;

KERNEL_DECLARE(sky_find_depths, MeshSkyArgs); /* over chunk.threads, with `depths` all 0 */

/* Either of the first two fills `open`, over sky_items of `batch_count`; the second also writes each ray's first hit,
 * and follows the Earth's curvature, for which it may run after the first. */
KERNEL_DECLARE(sky_trace_open, MeshSkyArgs);
KERNEL_DECLARE(sky_trace_hits, MeshSkyArgs);
KERNEL_DECLARE(sky_trace_terrain, MeshSkyArgs); /* over the same, after either */

KERNEL_DECLARE(sky_sum_dome, MeshSkyArgs);   /* over chunk.threads */
KERNEL_DECLARE(sky_sum_skies, MeshSkyArgs);  /* over chunk.threads × skies */
KERNEL_DECLARE(sky_sum_suns, MeshSkyArgs);   /* over chunk.threads × periods */
KERNEL_DECLARE(bounce_on_mesh, MeshSkyArgs); /* over sky_items of sky_path_batches, after the dome */
KERNEL_DECLARE(bounce_on_both, MeshSkyArgs); /* the same with a terrain */

static inline int64_t sky_items(const MeshSkyArgs *args, int32_t batches)
{
    return divide_up(args->chunk.threads, SITE_TILE_THREADS) * SITE_TILE_THREADS * batches;
}

/* Paths of bounce light may start along each ray of the dome, and then along each one's mirror image below. A thread
 * takes a batch of those directions for one site. */
PORTABLE int32_t sky_path_batches(const MeshSkyArgs *args)
{
    return (int32_t)divide_up(2 * (args->ray_count - args->first_dome_ray), BATCH_PATH_STARTS);
}

/* A site as the origin of rays. */
typedef struct {
    Site site;
    Vec3 origin, normal;
    float blind_distance;
} MeshObserver;

DEVICE bool observer_load(const MeshSkyArgs *args, int64_t thread, MeshObserver *observer)
{
    if (thread >= args->chunk.threads || !site_load(&args->chunk, thread, &observer->site))
        return false;
    Vec3 up = vec3(0, 0, 1), normal = args->chunk.normals.data ? site_normal(&args->chunk, &observer->site) : up;
    bool has_normal = args->chunk.normals.data && vec3_dot(normal, normal) > 0.5f;
    observer->site.asked = observer->site.asked && (has_normal || !args->tilted);
    double lift = args->lift + (args->depths ? args->depths[observer->site.slot] : 0);
    observer->origin = vec3_from(dvec3_add_scaled(observer->site.exact, dvec3_from(has_normal ? normal : up), lift));
    observer->normal = args->tilted ? normal : up;
    observer->blind_distance = has_normal ? 0 : args->blind_distance;
    return true;
}

DEVICE bool observer_is_far(const MeshObserver *observer)
{
    return vec3_dot(observer->origin, observer->origin) > (float)(4 * TREE_RADIUS * TREE_RADIUS);
}

/* False if the ray cannot meet the tree. */
DEVICE bool segment_from(Vec3 origin, const RayHeading *heading, float start, float end, RaySegment *segment)
{
    if (vec3_dot(origin, origin) > (float)(4 * TREE_RADIUS * TREE_RADIUS))
        start = (float)ray_start(dvec3_from(origin), dvec3_from(heading->direction), start);
    *segment = segment_of(origin, heading, start, end);
    return start <= end && ray_is_near(segment->ray.origin);
}

/* Makes the observer's ray in the direction of that number. Returns false if it cannot hit anything. */
DEVICE bool observer_ray(const MeshSkyArgs *args, const MeshObserver *observer, int32_t number, RaySegment *segment)
{
    return segment_from(observer->origin, &args->rays[number].heading, observer->blind_distance, args->max_distance,
                        segment);
}

/* `rays` is `open` or `dimmed`. */
DEVICE bool has_ray(const MeshSkyArgs *args, const uint8_t *rays, int64_t slot, int32_t ray)
{
    return rays[(uint32_t)ray / FAN_RAYS * args->chunk.count + slot] >> (uint32_t)ray % FAN_RAYS & 1;
}

typedef struct {
    int64_t first_thread; /* of the chunk */
    int32_t first_fan, fan_count;
    int32_t first, count; /* rays */
} Batch;

/* A run of 32 items takes neighbouring sites and the same rays; the next runs take the other rays of those sites. */
DEVICE Batch batch_of(const MeshSkyArgs *args, int64_t run)
{
    Batch batch;
    batch.first_thread = run / args->batch_count * SITE_TILE_THREADS;
    batch.first_fan = (int32_t)(run % args->batch_count) * args->batch_fans;
    batch.fan_count = min_i(args->batch_fans, args->fan_count - batch.first_fan);
    batch.first = batch.first_fan * FAN_RAYS;
    batch.count = min_i(batch.fan_count * FAN_RAYS, args->ray_count - batch.first);
    return batch;
}

/* A bit for each of the batch's rays that is asked for and leaves the observer's front. */
DEVICE uint32_t batch_facing(const MeshSkyArgs *args, const Batch *batch, const MeshObserver *observer)
{
    uint32_t rays = observer->site.asked ? UINT32_MAX >> (32 - batch->count) : 0;
    for (int i = 0; args->tilted && i < batch->count; i++)
        if (!(vec3_dot(observer->normal, args->rays[batch->first + i].heading.direction) > 0))
            rays &= ~(1u << i);
    return rays;
}

DEVICE void batch_write(const MeshSkyArgs *args, const Batch *batch, int64_t slot, uint32_t open)
{
    for (int fan = 0; fan < batch->fan_count; fan++)
        args->open[(batch->first_fan + fan) * args->chunk.count + slot] = (uint8_t)(open >> FAN_RAYS * fan);
}
