/* VisualSFM's N-View Match files, version 3. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/bundle/view_lists.h"
#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/rotation.h"

#include <inttypes.h>

/* After its name, a camera has a focal length, a pose, its distortion and a zero. */
enum { QUATERNION_CAMERA_WORDS = 10, MATRIX_CAMERA_WORDS = 15, LENS_SIZE = 4 };

/* The name is all that comes before the last `words` words, spaces included. */
static Status split_name(Cursor *line, int words, json_t *names)
{
    int64_t name_words = cursor_count_words(*line) - words;
    if (name_words < 1)
        return INVALID_AT_LINE(line, "a camera is cut off: it needs a name and %d numbers", words);
    const uint8_t *start = line->at;
    for (Cursor word; name_words > 0; name_words--)
        cursor_word(line, &word);
    return list_add_text(names, (const char *)start, (size_t)(line->at - start));
}

static Status read_quaternion_pose(Cursor *line, double pose[POSE_SIZE])
{
    double q[4], centre[3];
    TRY(cursor_finite_numbers(line, "a camera's quaternion", 4, q));
    TRY(cursor_finite_numbers(line, "a camera's centre", 3, centre));
    Quaternion rotation = {q[0], q[1], q[2], q[3]};
    if (!quaternion_normalize(&rotation))
        return INVALID_AT_LINE(line, "this camera's quaternion is zero");
    quaternion_to_angle_axis(rotation, pose);
    quaternion_rotate(rotation, (double[]){-centre[0], -centre[1], -centre[2]}, pose + TRANSLATION);
    return STATUS_OK;
}

static Status read_matrix_pose(Cursor *line, double pose[POSE_SIZE])
{
    double matrix[9];
    TRY(cursor_finite_numbers(line, "a camera's rotation", 9, matrix));
    TRY(cursor_finite_numbers(line, "a camera's translation", 3, pose + TRANSLATION));
    return pose_set_rotation(line, matrix, pose);
}

static Status read_cameras(Cursor *text, bool has_matrices, int64_t count, Object *object)
{
    int words = has_matrices ? MATRIX_CAMERA_WORDS : QUATERNION_CAMERA_WORDS;
    double(*poses)[POSE_SIZE], (*lenses)[LENS_SIZE];
    int32_t *lens_index;
    json_t *names, *models;
    TRY(cursor_require_words(text, count, words, "cameras"));
    TRY(object_add(object, "poses", ARRAY_OF(DTYPE_F64, count, POSE_SIZE), &poses));
    TRY(object_add(object, "lenses", ARRAY_OF(DTYPE_F64, count, LENS_SIZE), &lenses));
    TRY(object_add(object, "lens_index", ARRAY_OF(DTYPE_I32, count), &lens_index));
    TRY(object_add_list(object, "image_names", &names));
    TRY(object_add_list(object, "lens_models", &models));
    const char *model = lens_model_name(LENS_NVM_RADIAL);
    for (int32_t i = 0; i < count; i++) {
        Cursor line;
        cursor_filled_line(text, &line);
        TRY(split_name(&line, words, names));
        TRY(cursor_finite_numbers(&line, "a camera's focal length", 1, &lenses[i][0]));
        TRY(has_matrices ? read_matrix_pose(&line, poses[i]) : read_quaternion_pose(&line, poses[i]));
        TRY(cursor_finite_numbers(&line, "a camera's distortion", 1, &lenses[i][3]));
        TRY(list_add_text(models, model, strlen(model)));
        lenses[i][1] = lenses[i][2] = 0;
        lens_index[i] = i;
    }
    return STATUS_OK;
}

static Status read_nvm(Reading *reading, Object *object)
{
    Cursor text, header;
    int64_t camera_count, point_count;
    object->kind = KIND_BUNDLE;
    TRY(cursor_over_text(reading->content, &text));
    if (!cursor_filled_line(&text, &header) || !cursor_skip(&header, "NVM_V3"))
        return INVALID_AT_LINE(&header, "expected NVM_V3, found \"%s\"", cursor_excerpt(&header).text);
    TRY(cursor_count(&text, "the number of cameras", &camera_count));
    TRY(read_cameras(&text, cursor_skip(&header, "_R9T"), camera_count, object));
    TRY(cursor_count(&text, "the number of points", &point_count));
    TRY(view_lists_read(reading, &text, point_count, camera_count, object));
    if (cursor_integer(&text, "", &camera_count) == STATUS_OK && camera_count > 0)
        warn(reading->warnings, "%s holds more than one model; only the first was read.", reading->name);
    return STATUS_OK;
}

static Status write_camera(Writing *writing, const BundleArrays *bundle, int64_t camera)
{
    const char *name;
    TRY(bundle_image_name(writing, bundle, camera, &name));
    if (strpbrk(name, " \t"))
        warn(writing->warnings, "Some image names have spaces, which other readers of NVM may not accept.");
    const double *pose = bundle->poses[camera], *lens = bundle->lenses[bundle->lens_index[camera]].parameters;
    Quaternion q = quaternion_from_angle_axis(pose);
    double back[3];
    quaternion_rotate((Quaternion){-q.w, q.x, q.y, q.z}, pose + TRANSLATION, back);
    writer_printf(writing->out, "%s\t", name);
    write_doubles(writing->out, (double[]){lens[0], q.w, q.x, q.y, q.z, -back[0], -back[1], -back[2], lens[3], 0},
                  QUATERNION_CAMERA_WORDS, ' ', '\n');
    return STATUS_OK;
}

static Status write_nvm(Writing *writing, const Object *object)
{
    BundleArrays bundle;
    TRY(bundle_for_nvm(writing, object, &bundle));
    writer_printf(writing->out, "NVM_V3\n\n%" PRId64 "\n", bundle.camera_count);
    for (int64_t camera = 0; camera < bundle.camera_count; camera++)
        TRY(write_camera(writing, &bundle, camera));
    writer_printf(writing->out, "\n%" PRId64 "\n", bundle.point_count);
    TRY(view_lists_write(writing, &bundle, ' '));
    writer_text(writing->out, "\n0\n\n0\n"); /* no further models, and no PLY files */
    return STATUS_OK;
}

const Format nvm_format = {
    .names = NAMES("nvm"),
    .extensions = NAMES("nvm"),
    .media_type = "text/plain",
    .writes = BUNDLES,
    .read = read_nvm,
    .write = write_nvm,
};
