#include "kernels/geometry/rays/cast.h"
#include "kernels/geometry/rays/trace.h"

typedef struct {
    Ray ray;
    Hit hit;
    double distance; /* NaN for a miss */
} Cast;

DEVICE Cast cast_nothing(void)
{
    Cast cast;
    memset(&cast, 0, sizeof cast);
    cast.hit.face = NO_HIT;
    cast.distance = NAN;
    return cast;
}

DEVICE Cast cast_ray(const CastScene *scene, DVec3 origin, DVec3 direction, const Heading *heading)
{
    Cast cast = cast_nothing();
    double start = ray_start(origin, direction, scene->min_distance);
    cast.ray.heading = *heading;
    cast.ray.origin = vec3_from(dvec3_add_scaled(origin, direction, start));
    if (start > scene->max_distance || !ray_is_near(cast.ray.origin))
        return cast;
    cast.hit = trace_nearest(&scene->tree, &cast.ray, ray_reach(scene->max_distance - start));
    if (cast.hit.face != NO_HIT)
        cast.distance = start + cast.hit.distance;
    return cast;
}

DEVICE float world_length(const CastScene *scene, double length)
{
    return (float)(length * scene->to_world.m[0][0]);
}

DEVICE void write_face(const SiteChunk *chunk, const Site *site, const RayTree *tree, const Cast *cast)
{
    bool missed = cast->hit.face == NO_HIT;
    Vec3 none = vec3(NAN, NAN, NAN);
    site_write_i32(chunk, site, CAST_INDEX, cast->hit.face);
    if (chunk->outputs[CAST_WEIGHTS])
        site_write_vec3(chunk, site, CAST_WEIGHTS,
                        missed ? none : triangle_weights(&tree->triangles[cast->hit.triangle], &cast->ray));
    if (chunk->outputs[CAST_NORMAL])
        site_write_vec3(chunk, site, CAST_NORMAL,
                        missed ? none : triangle_normal(&tree->triangles[cast->hit.triangle]));
}

DEVICE DVec3 site_direction(const CastArgs *args, const Site *site)
{
    const void *given = args->chunk.inputs[0];
    if (!given)
        return args->direction;
    return direction_unit(dvec3(dtype_load(args->direction_dtype, given, 3 * site->slot),
                                dtype_load(args->direction_dtype, given, 3 * site->slot + 1),
                                dtype_load(args->direction_dtype, given, 3 * site->slot + 2)));
}

KERNEL(cast_from_sites, args, thread)
{
    const SiteChunk *chunk = &args->chunk;
    Site site;
    if (!site_load(chunk, thread, &site))
        return;
    DVec3 direction = site_direction(args, &site);
    Cast cast = cast_nothing();
    if (site.asked && dvec3_dot(direction, direction) > 0) {
        Heading heading = heading_of(vec3_from(direction));
        cast = cast_ray(&args->scene, site.exact, direction, &heading);
    }
    site_write_f32(chunk, &site, CAST_DISTANCE, world_length(&args->scene, cast.distance));
    if (chunk->outputs[CAST_HIT])
        positions_set(chunk->outputs[CAST_HIT], args->hit_is_double, 3, site.slot,
                      affine_point(&args->scene.to_world, dvec3_add_scaled(site.exact, direction, cast.distance)));
    write_face(chunk, &site, &args->scene.tree, &cast);
}

/* Moves `from` to this thread's pixel. Of the site, only its slot is set. */
DEVICE bool pixel_load(const MapArgs *args, int64_t thread, Site *site, DVec3 *from)
{
    const SiteChunk *chunk = &args->chunk;
    int32_t cell[3];
    if (!site_cell(chunk, thread, cell))
        return false;
    site->slot = (int64_t)cell[1] * chunk->size[0] + cell[0];
    *from = view_step(&args->view, *from, chunk->start[0] + cell[0], chunk->start[1] + cell[1]);
    return true;
}

/* Returns the distance. */
DEVICE double cast_pixel(const MapArgs *args, const Site *site, DVec3 origin, DVec3 direction, const Heading *heading)
{
    const CastScene *scene = &args->scene;
    Cast cast = cast_ray(scene, origin, direction, heading);
    double distance = cast.distance < args->least_distance ? args->least_distance : cast.distance;
    double height = fma(direction.z, distance, origin.z);
    site_write_f32(&args->chunk, site, CAST_DISTANCE, world_length(scene, distance));
    site_write_f32(&args->chunk, site, MAP_HEIGHT,
                   (float)fma(height, scene->to_world.m[2][2], scene->to_world.m[2][3]));
    write_face(&args->chunk, site, &scene->tree, &cast);
    return distance;
}

KERNEL(cast_parallel, args, thread)
{
    Site site;
    DVec3 origin = args->view.origin;
    if (pixel_load(args, thread, &site, &origin))
        cast_pixel(args, &site, origin, args->view.forward, &args->heading);
}

KERNEL(cast_pinhole, args, thread)
{
    Site site;
    DVec3 one_deep = args->view.forward;
    if (!pixel_load(args, thread, &site, &one_deep))
        return;
    double depth_per_length = 1 / dvec3_length(one_deep);
    DVec3 direction = dvec3_scale(one_deep, depth_per_length);
    Heading heading = heading_of(vec3_from(direction));
    double distance = cast_pixel(args, &site, args->view.origin, direction, &heading);
    site_write_f32(&args->chunk, &site, MAP_DEPTH, world_length(&args->scene, distance * depth_per_length));
}
