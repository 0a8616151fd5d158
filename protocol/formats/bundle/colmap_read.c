#include "protocol/formats/attributes.h"
#include "protocol/formats/bundle/arrays.h"
#include "protocol/formats/bundle/colmap.h"
#include "protocol/formats/bundle/colmap_records.h"
#include "protocol/formats/bundle/observations.h"
#include "protocol/formats/bundle/rigs.h"
#include "protocol/formats/parallel.h"
#include "protocol/formats/rotation.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

/* The arrays whose length is known only when their file ends. */
typedef enum {
    LENSES,
    LENS_IDS,
    LENS_SIZES,
    POSES,
    IMAGE_IDS,
    LENS_INDEX,
    PIXELS,
    PIXEL_STARTS,
    PIXEL_POINT_IDS,
    POINTS,
    POINT_IDS,
    COLORS,
    ERRORS,
    SENSORS,
    MOUNTS,
    OTHER_DATA,
    COLUMN_COUNT
} Column;

static const struct {
    const char *member;
    Dtype dtype;
    int width;
} columns[COLUMN_COUNT] = {
    [LENS_IDS] = {"lens_ids", DTYPE_I64},          [LENS_SIZES] = {"lens_sizes", DTYPE_I64, 2},
    [POSES] = {"poses", DTYPE_F64, POSE_SIZE},     [IMAGE_IDS] = {"image_ids", DTYPE_I64},
    [LENS_INDEX] = {"lens_index", DTYPE_I32},      [PIXELS] = {KEYPOINTS, DTYPE_F64, 2},
    [PIXEL_STARTS] = {KEYPOINT_STARTS, DTYPE_I64}, [POINTS] = {"points", DTYPE_F64, 3},
    [POINT_IDS] = {"point_ids", DTYPE_I64},        [COLORS] = {POINT_COLORS, DTYPE_U8, 3},
    [ERRORS] = {POINT_ERROR, DTYPE_F64},           [PIXEL_POINT_IDS] = {KEYPOINT_POINTS, DTYPE_I64},
    [SENSORS] = {RIG_SENSORS, DTYPE_I64, 4},       [MOUNTS] = {SENSOR_POSES, DTYPE_F64, POSE_SIZE},
    [OTHER_DATA] = {FRAME_DATA, DTYPE_I64, 4},
};

/* Images' keypoints and points' tracks are most of a model. A first pass only counts them, and cuts them into
 * stretches; then all cores read those, straight to their places. */
typedef struct {
    Records records;      /* at an image's keypoints, or at a point */
    int64_t first, count; /* of the keypoints, or of the observations */
    int64_t points;
} Stretch;

enum {
    POINTS_PER_STRETCH = 4096,
    KEYPOINTS_PER_TASK = 1 << 16,
    POINT_WORDS = 8,
    POINT_BYTES = 43,
    TRACK_ELEMENT_BYTES = 8,
    PREFETCH_BYTES = 4096,
    PREFETCH_OBSERVATIONS = 24
};

typedef struct {
    Reading *reading;
    Writer *stretches;
    int64_t counted, point_count;
    Writer *columns[COLUMN_COUNT];
    json_t *lens_models, *image_names;
    IdMap lenses, images, points;
    ObservationList observations;
    int64_t (*frames)[2];
    bool *claimed; /* each keypoint: whether a track lists it */
    bool tracks_disagree, has_unclaimed, last_file_is_whole;
} Model;

#define ROWS(model, column, type) ((type *)(model)->columns[column]->data)
#define ROW_COUNT(model, column, type) ((int64_t)((model)->columns[column]->size / sizeof(type)))

static Status read_lens_model(Records *records, LensModel *model)
{
    Excerpt name;
    if (records->is_text) {
        Cursor word;
        cursor_word(&records->record, &word);
        name = cursor_excerpt(&word);
    } else {
        int64_t id;
        TRY(colmap_integer(records, DTYPE_U32, "a camera's model", &id));
        if (id >= LENS_COLMAP_MODEL_COUNT)
            return INVALID_RECORD(records, "the camera model with the id %" PRId64 " is not supported", id);
        snprintf(name.text, sizeof name.text, "%s", lens_model_name((LensModel)id));
    }
    *model = lens_model_from_name(name.text);
    if ((int)*model >= LENS_COLMAP_MODEL_COUNT)
        return INVALID_RECORD(records, "the camera model \"%s\" is not supported", name.text);
    return STATUS_OK;
}

static Status read_camera(Model *model, Records *records)
{
    int64_t id, size[2];
    Lens lens = {0};
    TRY(colmap_integer(records, DTYPE_U32, "a camera's id", &id));
    TRY(read_lens_model(records, &lens.model));
    TRY(colmap_integer(records, DTYPE_I64, "a camera's width", &size[0]));
    TRY(colmap_integer(records, DTYPE_I64, "a camera's height", &size[1]));
    TRY(colmap_numbers(records, "a camera's parameter", lens_layout(lens.model).count, lens.parameters));
    writer_bytes(model->columns[LENS_IDS], &id, sizeof id);
    writer_bytes(model->columns[LENS_SIZES], size, sizeof size);
    writer_bytes(model->columns[LENSES], &lens, sizeof lens);
    return list_add_text(model->lens_models, lens_model_name(lens.model), strlen(lens_model_name(lens.model)));
}

static Status read_pose(Records *records, double pose[POSE_SIZE])
{
    double q[4];
    TRY(colmap_numbers(records, "a quaternion", 4, q));
    TRY(colmap_numbers(records, "a translation", 3, pose + TRANSLATION));
    Quaternion rotation = {q[0], q[1], q[2], q[3]};
    if (!quaternion_normalize(&rotation))
        return INVALID_RECORD(records, "the quaternion is zero");
    quaternion_to_angle_axis(rotation, pose);
    return STATUS_OK;
}

/* Reads the id of something in another file, and finds it there. */
static Status read_reference(Records *records, Dtype dtype, const IdMap *map, ModelFile file, int64_t *position)
{
    int64_t id;
    TRY(colmap_integer(records, dtype, "an id", &id));
    *position = id_map_find(map, id);
    if (*position < 0)
        return INVALID_RECORD(records, "the id %" PRId64 " is not in the %s file, which may be cut off", id,
                              colmap_file_stems[file]);
    return STATUS_OK;
}

static Stretch *stretch_at(const Model *model, int64_t position)
{
    return (Stretch *)model->stretches->data + position;
}

static int64_t stretch_count(const Model *model)
{
    return (int64_t)(model->stretches->size / sizeof(Stretch));
}

static void skip_list(Records *records, size_t bytes)
{
    cursor_take(&records->record, records->is_text ? cursor_left(&records->record) : bytes);
}

static Status count_keypoints(Model *model, Records *records)
{
    int64_t count;
    if (records->is_text)
        cursor_line(&records->file, &records->record); /* it may be blank */
    TRY(colmap_list_length(records, "keypoints", 3, 3 * sizeof(double), &count));
    writer_bytes(model->stretches, &(Stretch){*records, model->counted, count}, sizeof(Stretch));
    skip_list(records, (size_t)count * 3 * sizeof(double));
    WRITER_PUT(model->columns[PIXEL_STARTS], int64_t, model->counted += count);
    return model->stretches->status;
}

static Status read_keypoints(void *context, int worker, int64_t image)
{
    const Model *model = context;
    Stretch stretch = *stretch_at(model, image);
    for (int64_t i = stretch.first; i < stretch.first + stretch.count; i++) {
        TRY(colmap_numbers(&stretch.records, "a keypoint's coordinate", 2, ROWS(model, PIXELS, double) + 2 * i));
        TRY(colmap_integer(&stretch.records, DTYPE_I64, "a keypoint's point id",
                           ROWS(model, PIXEL_POINT_IDS, int64_t) + i));
    }
    return colmap_end_record(&stretch.records);
}

static Status read_image(Model *model, Records *records)
{
    int64_t id, lens;
    double pose[POSE_SIZE];
    Cursor name;
    TRY(colmap_integer(records, DTYPE_U32, "an image's id", &id));
    TRY(read_pose(records, pose));
    TRY(read_reference(records, DTYPE_U32, &model->lenses, CAMERAS_FILE, &lens));
    TRY(colmap_name(records, &name));
    WRITER_PUT(model->columns[IMAGE_IDS], int64_t, id);
    WRITER_PUT(model->columns[LENS_INDEX], int32_t, lens);
    writer_bytes(model->columns[POSES], pose, sizeof pose);
    TRY(list_add_text(model->image_names, (const char *)name.at, cursor_left(&name)));
    return count_keypoints(model, records);
}

/* Passes the binary points that follow, as far as they are whole and belong to the stretch. Each one's place follows
 * from the one before, so one core must do this, and it does no more than it must. */
static void count_whole_tracks(Model *model, Records *records, Stretch *stretch)
{
    const uint8_t *at = records->record.at, *end = records->record.end;
    int64_t most = MIN(POINTS_PER_STRETCH - stretch->points, records->stated - records->count), points = 0, count = 0;
    for (uint64_t length; points < most && end - at >= (ptrdiff_t)(POINT_BYTES + sizeof length); points++) {
        if (end - at > PREFETCH_BYTES + 64) {
            __builtin_prefetch(at + PREFETCH_BYTES);
            __builtin_prefetch(at + PREFETCH_BYTES + 64);
        }
        memcpy(&length, at + POINT_BYTES, sizeof length);
        const uint8_t *track = at + POINT_BYTES + sizeof length;
        if (length > (size_t)(end - track) / TRACK_ELEMENT_BYTES)
            break;
        at = track + length * TRACK_ELEMENT_BYTES;
        count += (int64_t)length;
    }
    records->record.at = at;
    records->count += points;
    model->point_count += points;
    model->counted += count;
    stretch->points += points;
    stretch->count += count;
}

static Status count_track(Model *model, Records *records)
{
    if (model->point_count++ % POINTS_PER_STRETCH == 0)
        writer_bytes(model->stretches, &(Stretch){*records, model->counted}, sizeof(Stretch));
    TRY(model->stretches->status);
    int64_t length;
    if (records->is_text) {
        length = (cursor_count_words(records->record) + 1 - POINT_WORDS) / 2;
        length = length > 0 ? length : 0;
    } else {
        if (!cursor_take(&records->record, POINT_BYTES))
            return cursor_check(&records->record, "a point");
        TRY(colmap_list_length(records, "track elements", 2, 2 * sizeof(uint32_t), &length));
    }
    skip_list(records, (size_t)length * 2 * sizeof(uint32_t));
    Stretch *last = stretch_at(model, stretch_count(model) - 1);
    last->points++;
    last->count += length;
    model->counted += length;
    if (!records->is_text)
        count_whole_tracks(model, records, last);
    return STATUS_OK;
}

/* Moves the stretch on past the track. */
static Status read_track(const Model *model, Stretch *stretch)
{
    Records *records = &stretch->records;
    const ObservationList *list = &model->observations;
    const int64_t *starts = ROWS(model, PIXEL_STARTS, int64_t);
    int64_t length, image, keypoint;
    TRY(colmap_list_length(records, "track elements", 2, 2 * sizeof(uint32_t), &length));
    if ((stretch->count -= length) < 0)
        return INVALID_RECORD(records, "this point's numbers run into each other");
    for (int64_t end = stretch->first + length; stretch->first < end; stretch->first++) {
        TRY(read_reference(records, DTYPE_U32, &model->images, IMAGES_FILE, &image));
        TRY(colmap_integer(records, DTYPE_U32, "a keypoint index", &keypoint));
        int64_t count = starts[image + 1] - starts[image];
        if (keypoint >= count)
            return INVALID_RECORD(records, "keypoint %" PRId64 " is out of range: image %" PRId64 " has %" PRId64,
                                  keypoint, ROWS(model, IMAGE_IDS, int64_t)[image], count);
        ((int32_t *)list->cameras->data)[stretch->first] = (int32_t)image;
        ((int32_t *)list->points->data)[stretch->first] = (int32_t)(records->count - 1);
        ((int32_t *)list->keypoints->data)[stretch->first] = (int32_t)keypoint;
    }
    return STATUS_OK;
}

static Status read_point(const Model *model, Stretch *stretch)
{
    Records *records = &stretch->records;
    int64_t point = records->count - 1, *id = ROWS(model, POINT_IDS, int64_t) + point, color;
    TRY(colmap_integer(records, DTYPE_I64, "a point's id", id));
    TRY(colmap_numbers(records, "a point's coordinate", 3, ROWS(model, POINTS, double) + 3 * point));
    for (int channel = 0; channel < 3; channel++) {
        TRY(colmap_integer(records, DTYPE_U8, "a point's colour", &color));
        ROWS(model, COLORS, uint8_t)[3 * point + channel] = (uint8_t)color;
    }
    TRY(colmap_any_number(records, "a point's error", ROWS(model, ERRORS, double) + point));
    TRY(read_track(model, stretch));
    return colmap_end_record(records);
}

static int64_t keypoint_of(const Model *model, int64_t observation)
{
    const ObservationList *list = &model->observations;
    return ROWS(model, PIXEL_STARTS, int64_t)[((int32_t *)list->cameras->data)[observation]] +
           ((int32_t *)list->keypoints->data)[observation];
}

static int64_t point_id_of(const Model *model, int64_t observation)
{
    return ROWS(model, POINT_IDS, int64_t)[((int32_t *)model->observations.points->data)[observation]];
}

static Status read_points(void *context, int worker, int64_t position)
{
    const Model *model = context;
    Stretch stretch = *stretch_at(model, position);
    do
        TRY(read_point(model, &stretch));
    while (--stretch.points && colmap_next(&stretch.records));
    if (stretch.count > 0)
        return INVALID_RECORD(&stretch.records, "a point's numbers run into each other");
    return STATUS_OK;
}

static void look_up_pixels(void *context, int64_t first, int64_t end)
{
    Model *model = context;
    bool disagrees = false;
    for (int64_t i = first; i < end; i++) {
        int64_t ahead = keypoint_of(model, MIN(i + PREFETCH_OBSERVATIONS, end - 1));
        __builtin_prefetch(ROWS(model, PIXELS, double) + 2 * ahead);
        __builtin_prefetch(ROWS(model, PIXEL_POINT_IDS, int64_t) + ahead);
        __builtin_prefetch(model->claimed + ahead);
        int64_t keypoint = keypoint_of(model, i);
        memcpy((double *)model->observations.pixels->data + 2 * i, ROWS(model, PIXELS, double) + 2 * keypoint,
               sizeof(double[2]));
        disagrees |= ROWS(model, PIXEL_POINT_IDS, int64_t)[keypoint] != point_id_of(model, i);
        __atomic_store_n(&model->claimed[keypoint], true, __ATOMIC_RELAXED);
    }
    if (disagrees)
        __atomic_store_n(&model->tracks_disagree, true, __ATOMIC_RELAXED);
}

static Status make_room(Writer *column, int64_t rows, size_t row_bytes)
{
    writer_extend(column, size_product((size_t)rows, row_bytes));
    return column->status;
}

static Status read_stretches(Model *model, BlockTask *read_stretch)
{
    TRY(parallel_blocks(stretch_count(model), parallel_workers(model->counted / POINTS_PER_STRETCH), read_stretch,
                        model));
    model->stretches->size = 0;
    model->counted = 0;
    return STATUS_OK;
}

static Status read_all_keypoints(Model *model)
{
    TRY(make_room(model->columns[PIXELS], model->counted, sizeof(double[2])));
    TRY(make_room(model->columns[PIXEL_POINT_IDS], model->counted, sizeof(int64_t)));
    return read_stretches(model, read_keypoints);
}

/* Where an image and a track disagree on a keypoint's point, the track is right. */
static Status read_all_points(Model *model)
{
    const ObservationList *list = &model->observations;
    int64_t count = model->counted;
    TRY(make_room(model->columns[POINT_IDS], model->point_count, sizeof(int64_t)));
    TRY(make_room(model->columns[POINTS], model->point_count, sizeof(double[3])));
    TRY(make_room(model->columns[COLORS], model->point_count, sizeof(uint8_t[3])));
    TRY(make_room(model->columns[ERRORS], model->point_count, sizeof(double)));
    TRY(make_room(list->pixels, count, sizeof(double[2])));
    TRY(make_room(list->cameras, count, sizeof(int32_t)));
    TRY(make_room(list->points, count, sizeof(int32_t)));
    TRY(make_room(list->keypoints, count, sizeof(int32_t)));
    TRY(read_stretches(model, read_points));
    TRY(parallel_shares(count, KEYPOINTS_PER_TASK, look_up_pixels, model));
    for (int64_t i = 0; model->tracks_disagree && i < count; i++)
        ROWS(model, PIXEL_POINT_IDS, int64_t)[keypoint_of(model, i)] = point_id_of(model, i);
    return STATUS_OK;
}

static Status read_sensor(Records *records, int64_t *type, int64_t *id)
{
    Cursor word = {0};
    if (records->is_text) {
        cursor_word(&records->record, &word);
        *type = cursor_is(&word, "CAMERA") ? CAMERA_SENSOR : cursor_is(&word, "IMU") ? IMU_SENSOR : -1;
    } else {
        TRY(colmap_integer(records, DTYPE_I32, "a sensor's type", type));
    }
    if (*type != CAMERA_SENSOR && *type != IMU_SENSOR)
        return INVALID_RECORD(records, "expected a sensor that is a CAMERA or an IMU");
    return colmap_integer(records, DTYPE_U32, "a sensor's id", id);
}

static Status read_rig(Model *model, Records *records)
{
    int64_t id, sensor_count;
    TRY(colmap_integer(records, DTYPE_U32, "a rig's id", &id));
    TRY(colmap_integer(records, DTYPE_U32, "the number of a rig's sensors", &sensor_count));
    for (int64_t i = 0; i < sensor_count; i++) {
        RigSensor sensor = {id, .has_pose = true};
        double pose[POSE_SIZE] = {0};
        TRY(read_sensor(records, &sensor.type, &sensor.id));
        if (sensor.type == CAMERA_SENSOR && id_map_find(&model->lenses, sensor.id) < 0)
            return INVALID_RECORD(records, "the id %" PRId64 " is not in the cameras file, which may be cut off",
                                  sensor.id);
        if (i > 0)
            TRY(colmap_integer(records, DTYPE_U8, "whether a sensor has a pose", &sensor.has_pose));
        if (i > 0 && sensor.has_pose)
            TRY(read_pose(records, pose));
        writer_bytes(model->columns[SENSORS], &sensor, sizeof sensor);
        writer_bytes(model->columns[MOUNTS], pose, sizeof pose);
    }
    return STATUS_OK;
}

/* Each image gets its frame's pose, until mount_images. */
static Status read_frame(Model *model, Records *records)
{
    int64_t ids[2], data_count;
    double pose[POSE_SIZE];
    TRY(colmap_integer(records, DTYPE_U32, "a frame's id", &ids[0]));
    TRY(colmap_integer(records, DTYPE_U32, "a frame's rig", &ids[1]));
    TRY(read_pose(records, pose));
    TRY(colmap_integer(records, DTYPE_U32, "the number of a frame's images", &data_count));
    for (int64_t i = 0; i < data_count; i++) {
        int64_t data[4] = {ids[0]}, image;
        TRY(read_sensor(records, &data[1], &data[2]));
        if (data[1] != CAMERA_SENSOR) {
            TRY(colmap_integer(records, DTYPE_I64, "an id", &data[3]));
            writer_bytes(model->columns[OTHER_DATA], data, sizeof data);
            continue;
        }
        TRY(read_reference(records, DTYPE_I64, &model->images, IMAGES_FILE, &image));
        memcpy(ROWS(model, POSES, double) + POSE_SIZE * image, pose, sizeof pose);
        memcpy(model->frames[image], ids, sizeof ids);
    }
    return STATUS_OK;
}

static Status read_file(Model *model, const File *file, bool is_text, Status (*read_record)(Model *, Records *))
{
    Records records;
    model->reading->name = file->name;
    TRY(colmap_open(file, is_text, &records));
    while (colmap_next(&records)) {
        TRY(read_record(model, &records));
        TRY(colmap_end_record(&records));
    }
    for (int column = 0; column < COLUMN_COUNT; column++)
        TRY(model->columns[column]->status);
    /* People delete lines and leave the comment. A cut that matters also breaks a reference from another file. */
    if (records.count < records.stated)
        warn(model->reading->warnings, "%s has %" PRId64 " records, but its header says %" PRId64 ".", file->name,
             records.count, records.stated);
    model->last_file_is_whole = colmap_is_whole(&records);
    return colmap_close(&records);
}

static Status map_ids(Model *model, Column column, const char *what, IdMap *map)
{
    return id_map_build(model->reading->arena, ROWS(model, column, int64_t), ROW_COUNT(model, column, int64_t), what,
                        map);
}

static void look_for_unclaimed(void *context, int64_t first, int64_t end)
{
    Model *model = context;
    bool found = false;
    for (int64_t i = first; i < end; i++)
        found |= (ROWS(model, PIXEL_POINT_IDS, int64_t)[i] != NO_POINT) & !model->claimed[i];
    if (found)
        __atomic_store_n(&model->has_unclaimed, true, __ATOMIC_RELAXED);
}

static Status check_unclaimed_keypoints(Model *model)
{
    const int64_t *ids = ROWS(model, PIXEL_POINT_IDS, int64_t), count = ROW_COUNT(model, PIXEL_POINT_IDS, int64_t);
    TRY(parallel_spans(count, KEYPOINTS_PER_TASK, look_for_unclaimed, model));
    for (int64_t i = 0; model->has_unclaimed && i < count; i++) {
        if (ids[i] == NO_POINT || model->claimed[i])
            continue;
        if (!model->last_file_is_whole)
            return INVALID("an image sees point %" PRId64 ", %s; the file may be cut off", ids[i],
                           id_map_find(&model->points, ids[i]) < 0 ? "which is not here" : "whose track leaves it out");
        warn(model->reading->warnings, "Some keypoints name a point whose track lacks them; they count as unmatched.");
        break;
    }
    return STATUS_OK;
}

static Status read_rigs_and_frames(Model *model, const File *const files[], bool is_text, Object *object)
{
    int64_t count = model->images.count;
    TRY(object_add(object, FRAME_IDS, ARRAY_OF(DTYPE_I64, count, 2), &model->frames));
    memset(model->frames, -1, (size_t)count * sizeof *model->frames);
    TRY(read_file(model, files[RIGS_FILE], is_text, read_rig));
    TRY(read_file(model, files[FRAMES_FILE], is_text, read_frame));
    for (int64_t image = 0; image < count; image++)
        if (model->frames[image][0] < 0)
            return INVALID("image %" PRId64 " is in no frame; the file may be cut off",
                           ROWS(model, IMAGE_IDS, int64_t)[image]);
    return STATUS_OK;
}

static Status add_lenses(const Model *model, Object *object)
{
    const Lens *lenses = ROWS(model, LENSES, Lens);
    int width = 1;
    for (int64_t i = 0; i < model->lenses.count; i++)
        width = (int)fmax(width, lens_layout(lenses[i].model).count);
    double *table;
    TRY(object_add(object, "lenses", ARRAY_OF(DTYPE_F64, model->lenses.count, width), &table));
    for (int64_t i = 0; i < model->lenses.count; i++)
        memcpy(table + i * width, lenses[i].parameters, (size_t)width * sizeof *table);
    return STATUS_OK;
}

static Status add_members(Model *model, Object *object)
{
    TRY(add_lenses(model, object));
    TRY(observations_finish(&model->observations, object));
    for (int column = 0; column < (model->frames ? COLUMN_COUNT : SENSORS); column++) {
        if (!columns[column].member)
            continue;
        Dtype dtype = columns[column].dtype;
        int64_t count = (int64_t)model->columns[column]->size / dtype_size(dtype), width = columns[column].width;
        TRY(object_adopt(object, columns[column].member,
                         width ? ARRAY_OF(dtype, count / width, width) : ARRAY_OF(dtype, count),
                         model->columns[column]));
    }
    return STATUS_OK;
}

/* Where there are frames, COLMAP takes the poses from them and from the rigs. */
static Status mount_images(Reading *reading, Object *object)
{
    const Array *poses = object_find(object, "poses");
    double(*rows)[POSE_SIZE] = array_data(poses);
    Rigs rigs;
    TRY(rigs_load(reading->arena, object, &rigs));
    if (rigs.sensor_count == 0 && poses->shape[0] > 0)
        return INVALID("a frame has an image for whose camera its rig has no pose, or two images of one camera; to "
                       "adjust each image by itself, leave out the rigs and frames files");
    for (int64_t image = 0; image < poses->shape[0]; image++)
        if (!sensor_is_reference(&rigs, rigs.sensor_of[image]))
            pose_compose(rigs.sensor_poses[rigs.sensor_of[image]], rows[image], rows[image]);
    return STATUS_OK;
}

Status colmap_read_model(Reading *reading, const File *const files[MODEL_FILE_COUNT], bool is_text, Object *object)
{
    Model model = {.reading = reading};
    object->kind = KIND_BUNDLE;
    for (int column = 0; column < COLUMN_COUNT; column++)
        TRY(writer_new(reading->arena, &model.columns[column]));
    WRITER_PUT(model.columns[PIXEL_STARTS], int64_t, 0);
    TRY(writer_new(reading->arena, &model.stretches));
    TRY(observations_begin(reading->arena, &model.observations));
    TRY(object_add_list(object, "lens_models", &model.lens_models));
    TRY(object_add_list(object, "image_names", &model.image_names));

    TRY(read_file(&model, files[CAMERAS_FILE], is_text, read_camera));
    TRY(map_ids(&model, LENS_IDS, "camera", &model.lenses));
    TRY(read_file(&model, files[IMAGES_FILE], is_text, read_image));
    TRY(read_all_keypoints(&model));
    TRY(map_ids(&model, IMAGE_IDS, "image", &model.images));
    TRY(ARENA_ZEROED(reading->arena, ROW_COUNT(&model, PIXEL_POINT_IDS, int64_t), &model.claimed));
    TRY(read_file(&model, files[POINTS_FILE], is_text, count_track));
    TRY(read_all_points(&model));
    TRY(map_ids(&model, POINT_IDS, "point", &model.points));
    TRY(check_unclaimed_keypoints(&model));
    if (files[RIGS_FILE])
        TRY(read_rigs_and_frames(&model, files, is_text, object));
    TRY(add_members(&model, object));
    return files[RIGS_FILE] ? mount_images(reading, object) : STATUS_OK;
}
