/* The gauge is the choice of origin, orientation and scale, none of which changes the cost. With nothing fixed, the
 * solver's steps let it drift. So at the end one similarity, fitted to the cameras' centres and to a sample of the
 * points, moves the result back onto the input. */
#include "kernels/bundle/bundle.h"
#include "kernels/math/affine.h"

typedef struct {
    DVec3 at;
    int64_t id; /* -1 if the point has no observations */
} PointSample;

typedef struct {
    DeviceBundle bundle;
    int64_t count;
    PointSample *samples;
    Affine move;
} GaugeArgs;

KERNEL_DECLARE(bundle_sample_points, GaugeArgs);    /* each sample */
KERNEL_DECLARE(bundle_move_seen_points, GaugeArgs); /* each point */

DEVICE bool point_is_seen(const DeviceBundle *bundle, int64_t point)
{
    return bundle->tracks.point_starts[point + 1] > bundle->tracks.point_starts[point];
}

KERNEL(bundle_sample_points, args, sample)
{
    const DeviceBundle *bundle = &args->bundle;
    int64_t point = sample * bundle->point_count / args->count;
    args->samples[sample].at = bundle->points[point].at;
    args->samples[sample].id = point_is_seen(bundle, point) ? (int64_t)bundle->tracks.point_ids[point] : -1;
}

KERNEL(bundle_move_seen_points, args, point)
{
    PointState *state = &args->bundle.points[point];
    if (point_is_seen(&args->bundle, point))
        state->at = affine_point(&args->move, state->at);
}

#ifndef __CUDACC__ /* The rest runs on the host. */

#include "kernels/bundle/gauge.h"

#include <float.h>

static Match mean_match(const Match *matches, int count)
{
    Match mean = {matches[0].from, matches[0].to, 0};
    for (int i = 0; i < count; i++) {
        mean.weight += matches[i].weight;
        double share = matches[i].weight / mean.weight;
        mean.from = dvec3_add_scaled(mean.from, dvec3_sub(matches[i].from, mean.from), share);
        mean.to = dvec3_add_scaled(mean.to, dvec3_sub(matches[i].to, mean.to), share);
    }
    return mean;
}

Similarity similarity_fit(const Match *matches, int count)
{
    Match mean = mean_match(matches, count);
    DVec3 covariance[3] = {0};
    double from_spread = 0, to_spread = 0;
    for (int i = 0; i < count; i++) {
        DVec3 from = dvec3_sub(matches[i].from, mean.from), to = dvec3_sub(matches[i].to, mean.to);
        for (int axis = 0; axis < 3; axis++)
            covariance[axis] = dvec3_add_scaled(covariance[axis], from, matches[i].weight * dvec3_at(to, axis));
        from_spread += matches[i].weight * dvec3_dot(from, from);
        to_spread += matches[i].weight * dvec3_dot(to, to);
    }
    Similarity fit = {rotation_from_angle_axis(dvec3(0, 0, 0)), 1};
    double size = sqrt(from_spread * to_spread);
    if (size > 0) {
        NearestRotation nearest = rotation_nearest(covariance, size);
        fit = (Similarity){nearest.rotation, nearest.agreement / from_spread, .determined = nearest.determined};
    }
    fit.shift = dvec3_add_scaled(mean.to, rotate(&fit.rotation, mean.from), -fit.scale);
    return fit;
}

Affine similarity_affine(const Similarity *similarity)
{
    const Rotation *rotation = &similarity->rotation;
    double scale = similarity->scale;
    return affine_from_columns(rotate(rotation, dvec3(scale, 0, 0)), rotate(rotation, dvec3(0, scale, 0)),
                               rotate(rotation, dvec3(0, 0, scale)), similarity->shift);
}

void similarity_move_camera(const Similarity *similarity, Camera *camera)
{
    Affine move = similarity_affine(similarity);
    camera->centre = affine_point(&move, camera->centre);
    camera->rotation = rotation_in_turned_world(&camera->rotation, &similarity->rotation);
}

enum { MOST_SAMPLES = 1024 };

/* What moved by more than this share of its distance was misplaced, and says little about the frame. */
#define MOST_MOTION 0.5

/* Cameras that stand closer together than this share of the points' distance say little about the scale. */
#define LEAST_BASELINE 0.3

typedef struct {
    Camera *cameras;
    uint32_t *camera_starts;
    Match *matches; /* from adjusted to given: the cameras, then the points */
    int seen_cameras, seen_points;
} GaugeFit;

static bool is_seen(const GaugeFit *fit, int camera)
{
    return fit->camera_starts[camera + 1] > fit->camera_starts[camera];
}

static Status match_cameras(Compute *compute, const DeviceBundle *bundle, const Camera *given, GaugeFit *fit)
{
    int count = bundle->camera_count;
    TRY(ARENA_NEW(&compute->arena, count, &fit->cameras));
    TRY(ARENA_NEW(&compute->arena, count + 1, &fit->camera_starts));
    TRY(compute_download(compute, fit->cameras, bundle->cameras, count * sizeof(Camera)));
    TRY(compute_download(compute, fit->camera_starts, bundle->tracks.camera_starts, (count + 1) * sizeof(uint32_t)));
    for (int camera = 0; camera < count; camera++)
        if (is_seen(fit, camera))
            fit->matches[fit->seen_cameras++] = (Match){fit->cameras[camera].centre, given[camera].centre};
    return STATUS_OK;
}

static Status match_points(Compute *compute, const DeviceBundle *bundle, const Array *given, GaugeFit *fit)
{
    GaugeArgs args = {*bundle, min_i64(bundle->point_count, MOST_SAMPLES)};
    PointSample *samples;
    TRY(ARENA_NEW(&compute->arena, args.count, &samples));
    int64_t mark = compute_mark(compute);
    TRY(DEVICE_NEW(compute, "point samples", args.count, &args.samples));
    LAUNCH(compute, bundle_sample_points, args.count, &args);
    TRY(compute_download(compute, samples, args.samples, args.count * sizeof *samples));
    compute_free_since(compute, mark);
    for (const PointSample *sample = samples; sample < samples + args.count; sample++) {
        int64_t x = 3 * sample->id;
        if (sample->id >= 0)
            fit->matches[fit->seen_cameras + fit->seen_points++] =
                (Match){sample->at, dvec3(array_get(given, x), array_get(given, x + 1), array_get(given, x + 2))};
    }
    return STATUS_OK;
}

/* The geometric mean, which a few points near infinity do not sway. */
static double typical_distance(const Match *matches, int count, DVec3 middle)
{
    double logs = 0;
    for (int i = 0; i < count; i++)
        logs += log(fmax(dvec3_length(dvec3_sub(matches[i].to, middle)), DBL_MIN));
    return exp(logs / count);
}

/* Weighs a match by 1 / distance² from the middle, so that the cameras and the points each weigh about 1 in all.
 * It uses the adjusted distance, since weights that followed the input's noise would bias the scale. */
static void weigh_set(Match *matches, int count, DVec3 middle, double least_distance)
{
    for (Match *match = matches; match < matches + count; match++) {
        double distance = fmax(dvec3_length(dvec3_sub(match->from, middle)), least_distance);
        double nearer = fmin(distance, fmax(dvec3_length(dvec3_sub(match->to, middle)), least_distance));
        double excess = fmax(1, dvec3_length(dvec3_sub(match->from, match->to)) / (MOST_MOTION * nearer));
        match->weight = pow(excess, -4) / (distance * distance * count);
    }
}

static void weigh_matches(GaugeFit *fit)
{
    Match *cameras = fit->matches, *points = cameras + fit->seen_cameras;
    DVec3 middle = dvec3(0, 0, 0);
    for (int i = 0; i < fit->seen_cameras; i++)
        middle = dvec3_add_scaled(middle, cameras[i].to, 1. / fit->seen_cameras);
    double depth = typical_distance(points, fit->seen_points, middle);
    weigh_set(points, fit->seen_points, middle, depth);
    weigh_set(cameras, fit->seen_cameras, middle,
              fmax(typical_distance(cameras, fit->seen_cameras, middle), LEAST_BASELINE * depth));
}

Status gauge_restore(Compute *compute, const DeviceBundle *bundle, const Camera *given_cameras,
                     const Array *given_points)
{
    GaugeFit fit = {0};
    TRY(ARENA_NEW(&compute->arena, bundle->camera_count + MOST_SAMPLES, &fit.matches));
    TRY(match_cameras(compute, bundle, given_cameras, &fit));
    TRY(match_points(compute, bundle, given_points, &fit));
    weigh_matches(&fit);
    Similarity back = similarity_fit(fit.matches, fit.seen_cameras + fit.seen_points);
    if (!back.determined || !(back.scale > 0))
        return STATUS_OK;
    for (int camera = 0; camera < bundle->camera_count; camera++)
        if (is_seen(&fit, camera))
            similarity_move_camera(&back, &fit.cameras[camera]);
    LAUNCH(compute, bundle_move_seen_points, bundle->point_count,
           &(GaugeArgs){*bundle, .move = similarity_affine(&back)});
    return compute_upload(compute, bundle->cameras, fit.cameras, bundle->camera_count * sizeof(Camera));
}

#endif
