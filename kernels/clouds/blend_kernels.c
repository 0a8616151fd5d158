#include "kernels/clouds/blend.h"
#include "kernels/query/nearest/within_radius.h"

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
    if (site.asked)
        FOR_EACH_LEAF_WITHIN_RADIUS (position, &args->tree, site.position, args->radius_squared) {
            float leaf_weights = 0, leaf_sum = 0; /* float32 is enough within a leaf */
            FOR_EACH_IN_LEAF (point, position, &args->tree, 1) {
                Vec3 gap = vec3_sub(site.position, point.a.at);
                float squared = vec3_dot(gap, gap);
                PointNormal normal = args->normals[position];
                if (squared <= args->radius_squared && normal.is_usable) {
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
