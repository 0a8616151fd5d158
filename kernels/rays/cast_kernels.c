#include "kernels/math/quick.h"
#include "kernels/rays/cast.h"
#include "kernels/rays/successive_hits.h"

typedef struct {
    Ray ray;
    double start; /* how far along it the ray's origin was moved */
    bool can_hit;
    Hit hit;
} Cast;

/* Prepares a ray, which has no hit yet. */
DEVICE Cast cast_aim(const CastScene *scene, DVec3 origin, DVec3 direction, const RayHeading *heading)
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
        cast->hit = trace_first_hit(&scene->tree, &cast->ray, hit_distance(cast->hit));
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

DEVICE void pass_own_faces(const CastArgs *args, DVec3 origin, DVec3 direction, Cast *cast)
{
    CastScene rest = args->scene;
    for (int passed = 0; passed < MOST_OWN_FACES && hit_face(cast->hit) != NO_HIT; passed++) {
        double cosine = vec3_dot(face_normal(&rest.tree, hit_face(cast->hit)), cast->ray.heading.direction);
        if (cast_distance(cast) * fabs(cosine) > args->touch)
            return;
        rest.min_distance = past_hit(cast_distance(cast), passed);
        RayHeading heading = cast->ray.heading;
        *cast = cast_aim(&rest, origin, direction, &heading);
        cast_trace(&rest, cast);
    }
}

KERNEL(cast_from_sites, args, thread)
{
    const SiteChunk *chunk = &args->chunk;
    Site site;
    if (!site_load(chunk, thread, &site))
        return;
    DVec3 direction = site_direction(args, &site);
    RayHeading heading = heading_of(vec3_from(direction));
    Cast cast = cast_aim(&args->scene, site.exact, direction, &heading);
    if (site.asked && dvec3_dot(direction, direction) > 0)
        cast_trace(&args->scene, &cast);
    if (args->touch >= 0)
        pass_own_faces(args, site.exact, direction, &cast);
    site_write_f32(chunk, &site, CAST_DISTANCE, world_length(&args->scene, cast_distance(&cast)));
    if (chunk->outputs[CAST_HIT])
        positions_set(
            chunk->outputs[CAST_HIT], args->hit_is_double, 3, site.slot,
            affine_point(&args->scene.to_world, dvec3_add_scaled(site.exact, direction, cast_distance(&cast))));
    write_face(chunk, &site, &args->scene.tree, &cast);
}

/* Finds the thread's pixel within the chunk. Of the site, only the slot is set. */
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
    RayHeading heading = heading_of(vec3_from(direction));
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

/* Where a line crosses each row: x = at_first + y × slope. */
typedef struct {
    float at_first, slope;
} RowBound;

/* The pixels whose parallel rays may hit a triangle: a box of `count` columns and rows from the chunk's pixel `first`,
 * in which each edge bounds the rows on the left, on the right, or not at all. */
typedef struct {
    int32_t first[2], count[2];
    RowBound left[3], right[3];
} Footprint;

/* The edges are moved outward by `slack`. A triangle that is no wider than that keeps its whole box. */
DEVICE void bound_rows(Footprint *footprint, const float x[3], const float y[3], float slack)
{
    float area = (x[1] - x[0]) * (y[2] - y[0]) - (y[1] - y[0]) * (x[2] - x[0]), perimeter = 0;
    UNROLL
    for (int k = 0; k < 3; k++)
        perimeter += fabsf(x[(k + 1) % 3] - x[k]) + fabsf(y[(k + 1) % 3] - y[k]);
    bool has_inside = fabsf(area) > slack * perimeter;
    UNROLL
    for (int k = 0; k < 3; k++) {
        float run = x[(k + 1) % 3] - x[k], rise = y[(k + 1) % 3] - y[k];
        rise = copysignf(max_f(fabsf(rise), 0x1p-24f * fabsf(run)), rise);
        float slope = run * quick_inverse(rise), at_first = fmaf(-y[k], slope, x[k]);
        float moved = fmaf(slack, fabsf(slope), slack);
        bool is_right = (rise > 0) == (area > 0);
        RowBound left = {at_first - moved, slope}, right = {at_first + moved, slope};
        RowBound no_left = {-INFINITY, 0}, no_right = {INFINITY, 0};
        footprint->left[k] = has_inside && !is_right ? left : no_left;
        footprint->right[k] = has_inside && is_right ? right : no_right;
    }
}

DEVICE Footprint footprint_of(const MapArgs *args, const RayTriangle *triangle)
{
    DVec3 corners[3];
    UNROLL
    for (int k = 0; k < 3; k++)
        corners[k] = affine_point(&args->to_pixels, dvec3_from(triangle_corner(triangle, k)));
    DBox bounds = dbox_with(dbox_with(dbox_with(dbox_empty(), corners[0]), corners[1]), corners[2]);
    Footprint footprint;
    float placed[2][3], farthest = 1;
    UNROLL
    for (int axis = 0; axis < 2; axis++) {
        double start = args->chunk.start[axis], size = args->chunk.size[axis];
        double first = fmin(fmax(ceil(dvec3_at(bounds.low, axis) - args->pixel_slack) - start, 0.0), size);
        double end = fmin(fmax(floor(dvec3_at(bounds.high, axis) + args->pixel_slack) + 1 - start, first), size);
        footprint.first[axis] = (int32_t)first;
        footprint.count[axis] = (int32_t)(end - first);
        UNROLL
        for (int k = 0; k < 3; k++) {
            placed[axis][k] = (float)(dvec3_at(corners[k], axis) - (start + first));
            farthest = max_f(fabsf(placed[axis][k]), farthest);
        }
    }
    bound_rows(&footprint, placed[0], placed[1], fmaf(0x1p-18f, farthest, (float)args->pixel_slack));
    return footprint;
}

DEVICE int64_t footprint_box_pixels(const Footprint *footprint)
{
    return (int64_t)footprint->count[0] * footprint->count[1];
}

/* Finds a row's first and last column. The last is before the first if the row is empty. */
DEVICE void footprint_row(const Footprint *footprint, int32_t row, int32_t *first, int32_t *last)
{
    float width = (float)footprint->count[0], left = 0, right = width - 1;
    UNROLL
    for (int k = 0; k < 3; k++) {
        left = max_f(fmaf((float)row, footprint->left[k].slope, footprint->left[k].at_first), left);
        right = min_f(fmaf((float)row, footprint->right[k].slope, footprint->right[k].at_first), right);
    }
    *first = (int32_t)ceilf(min_f(left, width));
    *last = (int32_t)floorf(max_f(right, -1));
}

KERNEL(raster_forecast, args, sample)
{
    const RayTree *tree = &args->scene.tree;
    Footprint footprint = footprint_of(args, &tree->triangles[sample * tree->triangle_count / RASTER_SAMPLES]);
    atomic_add_u32(args->forecast, (uint32_t)min_i64(footprint_box_pixels(&footprint), 1 << 20));
}

/* Uses the same ray and the same test as tracing does, so the two give the same bits. */
DEVICE void test_pixel(const MapArgs *args, const RayTriangle *permuted, int32_t x, int32_t y)
{
    Cast cast =
        cast_aim(&args->scene, step_to_pixel(args, args->view.origin, x, y), args->view.forward, &args->heading);
    Hit hit = triangle_test(permuted, &args->heading, heading_permute(&args->heading, cast.ray.origin), cast.hit);
    if (!cast.can_hit || hit == cast.hit)
        return;
    int32_t slot = y * args->chunk.size[0] + x;
    if (args->needs_faces)
        atomic_min_u64((Hit *)args->nearest + slot, hit);
    else
        atomic_min_u32((uint32_t *)args->nearest + slot, float_bits(hit_distance(hit)));
}

/* Where no output needs the faces, a hit is given face 0. */
DEVICE Hit nearest_of_pixel(const MapArgs *args, int32_t slot)
{
    if (args->needs_faces)
        return ((const Hit *)args->nearest)[slot];
    uint32_t distance = ((const uint32_t *)args->nearest)[slot];
    return hit_of(float_from_bits(distance), distance == UINT32_MAX ? NO_HIT : 0);
}

/* One large triangle is enough to leave the chunk to the tracer. One loop over all the rows keeps a warp together. */
KERNEL(raster_triangles, args, index)
{
    if (*args->forecast > args->most_forecast)
        return;
    const RayTriangle *triangle = &args->scene.tree.triangles[index];
    Footprint footprint = footprint_of(args, triangle);
    if (footprint_box_pixels(&footprint) > RASTER_MOST_PIXELS)
        atomic_max_u32(args->forecast, UINT32_MAX);
    if (footprint_box_pixels(&footprint) > RASTER_MOST_PIXELS || footprint.count[0] == 0)
        return;
    RayTriangle permuted = triangle_permute(triangle, &args->heading);
    for (int32_t row = -1, column = 1, last = 0; column <= last || row + 1 < footprint.count[1]; column++) {
        if (column > last)
            footprint_row(&footprint, ++row, &column, &last);
        if (column <= last)
            test_pixel(args, &permuted, footprint.first[0] + column, footprint.first[1] + row);
    }
}

KERNEL(raster_outputs, args, thread)
{
    int32_t width = args->chunk.size[0], rows = args->chunk.size[1], x = (int32_t)((uint32_t)thread % (uint32_t)width);
    int32_t top = (int32_t)((uint32_t)thread / (uint32_t)width) * RASTER_OUTPUT_ROWS;
    Hit hits[RASTER_OUTPUT_ROWS]; /* loaded together */
    UNROLL
    for (int i = 0; i < RASTER_OUTPUT_ROWS; i++)
        hits[i] = nearest_of_pixel(args, min_i(top + i, rows - 1) * width + x);
    UNROLL
    for (int i = 0; i < RASTER_OUTPUT_ROWS; i++) {
        if (top + i >= rows)
            return;
        Site site;
        site.slot = (int64_t)(top + i) * width + x;
        DVec3 origin = step_to_pixel(args, args->view.origin, x, top + i);
        Cast cast = cast_aim(&args->scene, origin, args->view.forward, &args->heading);
        cast.hit = hits[i];
        write_pixel(args, &site, origin, args->view.forward, &cast);
    }
}
