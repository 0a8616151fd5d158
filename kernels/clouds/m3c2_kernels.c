#include "kernels/clouds/m3c2.h"
#include "kernels/math/principal_axes.h"
#include "kernels/query/nearest/within_cylinder.h"
#include "kernels/query/nearest/within_radius.h"

#define TWO_SIDED_95 1.96 /* standard errors */

DEVICE Vec3 local_site(const Epoch *epoch, DVec3 site)
{
    return vec3_from(clamp_far_point(affine_point(&epoch->to_local, site)));
}

DEVICE float local_length(const Epoch *epoch, double length)
{
    return (float)fmin(length * epoch->scale, 1e12);
}

/* NaN where the points within the radius span no plane. */
DEVICE Vec3 fit_normal(const M3c2Args *args, DVec3 site)
{
    Vec3 centre = local_site(&args->before, site);
    float radius = local_length(&args->before, args->normal_radius);
    PointSums sums;
    memset(&sums, 0, sizeof sums);
    FOR_EACH_WITHIN_RADIUS (point, position, &args->before.tree, 1, centre, radius * radius)
        point_sums_add(&sums, vec3_sub(point.a.at, centre));
    Mat3 covariance = covariance_of(&sums), axes = principal_axes(covariance, 5);
    if (sums.count < 3 || !(spread_along(covariance, axes.y) > 1e-6f))
        return vec3(NAN, NAN, NAN);
    return vec3_scale(vec3_unit(axes.z), vec3_dot(axes.z, args->up) < 0 ? -1 : 1);
}

typedef struct {
    double height;   /* the mean: NaN without points */
    double variance; /* of that mean: NaN without two */
} Patch;

DEVICE Patch measure_patch(const M3c2Args *args, const Epoch *epoch, DVec3 site, Vec3 normal)
{
    Cylinder cylinder = {local_site(epoch, site), normal, local_length(epoch, args->radius),
                         local_length(epoch, args->depth)};
    double count = 0, sum = 0, squares = 0;
    FOR_EACH_WITHIN_CYLINDER (point, position, &epoch->tree, &cylinder) {
        double height = cylinder_height(&cylinder, point.a.at);
        count++;
        sum += height;
        squares += height * height;
    }
    double scatter = fmax(squares - sum * sum / count, 0.0) / (epoch->scale * epoch->scale);
    Patch patch = {sum / count / epoch->scale, count > 1 ? scatter / (count * (count - 1)) : NAN};
    return patch;
}

KERNEL(measure_change, args, thread)
{
    const SiteChunk *chunk = &args->chunk;
    Site site;
    if (!site_load(chunk, thread, &site))
        return;
    Vec3 normal = site.asked && chunk->normals.data ? site_normal(chunk, &site) : vec3(NAN, NAN, NAN);
    if (!(vec3_dot(normal, normal) > 0))
        normal = site.asked && args->normal_radius > 0 ? fit_normal(args, site.exact) : vec3(NAN, NAN, NAN);

    double distance = NAN, uncertainty = NAN;
    if (vec3_is_finite(normal)) {
        Patch before = measure_patch(args, &args->before, site.exact, normal);
        Patch after = measure_patch(args, &args->after, site.exact, normal);
        distance = after.height - before.height;
        uncertainty = TWO_SIDED_95 * (sqrt(before.variance + after.variance) + args->registration_error);
    }
    site_write_f32(chunk, &site, M3C2_DISTANCE, (float)distance);
    site_write_f32(chunk, &site, M3C2_UNCERTAINTY, (float)uncertainty);
    site_write_vec3(chunk, &site, M3C2_NORMALS, normal);
    if (chunk->outputs[M3C2_SIGNIFICANT])
        ((uint8_t *)chunk->outputs[M3C2_SIGNIFICANT])[site.slot] = fabsf((float)distance) > (float)uncertainty;
}
