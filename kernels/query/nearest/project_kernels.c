#include "kernels/query/nearest/project_kernels.h"
#include "kernels/query/nearest/side.h"

DEVICE void write_positions(const ProjectArgs *args, const Site *site, int output, bool is_double, int columns,
                            DVec3 value)
{
    if (args->chunk.outputs[output])
        positions_set(args->chunk.outputs[output], is_double, columns, site->slot, value);
}

DEVICE void write_outputs(const ProjectArgs *args, const Site *site, int32_t index, DVec3 closest, DVec3 weights,
                          DVec3 normal)
{
    const Projection *projection = &args->projection;
    site_write_i32(&args->chunk, site, PROJECT_INDEX, index);
    write_positions(args, site, PROJECT_CLOSEST, projection->closest_is_double, projection->columns, closest);
    write_positions(args, site, PROJECT_WEIGHTS, false, projection->tree.corners, weights);
    write_positions(args, site, PROJECT_NORMAL, false, projection->columns, normal);
}

DEVICE double weight_as_given(const Primitive *primitive, DVec3 sorted, uint32_t place)
{
    uint32_t places = primitive->b.tag;
    return (places & 3) == place ? sorted.x : (places >> 2 & 3) == place ? sorted.y : sorted.z;
}

/* With `for_side`, the one that tells the sides apart. A face with no area takes that of those around it. */
DEVICE DVec3 local_normal(const Projection *projection, const Primitive *primitive, const Foot *foot, bool for_side)
{
    if (projection->tree.corners == 1)
        return affine_vector(&projection->normals_to_local,
                             positions_get(projection->normals, primitive_index(&primitive->a)));
    DVec3 normal = primitive_normal(primitive, projection->tree.corners);
    return for_side || dvec3_dot(normal, normal) == 0 ? pseudonormal(&projection->tree, primitive, foot) : normal;
}

DEVICE bool is_inside(const Projection *projection, const Site *site, const Primitive *primitive, const Foot *foot)
{
    if (projection->side == SIDE_BY_RINGS)
        return fabsf((float)rings_winding(&projection->tree, within_sight(site->exact))) > projection->threshold;
    return projection->side == SIDE_BY_NORMAL &&
           dvec3_dot(local_normal(projection, primitive, foot, true), dvec3_sub(site->exact, foot->at)) < 0;
}

/* An offset grows the shape, so it is subtracted on either side. */
DEVICE void finish_distance(const ProjectArgs *args, const Site *site, uint32_t position, const Primitive *primitive,
                            const Foot *foot, bool searched_exactly)
{
    const Projection *projection = &args->projection;
    float *distance = (float *)args->chunk.outputs[PROJECT_DISTANCE] + site->slot;
    bool inside = is_inside(projection, site, primitive, foot);
    if (searched_exactly) {
        double length = length_of_any_size(dvec3_sub(site->exact, foot->at)) * projection->unit;
        double offset = projection->tree.offsets ? projection->tree.offsets[position] : 0;
        *distance = min_f((float)((inside ? 0 - length : length) - offset), projection->max_distance);
    } else if (inside) {
        *distance = 0 - *distance;
    }
}

DEVICE void finish_site(const ProjectArgs *args, const Site *site, uint32_t position, bool searched_exactly)
{
    const Projection *projection = &args->projection;
    Primitive primitive = primitive_load(&projection->tree, position, projection->tree.corners);
    Foot foot = primitive_foot(&primitive, projection->tree.corners, within_sight(site->exact));
    if (args->chunk.outputs[PROJECT_DISTANCE])
        finish_distance(args, site, position, &primitive, &foot, searched_exactly);

    uint32_t index = primitive_index(&primitive.a);
    DVec3 closest = projection->points.data
                        ? affine_point(&projection->points_to_world, positions_get(projection->points, index))
                        : affine_point(&projection->to_world, foot.at);
    DVec3 weights = dvec3(weight_as_given(&primitive, foot.weights, 0), weight_as_given(&primitive, foot.weights, 1),
                          weight_as_given(&primitive, foot.weights, 2));
    DVec3 normal = dvec3(0, 0, 0);
    if (args->chunk.outputs[PROJECT_NORMAL])
        normal = dvec3_unit(
            affine_vector(&projection->normals_to_world, local_normal(projection, &primitive, &foot, false)));
    write_outputs(args, site, (int32_t)index, closest, weights, normal);
}

DEVICE void finish_thread(const ProjectArgs *args, int64_t thread)
{
    Site site;
    if (!site_load(&args->chunk, thread, &site))
        return;
    uint32_t position = *found_of(args, thread, &site);
    bool searched_exactly = position == FOUND_LATER;
    if (searched_exactly)
        position =
            search_exactly(&args->projection.tree, site.exact, &args->projection.limits, skipped_index(args, &site));
    else if (args->distance_only)
        return;

    DVec3 none = dvec3(NAN, NAN, NAN);
    if (position == FOUND_NOTHING)
        write_outputs(args, &site, -1, none, none, none);
    else
        finish_site(args, &site, position, searched_exactly);
}

/* Most calls end here, without the cost of gathering the sites. */
DEVICE bool are_all_finished(const ProjectArgs *args, int64_t first)
{
    bool finished = true;
    UNROLL
    for (int k = 0; k < MOST_PER_FINISHER; k++)
        finished &= args->found[min_i64(first + k * args->finishers, args->end - 1)] != FOUND_LATER;
    return finished;
}

KERNEL(finish_projection, args, i)
{
    if (args->distance_only && args->chunk.points.data && are_all_finished(args, args->first + i))
        return;
    for (int64_t thread = args->first + i; thread < args->end; thread += args->finishers)
        finish_thread(args, thread);
}
