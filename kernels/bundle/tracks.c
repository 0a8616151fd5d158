#include "kernels/bundle/tracks.h"

TrackBytes tracks_bytes(const Scene *scene, int64_t observation_count)
{
    size_t index = sizeof(uint32_t), count = observation_count, points = scene->point_count + 1;
    size_t lasting = (2 * points + scene->camera_count + 1) * index + sizeof(TrackCounts);
    size_t sorted = count * (index + sizeof(StoredPixel));
    size_t ranking = (2 * points + count) * index + compute_sort_bytes(sizeof(uint32_t), scene->point_count);
    size_t sorting = 2 * count * index + compute_sort_bytes(sizeof(uint32_t), observation_count);
    TrackBytes bytes = {.kept = lasting + sorted + 2 * count * index + points * sizeof(PointState)};
    bytes.by_point = lasting + max_size(max_size(ranking + count * index, sorting), sorted);
    bytes.by_camera = max_size(lasting + sorted + sorting, bytes.kept + count * index);
    return bytes;
}

/* Numbers the points anew, and leaves each observation's new point as its key. */
static Status rank_points(Compute *compute, TrackArgs *args, int64_t given)
{
    Tracks *tracks = &args->scene.tracks;
    int64_t points = args->scene.point_count;
    TRY(DEVICE_NEW(compute, "track lengths", points, &args->lengths));
    TRY(DEVICE_NEW(compute, "point ranks", points + 1, &args->ranks));
    compute_fill(compute, args->lengths, 0, points * sizeof(uint32_t));
    compute_fill(compute, args->ranks, 0xff, points * sizeof(uint32_t));
    LAUNCH(compute, bundle_survey, given, args);

    int bits = bits_to_hold(args->scene.camera_count - 1);
    args->camera_bits = min_i(bits, 24 - TRACK_LENGTH_BITS);
    args->dropped_camera_bits = bits - args->camera_bits;
    LAUNCH(compute, bundle_key_points, points, args);
    TRY(COMPUTE_SORT(compute, &tracks->point_starts, &tracks->point_names, points,
                     args->camera_bits + TRACK_LENGTH_BITS));
    LAUNCH(compute, bundle_rank_points, points + 1, args);
    TRY(compute_scan(compute, tracks->point_starts, tracks->point_starts, points + 1));
    LAUNCH(compute, bundle_key_by_point, given, args);
    compute_free(compute, args->lengths);
    compute_free(compute, args->ranks);
    return STATUS_OK;
}

Status tracks_sort_by_point(Compute *compute, TrackArgs *args)
{
    Tracks *tracks = &args->scene.tracks;
    int64_t given = args->source.own.count + args->source.marks.count, points = args->scene.point_count;
    TRY(DEVICE_NEW(compute, "track counts", 1, &args->counts));
    compute_fill(compute, args->counts, 0, sizeof *args->counts);
    TRY(DEVICE_NEW(compute, "track starts", points + 1, &tracks->point_starts));
    TRY(DEVICE_NEW(compute, "point names", points, &tracks->point_names));
    TRY(DEVICE_NEW(compute, "observation keys", given, &args->keys));
    TRY(DEVICE_NEW(compute, "cameras by point", given, &args->order));
    TRY(rank_points(compute, args, given));
    TRY(compute_progress(compute, 0));

    TRY(COMPUTE_SORT(compute, &args->keys, &args->order, given, bits_to_hold(points)));
    compute_free(compute, args->keys);
    TRY(DEVICE_NEW(compute, "pixels by point", given, &tracks->pixels));
    LAUNCH(compute, bundle_gather, given, args);
    tracks->cameras = args->order;
    uint32_t counted;
    TRY(compute_download(compute, &counted, tracks->point_starts + points, sizeof counted));
    tracks->count = counted;
    return compute_progress(compute, 0);
}

Status tracks_sort_by_camera(Compute *compute, TrackArgs *args, TrackCounts *counts)
{
    Scene *scene = &args->scene;
    Tracks *tracks = &scene->tracks;
    TRY(DEVICE_NEW(compute, "camera starts", scene->camera_count + 1, &tracks->camera_starts));
    TRY(DEVICE_NEW(compute, "points by camera", tracks->count, &tracks->points));
    TRY(DEVICE_NEW(compute, "places by camera", tracks->count, &tracks->places));
    LAUNCH(compute, bundle_key_by_camera, tracks->count, args);
    TRY(COMPUTE_SORT(compute, &tracks->points, &tracks->places, tracks->count, bits_to_hold(scene->camera_count - 1)));
    LAUNCH(compute, bundle_find_cameras, scene->camera_count + 1, args);

    TRY(DEVICE_NEW(compute, "points by place", tracks->count, &args->owners));
    LAUNCH(compute, bundle_list_owners, scene->point_count, args);
    LAUNCH(compute, bundle_gather_by_camera, tracks->count, args);
    compute_free(compute, args->owners);
    TRY(DEVICE_NEW(compute, "points", scene->point_count, &scene->points));
    LAUNCH(compute, bundle_start_points, scene->point_count, args);
    TRY(compute_download(compute, counts, args->counts, sizeof *counts));
    compute_free(compute, args->counts);
    return STATUS_OK;
}

void tracks_free(Compute *compute, const Scene *scene)
{
    const Tracks *tracks = &scene->tracks;
    const void *all[] = {tracks->point_names,   tracks->point_starts, tracks->cameras, tracks->pixels,
                         tracks->camera_starts, tracks->points,       tracks->places,  scene->points};
    for (int i = 0; i < COUNT_OF(all); i++)
        compute_free(compute, all[i]);
}
