#include "kernels/bundle/frame.h"

#include "kernels/bundle/result_kernels.h"
#include "kernels/bundle/similarity.h"

#include <float.h>

enum { MOST_SAMPLES = 1024 };

/* What moved by more than this share of its distance was misplaced, and says little about the frame. */
#define MOST_MOTION 0.5

/* Cameras that stand closer together than this share of the points' distance say little about the scale. */
#define LEAST_BASELINE 0.3

typedef struct {
    View *views;
    uint32_t *camera_starts;
    Match *matches; /* from adjusted to given: the cameras, then the points */
    int cameras, points;
} Fit;

static bool is_seen(const Fit *fit, int camera)
{
    return fit->camera_starts[camera + 1] > fit->camera_starts[camera];
}

static Status match_cameras(Compute *compute, const Scene *scene, const View *given, Fit *fit)
{
    int count = scene->camera_count;
    TRY(ARENA_NEW(&compute->arena, count, &fit->views));
    TRY(ARENA_NEW(&compute->arena, count + 1, &fit->camera_starts));
    TRY(compute_download(compute, fit->views, scene->views, count * sizeof(View)));
    TRY(compute_download(compute, fit->camera_starts, scene->tracks.camera_starts, (count + 1) * sizeof(uint32_t)));
    for (int camera = 0; camera < count; camera++)
        if (is_seen(fit, camera))
            fit->matches[fit->cameras++] = (Match){fit->views[camera].centre, given[camera].centre};
    return STATUS_OK;
}

static Status match_points(Compute *compute, const Scene *scene, const Array *given, Fit *fit)
{
    SamplePointsArgs args = {*scene, min_i64(scene->point_count, MOST_SAMPLES)};
    PointSample *samples;
    TRY(ARENA_NEW(&compute->arena, args.count, &samples));
    int64_t mark = compute_mark(compute);
    TRY(DEVICE_NEW(compute, "point samples", args.count, &args.samples));
    LAUNCH(compute, bundle_sample_points, args.count, &args);
    TRY(compute_download(compute, samples, args.samples, args.count * sizeof *samples));
    compute_free_since(compute, mark);
    for (const PointSample *sample = samples; sample < samples + args.count; sample++) {
        int64_t x = 3 * sample->name;
        if (sample->name >= 0)
            fit->matches[fit->cameras + fit->points++] =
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

/* Motion counts relative to the distance from the middle, and the set as a whole weighs about 1. It is the
 * adjusted distance, since weights that followed the input's noise would bias the scale. */
static void weigh_set(Match *matches, int count, DVec3 middle, double least_distance)
{
    for (Match *match = matches; match < matches + count; match++) {
        double distance = fmax(dvec3_length(dvec3_sub(match->from, middle)), least_distance);
        double nearer = fmin(distance, fmax(dvec3_length(dvec3_sub(match->to, middle)), least_distance));
        double excess = fmax(1, dvec3_length(dvec3_sub(match->from, match->to)) / (MOST_MOTION * nearer));
        match->weight = pow(excess, -4) / (distance * distance * count);
    }
}

static void weigh_matches(Fit *fit)
{
    Match *cameras = fit->matches, *points = cameras + fit->cameras;
    DVec3 middle = dvec3(0, 0, 0);
    for (int i = 0; i < fit->cameras; i++)
        middle = dvec3_add_scaled(middle, cameras[i].to, 1. / fit->cameras);
    double depth = typical_distance(points, fit->points, middle);
    weigh_set(points, fit->points, middle, depth);
    weigh_set(cameras, fit->cameras, middle,
              fmax(typical_distance(cameras, fit->cameras, middle), LEAST_BASELINE * depth));
}

Status frame_restore(Compute *compute, const Scene *scene, const View *given_views, const Array *given_points)
{
    Fit fit = {0};
    TRY(ARENA_NEW(&compute->arena, scene->camera_count + MOST_SAMPLES, &fit.matches));
    TRY(match_cameras(compute, scene, given_views, &fit));
    TRY(match_points(compute, scene, given_points, &fit));
    weigh_matches(&fit);
    Similarity back = similarity_fit(fit.matches, fit.cameras + fit.points);
    if (!back.determined || !(back.scale > 0))
        return STATUS_OK;
    for (int camera = 0; camera < scene->camera_count; camera++)
        if (is_seen(&fit, camera))
            similarity_move_view(&back, &fit.views[camera]);
    LAUNCH(compute, bundle_move_seen_points, scene->point_count, &(MovePointsArgs){*scene, similarity_affine(&back)});
    return compute_upload(compute, scene->views, fit.views, scene->camera_count * sizeof(View));
}
