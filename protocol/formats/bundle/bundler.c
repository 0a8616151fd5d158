/* Bundler's bundle.out, version 0.3. */
#include "protocol/formats/bundle/view_lists.h"
#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/numeric_text.h"
#include "protocol/formats/rotation.h"

#include <inttypes.h>

#define SIGNATURE "# Bundle file v"

/* A camera is five lines of three numbers. */
typedef struct {
    double lens[3], rotation[9], translation[3];
} Camera;

static Status check_version(const Reading *reading)
{
    Cursor text, version;
    TRY(cursor_over_text(reading->content, &text));
    if (cursor_skip(&text, SIGNATURE) && !cursor_skip(&text, "0.3") && cursor_word(&text, &version))
        return INVALID_AT_LINE(&text, "this is Bundler's version %s; only 0.3 can be read",
                               cursor_excerpt(&version).text);
    return STATUS_OK;
}

static Status read_camera(Cursor *text, double row[BAL_CAMERA_SIZE])
{
    Camera camera;
    TRY(cursor_finite_numbers(text, "a camera's focal length or distortion", 3, camera.lens));
    TRY(cursor_finite_numbers(text, "a camera's rotation", 9, camera.rotation));
    TRY(cursor_finite_numbers(text, "a camera's translation", 3, camera.translation));
    memset(row, 0, BAL_CAMERA_SIZE * sizeof *row);
    if (camera.lens[0] == 0)
        return STATUS_OK;
    memcpy(row + TRANSLATION, camera.translation, sizeof camera.translation);
    memcpy(row + BAL_FOCAL, camera.lens, sizeof camera.lens);
    return pose_set_rotation(text, camera.rotation, row);
}

static Status read_bundler(Reading *reading, Object *object)
{
    Cursor text;
    int64_t camera_count, point_count;
    double(*cameras)[BAL_CAMERA_SIZE];
    object->kind = KIND_BUNDLE;
    TRY(check_version(reading));
    TRY(numeric_text_open(reading, &text));
    TRY(cursor_count(&text, "the number of cameras", &camera_count));
    TRY(cursor_count(&text, "the number of points", &point_count));
    TRY(cursor_require_words(&text, camera_count, sizeof(Camera) / sizeof(double), "cameras"));
    TRY(object_add(object, "cameras", ARRAY_OF(DTYPE_F64, camera_count, BAL_CAMERA_SIZE), &cameras));
    for (int64_t i = 0; i < camera_count; i++)
        TRY(read_camera(&text, cameras[i]));
    TRY(view_lists_read(reading, &text, point_count, camera_count, object));
    return cursor_require_end(&text, "the last point that the header counts");
}

static void write_camera(Writer *out, const double row[BAL_CAMERA_SIZE])
{
    Camera camera = {0};
    if (row[BAL_FOCAL] != 0) {
        memcpy(camera.lens, row + BAL_FOCAL, sizeof camera.lens);
        quaternion_to_matrix(quaternion_from_angle_axis(row), camera.rotation);
        memcpy(camera.translation, row + TRANSLATION, sizeof camera.translation);
    }
    const double *lines[] = {camera.lens, camera.rotation, camera.rotation + 3, camera.rotation + 6,
                             camera.translation};
    for (int i = 0; i < COUNT_OF(lines); i++)
        write_doubles(out, lines[i], 3, ' ', '\n');
}

static Status write_bundler(Writing *writing, const Object *object)
{
    BundleArrays bundle;
    TRY(bundle_for_bal(writing, object, &bundle));
    writer_printf(writing->out, SIGNATURE "0.3\n%" PRId64 " %" PRId64 "\n", bundle.camera_count, bundle.point_count);
    for (int64_t i = 0; i < bundle.camera_count; i++)
        write_camera(writing->out, bundle.cameras[i]);
    return view_lists_write(writing, &bundle, '\n');
}

const Format bundler_format = {
    .names = NAMES("bundler", "out"),
    .extensions = NAMES("out", "bundler"),
    .media_type = "text/plain",
    .writes = BUNDLES,
    .read = read_bundler,
    .write = write_bundler,
};
