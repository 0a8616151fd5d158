#include "kernels/geometry/rays/cast.h"
#include "kernels/geometry/rays/trace.h"

typedef struct {
    Ray ray;
    double start; /* how far along it the ray's origin was moved */
    bool can_hit;
    Hit hit;
} Cast;

/* With no hit yet. */
DEVICE Cast cast_aim(const CastScene *scene, DVec3 origin, DVec3 direction, const Heading *heading)
{
    Cast cast;
    cast.start = ray_start(origin, direction, scene->min_distance);
    cast.ray.heading = *heading;
    cast.ray.origin = vec3_from(dvec3_add_scaled(origin, direction, cast.start));
    cast.can_hit = cast.start <= scene->max_distance && ray_is_near(cast.ray.origin);
    cast.hit = hit_of(ray_reach((float)(scene->max_distance - cast.start)), NO_HIT);
    return cast;
}

DEVICE void cast_trace(const CastScene *scene, Cast *cast)
{
    if (cast->can_hit)
        cast->hit = trace_nearest(&scene->tree, &cast->ray, hit_distance(cast->hit));
}

DEVICE double cast_distance(const Cast *cast)
{
    return hit_face(cast->hit) == NO_HIT ? NAN : cast->start + hit_distance(cast->hit);
}

DEVICE float world_length(const CastScene *scene, double length)
{
    return (float)(length * scene->to_world.m[0][0]);
}

DEVICE void write_face(const SiteChunk *chunk, const Site *site, const RayTree *tree, const Cast *cast)
{
    int32_t face = hit_face(cast->hit);
    site_write_i32(chunk, site, CAST_INDEX, face);
    if (!chunk->outputs[CAST_WEIGHTS] && !chunk->outputs[CAST_NORMAL])
        return;
    const RayTriangle *triangle = face == NO_HIT ? NULL : &tree->triangles[tree->triangle_of_face[face]];
    Vec3 none = vec3(NAN, NAN, NAN);
    site_write_vec3(chunk, site, CAST_WEIGHTS, triangle ? triangle_weights(triangle, &cast->ray) : none);
    site_write_vec3(chunk, site, CAST_NORMAL, triangle ? triangle_normal(triangle) : none);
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
    Heading heading = heading_of(vec3_from(direction));
    Cast cast = cast_aim(&args->scene, site.exact, direction, &heading);
    if (site.asked && dvec3_dot(direction, direction) > 0)
        cast_trace(&args->scene, &cast);
    site_write_f32(chunk, &site, CAST_DISTANCE, world_length(&args->scene, cast_distance(&cast)));
    if (chunk->outputs[CAST_HIT])
        positions_set(
            chunk->outputs[CAST_HIT], args->hit_is_double, 3, site.slot,
            affine_point(&args->scene.to_world, dvec3_add_scaled(site.exact, direction, cast_distance(&cast))));
    write_face(chunk, &site, &args->scene.tree, &cast);
}

/* Within the chunk. Of the site, only its slot is set. */
DEVICE bool pixel_load(const SiteChunk *chunk, int64_t thread, Site *site, int32_t cell[3])
{
    if (!site_cell(chunk, thread, cell))
        return false;
    site->slot = (int64_t)cell[1] * chunk->size[0] + cell[0];
    return true;
}

DEVICE DVec3 step_to_pixel(const MapArgs *args, DVec3 from, int32_t x, int32_t y)
{
    return view_step(&args->view, from, args->chunk.start[0] + x, args->chunk.start[1] + y);
}

/* Returns the distance. */
DEVICE double write_pixel(const MapArgs *args, const Site *site, DVec3 origin, DVec3 direction, const Cast *cast)
{
    const CastScene *scene = &args->scene;
    double distance = cast_distance(cast) < args->least_distance ? args->least_distance : cast_distance(cast);
    double height = fma(direction.z, distance, origin.z);
    site_write_f32(&args->chunk, site, CAST_DISTANCE, world_length(scene, distance));
    site_write_f32(&args->chunk, site, MAP_HEIGHT,
                   (float)fma(height, scene->to_world.m[2][2], scene->to_world.m[2][3]));
    write_face(&args->chunk, site, &scene->tree, cast);
    return distance;
}

KERNEL(cast_pinhole, args, thread)
{
    Site site;
    int32_t cell[3];
    if (!pixel_load(&args->chunk, thread, &site, cell))
        return;
    DVec3 one_deep = step_to_pixel(args, args->view.forward, cell[0], cell[1]);
    double depth_per_length = 1 / dvec3_length(one_deep);
    DVec3 direction = dvec3_scale(one_deep, depth_per_length);
    Heading heading = heading_of(vec3_from(direction));
    Cast cast = cast_aim(&args->scene, args->view.origin, direction, &heading);
    cast_trace(&args->scene, &cast);
    double distance = write_pixel(args, &site, args->view.origin, direction, &cast);
    site_write_f32(&args->chunk, &site, MAP_DEPTH, world_length(&args->scene, distance * depth_per_length));
}

KERNEL(cast_parallel, args, thread)
{
    Site site;
    int32_t cell[3];
    if (!pixel_load(&args->chunk, thread, &site, cell))
        return;
    DVec3 origin = step_to_pixel(args, args->view.origin, cell[0], cell[1]);
    Cast cast = cast_aim(&args->scene, origin, args->view.forward, &args->heading);
    cast_trace(&args->scene, &cast);
    write_pixel(args, &site, origin, args->view.forward, &cast);
}

/* The chunk's pixels whose rays may hit a triangle. */
typedef struct {
    int32_t first[2], count[2];
} PixelBox;

DEVICE PixelBox pixels_under(const MapArgs *args, const RayTriangle *triangle)
{
    DBox bounds = dbox_empty();
    UNROLL
    for (int corner = 0; corner < 3; corner++)
        bounds = dbox_with(bounds, affine_point(&args->to_pixels, dvec3_from(triangle_corner(triangle, corner))));
    PixelBox box;
    UNROLL
    for (int axis = 0; axis < 2; axis++) {
        double start = args->chunk.start[axis], size = args->chunk.size[axis];
        double first = fmin(fmax(ceil(dvec3_at(bounds.low, axis) - args->pixel_slack) - start, 0.0), size);
        double end = fmin(fmax(floor(dvec3_at(bounds.high, axis) + args->pixel_slack) + 1 - start, first), size);
        box.first[axis] = (int32_t)first;
        box.count[axis] = (int32_t)(end - first);
    }
    return box;
}

KERNEL(raster_forecast, args, sample)
{
    const RayTree *tree = &args->scene.tree;
    PixelBox box = pixels_under(args, &tree->triangles[sample * tree->triangle_count / RASTER_SAMPLES]);
    atomic_add_u32(args->forecast, (uint32_t)min_i64((int64_t)box.count[0] * box.count[1], 1 << 20));
}

/* Each pixel's ray is tested just as the tracer would, so the two give the same bits. One large triangle is enough to
 * leave the chunk to the tracer. */
KERNEL(raster_triangles, args, index)
{
    if (*args->forecast > args->most_forecast)
        return;
    const RayTriangle *triangle = &args->scene.tree.triangles[index];
    PixelBox box = pixels_under(args, triangle);
    int64_t count = (int64_t)box.count[0] * box.count[1];
    if (count > RASTER_MOST_PIXELS) {
        atomic_max_u32(args->forecast, UINT32_MAX);
        return;
    }
    RayTriangle permuted = triangle_permute(triangle, &args->heading);
    for (int32_t left = (int32_t)count, x = box.first[0], y = box.first[1]; left > 0; left--) {
        Cast cast =
            cast_aim(&args->scene, step_to_pixel(args, args->view.origin, x, y), args->view.forward, &args->heading);
        Hit hit = triangle_test(&permuted, &args->heading, heading_permute(&args->heading, cast.ray.origin), cast.hit);
        if (cast.can_hit && hit != cast.hit)
            atomic_min_u64(&args->hits[(int64_t)y * args->chunk.size[0] + x], hit);
        if (++x == box.first[0] + box.count[0]) {
            x = box.first[0];
            y++;
        }
    }
}

KERNEL(raster_outputs, args, thread)
{
    uint32_t width = (uint32_t)args->chunk.size[0], x = (uint32_t)thread % width;
    int32_t top = (int32_t)((uint32_t)thread / width) * RASTER_OUTPUT_ROWS;
    for (int32_t y = top; y < min_i(top + RASTER_OUTPUT_ROWS, args->chunk.size[1]); y++) {
        Site site;
        site.slot = (int64_t)y * width + x;
        DVec3 origin = step_to_pixel(args, args->view.origin, (int32_t)x, y);
        Cast cast = cast_aim(&args->scene, origin, args->view.forward, &args->heading);
        cast.hit = args->hits[site.slot];
        write_pixel(args, &site, origin, args->view.forward, &cast);
    }
}
