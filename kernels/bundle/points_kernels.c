/* See points.h. Screening has two passes because the tracks do not remember the caller's order: the first works out a
 * limit for each point, and the second holds each observation against it. */
#include "kernels/bundle/points.h"

/* So many rays leave a point no second minimum, unless it is behind some of them. */
enum { MANY_RAYS = 16 };

DEVICE Totals retriangulate(const RetriangulateArgs *args, int64_t point)
{
    const DeviceBundle *bundle = &args->bundle;
    PointState *state = &bundle->points[point];
    Track track = track_of(bundle, bundle->trial_cameras, point), before = track_of(bundle, bundle->cameras, point);
    PointRules rules = {bundle->loss, bundle->reach, bundle->forbids_behind};
    const Prior *prior = point_prior(bundle, point);
    bool may_move = track.count > 0 && !prior && point_is_free(bundle, point);
    DVec3 at = point_is_free(bundle, point) ? state->work : state->at, place = at;
    double remoteness = track_remoteness(&track, at, bundle->reach);
    if (may_move && remoteness > 1.1) {
        DVec3 centre = track.cameras[track.seen_by[0]].centre;
        at = dvec3_add_scaled(centre, dvec3_sub(at, centre), 1 / remoteness);
    }
    TrackFit fit = track_score(&track, &rules, at), old = fit;
    bool is_costly = !(fit.cost <= args->doubtful_cost * track.count) && track.count < MANY_RAYS;
    if (fit.behind || is_costly)
        old = track_score(&before, &rules, state->at);
    bool is_spoiled = fit.behind > old.behind || !(fit.cost <= 1.2 * old.cost + args->doubtful_cost);
    bool is_doubtful = remoteness > 1.1 || ((fit.behind || is_costly) && (is_spoiled || !args->only_spoiled));
    if (may_move && is_doubtful && isfinite(triangulate(&track, &rules, &place))) {
        TrackFit anew = track_score(&track, &rules, place);
        if (anew.behind <= old.behind && (fit.behind > old.behind || !(anew.cost >= fit.cost))) {
            at = place;
            fit = anew;
        }
    }
    state->work = at;
    if (!bundle->totals)
        state->at = at;
    Totals totals = {fit.cost + (prior ? prior_cost(prior, at) : 0), prior ? 0 : fit.squares, 0};
    totals.cost = fit.behind > old.behind && (may_move || bundle->forbids_behind) ? INFINITY : totals.cost;
    return totals;
}

GROUP_KERNEL(bundle_retriangulate, args, group, POINT_GROUP, GroupTotals, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    FOR_EACH_THREAD (thread) {
        int64_t point = group * POINT_GROUP + thread;
        Totals none = {0};
        shared->of[thread] = point < bundle->point_count ? retriangulate(args, point) : none;
    }
    if (bundle->totals)
        group_totals_store(shared, &bundle->totals[1 + group], POINT_GROUP);
}

/* Errors within this share of a point's worst go in the same round. */
#define NEARLY_WORST 0.8

/* Infinite if it forms no image. */
DEVICE double error_of(const Camera *camera, DVec3 at, Pixel seen)
{
    Linearization linear;
    linearize(camera, at, seen, 1, WIDE_COLUMNS, &linear);
    return linear.depth > 0 && isfinite(linear.square) ? sqrt(linear.square) : INFINITY;
}

DEVICE double track_error(const Track *track, int i, DVec3 at)
{
    return error_of(&track->cameras[track->seen_by[i]], at, track->pixels[i].pixel);
}

/* Whether two observations within the limit see the point at a wide enough angle. */
DEVICE bool has_parallax(const Track *track, DVec3 at, double limit, double most_cosine)
{
    for (int i = 1; i < track->count; i++) {
        if (!(track_error(track, i, at) < limit))
            continue;
        DVec3 ray = dvec3_unit(dvec3_sub(at, track->cameras[track->seen_by[i]].centre));
        for (int j = 0; j < i; j++)
            if (dvec3_dot(ray, dvec3_unit(dvec3_sub(at, track->cameras[track->seen_by[j]].centre))) <= most_cosine &&
                track_error(track, j, at) < limit)
                return true;
    }
    return false;
}

KERNEL(bundle_screen_points, args, point)
{
    const DeviceBundle *bundle = &args->bundle;
    if (point_prior(bundle, point))
        return;
    Track track = track_of(bundle, bundle->cameras, point);
    DVec3 at = bundle->points[point].at, place = at;
    bool is_free = point_is_free(bundle, point);
    double worst = 0, limit = args->max_error;
    for (int i = 0; i < track.count; i++)
        worst = fmax(worst, track_error(&track, i, at));
    if (is_free && worst >= limit && args->retriangulates) {
        PointRules rules = {{LOSS_CAUCHY, fmin(limit, BEHIND_ERROR) / 2}, bundle->reach, true};
        if (triangulate(&track, &rules, &place) < track_score(&track, &rules, at).cost)
            bundle->points[point].at = at = place;
    } else if (is_free) {
        limit = fmax(limit, NEARLY_WORST * worst);
    }
    bool stays = !is_free || has_parallax(&track, at, limit, args->most_cosine);
    args->limits[bundle->tracks.point_ids[point]] = stays ? limit : -1;
}

KERNEL(bundle_screen_observations, args, index)
{
    Observation seen = observation_at(&args->observations, index);
    double error = error_of(&args->bundle.cameras[seen.camera], positions_get(args->points, seen.point), seen.pixel);
    bool was_dropped =
        (args->dropped_before && args->dropped_before[index]) || (args->weights && args->weights[index] == 0);
    bool is_dropped = was_dropped || !(error < args->limits[seen.point]);
    args->dropped[index] = is_dropped;
    if (is_dropped)
        atomic_add_u32(args->dropped_count, 1);
}
