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
        return FAMILY_FISHEYE;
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
    if (cameras->is_bal)
        return (LensMap){FAMILY_RATIONAL, COLUMN_LENS, RADIAL_TERMS, {TERM_FOCAL, TERM_K1, TERM_K2}};
    LensModel model = cameras->models[lens];
    LensLayout layout = lens_layout(model);
    LensMap map = {family_of(model), 0, layout.count, {TERM_FOCAL, TERM_FOCAL_Y}};
    map.terms[layout.principal_point] = TERM_CX;
    map.terms[layout.principal_point + 1] = TERM_CY;
    memcpy(map.terms + layout.distortion, model == LENS_OPENCV_FISHEYE ? radial_only : usual,
           (layout.count - layout.distortion) * sizeof(int));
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
    for (int i = 0; i < map->count; i++) {
        int term = map->terms[i];
        uint32_t needs = term == TERM_FOCAL || term == TERM_FOCAL_Y ? REFINE_FOCAL
                         : term == TERM_CX || term == TERM_CY       ? REFINE_PRINCIPAL_POINT
                                                                    : REFINE_DISTORTION;
        columns |= (uint32_t)((refine & needs) != 0) << (COLUMN_LENS + term);
    }
    return columns;
}

/* Gives every camera its unknowns, as if no lens were shared. */
static Status read_unknowns(Arena *arena, const BundleAdjustRequest *request, Cameras *cameras, Problem *problem)
{
    Array fixed_list;
    uint8_t *fixed, *fixed_lenses;
    TRY_FIELD("fixed_cameras",
              resolve_images(arena, request->bundle, cameras->count, &request->fixed_cameras, &fixed_list));
    TRY(flags_from_indices(arena, &fixed_list, cameras->count, "cameras", &fixed));
    TRY_FIELD("fixed_lenses",
              flags_from_indices(arena, &request->fixed_lenses, cameras->lens_count, "lenses", &fixed_lenses));
    cameras->some_pose_is_fixed = fixed || !(request->refine & REFINE_POSES);
    TRY(ARENA_NEW(arena, (size_t)cameras->count + cameras->lens_count, &problem->free_columns));
    for (int camera = 0; camera < cameras->count; camera++) {
        int lens = lens_of(cameras, camera);
        LensMap map = lens_map(cameras, lens);
        bool is_fixed = fixed && fixed[camera];
        bool lens_is_fixed = (fixed_lenses && fixed_lenses[lens]) || (is_fixed && cameras->is_bal);
        uint32_t columns = (lens_is_fixed ? 0 : free_lens_columns(&map, request->refine)) |
                           (request->refine & REFINE_POSES && !is_fixed ? POSE_COLUMNS : 0);
        problem->free_columns[camera] = columns;
        problem->needs_wide |=
            map.family != FAMILY_RATIONAL || problem->cameras[camera].lens.two_focals || columns >> NARROW_COLUMNS;
        problem->has_nvm_lens |= map.family == FAMILY_NVM;
    }
    return STATUS_OK;
}

/* Moves the unknowns of each lens that several cameras use to a block of its own. */
static Status share_lenses(Arena *arena, const Cameras *cameras, Problem *problem)
{
    int32_t *users, *blocks, *starts;
    TRY(ARENA_ZEROED(arena, cameras->lens_count, &users));
    TRY(ARENA_ZEROED(arena, cameras->lens_count, &blocks));
    TRY(ARENA_ZEROED(arena, cameras->lens_count + 1, &starts));
    TRY(ARENA_NEW(arena, cameras->count, &problem->lens_blocks));
    for (int camera = 0; camera < cameras->count; camera++) {
        problem->lens_blocks[camera] = camera;
        users[lens_of(cameras, camera)] += (problem->free_columns[camera] & ~POSE_COLUMNS) != 0;
    }
    for (int lens = 0; lens < cameras->lens_count; lens++)
        if (users[lens] > 1) {
            int shared = problem->shared_lens_count++;
            blocks[lens] = cameras->count + shared;
            starts[shared + 1] = starts[shared] + users[lens];
        }
    if (problem->shared_lens_count == 0)
        return STATUS_OK;
    problem->lens_user_starts = starts;
    TRY(ARENA_ZEROED(arena, cameras->count, &problem->lens_users));
    for (int camera = 0; camera < cameras->count; camera++) {
        int lens = lens_of(cameras, camera), block = blocks[lens];
        if (block == 0)
            continue;
        problem->lens_users[starts[block - cameras->count + 1] - users[lens]--] = camera;
        problem->lens_blocks[camera] = block;
        problem->free_columns[block] = problem->free_columns[camera] & ~POSE_COLUMNS;
        problem->free_columns[camera] &= POSE_COLUMNS;
    }
    return STATUS_OK;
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
    TRY(read_unknowns(arena, request, cameras, problem));
    return share_lenses(arena, cameras, problem);
}

static bool same_pose(const Camera *a, const Camera *b)
{
    bool same = dvec3_equal(a->centre, b->centre);
    for (int row = 0; row < 3; row++)
        same &= dvec3_equal(a->rotation.rows[row], b->rotation.rows[row]);
    return same;
}

Status cameras_write(const Cameras *cameras, const Camera *adjusted, Dtype dtype, Object *result)
{
    Array poses, lenses;
    TRY(rows_copy(cameras->poses, dtype, poses_name(result), result, &poses));
    lenses = poses;
    if (!cameras->is_bal)
        TRY(rows_copy(cameras->lenses, dtype, "lenses", result, &lenses));
    for (int camera = 0; camera < cameras->count; camera++) {
        const Camera *state = &adjusted[camera], *given = &cameras->given_cameras[camera];
        Pose pose = {state->rotation, state->centre};
        mirror_if_bal(cameras, &pose.rotation);
        if (!same_pose(state, given))
            pose_write(&poses, camera, &pose);
        LensMap map = lens_map(cameras, lens_of(cameras, camera));
        int64_t first = lens_of(cameras, camera) * array_width(cameras->lenses) + map.first;
        for (int i = 0; i < map.count; i++)
            if (state->lens.terms[map.terms[i]] != given->lens.terms[map.terms[i]])
                dtype_store(dtype, array_data(&lenses), first + i, state->lens.terms[map.terms[i]]);
    }
    return STATUS_OK;
}
