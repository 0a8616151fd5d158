/* A site as the origin of sky rays, and the batch of them that a thread takes. */
#pragma once

#include "kernels/query/ray/trace.h"
#include "kernels/sky/mesh/sky.h"

typedef struct {
    Site site;
    Vec3 eye, normal;
    float blind_distance;
} MeshObserver;

DEVICE bool observer_load(const SkyArgs *args, int64_t thread, MeshObserver *observer)
{
    if (thread >= args->chunk.threads || !site_load(&args->chunk, thread, &observer->site))
        return false;
    Vec3 up = vec3(0, 0, 1), normal = args->chunk.normals.data ? site_normal(&args->chunk, &observer->site) : up;
    bool has_normal = args->chunk.normals.data && vec3_dot(normal, normal) > 0.5f;
    observer->site.asked = observer->site.asked && (has_normal || !args->tilted);
    observer->eye = vec3_from(dvec3_add_scaled(observer->site.exact, dvec3_from(has_normal ? normal : up), args->lift));
    observer->normal = args->tilted ? normal : up;
    observer->blind_distance = has_normal ? 0 : args->blind_distance;
    return true;
}

DEVICE bool observer_is_far(const MeshObserver *observer)
{
    return vec3_dot(observer->eye, observer->eye) > (float)(4 * TREE_RADIUS * TREE_RADIUS);
}

/* A ray whose origin has been moved `start` along it. */
typedef struct {
    Ray ray;
    Vec3 permuted_origin;
    float start, reach;
} Shot;

DEVICE Shot shot_from(const SkyArgs *args, Vec3 eye, const RayHeading *heading, float start)
{
    Vec3 origin = vec3_add_scaled(eye, heading->direction, start);
    Shot shot = {{*heading, origin}, heading_permute(heading, origin), start, ray_reach(args->max_distance - start)};
    return shot;
}

/* False if that ray of the sky cannot hit anything. */
DEVICE bool observer_aim(const SkyArgs *args, const MeshObserver *observer, int32_t number, Shot *shot)
{
    const RayHeading *heading = &args->rays[number].heading;
    float start = observer->blind_distance;
    if (observer_is_far(observer))
        start = (float)ray_start(dvec3_from(observer->eye), dvec3_from(heading->direction), start);
    *shot = shot_from(args, observer->eye, heading, start);
    return start <= args->max_distance && ray_is_near(shot->ray.origin);
}

typedef struct {
    int64_t first_thread; /* of the chunk */
    int32_t first_fan, fan_count;
    int32_t first, count; /* rays */
} Batch;

/* A run of 32 items takes neighbouring sites and the same rays; the next runs take the other rays of those sites. */
DEVICE Batch batch_of(const SkyArgs *args, int64_t run)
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
DEVICE uint32_t batch_facing(const SkyArgs *args, const Batch *batch, const MeshObserver *observer)
{
    uint32_t rays = observer->site.asked ? UINT32_MAX >> (32 - batch->count) : 0;
    for (int i = 0; args->tilted && i < batch->count; i++)
        if (!(vec3_dot(observer->normal, args->rays[batch->first + i].heading.direction) > 0))
            rays &= ~(1u << i);
    return rays;
}

DEVICE void batch_write(const SkyArgs *args, const Batch *batch, int64_t slot, uint32_t open)
{
    for (int fan = 0; fan < batch->fan_count; fan++)
        args->open[(batch->first_fan + fan) * args->chunk.count + slot] = (uint8_t)(open >> FAN_RAYS * fan);
}
