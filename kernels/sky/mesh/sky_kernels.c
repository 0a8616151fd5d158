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

KERNEL(sky_trace_terrain, args, item)
{
    Batch batch = batch_of(args, (args->first_item + item) / SITE_TILE_THREADS);
    MeshObserver observer;
    if (!observer_load(args, batch.first_thread + item % SITE_TILE_THREADS, &observer))
        return;
    const Observer place = args->on_terrain[observer.site.slot];
    for (int32_t fan = batch.first_fan; fan < batch.first_fan + batch.fan_count; fan++) {
        int64_t entry = fan * args->chunk.count + observer.site.slot;
        uint32_t open = isnan(place.z) ? 0 : args->open[entry], dimmed = 0;
        for (int i = 0; i < FAN_RAYS; i++) {
            if (!(open >> i & 1))
                continue;
            int shade = terrain_shade(&args->land, &args->land.metric, &place,
                                      args->rays[fan * FAN_RAYS + i].heading.direction);
            open &= ~((uint32_t)(shade == BEHIND_GROUND) << i);
            dimmed |= (uint32_t)(shade == BEHIND_CROWN) << i;
        }
        args->open[entry] = (uint8_t)open;
        if (args->dimmed)
            args->dimmed[entry] = (uint8_t)dimmed;
    }
}

/* How much of a ray's light reaches a site. */
DEVICE float ray_share(const MeshSkyArgs *args, int64_t slot, int32_t ray)
{
    int64_t entry = (uint32_t)ray / FAN_RAYS * args->chunk.count + slot;
    uint32_t bit = 1u << (uint32_t)ray % FAN_RAYS;
    return !(args->open[entry] & bit) ? 0 : args->dimmed && args->dimmed[entry] & bit ? args->land.transmissivity : 1;
}

/* Here and for the suns, so many rays are added up in float32, and those sums in float64. */
enum { SUMMED_RAYS = 16 };

KERNEL(sky_sum_dome, args, thread)
{
    MeshObserver observer;
    if (!observer_load(args, thread, &observer))
        return;
    int64_t slot = observer.site.slot;
    double view = observer.site.asked ? args->sums.dome[slot].view : NAN;
    for (int32_t first = args->first_dome_ray; first < args->ray_count; first += SUMMED_RAYS) {
        float sum = 0;
        for (int32_t ray = first; ray < min_i(first + SUMMED_RAYS, args->ray_count); ray++)
            sum += args->rays[ray].weight * ray_share(args, slot, ray) *
                   (args->by_cosine ? max_f(vec3_dot(observer.normal, args->rays[ray].heading.direction), 0) : 1);
        view += sum;
    }
    DomeSums sums = {(float)view, observer.normal.z};
    args->sums.dome[slot] = sums;
    for (int64_t fan = 0; args->visible && fan < args->fan_count; fan++)
        args->visible[slot * args->fan_count + fan] = args->open[fan * args->chunk.count + slot];
}

KERNEL(sky_sum_skies, args, item)
{
    MeshObserver observer;
    if (!observer_load(args, item % args->chunk.threads, &observer))
        return;
    int64_t sky = item / args->chunk.threads;
    const float *lights = args->skies + sky * (args->ray_count - args->first_dome_ray);
    SkySums sums = {0, 0, 0, 0};
    for (int32_t ray = args->first_dome_ray; ray < args->ray_count; ray++, lights++) {
        if (*lights == 0 && sky > 0) /* a node's sky is dark but for a few rays, and the first sky's band serves all */
            continue;
        Vec3 direction = args->rays[ray].heading.direction;
        float cosine = max_f(vec3_dot(observer.normal, direction), 0), share = ray_share(args, observer.site.slot, ray);
        float light = cosine * *lights, band = cosine * (1 - direction.z);
        sums.light = fmaf(share, light, sums.light);
        sums.open_light += light;
        sums.band = fmaf(share, band, sums.band);
        sums.open_band += band;
    }
    args->sums.skies[sky * args->chunk.count + observer.site.slot] = sums;
}

KERNEL(sky_sum_suns, args, item)
{
    MeshObserver observer;
    if (!observer_load(args, item % args->chunk.threads, &observer))
        return;
    int64_t period = item / args->chunk.threads;
    double hours = 0, direct = 0, open_circumsolar = 0;
    for (int32_t first = args->sun_starts[period], end = args->sun_starts[period + 1]; first < end;
         first += SUMMED_RAYS) {
        SunSums sums = {0, 0, 0};
        for (int32_t i = first; i < min_i(first + SUMMED_RAYS, end); i++) {
            RaySun sun = args->suns[i];
            float share = ray_share(args, observer.site.slot, sun.ray);
            float cosine = max_f(vec3_dot(observer.normal, sun.direction), 0);
            sums.open_circumsolar = fmaf(sun.circumsolar, cosine, sums.open_circumsolar);
            sums.hours = fmaf(sun.hours, share, sums.hours);
            sums.direct = fmaf(sun.direct, share * cosine, sums.direct);
        }
        hours += sums.hours;
        direct += sums.direct;
        open_circumsolar += sums.open_circumsolar;
    }
    SunSums sums = {(float)hours, (float)direct, (float)open_circumsolar};
    args->sums.suns[period * args->chunk.count + observer.site.slot] = sums;
}
