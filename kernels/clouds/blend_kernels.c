#include "kernels/clouds/blend.h"
#include "kernels/query/nearest/walk.h"

KERNEL(order_normals, args, position)
{
    DVec3 given = positions_get(args->given, primitive_index(tree_primitive(&args->tree, (uint32_t)position)));
    PointNormal normal = {vec3_from(dvec3_unit(given)), dvec3_is_finite(given) && dvec3_dot(given, given) > 0};
    args->normals[position] = normal;
}

KERNEL(blend_planes, args, thread)
{
    Site site;
    if (!site_load(&args->chunk, thread, &site))
        return;
    double weights = 0, sum = 0;
    WALK(walk, &args->tree);
    for (uint32_t position;
         site.asked && walk_next(&walk, measure_squared, &site.position, limit_for(args->reach_squared), &position);) {
        float leaf_weights = 0, leaf_sum = 0;
        FOR_EACH_IN_LEAF (point, position, &args->tree, 1) {
            Vec3 gap = vec3_sub(site.position, point.a.at);
            float squared = vec3_dot(gap, gap);
            PointNormal normal = args->normals[position];
            if (squared <= args->reach_squared && normal.is_usable) {
                float weight = exp2f(args->falloff * squared);
                leaf_weights += weight;
                leaf_sum = fmaf(weight, vec3_dot(normal.unit, gap), leaf_sum);
            }
        }
        weights += leaf_weights;
        sum += leaf_sum;
    }
    bool answered = weights > 0 && weights >= args->min_weight;
    site_write_f32(&args->chunk, &site, 0, answered ? (float)(sum / weights * args->unit) : NAN);
}
