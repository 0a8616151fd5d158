#include "kernels/sky/mesh/sky.h"

KERNEL(sky_trace_hits, args, item)
{
    Batch batch = batch_of(args, (args->first_item + item) / SITE_TILE_THREADS);
    MeshObserver observer;
    if (!observer_load(args, batch.first_thread + item % SITE_TILE_THREADS, &observer))
        return;
    uint32_t open = batch_facing(args, &batch, &observer);
    for (int i = 0; i < batch.count; i++) {
        RaySegment segment;
        Hit hit = hit_of(0, NO_HIT);
        if (observer_ray(args, &observer, batch.first + i, &segment) && observer.site.asked)
            hit = trace_first_hit(&args->tree, &segment.ray, segment.reach);
        if (hit_face(hit) != NO_HIT)
            open &= ~(1u << i);
        int64_t slot = observer.site.slot * args->ray_count + batch.first + i;
        if (args->hit_distances)
            args->hit_distances[slot] =
                hit_face(hit) == NO_HIT ? NAN : (float)((segment.start + hit_distance(hit)) * args->world_per_unit);
        if (args->hit_faces)
            args->hit_faces[slot] = hit_face(hit);
    }
    batch_write(args, &batch, observer.site.slot, open);
}

/* A fan is added up in float32, and the fans in float64. */
DEVICE void add_fan(const SkyArgs *args, const AimedRay *rays, int count, uint32_t open, Vec3 normal,
                    double sums[SKY_SUMS])
{
    float fan_sums[SKY_SUMS] = {0};
    for (int i = 0; i < count; i++) {
        float seen = (float)(open >> i & 1), cosine = seen * max_f(vec3_dot(normal, rays[i].heading.direction), 0);
        UNROLL
        for (int k = 0; k < SKY_SUMS; k++)
            fan_sums[k] = fmaf(rays[i].weights[k], args->by_cosine[k] ? cosine : seen, fan_sums[k]);
    }
    UNROLL
    for (int k = 0; k < SKY_SUMS; k++)
        sums[k] += fan_sums[k];
}

DEVICE void write_visible(const SkyArgs *args, int64_t slot, uint8_t *visible)
{
    for (int64_t fan = 0; fan < args->fan_count; fan++)
        visible[slot * args->fan_count + fan] = args->open[fan * args->chunk.count + slot];
}

KERNEL(sky_sum, args, thread)
{
    MeshObserver observer;
    if (!observer_load(args, thread, &observer))
        return;
    double sums[SKY_SUMS] = {0};
    for (int32_t fan = 0, first = 0; fan < args->fan_count; fan++, first += FAN_RAYS)
        add_fan(args, args->rays + first, min_i(FAN_RAYS, args->ray_count - first),
                args->open[fan * args->chunk.count + observer.site.slot], observer.normal, sums);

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
