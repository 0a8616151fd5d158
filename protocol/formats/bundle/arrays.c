#include "protocol/formats/bundle/arrays.h"

#include "common/interruption.h"
#include "protocol/formats/colors.h"
#include "protocol/formats/parallel.h"
#include "protocol/formats/rotation.h"

#include <inttypes.h>
#include <math.h>

static Status copy_doubles(Arena *arena, const Array *array, void *pointer)
{
    double *values;
    int64_t count = array_count(array);
    TRY(ARENA_NEW(arena, (size_t)count, &values));
    if (array->dtype == DTYPE_F64)
        parallel_copy(values, array_data(array), array_bytes(array));
    for (int64_t i = 0; array->dtype != DTYPE_F64 && i < count; i++)
        values[i] = array_get(array, i);
    memcpy(pointer, &values, sizeof values);
    return interruption_check();
}

Status bundle_own_observations(Arena *arena, BundleArrays *bundle)
{
    const Array *given = object_find(bundle->object, "observations");
    return bundle->observations == array_data(given) ? copy_doubles(arena, given, &bundle->observations) : STATUS_OK;
}

static Status load_lenses(Arena *arena, BundleArrays *bundle)
{
    const Array *table = object_find(bundle->object, "lenses");
    const json_t *models = json_object_get(bundle->object->attributes, "lens_models");
    bundle->lens_count = table->shape[0];
    bundle->lens_index = array_data(object_find(bundle->object, "lens_index"));
    TRY(ARENA_ZEROED(arena, (size_t)bundle->lens_count, &bundle->lenses));
    for (int64_t i = 0; i < bundle->lens_count; i++) {
        const char *name = json_string_value(json_array_get(models, (size_t)i));
        Lens *lens = &bundle->lenses[i];
        lens->model = lens_model_from_name(name);
        if (lens->model == LENS_MODEL_COUNT)
            return INVALID("lens %" PRId64 " has the model %.60s, which is not supported", i, name);
        int count = lens_layout(lens->model).count;
        if (count > table->shape[1])
            return INVALID("lens %" PRId64 " is %s, so `lenses` needs %d columns", i, name, count);
        for (int k = 0; k < count; k++)
            lens->parameters[k] = array_get(table, i * table->shape[1] + k);
    }
    return STATUS_OK;
}

static Status load_colors(Arena *arena, BundleArrays *bundle)
{
    const Array *colors = object_find(bundle->object, POINT_COLORS);
    TRY(ARENA_ZEROED(arena, (size_t)bundle->point_count, &bundle->colors));
    if (!colors || colors->rank != 2 || colors->shape[1] < 3)
        return STATUS_OK;
    if (colors->dtype == DTYPE_U8 && colors->shape[1] == 3) {
        memcpy(bundle->colors, array_data(colors), array_bytes(colors));
        return STATUS_OK;
    }
    double scale = UINT8_MAX / colors_full_scale(colors);
    for (int64_t point = 0; point < bundle->point_count; point++)
        for (int channel = 0; channel < 3; channel++)
            bundle->colors[point][channel] = color_byte(scale * array_get(colors, point * colors->shape[1] + channel));
    return STATUS_OK;
}

static Status load(Writing *writing, const Object *object, BundleArrays *bundle)
{
    Arena *arena = writing->arena;
    if (object_find(object, POINT_COVARIANCE) || object_find(object, POSE_COVARIANCE) ||
        object_find(object, CENTRE_COVARIANCE))
        warn(writing->warnings, "This format has no place for covariances; write safetensors to keep them.");
    const Array *points = object_find(object, "points"), *observations = object_find(object, "observations");
    const Array *cameras = object_find(object, "cameras"), *poses = object_find(object, "poses");
    *bundle = (BundleArrays){.object = object,
                             .camera_count = (cameras ? cameras : poses)->shape[0],
                             .point_count = points->shape[0],
                             .observation_count = observations->shape[0],
                             .points = array_data(points),
                             .observations = array_data(observations),
                             .camera_index = array_data(object_find(object, "camera_index")),
                             .point_index = array_data(object_find(object, "point_index"))};
    if (points->dtype != DTYPE_F64)
        TRY(copy_doubles(arena, points, &bundle->points));
    TRY(load_colors(arena, bundle));
    if (observations->dtype != DTYPE_F64)
        TRY(bundle_own_observations(arena, bundle));
    if (cameras)
        return copy_doubles(arena, cameras, &bundle->cameras);
    TRY(copy_doubles(arena, poses, &bundle->poses));
    return load_lenses(arena, bundle);
}

/* BAL's camera looks down -z with y up, and COLMAP's down +z with y down: half a turn about x, either way. */
static void turn_about_x(const double *pose, double *turned)
{
    Quaternion q = quaternion_from_angle_axis(pose);
    quaternion_to_angle_axis((Quaternion){-q.x, q.w, -q.z, q.y}, turned);
    for (int axis = 0; axis < 3; axis++)
        turned[TRANSLATION + axis] = axis == 0 ? pose[TRANSLATION] : -pose[TRANSLATION + axis];
}

static void flip_observations(BundleArrays *bundle)
{
    for (int64_t i = 0; i < bundle->observation_count; i++)
        bundle->observations[i][1] = -bundle->observations[i][1];
}

static Status load_with_poses(Writing *writing, const Object *object, BundleArrays *bundle)
{
    Arena *arena = writing->arena;
    TRY(load(writing, object, bundle));
    if (!bundle->cameras)
        return STATUS_OK;
    bundle->lens_count = bundle->camera_count;
    TRY(ARENA_NEW(arena, (size_t)bundle->camera_count, &bundle->poses));
    TRY(ARENA_NEW(arena, (size_t)bundle->camera_count, &bundle->lenses));
    TRY(ARENA_NEW(arena, (size_t)bundle->camera_count, &bundle->lens_index));
    for (int32_t i = 0; i < bundle->camera_count; i++) {
        const double *camera = bundle->cameras[i];
        turn_about_x(camera, bundle->poses[i]);
        bundle->lenses[i] = (Lens){LENS_RADIAL, {camera[BAL_FOCAL], 0, 0, camera[BAL_K1], camera[BAL_K2]}};
        bundle->lens_index[i] = i;
    }
    bundle->cameras = NULL;
    TRY(bundle_own_observations(arena, bundle));
    flip_observations(bundle);
    return STATUS_OK;
}

/* The parameters of RADIAL, which SIMPLE_PINHOLE, SIMPLE_RADIAL and NVM_RADIAL begin with. */
enum { FOCAL, CX, CY, K1, K2 };

/* No other model distorts the measurement, so it is undistorted for good, which leaves each residual as it was. */
static Status undistort_nvm_lenses(Writing *writing, BundleArrays *bundle)
{
    bool has_any = false, changed = false;
    for (int64_t i = 0; i < bundle->lens_count; i++)
        has_any |= bundle->lenses[i].model == LENS_NVM_RADIAL;
    if (has_any)
        TRY(bundle_own_observations(writing->arena, bundle));
    for (int64_t i = 0; has_any && i < bundle->observation_count; i++) {
        const Lens *lens = &bundle->lenses[bundle->lens_index[bundle->camera_index[i]]];
        const double *p = lens->parameters;
        if (lens->model != LENS_NVM_RADIAL || p[K1] == 0 || p[FOCAL] == 0)
            continue;
        double *pixel = bundle->observations[i], x = pixel[0] - p[CX], y = pixel[1] - p[CY];
        double stretch = p[K1] * (x * x + y * y) / (p[FOCAL] * p[FOCAL]);
        pixel[0] += stretch * x;
        pixel[1] += stretch * y;
        changed = true;
    }
    for (Lens *lens = bundle->lenses; lens < bundle->lenses + bundle->lens_count; lens++)
        if (lens->model == LENS_NVM_RADIAL)
            *lens = (Lens){LENS_SIMPLE_PINHOLE, {lens->parameters[FOCAL], lens->parameters[CX], lens->parameters[CY]}};
    if (changed)
        warn(writing->warnings, "This format lacks NVM's distortion, so the observations were undistorted.");
    return STATUS_OK;
}

/* Restates a lens as one focal length, a principal point and `terms` radial terms, if that changes nothing. */
static bool simplify(Lens *lens, int terms)
{
    LensModel model = lens->model;
    LensLayout layout = lens_layout(model);
    const double *p = lens->parameters, *distortion = p + layout.distortion;
    bool fits = (model <= LENS_OPENCV || model == LENS_FULL_OPENCV) && p[0] == p[layout.principal_point - 1];
    for (int k = layout.distortion + terms; k < layout.count; k++)
        fits &= p[k] == 0;
    if (fits)
        *lens = (Lens){terms ? LENS_RADIAL : LENS_NVM_RADIAL,
                       {p[0], p[layout.principal_point], p[layout.principal_point + 1], distortion[0], distortion[1]}};
    return fits;
}

static Status simplify_lenses(Writing *writing, BundleArrays *bundle, int terms, const char *limits)
{
    for (int64_t i = 0; i < bundle->camera_count; i++) {
        Lens *lens = &bundle->lenses[bundle->lens_index[i]];
        if (lens->model != LENS_NVM_RADIAL && !simplify(lens, terms))
            return INVALID("the %s lens of camera %" PRId64 " cannot be written: %s; choose colmap",
                           lens_model_name(lens->model), i, limits);
    }
    TRY(bundle_own_observations(writing->arena, bundle));
    for (int64_t i = 0; i < bundle->observation_count; i++) {
        const Lens *lens = &bundle->lenses[bundle->lens_index[bundle->camera_index[i]]];
        bundle->observations[i][0] -= lens->parameters[CX];
        bundle->observations[i][1] -= lens->parameters[CY];
    }
    if (bundle->lens_count < bundle->camera_count)
        warn(writing->warnings, "This format cannot share a lens, so each camera has its own copy.");
    return STATUS_OK;
}

Status bundle_for_bal(Writing *writing, const Object *object, BundleArrays *bundle)
{
    TRY(load(writing, object, bundle));
    if (bundle->cameras)
        return STATUS_OK;
    TRY(undistort_nvm_lenses(writing, bundle));
    TRY(simplify_lenses(writing, bundle, 2, "this format has one focal length and two radial terms"));
    flip_observations(bundle);
    TRY(ARENA_NEW(writing->arena, (size_t)bundle->camera_count, &bundle->cameras));
    for (int64_t i = 0; i < bundle->camera_count; i++) {
        const double *lens = bundle->lenses[bundle->lens_index[i]].parameters;
        turn_about_x(bundle->poses[i], bundle->cameras[i]);
        memcpy(bundle->cameras[i] + BAL_FOCAL, (double[]){lens[FOCAL], lens[K1], lens[K2]}, 3 * sizeof(double));
    }
    return STATUS_OK;
}

Status bundle_for_nvm(Writing *writing, const Object *object, BundleArrays *bundle)
{
    TRY(load_with_poses(writing, object, bundle));
    return simplify_lenses(writing, bundle, 0, "NVM has one focal length, and a distortion that no other model shares");
}

Status bundle_for_colmap(Writing *writing, const Object *object, BundleArrays *bundle)
{
    TRY(load_with_poses(writing, object, bundle));
    return undistort_nvm_lenses(writing, bundle);
}
