#include "kernels/clouds/project.h"
#include "kernels/clouds/pseudonormal.h"
#include "kernels/query/nearest/facing.h"
#include "kernels/query/winding/rings.h"

DEVICE void write_positions(const ProjectArgs *args, const Site *site, int output, bool is_double, int columns,
                            DVec3 value)
{
    if (args->search.chunk.outputs[output])
        positions_set(args->search.chunk.outputs[output], is_double, columns, site->slot, value);
}

DEVICE void write_outputs(const ProjectArgs *args, const Site *site, int32_t index, DVec3 closest, DVec3 weights,
                          DVec3 normal)
{
    const Projection *projection = &args->projection;
    site_write_i32(&args->search.chunk, site, PROJECT_INDEX, index);
    write_positions(args, site, PROJECT_CLOSEST, projection->closest_is_double, projection->columns, closest);
    write_positions(args, site, PROJECT_WEIGHTS, false, projection->query.tree.corners, weights);
    write_positions(args, site, PROJECT_NORMAL, false, projection->columns, normal);
}

/* The weight of the corner that had this place before the tree sorted them. */
DEVICE double weight_as_given(const Primitive *primitive, DVec3 sorted, uint32_t place)
{
    uint32_t places = primitive->b.tag;
    return (places & 3) == place ? sorted.x : (places >> 2 & 3) == place ? sorted.y : sorted.z;
}

/* With `for_sign`, and for a face with no area, this is the pseudonormal. */
DEVICE DVec3 local_normal(const Projection *projection, const Primitive *primitive, const ClosestPoint *point,
                          bool for_sign)
{
    if (projection->query.tree.corners == 1)
        return affine_vector(&projection->normals_to_local,
                             positions_get(projection->normals, primitive_index(&primitive->a)));
    DVec3 normal = primitive_normal(primitive, projection->query.tree.corners);
    for_sign &= !projection->by_facing; /* the faces around an edge need not all count */
    return for_sign || dvec3_dot(normal, normal) == 0 ? pseudonormal(&projection->query.tree, primitive, point)
                                                      : normal;
}

DEVICE bool is_inside(const Projection *projection, const Site *site, const Primitive *primitive,
                      const ClosestPoint *point)
{
    if (projection->sign == SIGNED_BY_RINGS)
        return fabsf((float)rings_winding(&projection->query.tree, clamp_far_point(site->exact))) >
               projection->threshold;
    return projection->sign == SIGNED_BY_NORMAL &&
           dvec3_dot(local_normal(projection, primitive, point, true), dvec3_sub(site->exact, point->at)) < 0;
}

/* An offset grows the shape, so it is subtracted on either side. */
DEVICE void finish_distance(const ProjectArgs *args, const Site *site, uint32_t position, const Primitive *primitive,
                            const ClosestPoint *point, bool in_f64)
{
    const Projection *projection = &args->projection;
    float *distance = (float *)args->search.chunk.outputs[PROJECT_DISTANCE] + site->slot;
    bool inside = is_inside(projection, site, primitive, point);
    if (in_f64) {
        double length = length_without_overflow(dvec3_sub(site->exact, point->at)) * projection->query.unit;
        double offset = projection->query.tree.offsets ? projection->query.tree.offsets[position] : 0;
        *distance = min_f((float)((inside ? 0 - length : length) - offset), projection->query.max_distance);
    } else if (inside) {
        *distance = 0 - *distance;
    }
}

DEVICE void finish_site(const ProjectArgs *args, const Site *site, uint32_t position, bool in_f64)
{
    const Projection *projection = &args->projection;
    Primitive primitive = primitive_load(&projection->query.tree, position, projection->query.tree.corners);
    ClosestPoint point = closest_on_primitive(&primitive, projection->query.tree.corners, clamp_far_point(site->exact));
    uint32_t index = primitive_index(&primitive.a);
    if (in_f64 && projection->points.data) /* the tree has only a rough place for a stray */
        point.at = affine_point(&projection->points_to_local, positions_get(projection->points, index));
    if (args->search.chunk.outputs[PROJECT_DISTANCE])
        finish_distance(args, site, position, &primitive, &point, in_f64);

    DVec3 closest = projection->points.data
                        ? affine_point(&projection->points_to_world, positions_get(projection->points, index))
                        : affine_point(&projection->to_world, point.at);
    DVec3 weights = dvec3(weight_as_given(&primitive, point.weights, 0), weight_as_given(&primitive, point.weights, 1),
                          weight_as_given(&primitive, point.weights, 2));
    DVec3 normal = dvec3(0, 0, 0);
    if (args->search.chunk.outputs[PROJECT_NORMAL])
        normal = dvec3_unit(
            affine_vector(&projection->normals_to_world, local_normal(projection, &primitive, &point, false)));
    write_outputs(args, site, (int32_t)index, closest, weights, normal);
    if (args->search.chunk.outputs[PROJECT_PLANE_DISTANCE]) {
        DVec3 along = dvec3_unit(local_normal(projection, &primitive, &point, false));
        site_write_f32(&args->search.chunk, site, PROJECT_PLANE_DISTANCE,
                       (float)(dvec3_dot(along, dvec3_sub(site->exact, point.at)) * projection->query.unit));
    }
}

/* The nearest primitive usually faces the right way. Otherwise the site searches again. */
DEVICE uint32_t facing_position(const ProjectArgs *args, const Site *site, uint32_t nearest)
{
    const Projection *projection = &args->projection;
    const NearestTree *tree = &projection->query.tree;
    PointNormals normals = {projection->normals, projection->normals_to_local};
    Vec3 own = site_normal(&args->search.chunk, site);
    if (!(vec3_dot(own, own) > 0))
        return NO_PRIMITIVE;
    Primitive primitive = primitive_load(tree, nearest, tree->corners);
    Vec3 other = unit_normal_of(&primitive, tree->corners, &normals);
    if (vec3_dot(other, other) > 0 && vec3_dot(own, other) >= projection->least_cosine)
        return nearest;
    return nearest_facing(tree, &normals, vec3_from(clamp_far_point(site->exact)), own, projection->least_cosine,
                          projection->query.limits.most_squared, skipped_index(&args->search, site))
        .position;
}

DEVICE void finish_thread(const ProjectArgs *args, int64_t thread)
{
    Site site;
    if (!site_load(&args->search.chunk, thread, &site))
        return;
    uint32_t position = *result_of(&args->search, thread, &site);
    bool in_f64 = position == NEEDS_F64;
    if (in_f64)
        position = nearest_f64(&args->projection.query.tree, site.exact, &args->projection.query.limits,
                               skipped_index(&args->search, &site));
    else if (args->distance_only)
        return;

    if (position != NO_PRIMITIVE && args->projection.by_facing) {
        uint32_t nearest = position;
        position = facing_position(args, &site, nearest);
        in_f64 |= position != nearest;
    }
    if (position != NO_PRIMITIVE) {
        finish_site(args, &site, position, in_f64);
        return;
    }
    DVec3 none = dvec3(NAN, NAN, NAN);
    write_outputs(args, &site, -1, none, none, none);
    site_write_f32(&args->search.chunk, &site, PROJECT_DISTANCE, NAN);
    site_write_f32(&args->search.chunk, &site, PROJECT_PLANE_DISTANCE, NAN);
}

/* Checks a thread's results without loading their sites, which are scattered in memory. */
DEVICE bool are_all_finished(const ProjectArgs *args, int64_t first)
{
    bool finished = true;
    UNROLL
    for (int k = 0; k < MOST_PER_FINISHER; k++)
        finished &= args->search.results[min_i64(first + k * args->finishers, args->search.end - 1)] != NEEDS_F64;
    return finished;
}

KERNEL(finish_projection, args, i)
{
    if (args->distance_only && args->search.chunk.points.data && are_all_finished(args, args->search.first + i))
        return;
    for (int64_t thread = args->search.first + i; thread < args->search.end; thread += args->finishers)
        finish_thread(args, thread);
}
