#include "kernels/geometry/rays/occlusion.h"
#include "kernels/geometry/rays/sky.h"
#include "kernels/geometry/rays/trace.h"

typedef struct {
    Site site;
    Vec3 eye, normal;
    float blind_distance;
} Observer;

DEVICE bool observer_load(const SkyArgs *args, int64_t thread, Observer *observer)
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

DEVICE bool observer_faces(const SkyArgs *args, const Observer *observer, const Heading *heading)
{
    return !args->tilted || vec3_dot(observer->normal, heading->direction) > 0;
}

/* False if the ray cannot hit anything. */
DEVICE bool observer_aim(const SkyArgs *args, const Observer *observer, Ray *ray, float *start)
{
    *start = observer->blind_distance;
    if (vec3_dot(observer->eye, observer->eye) > (float)(4 * TREE_RADIUS * TREE_RADIUS))
        *start = (float)ray_start(dvec3_from(observer->eye), dvec3_from(ray->heading.direction), *start);
    ray->origin = vec3_add_scaled(observer->eye, ray->heading.direction, *start);
    return *start <= args->max_distance && ray_is_near(ray->origin);
}

typedef struct {
    int64_t thread; /* of the chunk */
    int32_t first, count;
    uint8_t *open;
} Batch;

/* A warp takes neighbouring sites and the same rays; the next warps take the other rays of those sites. */
DEVICE Batch batch_of(const SkyArgs *args, int64_t item)
{
    int64_t warp = item / SITE_TILE_THREADS, index = warp % args->batch_count;
    Batch batch;
    batch.thread = warp / args->batch_count * SITE_TILE_THREADS + item % SITE_TILE_THREADS;
    batch.first = (int32_t)index * SKY_BATCH_RAYS;
    batch.count = min_i(SKY_BATCH_RAYS, args->ray_count - batch.first);
    batch.open = args->open + index * args->chunk.count;
    return batch;
}

KERNEL(sky_trace_open, args, item)
{
    Batch batch = batch_of(args, args->first_item + item);
    Observer observer;
    if (!observer_load(args, batch.thread, &observer))
        return;
    uint32_t open = 0;
    int32_t blocker = NOTHING;
    for (int i = 0; i < batch.count && observer.site.asked; i++) {
        Ray ray;
        float start;
        ray.heading = args->rays[batch.first + i].heading;
        bool reaches_sky = observer_faces(args, &observer, &ray.heading) &&
                           !(observer_aim(args, &observer, &ray, &start) &&
                             ray_is_blocked(&args->tree, &ray, ray_reach(args->max_distance - start), &blocker));
        open |= (uint32_t)reaches_sky << i;
    }
    batch.open[observer.site.slot] = (uint8_t)open;
}

KERNEL(sky_trace_hits, args, item)
{
    Batch batch = batch_of(args, args->first_item + item);
    Observer observer;
    if (!observer_load(args, batch.thread, &observer))
        return;
    uint32_t open = 0;
    for (int i = 0; i < batch.count; i++) {
        Ray ray;
        float start = 0;
        Hit hit = hit_of(0, NO_HIT);
        ray.heading = args->rays[batch.first + i].heading;
        if (observer.site.asked && observer_aim(args, &observer, &ray, &start))
            hit = trace_nearest(&args->tree, &ray, ray_reach(args->max_distance - start));
        if (observer.site.asked && hit_face(hit) == NO_HIT && observer_faces(args, &observer, &ray.heading))
            open |= 1u << i;
        int64_t slot = observer.site.slot * args->ray_count + batch.first + i;
        if (args->hit_distances)
            args->hit_distances[slot] =
                hit_face(hit) == NO_HIT ? NAN : (float)((start + hit_distance(hit)) * args->world_per_unit);
        if (args->hit_faces)
            args->hit_faces[slot] = hit_face(hit);
    }
    batch.open[observer.site.slot] = (uint8_t)open;
}

/* A batch is added up in float32, and the batches in float64. */
DEVICE void add_batch(const SkyArgs *args, const AimedRay *rays, int count, uint32_t open, Vec3 normal,
                      double sums[SKY_SUMS])
{
    float batch_sums[SKY_SUMS] = {0};
    for (int i = 0; i < count; i++) {
        float seen = (float)(open >> i & 1), cosine = seen * max_f(vec3_dot(normal, rays[i].heading.direction), 0);
        UNROLL
        for (int k = 0; k < SKY_SUMS; k++)
            batch_sums[k] = fmaf(rays[i].weights[k], args->by_cosine[k] ? cosine : seen, batch_sums[k]);
    }
    UNROLL
    for (int k = 0; k < SKY_SUMS; k++)
        sums[k] += batch_sums[k];
}

DEVICE void write_visible(const SkyArgs *args, int64_t slot, uint8_t *visible)
{
    for (int64_t batch = 0; batch < args->batch_count; batch++)
        visible[slot * args->batch_count + batch] = args->open[batch * args->chunk.count + slot];
}

KERNEL(sky_sum, args, thread)
{
    Observer observer;
    if (!observer_load(args, thread, &observer))
        return;
    double sums[SKY_SUMS] = {0};
    for (int32_t batch = 0, first = 0; batch < args->batch_count; batch++, first += SKY_BATCH_RAYS)
        add_batch(args, args->rays + first, min_i(SKY_BATCH_RAYS, args->ray_count - first),
                  args->open[batch * args->chunk.count + observer.site.slot], observer.normal, sums);

    for (int position = 0; position < SITE_MOST_OUTPUTS; position++) {
        const SkyOutput *output = &args->outputs[position];
        if (output->kind == SKY_OUTPUT_SUM) {
            float value = observer.site.asked ? sky_output_value(output, sums) : NAN;
            site_write_f32(&args->chunk, &observer.site, position, value);
        } else if (output->kind == SKY_OUTPUT_VISIBLE && args->chunk.outputs[position]) {
            write_visible(args, observer.site.slot, (uint8_t *)args->chunk.outputs[position]);
        }
    }
}
