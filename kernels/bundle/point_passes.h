/* The passes in which a thread walks the track of one point. */
#include "kernels/bundle/pass_common.h"

enum { MOST_HALVINGS = 10 };

/* One walk along a track. Callers use the system or the totals, or both. */
typedef struct {
    PointSystem system;
    Totals totals;
} PointFit;

INLINED_DEVICE PointFit fit_point(const Scene *scene, const View *views, int64_t point, DVec3 at)
{
    const Tracks *tracks = &scene->tracks;
    PointFit fit = {{0}};
    for (uint32_t place = tracks->point_starts[point], end = tracks->point_starts[point + 1]; place < end; place++) {
        Linear linear;
        linearize(&views[tracks->cameras[place]], at, tracks->pixels[place].pixel, scene->loss, COLUMNS, &linear);
        point_system_add(&fit.system, &linear);
        fit.totals.squares += linear.square;
        fit.totals.cost +=
            scene->forbids_behind && linear.depth <= 0 ? INFINITY : loss_value(scene->loss, linear.square) / 2;
    }
    const Anchor *anchor = point_anchor(scene, point);
    if (anchor) {
        point_system_anchor(&fit.system, anchor, at);
        fit.totals.cost += anchor_cost(anchor, at);
        fit.totals.squares = 0;
    }
    return fit;
}

PASS_KERNEL(PASS(bundle_eliminate), args, point)
{
    const Scene *scene = &args->scene;
    if (point_is_free(scene, point)) {
        PointSystem system = fit_point(scene, scene->views, point, scene->points[point].at).system;
        scene->factors[point] = point_system_factor(&system, args->damping);
    }
}

/* L⁻¹ times the change in the point's gradient when the cameras move. */
DEVICE DVec3 point_drag(const Scene *scene, int64_t point, const NodeVector *motion)
{
    const Tracks *tracks = &scene->tracks;
    DVec3 at = scene->points[point].at, sum = dvec3(0, 0, 0);
    for (uint32_t place = tracks->point_starts[point], end = tracks->point_starts[point + 1]; place < end; place++) {
        uint32_t camera = tracks->cameras[place];
        Linear linear;
        linearize(&scene->views[camera], at, pixel_for_slopes(scene, place), scene->loss, COLUMNS, &linear);
        UNROLL
        for (int i = 0; i < 2; i++)
            sum = dvec3_add_scaled(sum, linear.by_point[i], row_times(linear.by_camera[i], &motion[camera]));
    }
    return factor_apply(&scene->factors[point], sum);
}

PASS_KERNEL(PASS(bundle_answer), args, point)
{
    const Scene *scene = &args->scene;
    if (!*args->skip)
        scene->points[point].work =
            dvec3_scale(factor_apply_back(&scene->factors[point], point_drag(scene, point, args->motion)), -1);
}

/* The point follows the cameras' step, then takes a step of its own if that helps. The second lets the cameras stride
 * along curved valleys of the cost (Jeong et al. 2010). */
DEVICE Totals move_point(const Scene *scene, int64_t point, double damping)
{
    PointState *state = &scene->points[point];
    PointFactor factor = scene->factors[point];
    Totals totals = {INFINITY};
    double predicted = dvec3_dot(factor.gradient, factor.gradient) / 2;
    DVec3 at = state->at;
    if (factor.inverse[0] != 0) {
        factor.gradient = dvec3_add(factor.gradient, point_drag(scene, point, scene->steps));
        DVec3 step = factor_apply_back(&factor, factor.gradient);
        PointFit fit;
        int halvings = 0;
        do { /* one point that lands behind a camera should not spoil the step of all */
            state->work = at = dvec3_add_scaled(state->at, step, -1. / (1 << halvings));
            fit = fit_point(scene, scene->trial_views, point, at);
        } while (isinf(fit.totals.cost) && ++halvings <= MOST_HALVINGS);
        totals = fit.totals;
        factor = point_system_factor(&fit.system, damping);
        at = dvec3_sub(at, factor_apply_back(&factor, factor.gradient));
    }
    Totals further = fit_point(scene, scene->trial_views, point, at).totals;
    if (further.cost <= totals.cost) {
        state->work = at;
        totals = further;
    }
    totals.predicted = predicted;
    return totals;
}

PASS_GROUP_KERNEL(PASS(bundle_move_points), args, group, POINT_GROUP, GroupTotals, shared)
{
    const Scene *scene = &args->scene;
    FOR_EACH_THREAD (thread) {
        int64_t point = group * POINT_GROUP + thread;
        Totals none = {0};
        shared->of[thread] = point < scene->point_count ? move_point(scene, point, args->damping) : none;
    }
    group_totals_store(shared, &scene->totals[1 + group], POINT_GROUP);
}
