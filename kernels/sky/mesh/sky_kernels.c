#include "kernels/sky/mesh/sky.h"

/* How far ahead of an observer, or behind it, a face lies that is within 25° of its own plane; 0 if there is none. */
DEVICE float facing_distance(const MeshSkyArgs *args, const MeshObserver *observer, float side, float reach)
{
    Ray ray = {heading_of(vec3_scale(observer->normal, side)), observer->origin};
    Hit hit = trace_first_hit(&args->tree, &ray, reach);
    if (hit_face(hit) == NO_HIT)
        return 0;
    Vec3 normal = triangle_normal(&args->tree.triangles[args->tree.triangle_of_face[hit_face(hit)]]);
    return fabsf(vec3_dot(normal, observer->normal)) > 0.9f ? hit_distance(hit) : 0;
}

/* Rounded coordinates put half of a list of windows just inside their walls. A site that is on a face stays there. */
KERNEL(sky_find_depths, args, thread)
{
    MeshObserver observer;
    if (!observer_load(args, thread, &observer) || !observer.site.asked || observer_is_far(&observer))
        return;
    float ahead = facing_distance(args, &observer, 1, args->most_depth);
    if (ahead > 0 && facing_distance(args, &observer, -1, args->most_depth) == 0)
        args->depths[observer.site.slot] = ahead + (float)args->lift;
}

/* On a flat map of a round Earth, a ray curves upwards. It may stray by this many radians, or 0.005°. */
#define MOST_STRAY 8.7e-5f
enum { MOST_LEGS = 64 };

/* Whether it strays farther than that from a straight line before it is above the mesh. */
DEVICE bool ray_is_curved(const MeshSkyArgs *args, const MeshObserver *observer, Vec3 direction)
{
    float climb = direction.z > 0 ? (args->top - observer->origin.z) / direction.z : INFINITY;
    return args->drop * (1 - direction.z * direction.z) * min_f(climb, args->max_distance) > MOST_STRAY;
}

/* A curved ray goes in straight legs. The kth ends k² times as far out as the first, so that all stray alike. */
DEVICE Hit first_hit_of_ray(const MeshSkyArgs *args, const MeshObserver *observer, int32_t number)
{
    RayHeading heading = args->rays[number].heading;
    const Vec3 direction = heading.direction;
    float bend = args->drop * (1 - direction.z * direction.z);
    float first_leg = ray_is_curved(args, observer, direction) ? MOST_STRAY / bend : INFINITY;
    float farthest = min_f(vec3_length(observer->origin) + (float)TREE_RADIUS, args->max_distance), from = 0;
    for (int leg = 1; leg <= MOST_LEGS && from < farthest; leg++) {
        float to = min_f(first_leg * (float)(leg * leg), args->max_distance);
        Vec3 origin = vec3_add_scaled(observer->origin, direction, from);
        if (leg > 1) {
            origin.z += bend * (from * from - first_leg * first_leg);
            heading = heading_of(vec3_unit(vec3(direction.x, direction.y, direction.z + bend * (from + to))));
        }
        RaySegment segment;
        float start = leg > 1 ? -1e-4f * from : observer->blind_distance; /* rounding must leave no gap between legs */
        if (segment_from(origin, &heading, start, to - from, &segment)) {
            Hit hit = trace_first_hit(&args->tree, &segment.ray, segment.reach);
            if (hit_face(hit) != NO_HIT)
                return hit_of(from + segment.start + hit_distance(hit), hit_face(hit));
        }
        from = to;
    }
    return hit_of(0, NO_HIT);
}

KERNEL(sky_trace_hits, args, item)
{
    Batch batch = batch_of(args, (args->first_item + item) / SITE_TILE_THREADS);
    MeshObserver observer;
    if (!observer_load(args, batch.first_thread + item % SITE_TILE_THREADS, &observer))
        return;
    uint32_t open = batch_facing(args, &batch, &observer);
    for (int i = 0; i < batch.count; i++) {
        if (args->only_curved && !ray_is_curved(args, &observer, args->rays[batch.first + i].heading.direction)) {
            uint8_t known = args->open[(batch.first_fan + i / FAN_RAYS) * args->chunk.count + observer.site.slot];
            open &= ~((uint32_t)(~known >> i % FAN_RAYS & 1) << i);
            continue;
        }
        Hit hit = observer.site.asked ? first_hit_of_ray(args, &observer, batch.first + i) : hit_of(0, NO_HIT);
        if (hit_face(hit) != NO_HIT)
            open &= ~(1u << i);
        int64_t slot = observer.site.slot * args->ray_count + batch.first + i;
        if (args->hit_distances)
            args->hit_distances[slot] =
                hit_face(hit) == NO_HIT ? NAN : (float)(hit_distance(hit) * args->world_per_unit);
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
    return !has_ray(args, args->open, slot, ray)                    ? 0
           : args->dimmed && has_ray(args, args->dimmed, slot, ray) ? args->land.transmissivity
                                                                    : 1;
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
    float hidden = (1 - observer.normal.z) / 2; /* the ground */
    for (int32_t first = args->first_dome_ray; first < args->ray_count; first += SUMMED_RAYS) {
        float sum = 0;
        for (int32_t ray = first; ray < min_i(first + SUMMED_RAYS, args->ray_count); ray++) {
            float weight =
                args->rays[ray].weight *
                (args->by_cosine ? max_f(vec3_dot(observer.normal, args->rays[ray].heading.direction), 0) : 1);
            sum += weight * ray_share(args, slot, ray);
            hidden += has_ray(args, args->open, slot, ray) ? 0 : weight;
        }
        view += sum;
    }
    DomeSums sums = {(float)view, observer.normal.z, min_f(hidden, 1), 0};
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
