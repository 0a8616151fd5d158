#include "kernels/bundle/result_kernels.h"

DEVICE bool point_is_seen(const Scene *scene, int64_t point)
{
    return scene->tracks.point_starts[point + 1] > scene->tracks.point_starts[point];
}

KERNEL(bundle_sample_points, args, sample)
{
    const Scene *scene = &args->scene;
    int64_t point = sample * scene->point_count / args->count;
    args->samples[sample].at = scene->points[point].at;
    args->samples[sample].name = point_is_seen(scene, point) ? (int64_t)scene->tracks.point_names[point] : -1;
}

KERNEL(bundle_move_seen_points, args, point)
{
    PointState *state = &args->scene.points[point];
    if (point_is_seen(&args->scene, point))
        state->at = affine_point(&args->move, state->at);
}

/* -1 stands for unknown, as in COLMAP. */
DEVICE double mean_error(const Scene *scene, int64_t point)
{
    const Tracks *tracks = &scene->tracks;
    uint32_t begin = tracks->point_starts[point], end = tracks->point_starts[point + 1];
    double sum = 0;
    for (uint32_t place = begin; place < end; place++) {
        Linear linear;
        linearize_unweighted(&scene->views[tracks->cameras[place]], scene->points[point].at,
                             tracks->pixels[place].pixel, WIDE_COLUMNS, &linear);
        sum += sqrt(linear.square);
    }
    return end > begin ? sum / (end - begin) : -1;
}

KERNEL(bundle_export_points, args, point)
{
    const Scene *scene = &args->scene;
    int64_t name = scene->tracks.point_names[point];
    if (name >= scene->own_points) {
        args->control_points[name - scene->own_points] = scene->points[point].at;
        return;
    }
    positions_set(args->points, args->is_double, 3, name, scene->points[point].at);
    if (args->errors)
        args->errors[name] = mean_error(scene, point);
}

KERNEL(bundle_residuals, args, index)
{
    Observation seen = observation_at(&args->observations, index);
    Linear linear;
    linearize_unweighted(&args->views[seen.camera], positions_get(args->points, seen.point), seen.pixel, WIDE_COLUMNS,
                         &linear);
    DVec3 residual = args->left_out[index] ? dvec3(NAN, NAN, 0) : dvec3(linear.error[0], linear.error[1], 0);
    positions_set(args->residuals, args->points.is_double, 2, index, residual);
}
