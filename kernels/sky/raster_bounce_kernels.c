/* Bounce light on a raster. An observer's horizon says where along an azimuth it sees no sky, and a path starts there.
 *
 * A turn of a path looks from its last hit towards a lamp, and finds its next hit. If the device holds the whole
 * scene, a thread takes all the turns. Otherwise paths wait in memory while the strips pass, once for each turn. */
#include "kernels/sky/horizon.h"

/* What an observer faces along an azimuth, below its horizon. The cosine to its normal there is
 * forward · cos e + up · sin e. */
typedef struct {
    float forward, up;
    float low, high; /* sines of the elevation */
    float share;     /* that cosine's integral, in units that give the sky of a level surface 1 */
} Hidden;

/* The integral of that cosine over the solid angle, up to the elevation that has this sine. */
DEVICE float light_below(float forward, float up, float sine)
{
    return up * sine * sine + forward * (asinf(sine) + sine * quick_root(max_f(1 - sine * sine, 0)));
}

DEVICE Hidden hidden_along(const Horizons *horizons, int64_t slot, int azimuth)
{
    const SkyChunk *sky = &horizons->sky;
    const Azimuth *way = &horizons->azimuths[azimuth];
    Vec3 normal = sky->normals ? sky->normals[slot] : vec3(0, 0, 1);
    float forward = normal.x * way->east + normal.y * way->north, up = normal.z;
    float horizon = clamp_f(horizons->tangents[azimuth * sky->chunk.count + slot], 0, STEEPEST);
    float grazing = fabsf(forward) * quick_inverse_root(forward * forward + up * up + 1e-20f);
    grazing = min_f(grazing, 1) * ((forward < 0) == (up > 0) ? 1.0f : -1.0f); /* where the cosine is 0 */
    float top = min_f(horizon * quick_inverse_root(fmaf(horizon, horizon, 1)), 1);
    Hidden hidden = {forward, up, up > 0 ? grazing : -1, up > 0 ? top : min_f(top, grazing), 0};
    if (hidden.high > hidden.low)
        hidden.share = light_below(forward, up, hidden.high) - light_below(forward, up, hidden.low);
    return hidden;
}

DEVICE int rounds_of(const Hidden *hidden)
{
    return hidden->up < STEEP_NORMAL ? STEEP_ROUNDS : LEVEL_ROUNDS;
}

/* Each round has its own stretch of the hidden sines. A path that would carry little light is taken only now and then.
 * Returns whether this one is. */
DEVICE bool begin_path(const BounceArgs *args, int64_t slot, int azimuth, int round, const Hidden *hidden,
                       DomeSums *sums, RasterPath *path)
{
    const SkyChunk *sky = &args->horizons.sky;
    const Azimuth *way = &args->horizons.azimuths[azimuth];
    uint32_t number = (uint32_t)(round * args->azimuth_total + args->first_azimuth + azimuth);
    float per_azimuth = quick_inverse((float)args->azimuth_total), per_round = quick_inverse((float)rounds_of(hidden));
    sums->hidden += round == 0 ? hidden->share * per_azimuth : 0;
    float sine = lerp_f(hidden->low, hidden->high, ((float)round + path_share(number, CHOICE_START)) * per_round);
    float cosine = quick_root(max_f(1 - sine * sine, 0));
    float light = 2 * (hidden->high - hidden->low) * (hidden->forward * cosine + hidden->up * sine);
    float chance =
        min_f(light * path_effort(&args->light) * (1 + 2 * hidden->share * hidden->share) / (float)LEVEL_ROUNDS, 1);
    if (!(hidden->share > 0 && chance > path_share(number, CHOICE_AIM)))
        return false;
    float weight = light / chance * per_azimuth * per_round;
    sums->sampled += path_units(weight);
    Path begun = {number, args->light.albedo * weight, sky->land.max_distance,
                  vec3(way->east * cosine, way->north * cosine, sine)};
    path->path = begun;
    path->from = sky->observers[slot];
    path->lamp_light = 0;
    return true;
}

DEVICE bool path_is_alive(const RasterPath *path)
{
    return path->path.weight > 0 || path->lamp_light > 0;
}

DEVICE void forget_findings(RasterPath *path)
{
    path->shade = 0;
    path->hit_along = path->crown_along = INFINITY;
}

/* Adds what this strip has in the way of the path's rays. */
DEVICE void trace_turn(const BounceArgs *args, RasterPath *path)
{
    const Landscape *land = &args->horizons.sky.land;
    Metric metric = metric_at_cell(&land->metric, path->from.x, path->from.y);
    if (path->lamp_light > 0)
        path->shade |= terrain_shade(land, &metric, &path->from, path->lamp.direction);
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

DEVICE void add_bounced(const SkyChunk *sky, int64_t slot, int source, float light)
{
    if (light > 0)
        sky->sums.bounced[source * sky->chunk.count + slot] += path_units(light);
}

/* Gathers the light that the turn has found, and moves on to its hit. */
DEVICE void end_turn(const BounceArgs *args, int64_t slot, int turn, RasterPath *path)
{
    const SkyChunk *sky = &args->horizons.sky;
    Path *onward = &path->path;
    if (path->lamp_light > 0)
        add_bounced(sky, slot, path->lamp.source, path->lamp_light * shade_share(&sky->land, path->shade));
    path->lamp_light = 0;
    onward->weight *= path->crown_along < path->hit_along ? sky->land.transmissivity : 1;
    if (isinf(path->hit_along)) {
        add_bounced(sky, slot, SOURCE_OPEN_GROUND, onward->direction.z < 0 ? onward->weight : 0);
        onward->weight = 0;
        return;
    }
    path->from = path->hit.place;
    path->lamp_light = pick_lamp(&args->light, onward, path->hit.normal, &path->lamp);
    onward->reach -= path->hit_length;
    onward->weight *= (float)(turn + 1 < MOST_BOUNCES);
    path_go_on(&args->light, path->hit.normal, onward);
}

KERNEL(bounce_on_raster, args, thread)
{
    int64_t slot = answered_slot(&args->horizons.sky, thread);
    if (slot < 0)
        return;
    DomeSums sums = args->horizons.sky.sums.dome[slot];
    for (int azimuth = 0; azimuth < args->horizons.azimuth_count; azimuth++) {
        Hidden hidden = hidden_along(&args->horizons, slot, azimuth);
        for (int round = 0; round < rounds_of(&hidden); round++) {
            RasterPath path;
            if (!begin_path(args, slot, azimuth, round, &hidden, &sums, &path))
                continue;
            for (int turn = 0; path_is_alive(&path); turn++) {
                forget_findings(&path);
                trace_turn(args, &path);
                end_turn(args, slot, turn, &path);
            }
        }
    }
    args->horizons.sky.sums.dome[slot] = sums;
}

KERNEL(turn_paths, args, thread)
{
    const SkyChunk *sky = &args->horizons.sky;
    int64_t slot = answered_slot(sky, thread);
    bool any_alive = false;
    for (int azimuth = 0; slot >= 0 && azimuth < args->horizons.azimuth_count; azimuth++) {
        RasterPath *path = &args->paths[azimuth * sky->chunk.count + slot];
        if (args->turn == 0) {
            Hidden hidden = hidden_along(&args->horizons, slot, azimuth);
            path->path.weight = path->lamp_light = 0;
            if (args->round < rounds_of(&hidden))
                begin_path(args, slot, azimuth, args->round, &hidden, &sky->sums.dome[slot], path);
        } else if (path_is_alive(path)) {
            end_turn(args, slot, args->turn - 1, path);
        }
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
