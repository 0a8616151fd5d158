#include "daemon/methods/bundle/cameras.h"

#include "common/lens_models.h"
#include "daemon/engine/poses.h"
#include "daemon/methods/bundle/labels.h"

enum { POSE_COLUMNS = (1u << COLUMN_LENS) - 1 };

/* Which of the solver's terms each number in a row of lens parameters is. */
typedef struct {
    LensFamily family;
    int first, count; /* within the row */
    int terms[LENS_MOST_PARAMETERS];
} LensMap;

static LensFamily family_of(LensModel model)
{
    switch (model) {
    case LENS_OPENCV_FISHEYE:
    case LENS_SIMPLE_RADIAL_FISHEYE:
    case LENS_RADIAL_FISHEYE:
    case LENS_THIN_PRISM_FISHEYE:
    case LENS_SIMPLE_FISHEYE:
    case LENS_FISHEYE:
        return FAMILY_FISHEYE;
    case LENS_RAD_TAN_THIN_PRISM_FISHEYE:
        return FAMILY_RAD_TAN;
    case LENS_SIMPLE_DIVISION:
    case LENS_DIVISION:
        return FAMILY_DIVISION;
    case LENS_EUCM:
        return FAMILY_EUCM;
    case LENS_EQUIRECTANGULAR:
        return FAMILY_SPHERE;
    case LENS_FOV:
        return FAMILY_FOV;
    case LENS_NVM_RADIAL:
        return FAMILY_NVM;
    default:
        return FAMILY_RATIONAL;
    }
}

static LensMap lens_map(const Cameras *cameras, int lens)
{
    static const int usual[] = {TERM_K1, TERM_K2, TERM_P1, TERM_P2, TERM_K3, TERM_K4, TERM_K5, TERM_K6};
    static const int radial_only[] = {TERM_K1, TERM_K2, TERM_K3, TERM_K4};
    static const int thin_prism[] = {TERM_K1, TERM_K2, TERM_P1, TERM_P2, TERM_K3, TERM_K4, TERM_PRISM_X, TERM_PRISM_Y};
    static const int rad_tan[] = {TERM_K1, TERM_K2, TERM_K3,      TERM_K4,       TERM_K5,      TERM_K6,
                                  TERM_P2, TERM_P1, TERM_PRISM_X, TERM_PRISM_X2, TERM_PRISM_Y, TERM_PRISM_Y2};
    if (cameras->is_bal)
        return (LensMap){FAMILY_RATIONAL, COLUMN_LENS, RADIAL_TERMS, {TERM_FOCAL, TERM_K1, TERM_K2}};
    LensModel model = cameras->models[lens];
    LensLayout layout = lens_layout(model);
    LensMap map = {family_of(model), 0, layout.count, {TERM_FOCAL, TERM_FOCAL_Y}};
    map.terms[layout.principal_point] = TERM_CX;
    map.terms[layout.principal_point + 1] = TERM_CY;
    const int *terms = model == LENS_OPENCV_FISHEYE               ? radial_only
                       : model == LENS_THIN_PRISM_FISHEYE         ? thin_prism
                       : model == LENS_RAD_TAN_THIN_PRISM_FISHEYE ? rad_tan
                                                                  : usual;
    memcpy(map.terms + layout.distortion, terms, (layout.count - layout.distortion) * sizeof(int));
    return map;
}

static int lens_of(const Cameras *cameras, int camera)
{
    return cameras->is_bal ? camera : cameras->lens_index[camera];
}

static Status read_models(Arena *arena, const Object *bundle, Cameras *cameras)
{
    TRY(ARENA_NEW(arena, cameras->lens_count, &cameras->models));
    const json_t *names = json_object_get(bundle->attributes, "lens_models");
    for (int lens = 0; lens < cameras->lens_count; lens++) {
        const char *name = json_string_value(json_array_get(names, lens)), *known[LENS_MODEL_COUNT + 1] = {0};
        LensModel model = lens_model_from_name(name);
        if (model == LENS_MODEL_COUNT) {
            for (int i = 0; i < LENS_MODEL_COUNT; i++)
                known[i] = lens_model_name(i);
            return INVALID_FIELD("lens_models", "entry [%d] is \"%s\", a model that is not supported; use %s", lens,
                                 name, names_text(known).text);
        }
        if (lens_layout(model).count > array_width(cameras->lenses))
            return INVALID_FIELD("lenses", "has %d columns, but lens %d is %s, which has %d parameters",
                                 (int)array_width(cameras->lenses), lens, name, lens_layout(model).count);
        int64_t row = lens * array_width(cameras->lenses);
        if (model == LENS_EQUIRECTANGULAR &&
            !(array_get(cameras->lenses, row) > 0 && array_get(cameras->lenses, row + 1) > 0))
            return INVALID_FIELD("lenses", "lens %d is %s, so its width and height must be above 0", lens, name);
        cameras->models[lens] = (uint8_t)model;
    }
    return STATUS_OK;
}

static void mirror_if_bal(const Cameras *cameras, Rotation *rotation)
{
    if (cameras->is_bal)
        rotation->rows[2] = dvec3_scale(rotation->rows[2], -1);
}

static Camera read_camera(const Cameras *cameras, int camera)
{
    int64_t row = lens_of(cameras, camera) * array_width(cameras->lenses);
    Pose pose = pose_read(cameras->poses, camera);
    Camera state = {pose.rotation, pose.centre};
    mirror_if_bal(cameras, &state.rotation);
    LensMap map = lens_map(cameras, lens_of(cameras, camera));
    state.lens.family = map.family;
    for (int i = 0; i < map.count; i++) {
        state.lens.terms[map.terms[i]] = array_get(cameras->lenses, row + map.first + i);
        state.lens.two_focals |= map.terms[i] == TERM_FOCAL_Y;
    }
    return state;
}

static uint32_t free_lens_columns(const LensMap *map, uint32_t refine)
{
    uint32_t columns = 0;
    for (int i = 0; i < map->count && map->family != FAMILY_SPHERE; i++) {
        int term = map->terms[i];
        uint32_t needs = term == TERM_FOCAL || term == TERM_FOCAL_Y ? REFINE_FOCAL
                         : term == TERM_CX || term == TERM_CY       ? REFINE_PRINCIPAL_POINT
                                                                    : REFINE_DISTORTION;
        columns |= (uint32_t)((refine & needs) != 0) << (COLUMN_LENS + term);
    }
    return columns;
}

/* Gives every camera its unknowns, as if nothing were shared. */
static Status read_unknowns(Arena *arena, const BundleAdjustRequest *request, Cameras *cameras, Problem *problem)
{
    Array fixed_list;
    uint8_t *fixed, *fixed_lenses;
    TRY_FIELD("fixed_cameras",
              resolve_images(arena, request->bundle, cameras->count, &request->fixed_cameras, &fixed_list));
    TRY(flags_from_indices(arena, &fixed_list, cameras->count, "cameras", &fixed));
    TRY_FIELD("fixed_lenses",
              flags_from_indices(arena, &request->fixed_lenses, cameras->lens_count, "lenses", &fixed_lenses));
    cameras->fixed = fixed;
    for (int camera = 0; camera < cameras->count; camera++) {
        int lens = lens_of(cameras, camera);
        LensMap map = lens_map(cameras, lens);
        bool is_fixed = fixed && fixed[camera];
        bool lens_is_fixed = (fixed_lenses && fixed_lenses[lens]) || (is_fixed && cameras->is_bal);
        uint32_t columns = (lens_is_fixed ? 0 : free_lens_columns(&map, request->refine)) |
                           (request->refine & REFINE_POSES && !is_fixed ? POSE_COLUMNS : 0);
        problem->free_columns[camera] = columns;
        cameras->fixed_count += !(columns & POSE_COLUMNS);
        problem->has_general_lens |= map.family != FAMILY_RATIONAL || problem->cameras[camera].lens.two_focals;
        problem->has_nvm_lens |= map.family == FAMILY_NVM;
    }
    return STATUS_OK;
}

/* Makes a shared block for each group that has at least `least` cameras. `groups` has each camera's group or -1, and
 * gets its block or -1. The caller then sets the blocks' unknowns. */
static Status share(Arena *arena, int32_t *groups, int64_t group_count, int least, Problem *problem, int *block_count)
{
    int32_t *sizes, *blocks, *starts = problem->user_starts;
    TRY(ARENA_ZEROED(arena, group_count, &sizes));
    TRY(ARENA_ZEROED(arena, group_count, &blocks));
    for (int camera = 0; camera < problem->camera_count; camera++)
        if (groups[camera] >= 0)
            sizes[groups[camera]]++;
    for (int group = 0; group < group_count; group++)
        if (sizes[group] >= least) {
            blocks[group] = problem_block_count(problem);
            starts[blocks[group] - problem->camera_count + 1] =
                starts[blocks[group] - problem->camera_count] + sizes[group];
            ++*block_count;
        }
    for (int camera = 0; camera < problem->camera_count; camera++) {
        int group = groups[camera], block = group >= 0 ? blocks[group] : 0;
        if (block)
            problem->users[starts[block - problem->camera_count + 1] - sizes[group]--] = camera;
        groups[camera] = block ? block : -1;
    }
    return STATUS_OK;
}

static Status share_lenses(Arena *arena, const Cameras *cameras, Problem *problem)
{
    int32_t *blocks;
    TRY(ARENA_NEW(arena, cameras->count, &blocks));
    for (int camera = 0; camera < cameras->count; camera++)
        blocks[camera] = problem->free_columns[camera] & ~POSE_COLUMNS ? lens_of(cameras, camera) : -1;
    TRY(share(arena, blocks, cameras->lens_count, 2, problem, &problem->shared_lens_count));
    problem->lens_blocks = blocks;
    for (int camera = 0; camera < cameras->count; camera++)
        if (blocks[camera] < 0) {
            blocks[camera] = camera;
        } else {
            problem->free_columns[blocks[camera]] = problem->free_columns[camera] & ~POSE_COLUMNS;
            problem->free_columns[camera] &= POSE_COLUMNS;
        }
    return STATUS_OK;
}

static bool is_fixed(const Cameras *cameras, int camera)
{
    return cameras->fixed && cameras->fixed[camera];
}

/* Puts the images of a frame where the rig says, as seen from a fixed one, or else from the first. */
static void mount_frame(const Cameras *cameras, int first, Problem *problem)
{
    int leader = first;
    for (int camera = first; camera >= 0; camera = cameras->rigs.next_in_frame[camera])
        leader = is_fixed(cameras, camera) ? camera : leader;
    Camera frame = camera_unmounted(&problem->cameras[leader], &problem->mounts[leader]);
    problem->free_columns[problem->mounts[first].frame] = problem->free_columns[leader] & POSE_COLUMNS;
    for (int camera = first; camera >= 0; camera = cameras->rigs.next_in_frame[camera]) {
        Camera *own = &problem->cameras[camera], mounted = camera_mounted(&frame, &problem->mounts[camera]);
        double turn = 0, size = dvec3_length(own->centre) + dvec3_length(problem->mounts[camera].offset);
        for (int row = 0; row < 3; row++)
            turn += dvec3_length(dvec3_sub(mounted.rotation.rows[row], own->rotation.rows[row]));
        if (!is_fixed(cameras, camera) &&
            (turn > 1e-12 || dvec3_length(dvec3_sub(mounted.centre, own->centre)) > 1e-14 * size)) {
            own->rotation = mounted.rotation;
            own->centre = mounted.centre;
        }
        problem->free_columns[camera] &= ~POSE_COLUMNS;
    }
}

/* Moves the poses of the images in rigs to their frames. A fixed image holds its frame, and its place in the rig. */
static Status share_rigs(Arena *arena, const BundleAdjustRequest *request, const Cameras *cameras, Problem *problem)
{
    const Rigs *rigs = &cameras->rigs;
    int32_t *frames, *sensors;
    bool *held;
    TRY(ARENA_NEW(arena, cameras->count, &frames));
    TRY(ARENA_NEW(arena, cameras->count, &sensors));
    TRY(ARENA_ZEROED(arena, rigs->sensor_count, &held));
    for (int camera = 0; camera < cameras->count; camera++)
        held[rigs->sensor_of[camera]] |= is_fixed(cameras, camera) || !(request->refine & REFINE_RIG) ||
                                         sensor_is_reference(rigs, rigs->sensor_of[camera]);
    for (int camera = 0; camera < cameras->count; camera++) {
        int first = rigs->first_in_frame[camera];
        frames[camera] =
            rigs->next_in_frame[first] < 0 && sensor_is_reference(rigs, rigs->sensor_of[first]) ? -1 : first;
        sensors[camera] = held[rigs->sensor_of[camera]] ? -1 : rigs->sensor_of[camera];
    }
    TRY(share(arena, frames, cameras->count, 1, problem, &problem->frame_count));
    TRY(share(arena, sensors, rigs->sensor_count, 1, problem, &problem->mount_count));
    if (problem->frame_count == 0)
        return STATUS_OK;
    TRY(ARENA_NEW(arena, cameras->count, &problem->mounts));
    for (int camera = 0; camera < cameras->count; camera++) {
        const double *row = rigs->sensor_poses[rigs->sensor_of[camera]];
        Rotation rotation = rotation_from_angle_axis(dvec3(row[0], row[1], row[2]));
        problem->mounts[camera] = (Mount){rotation, rotate_back(&rotation, dvec3(-row[3], -row[4], -row[5])),
                                          frames[camera], sensors[camera]};
        if (sensors[camera] >= 0)
            problem->free_columns[sensors[camera]] = POSE_COLUMNS;
    }
    for (int camera = 0; camera < cameras->count; camera++)
        if (frames[camera] >= 0 && rigs->first_in_frame[camera] == camera)
            mount_frame(cameras, camera, problem);
    return STATUS_OK;
}

void cameras_add_shift(Problem *problem)
{
    int32_t *start = problem->user_starts + problem_block_count(problem) - problem->camera_count;
    problem->free_columns[problem_block_count(problem)] = 7u << COLUMN_CENTRE;
    problem->has_shift = true;
    start[1] = start[0] + problem->camera_count;
    for (int camera = 0; camera < problem->camera_count; camera++)
        problem->users[start[0] + camera] = camera;
}

Status cameras_read(Arena *arena, const BundleAdjustRequest *request, Cameras *cameras, Problem *problem)
{
    const Object *bundle = request->bundle;
    const Array *bal = object_find(bundle, "cameras");
    *cameras = bal ? (Cameras){true, bal, bal}
                   : (Cameras){false, object_find(bundle, "poses"), object_find(bundle, "lenses"),
                               array_data(object_find(bundle, "lens_index"))};
    problem->camera_count = cameras->count = (int)cameras->poses->shape[0];
    cameras->lens_count = (int)cameras->lenses->shape[0];
    problem->forbids_behind = !bal;
    if (!bal)
        TRY_FIELD("bundle", read_models(arena, bundle, cameras));
    TRY(ARENA_NEW(arena, cameras->count, &problem->cameras));
    for (int camera = 0; camera < cameras->count; camera++)
        problem->cameras[camera] = read_camera(cameras, camera);
    cameras->given_cameras = problem->cameras;
    TRY(rigs_load(arena, bundle, &cameras->rigs));

    /* A camera is in at most four shared blocks: a frame, a mount, a lens and the shift. */
    size_t most_blocks = 3 * (size_t)cameras->count + cameras->lens_count + 1;
    TRY(ARENA_ZEROED(arena, most_blocks, &problem->free_columns));
    TRY(ARENA_ZEROED(arena, most_blocks, &problem->user_starts));
    TRY(ARENA_NEW(arena, 4 * (size_t)cameras->count, &problem->users));
    TRY(read_unknowns(arena, request, cameras, problem));
    if (cameras->rigs.sensor_count)
        TRY(share_rigs(arena, request, cameras, problem));
    cameras->given_mounts = problem->mounts;
    return share_lenses(arena, cameras, problem);
}

static bool same_pose(const Pose *a, const Pose *b)
{
    bool same = dvec3_equal(a->centre, b->centre);
    for (int row = 0; row < 3; row++)
        same &= dvec3_equal(a->rotation.rows[row], b->rotation.rows[row]);
    return same;
}

static Status write_mounts(const Cameras *cameras, const Mount *mounts, Object *result)
{
    Array given = array_share(object_find(result, SENSOR_POSES)), rows;
    Status status = rows_copy(&given, DTYPE_F64, SENSOR_POSES, result, &rows);
    array_release(&given);
    TRY(status);
    for (int camera = 0; camera < cameras->count; camera++) {
        const Mount *before = &cameras->given_mounts[camera];
        Pose pose = {mounts[camera].rotation, mounts[camera].offset};
        if (!same_pose(&pose, &(Pose){before->rotation, before->offset}))
            pose_write(&rows, cameras->rigs.sensor_of[camera], &pose);
    }
    return STATUS_OK;
}

Status cameras_write(const Cameras *cameras, const HostCameras *adjusted, Dtype dtype, Object *result)
{
    Array poses, lenses;
    TRY(rows_copy(cameras->poses, dtype, poses_name(result), result, &poses));
    lenses = poses;
    if (!cameras->is_bal)
        TRY(rows_copy(cameras->lenses, dtype, "lenses", result, &lenses));
    for (int camera = 0; camera < cameras->count; camera++) {
        const Camera *state = &adjusted->cameras[camera], *given = &cameras->given_cameras[camera];
        Pose pose = {state->rotation, state->centre}, before = pose_read(cameras->poses, camera);
        mirror_if_bal(cameras, &pose.rotation);
        if (!same_pose(&pose, &before))
            pose_write(&poses, camera, &pose);
        LensMap map = lens_map(cameras, lens_of(cameras, camera));
        int64_t first = lens_of(cameras, camera) * array_width(cameras->lenses) + map.first;
        for (int i = 0; i < map.count; i++)
            if (state->lens.terms[map.terms[i]] != given->lens.terms[map.terms[i]])
                dtype_store(dtype, array_data(&lenses), first + i, state->lens.terms[map.terms[i]]);
    }
    return adjusted->mounts && object_find(result, SENSOR_POSES) ? write_mounts(cameras, adjusted->mounts, result)
                                                                 : STATUS_OK;
}

Status cameras_write_covariances(const Cameras *cameras, const PoseCovariance *covariances, bool of_poses,
                                 bool of_centres, Object *result)
{
    PoseCovariance *rows = NULL;
    double(*centres)[3][3] = NULL;
    if (of_poses)
        TRY(object_add(result, POSE_COVARIANCE, ARRAY_OF(DTYPE_F64, cameras->count, COLUMN_LENS, COLUMN_LENS), &rows));
    if (of_centres)
        TRY(object_add(result, CENTRE_COVARIANCE, ARRAY_OF(DTYPE_F64, cameras->count, 3, 3), &centres));
    for (int camera = 0; camera < cameras->count; camera++) {
        for (int i = 0; centres && i < 9; i++)
            centres[camera][i / 3][i % 3] = covariances[camera].at[COLUMN_CENTRE + i / 3][COLUMN_CENTRE + i % 3];
        if (!rows)
            continue;
        for (int i = 0; i < COLUMN_LENS; i++) /* BAL's mirror reverses the turns about x and y */
            for (int j = 0; j < COLUMN_LENS; j++)
                rows[camera].at[i][j] = covariances[camera].at[i][j] * (cameras->is_bal && (i < 2) != (j < 2) ? -1 : 1);
        pose_covariance_of_row(object_find(result, poses_name(result)), camera, (double *)&rows[camera]);
    }
    return STATUS_OK;
}
