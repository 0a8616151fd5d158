/* Bounce light on a mesh, and on the terrain around it if there is one. Paths start downwards, and along those of the
 * dome's rays that were found blocked, in numbers that follow their cosines. */
#include "kernels/sky/mesh/sky.h"

/* In the tree's frame: several times what rounding can move a hit. */
#define HIT_CLEARANCE 0x1p-18f

/* Paths for each ray straight ahead: the first, plus the second times the square of the share that is hidden. */
#define LEAST_DENSITY 0.75f
#define HIDDEN_DENSITY 2.5f
enum { MOST_PATHS_PER_RAY = 2 };

/* Where a path is, both in the tree's frame and on the terrain. */
typedef struct {
    Vec3 position, normal;
    float blind_distance;
    Observer on_terrain;
} Stop;

DEVICE float share_of_lamp(const MeshSkyArgs *args, bool has_terrain, const Stop *stop, Vec3 direction)
{
    RaySegment segment;
    RayHeading heading = heading_of(direction);
    if (segment_from(stop->position, &heading, 0, args->max_distance, &segment) &&
        trace_any_hit(&args->tree, &segment, NULL) != NO_NODE)
        return 0;
    const Landscape *land = &args->land;
    return has_terrain ? shade_share(land, terrain_shade(land, &land->metric, &stop->on_terrain, direction)) : 1;
}

/* Returns how far the mesh is, and the stop just short of it. That stays on the ray, so it is behind no other face. */
DEVICE float meet_mesh(const MeshSkyArgs *args, const Stop *from, const Path *path, Stop *next)
{
    RaySegment segment;
    RayHeading heading = heading_of(path->direction);
    if (!segment_from(from->position, &heading, from->blind_distance, path->reach, &segment))
        return INFINITY;
    Hit hit = trace_first_hit(&args->tree, &segment.ray, segment.reach);
    if (hit_face(hit) == NO_HIT)
        return INFINITY;
    Vec3 normal = triangle_normal(&args->tree.triangles[args->tree.triangle_of_face[hit_face(hit)]]);
    float cosine = vec3_dot(normal, path->direction), distance = hit_distance(hit);
    next->normal = vec3_scale(normal, cosine > 0 ? -1.0f : 1.0f);
    next->position =
        vec3_add_scaled(segment.ray.origin, path->direction, max_f(distance - HIT_CLEARANCE / fabsf(cosine), 0));
    return segment.start + distance;
}

/* Takes the terrain's hit in place of the mesh's if it is nearer, and dims the path behind a crown. */
DEVICE float meet_terrain(const MeshSkyArgs *args, const Stop *from, float distance, Path *path, Stop *next)
{
    const Landscape *land = &args->land;
    const Observer *place = &from->on_terrain;
    TerrainRay ray =
        terrain_ray(land, &land->metric, place, path->direction, path->reach * (float)args->world_per_unit);
    float steps_per_unit = (float)args->world_per_unit / ray.length;
    Crossing met;
    if (meets_ground(&land->terrain, &ray, place->z, &met) && met.along < distance * steps_per_unit) {
        GroundHit hit = ground_hit(&land->terrain, &land->metric, place, &ray, met.along);
        DVec3 cells =
            dvec3(hit.place.x + (double)hit.place.past[0], hit.place.y + (double)hit.place.past[1], hit.place.z);
        distance = met.along / steps_per_unit;
        next->position = vec3_from(affine_point(&args->from_cells, cells));
        next->normal = hit.normal;
        next->on_terrain = hit.place;
    } else if (!isinf(distance)) {
        DVec3 cells = affine_point(&args->to_cells, dvec3_from(next->position));
        next->on_terrain = observer_at(cells.x, cells.y, (float)cells.z);
        if (read_ground(&land->terrain, &next->on_terrain))
            next->on_terrain.z = max_f(next->on_terrain.z, next->on_terrain.ground);
    }
    float end = distance * steps_per_unit;
    if (land->terrain.trees && first_crown(land, &ray.walk, place, ray.rise, end) < end)
        path->weight *= land->transmissivity;
    return distance;
}

DEVICE void add_bounced(const MeshSkyArgs *args, int64_t slot, int source, float light)
{
    if (light > 0)
        atomic_add_u32(&args->sums.bounced[source * args->chunk.count + slot], path_units(light));
}

/* To its next hit, and from there into a new direction or to its end. */
DEVICE void take_turn(const MeshSkyArgs *args, bool has_terrain, int64_t slot, Stop *stop, Path *path)
{
    const BounceLight *light = &args->bounce;
    Stop next = *stop;
    float distance = meet_mesh(args, stop, path, &next);
    if (has_terrain)
        distance = meet_terrain(args, stop, distance, path, &next);
    if (isinf(distance)) {
        add_bounced(args, slot, SOURCE_OPEN_GROUND, path->direction.z < 0 ? path->weight : 0);
        path->weight = 0;
        return;
    }
    *stop = next;
    stop->blind_distance = 0;
    Lamp lamp;
    float unshaded = pick_lamp(light, path, stop->normal, &lamp);
    if (unshaded > 0)
        add_bounced(args, slot, lamp.source, unshaded * share_of_lamp(args, has_terrain, stop, lamp.direction));
    path->reach -= distance;
    path_go_on(light, stop->normal, path);
}

/* `start` counts MOST_PATHS_PER_RAY for each direction. Returns the path's share of the site's view, or 0 if it is not
 * taken. */
DEVICE float begin_path(const MeshSkyArgs *args, const MeshObserver *observer, float density, int32_t start, Path *path)
{
    int32_t upward = args->ray_count - args->first_dome_ray, way = start / MOST_PATHS_PER_RAY,
            repeat = start % MOST_PATHS_PER_RAY;
    int32_t ray = args->first_dome_ray + (way < upward ? way : way - upward);
    Vec3 direction = args->rays[ray].heading.direction;
    direction.z *= way < upward ? 1.0f : -1.0f;
    float cosine = vec3_dot(observer->normal, direction), expected = min_f(cosine * density, MOST_PATHS_PER_RAY);
    if (!(expected > (float)repeat + path_share((uint32_t)way, CHOICE_AIM)) ||
        (way < upward && has_ray(args, args->open, observer->site.slot, ray)))
        return 0;
    float share = args->rays[ray].weight * cosine / expected;
    Path begun = {(uint32_t)(repeat * 2 * upward + way), args->bounce.albedo * share, args->max_distance, direction};
    *path = begun;
    return share;
}

DEVICE void follow_paths(const MeshSkyArgs *args, bool has_terrain, int64_t item)
{
    int64_t run = (args->first_item + item) / SITE_TILE_THREADS, batches = sky_path_batches(args);
    MeshObserver observer;
    if (!observer_load(args, run / batches * SITE_TILE_THREADS + item % SITE_TILE_THREADS, &observer))
        return;
    int64_t slot = observer.site.slot;
    DomeSums *sums = &args->sums.dome[slot];
    if (isnan(sums->view))
        return;
    Stop site = {observer.origin, observer.normal, observer.blind_distance, observer_at(0, 0, 0)};
    if (has_terrain)
        site.on_terrain = args->on_terrain[slot];
    float density = path_effort(&args->bounce) * (LEAST_DENSITY + HIDDEN_DENSITY * sums->hidden * sums->hidden),
          sampled = 0;
    int32_t first = (int32_t)(run % batches) * BATCH_PATH_STARTS;
    int32_t end = min_i(first + BATCH_PATH_STARTS, 2 * (args->ray_count - args->first_dome_ray));
    for (int32_t start = MOST_PATHS_PER_RAY * first; start < MOST_PATHS_PER_RAY * end; start++) {
        Path path = {0, 0, 0, {0, 0, 0}};
        Stop stop = site;
        sampled += begin_path(args, &observer, density, start, &path);
        for (int bounce = 0; bounce < MOST_BOUNCES && path.weight > 0; bounce++)
            take_turn(args, has_terrain, slot, &stop, &path);
    }
    atomic_add_u32(&sums->sampled, path_units(sampled));
}

/* Two kernels, so that the terrain's walks take no registers where there is none. */
KERNEL(bounce_on_mesh, args, item)
{
    follow_paths(args, false, item);
}

KERNEL(bounce_on_both, args, item)
{
    follow_paths(args, true, item);
}
