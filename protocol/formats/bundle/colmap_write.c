#include "protocol/formats/bundle/colmap.h"
#include "protocol/formats/bundle/tar.h"
#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/rotation.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    Writing *writing;
    bool is_text;
    BundleArrays bundle;
    Tracks tracks;
    const int64_t *lens_ids, *image_ids, *point_ids;
    const int64_t (*lens_sizes)[2], (*rigs)[2], (*frames)[2];
    int64_t rig_count;
    const Array *errors;

    const int32_t *keypoint_index;
    const int64_t *keypoint_starts;
    const double (*keypoints)[2];
    int32_t *observation_of; /* each keypoint, or -1 */
} Model;

static void put_integer(const Model *model, Dtype dtype, int64_t value)
{
    if (model->is_text)
        write_index(model->writing->out, value, ' ');
    else
        writer_bytes(model->writing->out, &value, (size_t)dtype_size(dtype));
}

static void put_numbers(const Model *model, const double *values, int count)
{
    if (model->is_text)
        write_doubles(model->writing->out, values, count, ' ', ' ');
    else
        writer_bytes(model->writing->out, values, (size_t)count * sizeof *values);
}

/* Text has a name where binary has a number. */
static void put_choice(const Model *model, const char *name, int number)
{
    if (model->is_text)
        writer_printf(model->writing->out, "%s ", name);
    else
        put_integer(model, DTYPE_I32, number);
}

static void put_list_length(const Model *model, int64_t length)
{
    if (!model->is_text)
        put_integer(model, DTYPE_I64, length);
}

static void end_line(const Model *model)
{
    Writer *out = model->writing->out;
    if (!model->is_text || out->status != STATUS_OK)
        return;
    out->size -= out->data[out->size - 1] == ' ';
    writer_text(out, "\n");
}

static void put_pose(const Model *model, int64_t image)
{
    const double *pose = model->bundle.poses[image];
    Quaternion q = quaternion_from_angle_axis(pose);
    put_numbers(model, (double[]){q.w, q.x, q.y, q.z}, 4);
    put_numbers(model, pose + TRANSLATION, 3);
}

static Status write_camera(const Model *model, int64_t index)
{
    const Lens *lens = &model->bundle.lenses[index];
    put_integer(model, DTYPE_U32, model->lens_ids[index]);
    put_choice(model, lens_model_name(lens->model), (int)lens->model);
    put_integer(model, DTYPE_I64, model->lens_sizes[index][0]);
    put_integer(model, DTYPE_I64, model->lens_sizes[index][1]);
    put_numbers(model, lens->parameters, lens_layout(lens->model).count);
    return STATUS_OK;
}

static Status write_image(const Model *model, int64_t image)
{
    const BundleArrays *bundle = &model->bundle;
    const char *name;
    TRY(bundle_image_name(model->writing, bundle, image, &name));
    put_integer(model, DTYPE_U32, model->image_ids[image]);
    put_pose(model, image);
    put_integer(model, DTYPE_U32, model->lens_ids[bundle->lens_index[image]]);
    writer_bytes(model->writing->out, name, strlen(name) + !model->is_text);
    end_line(model);
    put_list_length(model, model->keypoint_starts[image + 1] - model->keypoint_starts[image]);
    for (int64_t keypoint = model->keypoint_starts[image]; keypoint < model->keypoint_starts[image + 1]; keypoint++) {
        int32_t observation = model->observation_of[keypoint];
        put_numbers(model, observation < 0 ? model->keypoints[keypoint] : bundle->observations[observation], 2);
        put_integer(model, DTYPE_I64, observation < 0 ? NO_POINT : model->point_ids[bundle->point_index[observation]]);
    }
    return STATUS_OK;
}

static Status write_point(const Model *model, int64_t point)
{
    double error = model->errors && model->errors->rank == 1 ? array_get(model->errors, point) : NAN;
    put_integer(model, DTYPE_I64, model->point_ids[point]);
    put_numbers(model, model->bundle.points[point], 3);
    for (int channel = 0; channel < 3; channel++)
        put_integer(model, DTYPE_U8, model->bundle.colors[point][channel]);
    put_numbers(model, &(double){isfinite(error) ? error : -1}, 1);
    put_list_length(model, model->tracks.starts[point + 1] - model->tracks.starts[point]);
    for (int32_t at = model->tracks.starts[point]; at < model->tracks.starts[point + 1]; at++) {
        int32_t observation = model->tracks.order[at];
        put_integer(model, DTYPE_U32, model->image_ids[model->bundle.camera_index[observation]]);
        put_integer(model, DTYPE_U32, model->keypoint_index[observation]);
    }
    return STATUS_OK;
}

static void put_only_camera(const Model *model, int64_t lens_id)
{
    put_integer(model, DTYPE_U32, 1);
    put_choice(model, "CAMERA", CAMERA_SENSOR);
    put_integer(model, DTYPE_U32, lens_id);
}

static Status write_rig(const Model *model, int64_t rig)
{
    put_integer(model, DTYPE_U32, model->rigs[rig][0]);
    put_only_camera(model, model->rigs[rig][1]);
    return STATUS_OK;
}

static Status write_frame(const Model *model, int64_t image)
{
    put_integer(model, DTYPE_U32, model->frames[image][0]);
    put_integer(model, DTYPE_U32, model->frames[image][1]);
    put_pose(model, image);
    put_only_camera(model, model->lens_ids[model->bundle.lens_index[image]]);
    put_integer(model, DTYPE_I64, model->image_ids[image]);
    return STATUS_OK;
}

static Status write_file(const Model *model, ModelFile file, int64_t count, File *written)
{
    static const struct {
        Status (*write_record)(const Model *, int64_t);
        const char *things, *legend;
    } files[MODEL_FILE_COUNT] = {
        {write_camera, "cameras", "CAMERA_ID MODEL WIDTH HEIGHT PARAMS..."},
        {write_image, "images", "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME, then a line of (X Y POINT3D_ID)..."},
        {write_point, "points", "POINT3D_ID X Y Z R G B ERROR (IMAGE_ID POINT2D_IDX)..."},
        {write_rig, "rigs", "RIG_ID NUM_SENSORS SENSOR_TYPE SENSOR_ID"},
        {write_frame, "frames", "FRAME_ID RIG_ID QW QX QY QZ TX TY TZ NUM_DATA_IDS SENSOR_TYPE SENSOR_ID DATA_ID"},
    };
    Writer *out = model->writing->out;
    if (model->is_text)
        writer_printf(out, "# %s\n# Number of %s: %" PRId64 "\n", files[file].legend, files[file].things, count);
    put_list_length(model, count);
    for (int64_t i = 0; i < count; i++) {
        TRY(files[file].write_record(model, i));
        end_line(model);
    }
    snprintf(written->name, sizeof written->name, "%s.%s", colmap_file_stems[file], model->is_text ? "txt" : "bin");
    TRY(writer_finish(out, &written->content));
    return buffer_defer(model->writing->arena, written->content);
}

/* The bundle's own ids, which must suit COLMAP, or else numbers from 1. */
static Status settle_ids(Model *model, const char *member, int64_t count, int64_t limit, const int64_t **ids)
{
    *ids = bundle_member(&model->bundle, member, ARRAY_OF(DTYPE_I64, count));
    if (*ids) {
        for (int64_t i = 0; i < count; i++)
            if ((*ids)[i] < 0 || (*ids)[i] >= limit)
                return INVALID("entry %" PRId64 " of %s is %" PRId64 ", out of COLMAP's range", i, member, (*ids)[i]);
        return id_map_build(model->writing->arena, *ids, count, member, &(IdMap){0});
    }
    int64_t *numbers;
    TRY(ARENA_NEW(model->writing->arena, (size_t)count, &numbers));
    for (int64_t i = 0; i < count; i++)
        numbers[i] = i + 1;
    *ids = numbers;
    return STATUS_OK;
}

static double *principal_point(Lens *lens)
{
    return lens->parameters + lens_layout(lens->model).principal_point;
}

/* Gives each lens an image around its principal point that holds what it saw. Where pixels are measured from the
 * middle, as in BAL and NVM, they move to the corner. */
static Status guess_lens_sizes(Model *model)
{
    BundleArrays *bundle = &model->bundle;
    double(*reach)[2];
    int64_t(*sizes)[2];
    TRY(ARENA_ZEROED(model->writing->arena, (size_t)bundle->lens_count, &reach));
    TRY(ARENA_NEW(model->writing->arena, (size_t)bundle->lens_count, &sizes));
    for (int axis = 0; axis < 2; axis++) {
        for (int64_t i = 0; i < bundle->observation_count; i++) {
            int32_t lens = bundle->lens_index[bundle->camera_index[i]];
            reach[lens][axis] = fmax(reach[lens][axis], fmin(fabs(bundle->observations[i][axis]), INT32_MAX));
        }
        for (int64_t i = 0; i < bundle->observation_count; i++) {
            int32_t lens = bundle->lens_index[bundle->camera_index[i]];
            if (principal_point(&bundle->lenses[lens])[axis] == 0)
                bundle->observations[i][axis] += floor(reach[lens][axis]) + 1;
        }
        for (int64_t lens = 0; lens < bundle->lens_count; lens++) {
            double *centre = &principal_point(&bundle->lenses[lens])[axis], edge = floor(reach[lens][axis]) + 1;
            *centre = *centre == 0 ? edge : *centre;
            sizes[lens][axis] = (int64_t)fmin(fmax(round(2 * *centre), edge), UINT32_MAX);
        }
    }
    model->lens_sizes = (const int64_t(*)[2])sizes;
    warn(model->writing->warnings, "The bundle has no image sizes, so they were chosen to hold its observations.");
    return STATUS_OK;
}

/* False if the keypoints' numbers are out of range, or one serves two observations. */
static bool match_keypoints(Model *model, int64_t keypoint_count)
{
    const int64_t *starts = model->keypoint_starts;
    bool fits = starts[0] == 0 && starts[model->bundle.camera_count] == keypoint_count;
    for (int64_t image = 0; image < model->bundle.camera_count; image++)
        fits &= starts[image] <= starts[image + 1];
    memset(model->observation_of, -1, (size_t)keypoint_count * sizeof *model->observation_of);
    for (int32_t i = 0; fits && i < model->bundle.observation_count; i++) {
        int64_t image = model->bundle.camera_index[i], keypoint = starts[image] + model->keypoint_index[i];
        fits = keypoint >= starts[image] && keypoint < starts[image + 1] && model->observation_of[keypoint] < 0;
        if (fits)
            model->observation_of[keypoint] = i;
    }
    return fits;
}

static Status settle_keypoints(Model *model)
{
    const BundleArrays *bundle = &model->bundle;
    Arena *arena = model->writing->arena;
    const Array *kept = object_find(bundle->object, KEYPOINTS);
    int64_t count = kept ? kept->shape[0] : 0;
    model->keypoints = bundle_member(bundle, KEYPOINTS, ARRAY_OF(DTYPE_F64, count, 2));
    model->keypoint_starts = bundle_member(bundle, KEYPOINT_STARTS, ARRAY_OF(DTYPE_I64, bundle->camera_count + 1));
    model->keypoint_index = bundle_member(bundle, KEYPOINT_INDEX, ARRAY_OF(DTYPE_I32, bundle->observation_count));
    if (model->keypoints && model->keypoint_starts && model->keypoint_index) {
        TRY(ARENA_NEW(arena, (size_t)count, &model->observation_of));
        if (match_keypoints(model, count))
            return STATUS_OK;
    }
    if (kept)
        warn(model->writing->warnings, "The keypoints in meta do not fit the observations, and were numbered anew.");
    int32_t *index, *counts;
    int64_t *starts;
    TRY(bundle_number_keypoints(model->writing, bundle, &index, &counts));
    TRY(ARENA_ZEROED(arena, (size_t)bundle->camera_count + 1, &starts));
    TRY(ARENA_NEW(arena, (size_t)bundle->observation_count, &model->observation_of));
    for (int64_t image = 0; image < bundle->camera_count; image++)
        starts[image + 1] = starts[image] + counts[image];
    model->keypoint_index = index;
    model->keypoint_starts = starts;
    match_keypoints(model, bundle->observation_count);
    return STATUS_OK;
}

/* Keeps the rigs and frames that were read, while each image's rig still has that image's lens. */
static Status settle_rigs(Model *model)
{
    const BundleArrays *bundle = &model->bundle;
    const Array *kept = object_find(bundle->object, RIG_IDS);
    model->rig_count = kept ? kept->shape[0] : 0;
    model->rigs = bundle_member(bundle, RIG_IDS, ARRAY_OF(DTYPE_I64, model->rig_count, 2));
    model->frames = model->rigs ? bundle_member(bundle, FRAME_IDS, ARRAY_OF(DTYPE_I64, bundle->camera_count, 2)) : NULL;
    if (!model->frames)
        return STATUS_OK;
    int64_t *ids;
    IdMap rigs;
    TRY(ARENA_NEW(model->writing->arena, (size_t)model->rig_count, &ids));
    for (int64_t rig = 0; rig < model->rig_count; rig++)
        ids[rig] = model->rigs[rig][0];
    TRY(id_map_build(model->writing->arena, ids, model->rig_count, "rig", &rigs));
    for (int64_t image = 0; model->frames && image < bundle->camera_count; image++) {
        int64_t rig = id_map_find(&rigs, model->frames[image][1]);
        if (rig < 0 || model->rigs[rig][1] != model->lens_ids[bundle->lens_index[image]])
            model->frames = NULL;
    }
    return STATUS_OK;
}

Status colmap_write_model(Writing *writing, const Object *object, bool is_text)
{
    Model model = {.writing = writing, .is_text = is_text, .errors = object_find(object, POINT_ERROR)};
    BundleArrays *bundle = &model.bundle;
    TRY(bundle_for_colmap(writing, object, bundle));
    TRY(bundle_tracks(writing, bundle, &model.tracks));
    TRY(settle_ids(&model, "lens_ids", bundle->lens_count, UINT32_MAX, &model.lens_ids));
    TRY(settle_ids(&model, "image_ids", bundle->camera_count, UINT32_MAX, &model.image_ids));
    TRY(settle_ids(&model, "point_ids", bundle->point_count, INT64_MAX, &model.point_ids));
    model.lens_sizes = bundle_member(bundle, "lens_sizes", ARRAY_OF(DTYPE_I64, bundle->lens_count, 2));
    if (!model.lens_sizes)
        TRY(guess_lens_sizes(&model));
    TRY(settle_keypoints(&model));
    TRY(settle_rigs(&model));

    const int64_t counts[MODEL_FILE_COUNT] = {bundle->lens_count, bundle->camera_count, bundle->point_count,
                                              model.rig_count, bundle->camera_count};
    File files[MODEL_FILE_COUNT];
    int file_count = model.frames ? MODEL_FILE_COUNT : RIGS_FILE;
    for (int file = 0; file < file_count; file++)
        TRY(write_file(&model, (ModelFile)file, counts[file], &files[file]));
    return tar_write(writing, files, file_count);
}
