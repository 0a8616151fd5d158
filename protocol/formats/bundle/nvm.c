/* VisualSFM's N-View Match files, version 3. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/bundle/view_lists.h"
#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/rotation.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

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

/* NVM measures pixels from the middle of the image, but COLMAP writes them from its corner, and no image size. Then no
 * coordinate is negative, and each observation says where the principal point is. */
typedef struct {
    double focal; /* images with the same share a lens */
    double guess; /* of one coordinate of the principal point */
    int32_t camera;
} Guess;

enum { LEAST_TELLING_OBSERVATIONS = 10 };

static int compare_guesses(const void *a, const void *b)
{
    const Guess *left = a, *right = b;
    if (left->focal != right->focal)
        return left->focal < right->focal ? -1 : 1;
    return (left->guess > right->guess) - (left->guess < right->guess);
}

static Guess guess_principal_point(const Object *object, int64_t observation, int axis)
{
    int32_t camera = ((const int32_t *)array_data(object_find(object, "camera_index")))[observation];
    int32_t point = ((const int32_t *)array_data(object_find(object, "point_index")))[observation];
    const double *pose = (const double *)array_data(object_find(object, "poses")) + (int64_t)POSE_SIZE * camera;
    const double *lens = (const double *)array_data(object_find(object, "lenses")) + (int64_t)LENS_SIZE * camera;
    double local[3], ray[2], shrink = 1;
    quaternion_rotate(quaternion_from_angle_axis(pose),
                      (const double *)array_data(object_find(object, "points")) + 3 * (int64_t)point, local);
    for (int i = 0; i < 2; i++)
        ray[i] = (local[i] + pose[TRANSLATION + i]) / (local[2] + pose[TRANSLATION + 2]);
    for (int round = 0; round < 10; round++) /* undoes the distortion of the measurement */
        shrink = 1 / (1 + lens[3] * shrink * shrink * (ray[0] * ray[0] + ray[1] * ray[1]));
    double guess =
        array_get(object_find(object, "observations"), 2 * observation + axis) - lens[0] * shrink * ray[axis];
    return (Guess){lens[0], isfinite(guess) ? guess : 0, camera};
}

/* Each lens takes the median guess, or the nearest half pixel if that is within its error. */
static Status find_principal_points(Reading *reading, Object *object)
{
    const Array *observations = object_find(object, "observations");
    int64_t count = observations->shape[0];
    if (count < LEAST_TELLING_OBSERVATIONS)
        return STATUS_OK;
    for (int64_t i = 0; i < 2 * count; i++)
        if (array_get(observations, i) < -1)
            return STATUS_OK;
    Guess *guesses;
    double(*lenses)[LENS_SIZE] = array_data(object_find(object, "lenses"));
    TRY(ARENA_NEW(reading->arena, count, &guesses));
    for (int axis = 0; axis < 2; axis++) {
        for (int64_t i = 0; i < count; i++)
            guesses[i] = guess_principal_point(object, i, axis);
        qsort(guesses, count, sizeof *guesses, compare_guesses);
        for (int64_t first = 0, size; first < count; first += size) {
            const Guess *own = guesses + first;
            for (size = 1; first + size < count && own[size].focal == own->focal;)
                size++;
            double median = own[size / 2].guess, spread = own[3 * size / 4].guess - own[size / 4].guess,
                   half = round(2 * median) / 2;
            for (int64_t i = 0; i < size && median > fmax(own->focal / 100, spread); i++)
                lenses[own[i].camera][1 + axis] =
                    fabs(half - median) < 0.01 + 3 * spread / sqrt((double)size) ? half : median;
        }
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
    return find_principal_points(reading, object);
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
