/* Bounce light on a raster. An observer's horizon says where along an azimuth it sees no sky, and a path starts there.
 *
 * A turn of a path looks from its last hit towards the lamps, and finds its next hit. If the device holds the whole
 * scene, a thread takes all the turns. Otherwise paths wait in memory while the strips pass, once for each turn. */
#include "kernels/sky/horizon.h"

/* Paths that would carry less than this share of an azimuth's light are taken only now and then. */
#define LEAST_PATH_SHARE 0.25f

/* Along an azimuth, the cosine to the normal is forward · cos e + up · sin e. This is its integral over the solid
 * angle, up to the elevation e, in units that give the sky of a level surface 1. */
DEVICE float light_below(float forward, float up, float elevation)
{
    float sine = sinf(elevation);
    return up * sine * sine + forward * (elevation + sine * cosf(elevation));
}

/* Draws an elevation below the horizon in proportion to that cosine. Returns the integral over them all. */
DEVICE float draw_elevation(float forward, float up, float horizon, float share, float *sine)
{
    const float right_angle = (float)(PI / 2);
    if (forward == 0 && up > 0) {
        float hidden = 1 - 1 / fmaf(horizon, horizon, 1);
        *sine = sqrtf(share * hidden);
        return up * hidden;
    }
    float facing = atan2f(up, forward);
    float low = max_f(facing - right_angle, -right_angle), high = min_f(facing + right_angle, atanf(horizon));
    if (!(high > low))
        return 0;
    float start = light_below(forward, up, low), total = light_below(forward, up, high) - start;
    for (int i = 0; i < 5; i++) {
        float middle = (low + high) / 2;
        bool is_short = light_below(forward, up, middle) - start < share * total;
        low = is_short ? middle : low;
        high = is_short ? high : middle;
    }
    *sine = sinf((low + high) / 2);
    return total;
}

DEVICE void begin_path(const BounceArgs *args, int64_t slot, int azimuth, int round, RasterPath *path)
{
    const SkyChunk *sky = &args->horizons.sky;
    const Azimuth *way = &args->horizons.azimuths[azimuth];
    Vec3 normal = sky->normals ? sky->normals[slot] : vec3(0, 0, 1);
    int rounds = normal.z < STEEP_NORMAL ? STEEP_ROUNDS : 1;
    path->path.weight = path->lit_weight = 0;
    if (round >= rounds)
        return;
    uint32_t number = (uint32_t)(round * args->azimuth_total + args->first_azimuth + azimuth);
    float horizon = clamp_f(args->horizons.tangents[azimuth * sky->chunk.count + slot], 0, STEEPEST), sine = 0;
    float share = draw_elevation(normal.x * way->east + normal.y * way->north, normal.z, horizon,
                                 ((float)round + path_share(number, CHOICE_AIM)) / (float)rounds, &sine);
    if (!(share > LEAST_PATH_SHARE * path_share(number, CHOICE_START)))
        return;
    float cosine = sqrtf(1 - sine * sine);
    Path begun = {number, args->light.albedo * max_f(share, LEAST_PATH_SHARE) / (float)(rounds * args->azimuth_total),
                  sky->land.max_distance, vec3(way->east * cosine, way->north * cosine, sine)};
    path->path = begun;
    path->from = sky->observers[slot];
}

DEVICE bool path_is_alive(const RasterPath *path)
{
    return path->path.weight > 0 || path->lit_weight > 0;
}

DEVICE Path lit_path(const RasterPath *path)
{
    Path lit = {path->lit_number, path->lit_weight, 0, {0, 0, 0}};
    return lit;
}

DEVICE void forget_findings(RasterPath *path)
{
    path->shades = 0;
    path->hit_along = path->crown_along = INFINITY;
}

/* Adds what this strip has in the way of the path's rays. */
DEVICE void trace_turn(const BounceArgs *args, RasterPath *path)
{
    const Landscape *land = &args->horizons.sky.land;
    Metric metric = metric_at_cell(&land->metric, path->from.x, path->from.y);
    Path lit = lit_path(path);
    for (int i = 0; lit.weight > 0 && i < LAMPS_PER_HIT; i++) {
        Lamp lamp = path_lamp(&args->light, &lit, i);
        if (vec3_dot(lamp.direction, path->normal) > 0)
            path->shades |= terrain_shade(land, &metric, &path->from, lamp.direction) << 2 * i;
    }
    if (path->path.weight == 0)
        return;
    TerrainRay ray = terrain_ray(land, &metric, &path->from, path->path.direction, path->path.reach);
    Crossing met;
    if (meets_ground(&land->terrain, &ray, path->from.z, &met) && met.along <= path->hit_along) {
        GroundHit hit = ground_hit(&land->terrain, &metric, &path->from, &ray, met.along);
        if (met.along < path->hit_along || hit.corners > path->hit.corners) /* a strip's edge hides some */
            path->hit = hit;
        path->hit_along = met.along;
        path->hit_length = met.along * ray.walk.heading.step_length;
    }
    if (land->terrain.trees)
        path->crown_along =
            min_f(first_crown(land, &ray.walk, &path->from, ray.rise, path->hit_along), path->crown_along);
}

/* Gathers the light that the turn has found, and moves on to its hit. */
DEVICE void end_turn(const BounceArgs *args, int64_t slot, int turn, RasterPath *path)
{
    const SkyChunk *sky = &args->horizons.sky;
    Path lit = lit_path(path), *onward = &path->path;
    for (int i = 0; lit.weight > 0 && i < LAMPS_PER_HIT; i++) {
        Lamp lamp = path_lamp(&args->light, &lit, i);
        add_bounced(&sky->sums, &sky->chunk, slot, lamp.source,
                    lamp_light(&args->light, &lit, lamp, path->normal) *
                        shade_share(&sky->land, path->shades >> 2 * i & 3));
    }
    path->lit_weight = 0;
    onward->weight *= path->crown_along < path->hit_along ? sky->land.transmissivity : 1;
    if (isinf(path->hit_along)) {
        add_bounced(&sky->sums, &sky->chunk, slot, SOURCE_OPEN_GROUND, onward->direction.z < 0 ? onward->weight : 0);
        onward->weight = 0;
        return;
    }
    path->from = path->hit.place;
    path->normal = path->hit.normal;
    path->lit_number = onward->number;
    path->lit_weight = onward->weight;
    onward->reach -= path->hit_length;
    onward->weight *= (float)(turn + 1 < MOST_BOUNCES);
    path_go_on(&args->light, path->normal, onward);
}

KERNEL(bounce_on_raster, args, thread)
{
    int64_t slot = answered_slot(&args->horizons.sky, thread);
    for (int round = 0; slot >= 0 && round < args->rounds; round++)
        for (int azimuth = 0; azimuth < args->horizons.azimuth_count; azimuth++) {
            RasterPath path;
            begin_path(args, slot, azimuth, round, &path);
            for (int turn = 0; path_is_alive(&path); turn++) {
                forget_findings(&path);
                trace_turn(args, &path);
                end_turn(args, slot, turn, &path);
            }
        }
}

KERNEL(turn_paths, args, thread)
{
    const SkyChunk *sky = &args->horizons.sky;
    int64_t slot = answered_slot(sky, thread);
    bool any_alive = false;
    for (int azimuth = 0; slot >= 0 && azimuth < args->horizons.azimuth_count; azimuth++) {
        RasterPath *path = &args->paths[azimuth * sky->chunk.count + slot];
        if (args->turn == 0)
            begin_path(args, slot, azimuth, args->round, path);
        else if (path_is_alive(path))
            end_turn(args, slot, args->turn - 1, path);
        forget_findings(path);
        any_alive |= path_is_alive(path);
    }
    if (any_alive)
        atomic_max_u32(args->any_alive, 1);
}

KERNEL(trace_paths, args, thread)
{
    const SkyChunk *sky = &args->horizons.sky;
    int64_t slot = answered_slot(sky, thread);
    for (int azimuth = 0; slot >= 0 && azimuth < args->horizons.azimuth_count; azimuth++) {
        RasterPath *path = &args->paths[azimuth * sky->chunk.count + slot];
        if (path_is_alive(path))
            trace_turn(args, path);
    }
}
