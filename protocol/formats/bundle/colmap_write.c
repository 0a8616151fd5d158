#include "protocol/formats/bundle/colmap.h"
#include "protocol/formats/bundle/keypoints.h"
#include "protocol/formats/bundle/rigs.h"
#include "protocol/formats/bundle/tar.h"
#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/output.h"
#include "protocol/formats/rotation.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { BYTES_PER_TASK = 256 << 10 };

typedef struct {
    Writing *writing;
    bool is_text;
    BundleArrays bundle;
    Tracks tracks;
    const int64_t *lens_ids, *image_ids, *point_ids;
    const int64_t (*lens_sizes)[2];
    const Array *errors;
    const char **names;
    Keypoints keypoints;

    Rigs rigs;
    int32_t *rig_sensors, *frame_images; /* the first of each */
    int64_t rig_count, frame_count;
    const int64_t (*frame_data)[4];
    int64_t frame_data_count;
} Model;

static inline void put_integer(const Model *model, Dtype dtype, int64_t value)
{
    if (model->is_text)
        write_index(model->writing->out, value, ' ');
    else
        writer_bytes(model->writing->out, &value, dtype == DTYPE_I64 ? 8 : dtype == DTYPE_U8 ? 1 : 4);
}

static inline void put_numbers(const Model *model, const double *values, int count)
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

static void put_pose(const Model *model, const double *pose)
{
    Quaternion q = quaternion_from_angle_axis(pose);
    put_numbers(model, (double[]){q.w, q.x, q.y, q.z}, 4);
    put_numbers(model, pose + TRANSLATION, 3);
}

static void write_camera(const Model *model, int64_t index)
{
    const Lens *lens = &model->bundle.lenses[index];
    put_integer(model, DTYPE_U32, model->lens_ids[index]);
    put_choice(model, lens_model_name(lens->model), (int)lens->model);
    put_integer(model, DTYPE_I64, model->lens_sizes[index][0]);
    put_integer(model, DTYPE_I64, model->lens_sizes[index][1]);
    put_numbers(model, lens->parameters, lens_layout(lens->model).count);
}

static void write_image(const Model *model, int64_t image)
{
    const BundleArrays *bundle = &model->bundle;
    const char *name = model->names[image];
    put_integer(model, DTYPE_U32, model->image_ids[image]);
    put_pose(model, bundle->poses[image]);
    put_integer(model, DTYPE_U32, model->lens_ids[bundle->lens_index[image]]);
    writer_bytes(model->writing->out, name, strlen(name) + !model->is_text);
    end_line(model);
    const Keypoints *keypoints = &model->keypoints;
    put_list_length(model, keypoints->starts[image + 1] - keypoints->starts[image]);
    for (int64_t keypoint = keypoints->starts[image]; keypoint < keypoints->starts[image + 1]; keypoint++) {
        int64_t point_id = keypoints->is_observed[keypoint] ? keypoints->point_ids[keypoint] : NO_POINT;
        put_numbers(model, keypoints->pixels[keypoint], 2);
        put_integer(model, DTYPE_I64, point_id);
    }
}

static void write_point(const Model *model, int64_t point)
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
        put_integer(model, DTYPE_U32, model->keypoints.numbers[observation]);
    }
}

static void put_sensor(const Model *model, int64_t type, int64_t id)
{
    put_choice(model, type == CAMERA_SENSOR ? "CAMERA" : "IMU", (int)type);
    put_integer(model, DTYPE_U32, id);
}

static void write_rig(const Model *model, int64_t rig)
{
    const Rigs *rigs = &model->rigs;
    int32_t first = model->rig_sensors[rig], end = model->rig_sensors[rig + 1];
    put_integer(model, DTYPE_U32, rigs->sensors[first].rig);
    put_integer(model, DTYPE_U32, end - first);
    for (int32_t sensor = first; sensor < end; sensor++) {
        put_sensor(model, rigs->sensors[sensor].type, rigs->sensors[sensor].id);
        if (sensor > first)
            put_integer(model, DTYPE_U8, rigs->sensors[sensor].has_pose != 0);
        if (sensor > first && rigs->sensors[sensor].has_pose)
            put_pose(model, rigs->sensor_poses[sensor]);
    }
}

/* The pose of an image's frame, as that image implies it. */
static void frame_pose(const Model *model, int64_t image, double pose[POSE_SIZE])
{
    int32_t sensor = model->rigs.sensor_of[image];
    memcpy(pose, model->bundle.poses[image], POSE_SIZE * sizeof *pose);
    if (!sensor_is_reference(&model->rigs, sensor)) {
        double back[POSE_SIZE];
        pose_invert(model->rigs.sensor_poses[sensor], back);
        pose_compose(back, pose, pose);
    }
}

static int compare_frame_ids(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static void write_frame(const Model *model, int64_t frame)
{
    const Rigs *rigs = &model->rigs;
    int32_t first = model->frame_images[frame];
    const int64_t *ids = rigs->frame_ids[first], (*all)[4] = model->frame_data;
    const int64_t(*data)[4] = bsearch(ids, all, model->frame_data_count, sizeof *all, compare_frame_ids),
          (*end)[4] = data;
    while (data && data > all && data[-1][0] == ids[0])
        data--;
    while (end && end < all + model->frame_data_count && end[0][0] == ids[0])
        end++;
    int64_t count = data ? end - data : 0;
    for (int32_t image = first; image >= 0; image = rigs->next_in_frame[image])
        count++;
    double pose[POSE_SIZE];
    frame_pose(model, first, pose);
    put_integer(model, DTYPE_U32, ids[0]);
    put_integer(model, DTYPE_U32, ids[1]);
    put_pose(model, pose);
    put_integer(model, DTYPE_U32, count);
    for (int32_t image = first; image >= 0; image = rigs->next_in_frame[image]) {
        put_sensor(model, CAMERA_SENSOR, model->lens_ids[model->bundle.lens_index[image]]);
        put_integer(model, DTYPE_I64, model->image_ids[image]);
    }
    for (; data != end; data++) {
        put_sensor(model, (*data)[1], (*data)[2]);
        put_integer(model, DTYPE_I64, (*data)[3]);
    }
}

typedef void RecordWriter(const Model *model, int64_t index);

typedef struct {
    const Model *model;
    RecordWriter *write_record;
} FileRecords;

static void write_records(void *context, Writer *out, int64_t first, int64_t end)
{
    const FileRecords *records = context;
    Model model = *records->model;
    model.writing = &(Writing){out};
    for (int64_t i = first; i < end; i++) {
        records->write_record(&model, i);
        end_line(&model);
    }
}

/* Of a binary file; only those of the images and the points are large. */
static size_t expected_bytes(const Model *model, ModelFile file, int64_t count)
{
    enum { IMAGE_BYTES = 73, KEYPOINT_BYTES = 24, POINT_BYTES = 51, TRACK_ELEMENT_BYTES = 8 };
    size_t bytes = sizeof(int64_t);
    if (file == POINTS_FILE)
        bytes += (size_t)(count * POINT_BYTES + model->bundle.observation_count * TRACK_ELEMENT_BYTES);
    for (int64_t image = 0; file == IMAGES_FILE && image < count; image++)
        bytes += IMAGE_BYTES + strlen(model->names[image]) +
                 (size_t)(model->keypoints.starts[image + 1] - model->keypoints.starts[image]) * KEYPOINT_BYTES;
    return bytes;
}

/* Writes the header, and lists the records that are to follow. */
static ItemList begin_file(const Model *model, Writing *writing, ModelFile file, int64_t count, FileRecords *records)
{
    static const struct {
        RecordWriter *write_record;
        const char *things, *legend;
    } files[MODEL_FILE_COUNT] = {
        {write_camera, "cameras", "CAMERA_ID MODEL WIDTH HEIGHT PARAMS..."},
        {write_image, "images", "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME, then a line of (X Y POINT3D_ID)..."},
        {write_point, "points", "POINT3D_ID X Y Z R G B ERROR (IMAGE_ID POINT2D_IDX)..."},
        {write_rig, "rigs",
         "RIG_ID NUM_SENSORS SENSOR_TYPE SENSOR_ID (SENSOR_TYPE SENSOR_ID HAS_POSE QW QX QY QZ TX TY TZ)..."},
        {write_frame, "frames", "FRAME_ID RIG_ID QW QX QY QZ TX TY TZ NUM_DATA_IDS (SENSOR_TYPE SENSOR_ID DATA_ID)..."},
    };
    size_t bytes = expected_bytes(model, file, count);
    output_expect(writing, bytes);
    if (model->is_text)
        writer_printf(writing->out, "# %s\n# Number of %s: %" PRId64 "\n", files[file].legend, files[file].things,
                      count);
    else
        WRITER_PUT(writing->out, int64_t, count);
    *records = (FileRecords){model, files[file].write_record};
    int64_t each = count / (int64_t)(bytes / BYTES_PER_TASK + 1) + 1;
    size_t room = count > each ? 2 * (bytes / (size_t)count + 1) * (size_t)each : 0; /* records differ in size */
    return (ItemList){writing, count, each, write_records, records, room};
}

/* Each to an output of its own if the client has handed over those, and otherwise into a tar. */
static Status write_files(const Model *model)
{
    const BundleArrays *bundle = &model->bundle;
    const int64_t counts[MODEL_FILE_COUNT] = {bundle->lens_count, bundle->camera_count, bundle->point_count,
                                              model->rig_count, model->frame_count};
    Writing *whole = model->writing, members[MODEL_FILE_COUNT];
    FileRecords records[MODEL_FILE_COUNT];
    ItemList lists[MODEL_FILE_COUNT];
    static_assert((int)MODEL_FILE_COUNT <= MOST_ITEM_LISTS, "the files are written at once");
    File files[MODEL_FILE_COUNT] = {0};
    int file_count = model->rig_count ? MODEL_FILE_COUNT : RIGS_FILE;
    bool go_apart = true;
    for (int file = 0; file < file_count; file++) {
        snprintf(files[file].name, sizeof files->name, "%s.%s", colmap_file_stems[file],
                 model->is_text ? "txt" : "bin");
        go_apart &= outputs_find(whole->outputs, files[file].name) != NULL;
    }
    for (int file = 0; file < file_count; file++) {
        members[file] = (Writing){.output = go_apart ? outputs_find(whole->outputs, files[file].name) : NULL};
        TRY(writer_new(whole->arena, &members[file].out));
        lists[file] = begin_file(model, &members[file], (ModelFile)file, counts[file], &records[file]);
    }
    TRY(output_item_lists(lists, file_count));
    for (int file = 0; file < file_count; file++) {
        TRY(output_flush(&members[file]));
        TRY(writer_finish(members[file].out, &files[file].content));
        TRY(buffer_defer(whole->arena, files[file].content));
    }
    if (!go_apart)
        return tar_write(whole, files, file_count);
    whole->outputs->were_written = true;
    return STATUS_OK;
}

/* The bundle's own ids, which must suit COLMAP, or else numbers from 1. */
static Status settle_ids(Model *model, const char *member, int64_t count, int64_t limit, const int64_t **ids)
{
    *ids = bundle_member(model->bundle.object, member, ARRAY_OF(DTYPE_I64, count));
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
    TRY(bundle_own_observations(model->writing->arena, bundle));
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
            double side = bundle->lenses[lens].model == LENS_EQUIRECTANGULAR ? *centre : fmax(round(2 * *centre), edge);
            sizes[lens][axis] = (int64_t)fmin(fmax(side, 1), UINT32_MAX);
        }
    }
    model->lens_sizes = (const int64_t(*)[2])sizes;
    warn(model->writing->warnings, "The bundle has no image sizes, so they were chosen to hold its observations.");
    return STATUS_OK;
}

/* Whether every image stands where its rig puts it, as well as float32 can say. */
static bool images_follow_rigs(const Model *model)
{
    for (int64_t image = 0; image < model->bundle.camera_count; image++) {
        double first[POSE_SIZE], own[POSE_SIZE], change[POSE_SIZE];
        const double *mount = model->rigs.sensor_poses[model->rigs.sensor_of[image]];
        frame_pose(model, model->rigs.first_in_frame[image], first);
        frame_pose(model, image, own);
        pose_invert(first, change);
        pose_compose(own, change, change);
        double size = fabs(own[3]) + fabs(own[4]) + fabs(own[5]) + fabs(mount[3]) + fabs(mount[4]) + fabs(mount[5]);
        double slack = object_find(model->bundle.object, "poses")->dtype == DTYPE_F32 ? 1e-5 : 1e-10;
        for (int i = 0; i < POSE_SIZE; i++)
            if (fabs(change[i]) > (i < TRANSLATION ? 1e-5 : 1e-5 + slack * size))
                return false;
    }
    return true;
}

/* Keeps the rigs and frames that were read, while they fit the images. COLMAP would take its poses from them. */
static Status settle_rigs(Model *model)
{
    const Object *object = model->bundle.object;
    Arena *arena = model->writing->arena;
    Rigs *rigs = &model->rigs;
    TRY(rigs_load(arena, object, rigs));
    if (rigs->sensor_count && !images_follow_rigs(model))
        rigs->sensor_count = 0;
    if (!rigs->sensor_count) {
        if (object_find(object, RIG_SENSORS) && model->bundle.camera_count)
            warn(model->writing->warnings, "The images no longer fit their rigs, so those were left out.");
        return STATUS_OK;
    }
    TRY(ARENA_NEW(arena, rigs->sensor_count + 1, &model->rig_sensors));
    TRY(ARENA_NEW(arena, model->bundle.camera_count, &model->frame_images));
    for (int32_t sensor = 0; sensor < rigs->sensor_count; sensor++)
        if (sensor_is_reference(rigs, sensor))
            model->rig_sensors[model->rig_count++] = sensor;
    model->rig_sensors[model->rig_count] = (int32_t)rigs->sensor_count;
    for (int32_t image = 0; image < model->bundle.camera_count; image++)
        if (rigs->first_in_frame[image] == image)
            model->frame_images[model->frame_count++] = image;

    const Array *kept = object_find(object, FRAME_DATA);
    int64_t count = kept && kept->rank ? kept->shape[0] : 0, (*sorted)[4];
    const void *data = bundle_member(object, FRAME_DATA, ARRAY_OF(DTYPE_I64, count, 4));
    TRY(ARENA_NEW(arena, count, &sorted));
    model->frame_data = (const int64_t(*)[4])sorted;
    if (data && count) {
        model->frame_data_count = count;
        qsort(memcpy(sorted, data, count * sizeof *sorted), count, sizeof *sorted, compare_frame_ids);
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
    model.lens_sizes = bundle_member(object, "lens_sizes", ARRAY_OF(DTYPE_I64, bundle->lens_count, 2));
    if (!model.lens_sizes)
        TRY(guess_lens_sizes(&model));
    TRY(keypoints_match(writing, bundle, model.point_ids, &model.keypoints));
    TRY(settle_rigs(&model));
    TRY(ARENA_NEW(writing->arena, (size_t)bundle->camera_count, &model.names));
    for (int64_t image = 0; image < bundle->camera_count; image++)
        TRY(bundle_image_name(writing, bundle, image, &model.names[image]));
    return write_files(&model);
}
