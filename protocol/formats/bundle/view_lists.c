#include "protocol/formats/bundle/view_lists.h"

#include "protocol/formats/bundle/observations.h"
#include "protocol/formats/bundle/writing.h"
#include "protocol/formats/colors.h"
#include "protocol/formats/rotation.h"

static Status read_views(Cursor *text, int64_t point, int64_t camera_count, ObservationList *list)
{
    int64_t count;
    TRY(cursor_count(text, "the number of a point's views", &count));
    for (int64_t i = 0; i < count; i++) {
        int64_t camera, keypoint;
        double pixel[2];
        TRY(cursor_bounded_integer(text, "a camera index", 0, camera_count - 1, &camera));
        TRY(cursor_bounded_integer(text, "a keypoint index", INT32_MIN, INT32_MAX, &keypoint));
        TRY(cursor_finite_numbers(text, "a pixel coordinate", 2, pixel));
        observations_add(list, camera, point, keypoint, pixel);
    }
    return STATUS_OK;
}

Status view_lists_read(Reading *reading, Cursor *text, int64_t point_count, int64_t camera_count, Object *object)
{
    enum { LEAST_POINT_WORDS = 7 };
    double(*points)[3];
    uint8_t(*colors)[3];
    ObservationList list;
    TRY(cursor_require_words(text, point_count, LEAST_POINT_WORDS, "points"));
    TRY(object_add(object, "points", ARRAY_OF(DTYPE_F64, point_count, 3), &points));
    TRY(object_add(object, POINT_COLORS, ARRAY_OF(DTYPE_U8, point_count, 3), &colors));
    TRY(observations_begin(reading->arena, &list));
    for (int64_t point = 0; point < point_count; point++) {
        double color[3];
        TRY(cursor_finite_numbers(text, "a point's coordinate", 3, points[point]));
        TRY(cursor_finite_numbers(text, "a point's colour", 3, color));
        for (int channel = 0; channel < 3; channel++)
            colors[point][channel] = color_byte(color[channel]);
        TRY(read_views(text, point, camera_count, &list));
    }
    return observations_finish(&list, object);
}

Status view_lists_write(Writing *writing, const BundleArrays *bundle, char between)
{
    Tracks tracks;
    int32_t *numbered = NULL, *counts;
    TRY(bundle_tracks(writing, bundle, &tracks));
    const int32_t *keypoints =
        bundle_member(bundle->object, KEYPOINT_INDEX, ARRAY_OF(DTYPE_I32, bundle->observation_count));
    if (!keypoints) {
        TRY(bundle_number_keypoints(writing, bundle, &numbered, &counts));
        keypoints = numbered;
    }
    Writer *out = writing->out;
    for (int64_t point = 0; point < bundle->point_count; point++) {
        int32_t first = tracks.starts[point], end = tracks.starts[point + 1];
        write_doubles(out, bundle->points[point], 3, ' ', between);
        for (int channel = 0; channel < 3; channel++)
            write_index(out, bundle->colors[point][channel], channel < 2 ? ' ' : between);
        write_index(out, end - first, first < end ? ' ' : '\n');
        for (int32_t at = first; at < end; at++) {
            int32_t observation = tracks.order[at];
            write_index(out, bundle->camera_index[observation], ' ');
            write_index(out, keypoints[observation], ' ');
            write_doubles(out, bundle->observations[observation], 2, ' ', at + 1 < end ? ' ' : '\n');
        }
    }
    return STATUS_OK;
}

Status pose_set_rotation(const Cursor *text, const double matrix[9], double pose[POSE_SIZE])
{
    Quaternion rotation;
    if (!quaternion_from_matrix(matrix, 1e-2, &rotation)) /* some programs print three decimals */
        return INVALID_AT_LINE(text, "this camera's matrix is not a rotation");
    quaternion_to_angle_axis(rotation, pose);
    return STATUS_OK;
}
