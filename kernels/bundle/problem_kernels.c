/* Uploads a problem, sorts its observations into the tracks of bundle.h, and exports the result.
 *
 * Three stable sorts build the tracks: the points by track length and lowest camera, the observations by the points'
 * new numbers, and those by camera. Every later sum thus runs over a contiguous range, in a fixed order. */
#include "kernels/bundle/problem.h"
#include "kernels/bundle/schur.h"

enum { TRACK_LENGTH_BITS = 7 };

KERNEL_DECLARE(bundle_count_tracks, TrackArgs); /* each observation */
KERNEL_DECLARE(bundle_key_points, TrackArgs);   /* each point */
KERNEL_DECLARE(bundle_rank_points, TrackArgs);  /* each point, and one more */
KERNEL_DECLARE(bundle_key_by_point, TrackArgs); /* each observation */
KERNEL_DECLARE(bundle_gather, TrackArgs);       /* each observation; the cameras overwrite `order` */

KERNEL_DECLARE(bundle_start_points, TrackArgs);     /* each point */
KERNEL_DECLARE(bundle_key_by_camera, TrackArgs);    /* each observation */
KERNEL_DECLARE(bundle_find_cameras, TrackArgs);     /* each camera, and one more */
KERNEL_DECLARE(bundle_list_owners, TrackArgs);      /* each point */
KERNEL_DECLARE(bundle_gather_by_camera, TrackArgs); /* each observation */

DEVICE Observation source_observation(const TrackArgs *args, int64_t index)
{
    if (index < args->source.ties.count)
        return observation_at(&args->source.ties, index);
    Observation mark = observation_at(&args->source.marks, index - args->source.ties.count);
    mark.point += (int32_t)args->bundle.tie_point_count;
    return mark;
}

DEVICE DVec3 source_point(const TrackArgs *args, int64_t id)
{
    if (id >= args->bundle.tie_point_count)
        return args->source.control_points[id - args->bundle.tie_point_count];
    DVec3 point = positions_get(args->source.points, id);
    return args->source.moved ? affine_point(&args->source.move, point) : point;
}

/* Finds each track's length and lowest camera. An observation that is left out gets a key past the last point. */
KERNEL(bundle_count_tracks, args, index)
{
    Observation seen = source_observation(args, index);
    const TrackSource *source = &args->source;
    const Camera *camera = &args->bundle.cameras[seen.camera];
    DVec3 point = source_point(args, seen.point), away = dvec3_sub(point, camera->centre);
    double depth = camera_depth(camera, point), reach = args->bundle.reach;
    bool is_tie = index < source->ties.count, is_hidden = args->bundle.forbids_behind ? depth <= 0 : depth == 0;
    bool is_dropped =
        is_tie && ((source->dropped && source->dropped[index]) || (source->weights && source->weights[index] == 0));
    bool is_left_out = is_dropped || (is_hidden && !source->keeps_behind);
    if (!is_dropped && depth <= 0) {
        atomic_add_u32(is_tie ? &args->counts->behind : &args->counts->marks_behind, 1);
        atomic_add_u32(&args->counts->left_out, is_tie && is_hidden);
    }
    if (!is_dropped && (depth <= 0 || dvec3_dot(away, away) > reach * reach))
        atomic_add_u32(&args->counts->misplaced, 1);
    if (!is_left_out) {
        atomic_add_u32(&args->lengths[seen.point], 1);
        atomic_min_u32(&args->ranks[seen.point], (uint32_t)seen.camera);
    }
    if (is_tie && source->left_out)
        source->left_out[index] = is_hidden;
    args->keys[index] = is_left_out ? (uint32_t)args->bundle.point_count : (uint32_t)seen.point;
}

/* Long tracks go first, so that a launch does not end waiting for them. */
KERNEL(bundle_key_points, args, id)
{
    uint32_t longest = (1u << TRACK_LENGTH_BITS) - 1, length = (uint32_t)min_i64(args->lengths[id], longest);
    uint32_t camera = length ? args->ranks[id] >> args->dropped_camera_bits : 0;
    args->bundle.tracks.point_starts[id] = (longest - length) << args->camera_bits | camera;
    args->bundle.tracks.point_ids[id] = (uint32_t)id;
    if (length == 0 && id < args->bundle.tie_point_count)
        atomic_add_u32(&args->counts->unseen_points, 1);
    bool is_fixed = id < args->bundle.tie_point_count && args->bundle.fixed_points && args->bundle.fixed_points[id];
    if (is_fixed || (length < 2 && id < args->bundle.tie_point_count))
        atomic_add_u32(&args->counts->idle_coordinates, is_fixed ? 3 : 3 - 2 * length);
}

KERNEL(bundle_rank_points, args, point)
{
    bool is_end = point == args->bundle.point_count;
    int64_t id = is_end ? point : args->bundle.tracks.point_ids[point];
    args->ranks[id] = (uint32_t)point;
    args->bundle.tracks.point_starts[point] = is_end ? 0 : args->lengths[id];
}

KERNEL(bundle_key_by_point, args, index)
{
    args->keys[index] = args->ranks[args->keys[index]];
    args->order[index] = (uint32_t)index;
}

KERNEL(bundle_gather, args, observation)
{
    uint32_t index = args->order[observation];
    Observation seen = source_observation(args, index);
    if (args->source.weights)
        args->bundle.tracks.weights[observation] = index < args->source.ties.count ? args->source.weights[index] : 1;
    args->order[observation] = (uint32_t)seen.camera;
    args->bundle.tracks.pixels[observation].pixel = seen.pixel;
}

KERNEL(bundle_start_points, args, point)
{
    PointState *state = &args->bundle.points[point];
    state->at = state->work = source_point(args, args->bundle.tracks.point_ids[point]);
}

KERNEL(bundle_key_by_camera, args, observation)
{
    args->bundle.tracks.points[observation] = args->bundle.tracks.cameras[observation];
    args->bundle.tracks.observations[observation] = (uint32_t)observation;
}

/* `tracks.points` holds the sorted camera keys until bundle_gather_by_camera overwrites them. */
KERNEL(bundle_find_cameras, args, camera)
{
    const Tracks *tracks = &args->bundle.tracks;
    int64_t low = 0, high = tracks->count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (tracks->points[middle] < camera)
            low = middle + 1;
        else
            high = middle;
    }
    tracks->camera_starts[camera] = (uint32_t)low;
    if (camera < args->bundle.camera_count && (low == tracks->count || tracks->points[low] != camera))
        atomic_add_u32(&args->counts->unseen_cameras, 1);
}

KERNEL(bundle_list_owners, args, point)
{
    const uint32_t *starts = args->bundle.tracks.point_starts + point;
    for (uint32_t observation = starts[0], end = starts[1]; observation < end; observation++)
        args->owners[observation] = (uint32_t)point;
}

KERNEL(bundle_gather_by_camera, args, entry)
{
    const Tracks *tracks = &args->bundle.tracks;
    tracks->points[entry] = args->owners[tracks->observations[entry]];
}

/* -1 stands for unknown, as in COLMAP. */
DEVICE double mean_error(const DeviceBundle *bundle, int64_t point)
{
    const Tracks *tracks = &bundle->tracks;
    uint32_t begin = tracks->point_starts[point], end = tracks->point_starts[point + 1];
    double sum = 0;
    for (uint32_t observation = begin; observation < end; observation++) {
        Linearization linear;
        linearize(&bundle->cameras[tracks->cameras[observation]], bundle->points[point].at,
                  tracks->pixels[observation].pixel, 1, WIDE_COLUMNS, &linear);
        sum += sqrt(linear.square);
    }
    return end > begin ? sum / (end - begin) : -1;
}

KERNEL(bundle_export_points, args, point)
{
    const DeviceBundle *bundle = &args->bundle;
    int64_t id = bundle->tracks.point_ids[point];
    if (id >= bundle->tie_point_count)
        return;
    positions_set(args->points, args->is_double, 3, id, bundle->points[point].at);
    if (args->errors)
        args->errors[id] = mean_error(bundle, point);
}

KERNEL(bundle_residuals, args, index)
{
    Observation seen = observation_at(&args->observations, index);
    Linearization linear;
    linearize(&args->cameras[seen.camera], positions_get(args->points, seen.point), seen.pixel, 1, WIDE_COLUMNS,
              &linear);
    DVec3 residual = args->left_out[index] ? dvec3(NAN, NAN, 0) : dvec3(linear.error[0], linear.error[1], 0);
    positions_set(args->residuals, args->points.is_double, 2, index, residual);
}

#ifndef __CUDACC__ /* The rest runs on the host. */

/* A point may be this many times as far from its first camera as the cameras' box is long. */
#define MOST_REMOTENESS 4e3

static double reach_of(const Problem *problem)
{
    DBox box = dbox_empty();
    for (const Camera *camera = problem->cameras; camera < problem->cameras + problem->camera_count; camera++)
        if (camera->lens.terms[TERM_FOCAL] != 0 || camera->lens.family == FAMILY_SPHERE)
            box = dbox_with(box, camera->centre);
    DVec3 size = dbox_size(box);
    double longest = fmax(size.x, fmax(size.y, size.z));
    /* Cameras in one place, but for rounding, give no scale. */
    return longest > 1e-12 * (1 + dvec3_length(dbox_centre(box))) ? MOST_REMOTENESS * longest : INFINITY;
}

static int columns_of(const Problem *problem)
{
    uint32_t used = 0;
    for (int block = 0; block < problem_block_count(problem); block++)
        used |= problem->free_columns[block];
    if (used >> MEDIUM_COLUMNS)
        return WIDE_COLUMNS;
    return used >> NARROW_COLUMNS || problem->has_general_lens || problem->mounts ? MEDIUM_COLUMNS : NARROW_COLUMNS;
}

DeviceBundle problem_device_bundle(const Tuning *tuning, const Problem *problem)
{
    int64_t cameras = problem->camera_count;
    int64_t wanted = divide_up(tuning->camera_groups, cameras);
    return (DeviceBundle){
        .camera_count = problem->camera_count,
        .block_count = problem_block_count(problem),
        .columns = columns_of(problem),
        .splits = (int)min_i64(wanted, divide_up(problem->observation_count, cameras * 2 * SUM_THREADS)),
        .point_count = problem->point_count + problem->control_count,
        .tie_point_count = problem->point_count,
        .loss = problem->loss,
        .forbids_behind = problem->forbids_behind,
        .jacobians_need_pixels = problem->has_nvm_lens,
        .reach = reach_of(problem),
        .first_mount_block = problem->camera_count + problem->frame_count,
        .first_lens_block = problem->camera_count + problem->frame_count + problem->mount_count,
        .shift_block = problem->has_shift ? problem_block_count(problem) - 1 : -1,
        .lever_arm = problem->lever_arm,
        .prior_scale = 1,
        .tie_points_fixed = problem->points_fixed,
    };
}

typedef struct {
    const char *name;
    const void *host; /* NULL if the problem has none */
    size_t bytes;
    void *device_pointer;
} Upload;

typedef struct {
    Upload of[15];
} Uploads;

static Uploads list_uploads(const Problem *problem, DeviceBundle *bundle, TrackSource *source)
{
    size_t cameras = problem->camera_count, shared = problem_block_count(problem) - cameras, index = sizeof(int32_t);
    size_t users = shared ? problem->user_starts[shared] : 0;
    size_t control = problem->control_count, marks = problem->marks.count;
    return (Uploads){{
        {"cameras", problem->cameras, cameras * sizeof(Camera), &bundle->cameras},
        {"free columns", problem->free_columns, (cameras + shared) * index, &bundle->free_columns},
        {"lens blocks", problem->lens_blocks, cameras * index, &bundle->lens_blocks},
        {"user starts", shared ? problem->user_starts : NULL, (shared + 1) * index, &bundle->user_starts},
        {"users", shared ? problem->users : NULL, users * index, &bundle->users},
        {"mounts", problem->mounts, cameras * sizeof(Mount), &bundle->mounts},
        {"shift", problem->priors ? &problem->shift : NULL, sizeof(DVec3), &bundle->shift},
        {"fixed points", problem->fixed_points, problem->point_count, &bundle->fixed_points},
        {"control", problem->control, control * sizeof(Prior), &bundle->control},
        {"priors", problem->priors, problem->prior_count * sizeof(Prior), &bundle->priors},
        {"first priors", problem->first_priors, cameras * index, &bundle->first_priors},
        {"control points", problem->control_points, control * sizeof(DVec3), &source->control_points},
        {"marked pixels", problem->marks.pixels.data, marks * sizeof(Pixel), &source->marks.pixels.data},
        {"marked cameras", problem->marks.cameras, marks * index, &source->marks.cameras},
        {"marked points", problem->marks.points, marks * index, &source->marks.points},
    }};
}

size_t problem_bytes(const Problem *problem)
{
    Uploads uploads = list_uploads(problem, &(DeviceBundle){0}, &(TrackSource){0});
    size_t bytes = 0;
    for (int i = 0; i < COUNT_OF(uploads.of); i++)
        bytes += uploads.of[i].host ? uploads.of[i].bytes : 0;
    return bytes;
}

Status problem_upload(Compute *compute, const Problem *problem, DeviceBundle *bundle, TrackSource *source)
{
    source->marks = problem->marks;
    Uploads uploads = list_uploads(problem, bundle, source);
    for (const Upload *upload = uploads.of; upload < uploads.of + COUNT_OF(uploads.of); upload++)
        if (upload->host)
            TRY(compute_upload_new(compute, upload->name, upload->host, upload->bytes, upload->device_pointer));
    return STATUS_OK;
}

TrackBytes tracks_bytes(const DeviceBundle *bundle, const Problem *problem)
{
    int64_t observation_count = problem->observation_count + problem->marks.count;
    size_t index = sizeof(uint32_t), count = observation_count, points = bundle->point_count + 1;
    size_t lasting = (2 * points + bundle->camera_count + 1) * index + sizeof(TrackCounts);
    size_t sorted = count * (index + sizeof(StoredPixel) + (problem->has_weights ? sizeof(double) : 0));
    size_t ranking = (2 * points + count) * index + compute_sort_bytes(sizeof(uint32_t), bundle->point_count);
    size_t sorting = 2 * count * index + compute_sort_bytes(sizeof(uint32_t), observation_count);
    TrackBytes bytes = {.kept = lasting + sorted + 2 * count * index + points * sizeof(PointState)};
    bytes.by_point = lasting + max_size(max_size(ranking + count * index, sorting), sorted);
    bytes.by_camera = max_size(lasting + sorted + sorting, bytes.kept + count * index);
    return bytes;
}

/* Renumbers the points, and leaves each observation's new point as its key. */
static Status rank_points(Compute *compute, TrackArgs *args, int64_t given)
{
    Tracks *tracks = &args->bundle.tracks;
    int64_t points = args->bundle.point_count;
    TRY(DEVICE_NEW(compute, "track lengths", points, &args->lengths));
    TRY(DEVICE_NEW(compute, "point ranks", points + 1, &args->ranks));
    compute_fill(compute, args->lengths, 0, points * sizeof(uint32_t));
    compute_fill(compute, args->ranks, 0xff, points * sizeof(uint32_t));
    LAUNCH(compute, bundle_count_tracks, given, args);

    int bits = bits_to_hold(args->bundle.camera_count - 1);
    args->camera_bits = min_i(bits, 24 - TRACK_LENGTH_BITS);
    args->dropped_camera_bits = bits - args->camera_bits;
    LAUNCH(compute, bundle_key_points, points, args);
    TRY(COMPUTE_SORT(compute, &tracks->point_starts, &tracks->point_ids, points,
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
    Tracks *tracks = &args->bundle.tracks;
    int64_t given = args->source.ties.count + args->source.marks.count, points = args->bundle.point_count;
    TRY(DEVICE_NEW(compute, "track counts", 1, &args->counts));
    compute_fill(compute, args->counts, 0, sizeof *args->counts);
    TRY(DEVICE_NEW(compute, "track starts", points + 1, &tracks->point_starts));
    TRY(DEVICE_NEW(compute, "point ids", points, &tracks->point_ids));
    TRY(DEVICE_NEW(compute, "observation keys", given, &args->keys));
    TRY(DEVICE_NEW(compute, "cameras by point", given, &args->order));
    TRY(rank_points(compute, args, given));
    TRY(compute_progress(compute, 0));

    TRY(COMPUTE_SORT(compute, &args->keys, &args->order, given, bits_to_hold(points)));
    compute_free(compute, args->keys);
    TRY(DEVICE_NEW(compute, "pixels by point", given, &tracks->pixels));
    if (args->source.weights)
        TRY(DEVICE_NEW(compute, "weights by point", given, &tracks->weights));
    LAUNCH(compute, bundle_gather, given, args);
    tracks->cameras = args->order;
    uint32_t counted;
    TRY(compute_download(compute, &counted, tracks->point_starts + points, sizeof counted));
    tracks->count = counted;
    return compute_progress(compute, 0);
}

Status tracks_sort_by_camera(Compute *compute, TrackArgs *args, TrackCounts *counts)
{
    DeviceBundle *bundle = &args->bundle;
    Tracks *tracks = &bundle->tracks;
    TRY(DEVICE_NEW(compute, "camera starts", bundle->camera_count + 1, &tracks->camera_starts));
    TRY(DEVICE_NEW(compute, "points by camera", tracks->count, &tracks->points));
    TRY(DEVICE_NEW(compute, "camera index", tracks->count, &tracks->observations));
    LAUNCH(compute, bundle_key_by_camera, tracks->count, args);
    TRY(COMPUTE_SORT(compute, &tracks->points, &tracks->observations, tracks->count,
                     bits_to_hold(bundle->camera_count - 1)));
    LAUNCH(compute, bundle_find_cameras, bundle->camera_count + 1, args);

    TRY(DEVICE_NEW(compute, "observed points", tracks->count, &args->owners));
    LAUNCH(compute, bundle_list_owners, bundle->point_count, args);
    LAUNCH(compute, bundle_gather_by_camera, tracks->count, args);
    compute_free(compute, args->owners);
    TRY(DEVICE_NEW(compute, "points", bundle->point_count, &bundle->points));
    LAUNCH(compute, bundle_start_points, bundle->point_count, args);
    TRY(compute_download(compute, counts, args->counts, sizeof *counts));
    compute_free(compute, args->counts);
    return STATUS_OK;
}

void tracks_free(Compute *compute, const DeviceBundle *bundle)
{
    const Tracks *tracks = &bundle->tracks;
    const void *all[] = {tracks->point_ids,    tracks->point_starts,  tracks->cameras,
                         tracks->pixels,       tracks->camera_starts, tracks->points,
                         tracks->observations, bundle->points,        tracks->weights};
    for (int i = 0; i < COUNT_OF(all); i++)
        compute_free(compute, all[i]);
}

#endif
