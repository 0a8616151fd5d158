#include "kernels/bundle/tracks_kernels.h"

DEVICE Observation source_observation(const TrackArgs *args, int64_t index)
{
    if (index < args->source.own.count)
        return observation_at(&args->source.own, index);
    Observation mark = observation_at(&args->source.marks, index - args->source.own.count);
    mark.point += (int32_t)args->scene.own_points;
    return mark;
}

DEVICE DVec3 source_point(const TrackArgs *args, int64_t name)
{
    if (name >= args->scene.own_points)
        return args->source.control_points[name - args->scene.own_points];
    DVec3 point = positions_get(args->source.points, name);
    return args->source.moved ? affine_point(&args->source.move, point) : point;
}

KERNEL(bundle_survey, args, index)
{
    Observation seen = source_observation(args, index);
    const View *view = &args->scene.views[seen.camera];
    double depth = dvec3_dot(view->rotation.rows[2], dvec3_sub(source_point(args, seen.point), view->centre));
    bool is_own = index < args->source.own.count, is_left_out = args->scene.forbids_behind ? depth <= 0 : depth == 0;
    if (depth <= 0)
        atomic_add_u32(is_own ? &args->counts->behind : &args->counts->marks_behind, 1);
    if (is_left_out) {
        atomic_add_u32(&args->counts->own_left_out, is_own);
    } else {
        atomic_add_u32(&args->lengths[seen.point], 1);
        atomic_min_u32(&args->ranks[seen.point], (uint32_t)seen.camera);
    }
    if (is_own && args->source.left_out)
        args->source.left_out[index] = is_left_out;
    args->keys[index] = is_left_out ? (uint32_t)args->scene.point_count : (uint32_t)seen.point;
}

/* Long tracks go first, so that a launch does not end waiting for them. */
KERNEL(bundle_key_points, args, name)
{
    uint32_t longest = (1u << TRACK_LENGTH_BITS) - 1, length = (uint32_t)min_i64(args->lengths[name], longest);
    uint32_t camera = length ? args->ranks[name] >> args->dropped_camera_bits : 0;
    args->scene.tracks.point_starts[name] = (longest - length) << args->camera_bits | camera;
    args->scene.tracks.point_names[name] = (uint32_t)name;
    if (length == 0 && name < args->scene.own_points)
        atomic_add_u32(&args->counts->unseen_points, 1);
}

KERNEL(bundle_rank_points, args, point)
{
    bool is_end = point == args->scene.point_count;
    int64_t name = is_end ? point : args->scene.tracks.point_names[point];
    args->ranks[name] = (uint32_t)point;
    args->scene.tracks.point_starts[point] = is_end ? 0 : args->lengths[name];
}

KERNEL(bundle_key_by_point, args, index)
{
    args->keys[index] = args->ranks[args->keys[index]];
    args->order[index] = (uint32_t)index;
}

KERNEL(bundle_gather, args, place)
{
    Observation seen = source_observation(args, args->order[place]);
    args->order[place] = (uint32_t)seen.camera;
    args->scene.tracks.pixels[place].pixel = seen.pixel;
}

KERNEL(bundle_start_points, args, point)
{
    PointState *state = &args->scene.points[point];
    state->at = state->work = source_point(args, args->scene.tracks.point_names[point]);
}

KERNEL(bundle_key_by_camera, args, place)
{
    args->scene.tracks.points[place] = args->scene.tracks.cameras[place];
    args->scene.tracks.places[place] = (uint32_t)place;
}

/* While `tracks.points` still holds the sorted cameras. */
KERNEL(bundle_find_cameras, args, camera)
{
    const Tracks *tracks = &args->scene.tracks;
    int64_t low = 0, high = tracks->count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (tracks->points[middle] < camera)
            low = middle + 1;
        else
            high = middle;
    }
    tracks->camera_starts[camera] = (uint32_t)low;
    if (camera < args->scene.camera_count && (low == tracks->count || tracks->points[low] != camera))
        atomic_add_u32(&args->counts->unseen_cameras, 1);
}

KERNEL(bundle_list_owners, args, point)
{
    const uint32_t *starts = args->scene.tracks.point_starts + point;
    for (uint32_t place = starts[0], end = starts[1]; place < end; place++)
        args->owners[place] = (uint32_t)point;
}

KERNEL(bundle_gather_by_camera, args, entry)
{
    const Tracks *tracks = &args->scene.tracks;
    tracks->points[entry] = args->owners[tracks->places[entry]];
}

KERNEL(bundle_copy_pixels, tracks, entry)
{
    tracks->camera_pixels[entry] = tracks->pixels[tracks->places[entry]];
}
