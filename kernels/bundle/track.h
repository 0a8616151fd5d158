/* One point and its observations, with the cameras held: its normal equations, its step, and its triangulation.
 *
 * A pixel is far from linear in a point's position, but nearly linear in its inverse depth. So a step δ from the normal
 * equations moves the point by δ / (1 - kᵀδ), where k is the mean of (point - centre) / distance² over its cameras.
 * Cameras all around it give k = 0, a plain step. Cameras close together give a step in inverse depth, which brings a
 * point back from any distance at once. kᵀδ = 1 is infinity, and steps stop short of it, at the bundle's `reach`.
 *
 * There is a pole at the other end too. At a camera's very centre a point fits any pixel there, so outliers are drawn
 * to it, and then the least move of that camera throws them. So a point stops short of that as well. */
#pragma once

#include "kernels/bundle/camera.h"

typedef struct {
    alignas(16) Pixel pixel;
} StoredPixel;

typedef struct {
    const Camera *cameras; /* all of them */
    const uint32_t *seen_by;
    const StoredPixel *pixels;
    const double *weights; /* may be NULL */
    int count;
} Track;

/* The normal equations: the lower triangle of V = Σ Jpᵀ Jp, and g = Σ Jpᵀ r. */
typedef struct {
    double xx, yx, yy, zx, zy, zz;
    DVec3 gradient;
} PointSystem;

/* The Cholesky factor of the damped V = L Lᵀ, and the gradient. All zero for a fixed point. */
typedef struct {
    double inverse[6]; /* L⁻¹, row after row */
    DVec3 gradient;    /* L⁻¹ g */
} PointFactor;

PORTABLE double inverse_root(double value)
{
#ifdef __CUDA_ARCH__
    return rsqrt(value);
#else
    return 1 / sqrt(value);
#endif
}

PORTABLE void point_system_add(PointSystem *system, DVec3 row, double error)
{
    system->xx = fma(row.x, row.x, system->xx);
    system->yx = fma(row.y, row.x, system->yx);
    system->yy = fma(row.y, row.y, system->yy);
    system->zx = fma(row.z, row.x, system->zx);
    system->zy = fma(row.z, row.y, system->zy);
    system->zz = fma(row.z, row.z, system->zz);
    system->gradient = dvec3_add_scaled(system->gradient, row, error);
}

/* L⁻¹ v */
PORTABLE DVec3 solve_lower(const PointFactor *factor, DVec3 v)
{
    const double *m = factor->inverse;
    return dvec3(m[0] * v.x, fma(m[1], v.x, m[2] * v.y), dvec3_dot(dvec3(m[3], m[4], m[5]), v));
}

/* L⁻ᵀ v */
PORTABLE DVec3 solve_upper(const PointFactor *factor, DVec3 v)
{
    const double *m = factor->inverse;
    return dvec3(dvec3_dot(dvec3(m[0], m[1], m[3]), v), fma(m[2], v.y, m[4] * v.z), m[5] * v.z);
}

/* Damping is a multiple of V itself, since its diagonal would swamp the depth of a far point. The little that is added
 * to the diagonal outweighs rounding. If the system is singular even so, the factor is zero: the point does not move.
 */
PORTABLE PointFactor point_system_factor(const PointSystem *system, double damping)
{
    double grown = 1 + damping, least = 1e-14 * grown * (system->xx + system->yy + system->zz);
    double x = inverse_root(grown * system->xx + least);
    double yx = grown * system->yx * x, zx = grown * system->zx * x;
    double y = inverse_root(grown * system->yy + least - yx * yx);
    double zy = (grown * system->zy - zx * yx) * y;
    double z = inverse_root(grown * system->zz + least - zx * zx - zy * zy);
    PointFactor factor = {{x, -yx * x * y, y, (zy * yx * y - zx) * x * z, -zy * y * z, z}}, fixed = {{0}};
    factor.gradient = solve_lower(&factor, system->gradient);
    return isfinite(x + y + z) ? factor : fixed;
}

/* Inlining drops whatever the caller does not use. */
typedef struct {
    PointSystem system;
    DVec3 bend;              /* k */
    double cost, squares;    /* after the loss and the weights; before them */
    int behind;              /* observations that form no image */
    float nearest, farthest; /* the squared distances to its cameras */
} TrackFit;

/* The least ratio of a point's distances to two of its cameras. */
#define LEAST_NEARNESS 2e-3f

PORTABLE bool is_nearer_than(const TrackFit *fit, float ratio)
{
    return fit->nearest < ratio * ratio * fit->farthest;
}

/* One camera's term of k. Rough is enough, so it divides in float32. */
PORTABLE DVec3 bend_toward(const Camera *camera, DVec3 at)
{
    DVec3 away = dvec3_sub(at, camera->centre);
    return dvec3_scale(away, 1 / max_f((float)dvec3_dot(away, away), 1e-30f));
}

/* `roots`, if given, gets each observation's root. */
INLINED TrackFit track_fit(const Track *track, DVec3 at, Loss loss, int columns, float *roots)
{
    TrackFit fit = {{0}};
    fit.nearest = INFINITY;
    for (int i = 0; i < track->count; i++) {
        const Camera *camera = &track->cameras[track->seen_by[i]];
        double weight = track->weights ? track->weights[i] : 1;
        Linearization linear;
        linearize_with(camera, at, track->pixels[i].pixel, true, loss, weight, columns, &linear);
        point_system_add(&fit.system, linear.j_point[0], linear.error[0]);
        point_system_add(&fit.system, linear.j_point[1], linear.error[1]);
        fit.bend = dvec3_add(fit.bend, bend_toward(camera, at));
        DVec3 away = dvec3_sub(at, camera->centre);
        fit.nearest = min_f(fit.nearest, (float)dvec3_dot(away, away));
        fit.farthest = max_f(fit.farthest, (float)dvec3_dot(away, away));
        fit.squares += linear.square;
        fit.cost += weight * loss_value(loss, linear.square) / 2;
        fit.behind += linear.depth <= 0;
        if (roots)
            roots[i] = (float)linear.root;
    }
    fit.bend = dvec3_scale(fit.bend, 1 / (float)max_i(track->count, 1));
    return fit;
}

/* The point's distance from its first camera, as a share of `reach`. */
PORTABLE double track_remoteness(const Track *track, DVec3 at, double reach)
{
    return track->count ? dvec3_length(dvec3_sub(at, track->cameras[track->seen_by[0]].centre)) / reach : 0;
}

/* The greatest kᵀδ that keeps the point within reach. */
PORTABLE double track_room(const Track *track, DVec3 at, double reach)
{
    return 1 - fmin(fmax(track_remoteness(track, at, reach), 1e-6), 1.0);
}

/* Where the step leads. One that would go out of reach gives way to the best one that does not. */
PORTABLE DVec3 track_step(const Track *track, const PointFactor *factor, DVec3 bend, double reach, DVec3 at, DVec3 step)
{
    double excess = dvec3_dot(bend, step) - track_room(track, at, reach);
    if (excess > 0) {
        DVec3 half = solve_lower(factor, bend);
        step = dvec3_add_scaled(step, solve_upper(factor, half), -excess / dvec3_dot(half, half));
    }
    DVec3 moved = dvec3_add_scaled(at, step, 1 / (1 - dvec3_dot(bend, step)));
    return track_remoteness(track, moved, reach) < 1.1 ? moved : at;
}

/* The factor for a joint step with the cameras. If the point's own step would go out of reach, or on into a camera,
 * its depth is held: the cameras must not count on a move that it cannot make. */
PORTABLE PointFactor track_factor(const Track *track, const TrackFit *fit, DVec3 at, double reach, double damping)
{
    PointSystem system = fit->system;
    PointFactor factor = point_system_factor(&system, damping);
    double outward = -dvec3_dot(solve_lower(&factor, fit->bend), factor.gradient);
    if (outward <= track_room(track, at, reach) && !(outward < 0 && is_nearer_than(fit, 4 * LEAST_NEARNESS)))
        return factor;
    point_system_add(&system, dvec3_scale(dvec3_unit(fit->bend), sqrt(system.xx + system.yy + system.zz)), 0);
    return point_system_factor(&system, damping);
}

/* Triangulation: the best of a few places where two rays meet, refined by Gauss-Newton. */

enum { MOST_RAY_PAIRS = 12, MOST_REFINEMENTS = 10 };

typedef struct {
    Loss loss;
    double reach;
    bool forbids_behind;
} PointRules;

/* An observation that forms no image counts as an error of this many pixels. */
#define BEHIND_ERROR 1e4

/* The cost by which places are compared, and the normal equations of the observations that form an image. */
PORTABLE TrackFit track_score(const Track *track, const PointRules *rules, DVec3 at)
{
    TrackFit fit = track_fit(track, at, rules->loss, WIDE_COLUMNS, NULL);
    if (!fit.behind || !rules->forbids_behind)
        return fit;
    PointSystem none = {0};
    fit.system = none;
    fit.cost = fit.behind * loss_value(rules->loss, BEHIND_ERROR * BEHIND_ERROR) / 2;
    for (int i = 0; i < track->count; i++) {
        double weight = track->weights ? track->weights[i] : 1;
        Linearization linear;
        linearize_with(&track->cameras[track->seen_by[i]], at, track->pixels[i].pixel, true, rules->loss, weight,
                       WIDE_COLUMNS, &linear);
        for (int row = 0; row < 2 && linear.depth > 0; row++)
            point_system_add(&fit.system, linear.j_point[row], linear.error[row]);
        fit.cost += linear.depth > 0 ? weight * loss_value(rules->loss, linear.square) / 2 : 0;
    }
    return fit;
}

/* The place on one ray that is nearest to another, or one of its ends if they do not meet in front. */
PORTABLE DVec3 rays_meet(const Track *track, int one, int other, double reach)
{
    const Camera *first = &track->cameras[track->seen_by[one]], *second = &track->cameras[track->seen_by[other]];
    DVec3 along = camera_ray(first, track->pixels[one].pixel), across = camera_ray(second, track->pixels[other].pixel);
    DVec3 normal = dvec3_cross(along, across), baseline = dvec3_sub(second->centre, first->centre);
    double distance = dvec3_dot(dvec3_cross(baseline, across), normal) / dvec3_dot(normal, normal);
    double near = 2 * LEAST_NEARNESS * dvec3_length(baseline);
    if (!(distance > near && distance < reach)) { /* the end that the other camera sees nearer to its own ray */
        double at_near_end = dvec3_dot(dvec3_unit(dvec3_sub(dvec3_scale(along, near), baseline)), across);
        distance = isfinite(reach) && at_near_end > dvec3_dot(along, across) ? near : reach;
    }
    return dvec3_add_scaled(first->centre, along, distance);
}

/* Returns the cost at `*at`, which is infinite if there is no such place. */
PORTABLE double triangulate(const Track *track, const PointRules *rules, DVec3 *at)
{
    int64_t count = track->count, pairs = count * (count - 1), tries = min_i64(pairs, MOST_RAY_PAIRS);
    double cost = INFINITY;
    for (int64_t turn = 0; turn < tries; turn++) {
        int64_t one = turn * count / tries, other = (one + 1 + (turn * 7919 + count / 2) % (count - 1)) % count;
        DVec3 place = rays_meet(track, (int)one, (int)other, rules->reach);
        double score = track_score(track, rules, place).cost;
        if (score < cost && dvec3_is_finite(place)) {
            cost = score;
            *at = place;
        }
    }
    double length = 1;
    TrackFit fit = track_score(track, rules, *at);
    for (int round = 0; round < MOST_REFINEMENTS && isfinite(cost); round++) {
        PointFactor factor = track_factor(track, &fit, *at, rules->reach, 0);
        DVec3 step = dvec3_scale(solve_upper(&factor, factor.gradient), -length);
        DVec3 place = track_step(track, &factor, fit.bend, rules->reach, *at, step);
        TrackFit further = track_score(track, rules, place);
        double fall =
            is_nearer_than(&further, LEAST_NEARNESS) && further.nearest < fit.nearest ? -INFINITY : cost - further.cost;
        length = fall > 0 ? 1 : length / 4;
        if (fall > 0) {
            cost = further.cost;
            fit = further;
            *at = place;
        }
        if (fabs(fall) <= 1e-9 * cost)
            break;
    }
    return cost;
}
