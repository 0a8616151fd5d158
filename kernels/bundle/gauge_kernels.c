/* The gauge is the choice of origin, orientation and scale, none of which changes the cost. With nothing fixed, the
 * solver's steps let it drift. So at the end one similarity moves the result back onto the input's cameras: their
 * centres get the same middle and the same spread, and the rotation fits their centres and their orientations alike.
 * covariance_kernels.c has the same rule in linear form. */
#include "kernels/bundle/bundle.h"
#include "kernels/math/affine.h"

typedef struct {
    DeviceBundle bundle;
    Affine move;
} GaugeArgs;

KERNEL_DECLARE(bundle_move_seen_points, GaugeArgs); /* each point */

KERNEL(bundle_move_seen_points, args, point)
{
    PointState *state = &args->bundle.points[point];
    if (track_of(&args->bundle, NULL, point).count > 0)
        state->at = affine_point(&args->move, state->at);
}

#ifndef __CUDACC__ /* The rest runs on the host. */

#include "kernels/bundle/gauge.h"

Match mean_match(const Match *matches, int count)
{
    Match mean = {matches[0].from, matches[0].to, 0};
    for (int i = 0; i < count; i++) {
        mean.weight += matches[i].weight;
        double share = mean.weight > 0 ? matches[i].weight / mean.weight : 0;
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

void similarity_move_camera(const Similarity *similarity, Camera *camera, Mount *mount)
{
    if (mount)
        mount->offset = dvec3_scale(mount->offset, similarity->scale);
    Affine move = similarity_affine(similarity);
    camera->centre = affine_point(&move, camera->centre);
    camera->rotation = rotation_in_turned_world(&camera->rotation, &similarity->rotation);
}

Status cameras_download(Compute *compute, Arena *arena, const DeviceBundle *bundle, HostCameras *host)
{
    int count = bundle->camera_count;
    uint32_t *starts;
    *host = (HostCameras){count};
    TRY(ARENA_NEW(arena, count, &host->cameras));
    TRY(ARENA_NEW(arena, count, &host->seen));
    TRY(ARENA_NEW(arena, count + 1, &starts));
    TRY(compute_download(compute, host->cameras, bundle->cameras, count * sizeof(Camera)));
    TRY(compute_download(compute, starts, bundle->tracks.camera_starts, (count + 1) * sizeof *starts));
    for (int camera = 0; camera < count; camera++)
        host->seen[camera] = starts[camera + 1] > starts[camera];
    if (!bundle->mounts)
        return STATUS_OK;
    bool *frames_seen; /* a camera without observations still moves with its frame */
    TRY(ARENA_ZEROED(arena, bundle->block_count, &frames_seen));
    TRY(ARENA_NEW(arena, count, &host->mounts));
    TRY(compute_download(compute, host->mounts, bundle->mounts, count * sizeof(Mount)));
    for (int pass = 0; pass < 2; pass++)
        for (int camera = 0; camera < count; camera++)
            if (host->mounts[camera].frame >= 0)
                host->seen[camera] = frames_seen[host->mounts[camera].frame] |= host->seen[camera];
    return STATUS_OK;
}

bool rigs_hold_scale(const HostCameras *host)
{
    for (int camera = 0; host->mounts && camera < host->count; camera++) {
        const Mount *mount = &host->mounts[camera];
        if (host->seen[camera] && mount->frame >= 0 && mount->sensor < 0 && dvec3_length(mount->offset) > 0)
            return true;
    }
    return false;
}

/* A camera that moved by more than this share of the cameras' spread was misplaced, and says little about the gauge. */
#define MOST_MOTION 1.0

static Status match_cameras(Arena *arena, const HostCameras *host, const Camera *given, Match **matched)
{
    Match *matches;
    TRY(ARENA_NEW(arena, host->count, &matches));
    for (int i = 0; i < host->count; i++)
        matches[i] = (Match){host->cameras[i].centre, given[i].centre, host->seen[i]};
    Match mean = mean_match(matches, host->count);
    double spread = 0;
    for (int i = 0; i < host->count; i++)
        spread += matches[i].weight * pow(dvec3_length(dvec3_sub(matches[i].from, mean.from)), 2) / mean.weight;
    for (int i = 0; i < host->count && spread > 0; i++)
        matches[i].weight *=
            pow(fmax(1, dvec3_length(dvec3_sub(matches[i].from, matches[i].to)) / (MOST_MOTION * sqrt(spread))), -4);
    *matched = matches;
    return STATUS_OK;
}

/* Centres that lie within rounding of each other, or that had to move by more than their spread, give no scale. */
static Similarity fit_cameras(const HostCameras *host, const Camera *given, const Match *matches, double reach)
{
    Match mean = mean_match(matches, host->count);
    double from_spread = 0, to_spread = 0, seen = 0;
    for (int i = 0; i < host->count; i++) {
        from_spread += matches[i].weight * pow(dvec3_length(dvec3_sub(matches[i].from, mean.from)), 2);
        to_spread += matches[i].weight * pow(dvec3_length(dvec3_sub(matches[i].to, mean.to)), 2);
        seen += host->seen[i];
    }
    bool are_apart = isfinite(reach) && from_spread * to_spread > 0 && mean.weight > seen / 2;
    DVec3 agreement[3] = {0};
    for (int i = 0; i < host->count; i++) {
        Rotation back = rotation_inverse(&given[i].rotation),
                 turn = rotation_product(&back, &host->cameras[i].rotation);
        DVec3 from = dvec3_sub(matches[i].from, mean.from), to = dvec3_sub(matches[i].to, mean.to);
        double share = are_apart ? matches[i].weight / sqrt(from_spread * to_spread) : 0;
        for (int axis = 0; axis < 3; axis++) {
            agreement[axis] = dvec3_add_scaled(agreement[axis], from, share * dvec3_at(to, axis));
            agreement[axis] = dvec3_add_scaled(agreement[axis], turn.rows[axis], matches[i].weight / (2 * mean.weight));
        }
    }
    Similarity fit = {rotation_nearest(agreement, 3).rotation,
                      are_apart && !rigs_hold_scale(host) ? sqrt(to_spread / from_spread) : 1};
    fit.shift = dvec3_add_scaled(mean.to, rotate(&fit.rotation, mean.from), -fit.scale);
    return fit;
}

Status gauge_restore(Compute *compute, const DeviceBundle *bundle, const Camera *given, HostCameras *host)
{
    Match *matches;
    TRY(match_cameras(&compute->arena, host, given, &matches));
    Similarity back = fit_cameras(host, given, matches, bundle->reach);
    if (!dvec3_is_finite(back.shift))
        return STATUS_OK;
    for (int camera = 0; camera < host->count; camera++)
        if (host->seen[camera])
            similarity_move_camera(&back, &host->cameras[camera], host->mounts ? &host->mounts[camera] : NULL);
    LAUNCH(compute, bundle_move_seen_points, bundle->point_count, &(GaugeArgs){*bundle, similarity_affine(&back)});
    if (host->mounts)
        TRY(compute_upload(compute, bundle->mounts, host->mounts, host->count * sizeof(Mount)));
    return compute_upload(compute, bundle->cameras, host->cameras, host->count * sizeof(Camera));
}

#endif
