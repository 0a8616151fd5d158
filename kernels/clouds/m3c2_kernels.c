#include "kernels/clouds/m3c2.h"
#include "kernels/math/principal_axes.h"
#include "kernels/query/nearest/copies.h"
#include "kernels/query/nearest/within_cylinder.h"
#include "kernels/query/nearest/within_radius.h"

#define TWO_SIDED_95 1.96 /* standard errors */
#define WALL_SINE 0.26f   /* a wall leans by up to 15° */
#define GUIDE_REACH 1.5   /* times the normals' radius */

DEVICE Vec3 local_site(const Epoch *epoch, DVec3 site)
{
    return vec3_from(clamp_far_point(affine_point(&epoch->to_local, site)));
}

DEVICE float local_length(const Epoch *epoch, double length)
{
    return (float)fmin(length * epoch->scale, 1e12);
}

typedef struct {
    const NearestTree *tree;
    Vec3 centre, origin; /* the second is that of the sums */
    float radius_squared;
    PointSums *sums;
} Ball;

DEVICE void add_to_ball(const Ball *ball, Vec3 point, float copies)
{
    if (vec3_distance_squared(point, ball->centre) > ball->radius_squared)
        return;
    Vec3 gap = vec3_sub(point, ball->origin), weighted = vec3_scale(gap, copies);
    PointSums *sums = ball->sums;
    sums->products.x = vec3_add_scaled(sums->products.x, weighted, gap.x);
    sums->products.y = vec3_add_scaled(sums->products.y, weighted, gap.y);
    sums->products.z = vec3_add_scaled(sums->products.z, weighted, gap.z);
    sums->sum = vec3_add(sums->sum, weighted);
    sums->count += copies;
}

/* A BoxDistance, squared. It adds a box of copies itself, which the traversal then passes by. */
DEVICE float meet_ball(const Obb *obb, uint32_t number, const void *query)
{
    const Ball *ball = (const Ball *)query;
    float squared = obb_distance_squared(obb, ball->centre);
    if (!holds_copies(obb) || squared > pruning_limit(ball->radius_squared))
        return squared;
    Vec3 point;
    uint32_t copies = count_copies(ball->tree, obb, &point);
    add_to_ball(ball, point, (float)copies);
    return INFINITY;
}

/* Above 0 if the guide's normals around the site face as this one does. The nearest count most. */
DEVICE float agreement_with_guide(const M3c2Args *args, DVec3 site, Vec3 normal)
{
    Vec3 centre = local_site(&args->guide, site);
    float reach = local_length(&args->guide, GUIDE_REACH * args->normal_radius), sum = 0;
    FOR_EACH_WITHIN_RADIUS (point, position, &args->guide.tree, 1, centre, reach * reach) {
        float cosine = vec3_dot(normal, vec3_from(positions_get(args->guide_normals, primitive_index(&point.a))));
        float nearness = 1 - vec3_distance_squared(point.a.at, centre) / (reach * reach);
        sum += isnan(cosine) ? 0 : nearness * nearness * cosine;
    }
    return sum;
}

/* NaN where the points within the radius span no plane. */
DEVICE Vec3 fit_normal(const M3c2Args *args, DVec3 site)
{
    Vec3 centre = local_site(&args->before, site);
    float radius = local_length(&args->before, args->normal_radius);
    PointSums sums;
    Ball ball = {&args->before.tree, centre, centre, radius * radius, &sums};
    for (int pass = 0; pass < 2; pass++) {
        memset(&sums, 0, sizeof sums);
        FOR_EACH_LEAF (position, ball.tree, meet_ball, &ball, pruning_limit(ball.radius_squared))
            FOR_EACH_IN_LEAF (point, position, ball.tree, 1)
                add_to_ball(&ball, point.a.at, 1);
        /* Points that huddle far from the origin leave their covariance no digits. */
        Vec3 mean = vec3_scale(sums.sum, 1 / sums.count);
        if (!(vec3_dot(mean, sums.sum) > 0.9f * (sums.products.x.x + sums.products.y.y + sums.products.z.z)))
            break;
        ball.origin = vec3_add(centre, mean);
    }
    Mat3 covariance = covariance_of(&sums), axes = principal_axes(covariance, 5);
    if (sums.count < 3 || !(spread_along(covariance, axes.y) > 1e-6f))
        return vec3(NAN, NAN, NAN);
    Vec3 normal = vec3_scale(vec3_unit(axes.z), vec3_dot(axes.z, args->up) < 0 ? -1 : 1);
    bool is_wall = args->guide_normals.data && vec3_dot(normal, args->up) < WALL_SINE;
    return vec3_scale(normal, is_wall && agreement_with_guide(args, site, normal) < 0 ? -1 : 1);
}

typedef struct {
    double height;   /* the mean: NaN without points */
    double variance; /* of that mean: NaN without two */
} Patch;

typedef struct {
    double count, sum, squares;
} HeightSums;

typedef struct {
    const NearestTree *tree;
    Cylinder cylinder;
    HeightSums *sums;
} Core;

DEVICE void add_to_core(const Core *core, Vec3 point, double copies)
{
    if (!cylinder_holds(&core->cylinder, point))
        return;
    double height = cylinder_height(&core->cylinder, point);
    core->sums->count += copies;
    core->sums->sum += copies * height;
    core->sums->squares += copies * height * height;
}

/* As meet_ball. */
DEVICE float meet_core(const Obb *obb, uint32_t number, const void *query)
{
    const Core *core = (const Core *)query;
    float gap = gap_to_cylinder(obb, number, &core->cylinder);
    if (!holds_copies(obb) || gap > 0)
        return gap;
    Vec3 point;
    uint32_t copies = count_copies(core->tree, obb, &point);
    add_to_core(core, point, copies);
    return INFINITY;
}

DEVICE Patch measure_patch(const M3c2Args *args, const Epoch *epoch, DVec3 site, Vec3 normal)
{
    HeightSums sums = {0, 0, 0};
    Core core = {&epoch->tree,
                 {local_site(epoch, site), normal, local_length(epoch, args->radius), local_length(epoch, args->depth)},
                 &sums};
    FOR_EACH_LEAF (position, core.tree, meet_core, &core, 0)
        FOR_EACH_IN_LEAF (point, position, core.tree, 1)
            add_to_core(&core, point.a.at, 1);
    double count = sums.count, sum = sums.sum, squares = sums.squares;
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
