/* Bounce light on a mesh, and on the terrain around it if there is one. Paths start in all directions before a site,
 * and those that reach the sky at once add nothing. */
#include "kernels/sky/mesh/sky.h"

/* In the tree's frame: several times what rounding can move a hit. */
#define HIT_CLEARANCE 0x1p-18f

/* Where a path is, both in the tree's frame and on the terrain. */
typedef struct {
    Vec3 position, normal;
    float blind_distance;
    Observer on_terrain;
} Stop;

/* False if the ray cannot meet the tree. */
DEVICE bool segment_from(const Stop *stop, Vec3 direction, float reach, RaySegment *segment)
{
    RayHeading heading = heading_of(direction);
    float start = stop->blind_distance;
    if (vec3_dot(stop->position, stop->position) > (float)(4 * TREE_RADIUS * TREE_RADIUS))
        start = (float)ray_start(dvec3_from(stop->position), dvec3_from(direction), start);
    *segment = segment_of(stop->position, &heading, start, reach);
    return start <= reach && ray_is_near(segment->ray.origin);
}

DEVICE float share_of_lamp(const MeshSkyArgs *args, bool has_terrain, const Stop *stop, Vec3 direction)
{
    RaySegment segment;
    if (segment_from(stop, direction, args->max_distance, &segment) &&
        trace_any_hit(&args->tree, &segment, NULL) != NO_NODE)
        return 0;
    const Landscape *land = &args->land;
    return has_terrain ? shade_share(land, terrain_shade(land, &land->metric, &stop->on_terrain, direction)) : 1;
}

/* Returns how far the mesh is, and the stop just short of it. That stays on the ray, so it is behind no other face. */
DEVICE float meet_mesh(const MeshSkyArgs *args, const Stop *from, const Path *path, Stop *next)
{
    RaySegment segment;
    if (!segment_from(from, path->direction, path->reach, &segment))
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

DEVICE void follow_path(const MeshSkyArgs *args, bool has_terrain, int64_t slot, Stop stop, Path path)
{
    const BounceLight *light = &args->bounce;
    for (int bounce = 0; bounce < MOST_BOUNCES && path.weight > 0; bounce++) {
        Stop next = stop;
        float distance = meet_mesh(args, &stop, &path, &next);
        if (has_terrain)
            distance = meet_terrain(args, &stop, distance, &path, &next);
        if (isinf(distance)) {
            add_bounced(&args->sums, &args->chunk, slot, SOURCE_OPEN_GROUND, path.direction.z < 0 ? path.weight : 0);
            return;
        }
        stop = next;
        stop.blind_distance = 0;
        for (int i = 0; i < LAMPS_PER_HIT; i++) {
            Lamp lamp = path_lamp(light, &path, i);
            float unshaded = lamp_light(light, &path, lamp, stop.normal);
            if (unshaded > 0)
                add_bounced(&args->sums, &args->chunk, slot, lamp.source,
                            unshaded * share_of_lamp(args, has_terrain, &stop, lamp.direction));
        }
        path.reach -= distance;
        path_go_on(light, stop.normal, &path);
    }
}

DEVICE void follow_paths(const MeshSkyArgs *args, bool has_terrain, int64_t thread)
{
    MeshObserver observer;
    if (!observer_load(args, thread, &observer) || isnan(args->sums.dome[observer.site.slot].view))
        return;
    Stop site = {observer.origin, observer.normal, observer.blind_distance, observer_at(0, 0, 0)};
    if (has_terrain)
        site.on_terrain = args->on_terrain[observer.site.slot];
    for (int32_t number = args->first_path; number < args->first_path + args->path_count; number++) {
        Vec3 direction = diffuse_direction(site.normal, ((float)number + 0.5f) / (float)MESH_PATHS,
                                           path_share((uint32_t)number, CHOICE_AIM));
        Path path = {(uint32_t)number, args->bounce.albedo / (float)MESH_PATHS, args->max_distance, direction};
        follow_path(args, has_terrain, observer.site.slot, site, path);
    }
}

/* Two kernels, so that the terrain's walks take no registers where there is none. */
KERNEL(bounce_on_mesh, args, thread)
{
    follow_paths(args, false, thread);
}

KERNEL(bounce_on_both, args, thread)
{
    follow_paths(args, true, thread);
}
