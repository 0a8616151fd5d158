#include "protocol/formats/bundle/observations.h"

#include "protocol/formats/bundle/conventions.h"

Status observations_begin(Arena *arena, ObservationList *list)
{
    TRY(writer_new(arena, &list->pixels));
    TRY(writer_new(arena, &list->cameras));
    TRY(writer_new(arena, &list->points));
    return writer_new(arena, &list->keypoints);
}

void observations_add(ObservationList *list, int64_t camera, int64_t point, int64_t keypoint, const double pixel[2])
{
    writer_bytes(list->pixels, pixel, 2 * sizeof *pixel);
    WRITER_PUT(list->cameras, int32_t, camera);
    WRITER_PUT(list->points, int32_t, point);
    WRITER_PUT(list->keypoints, int32_t, keypoint);
}

Status observations_finish(ObservationList *list, Object *object)
{
    TRY(list->cameras->status);
    int64_t count = (int64_t)(list->cameras->size / sizeof(int32_t));
    TRY(object_adopt(object, "observations", ARRAY_OF(DTYPE_F64, count, 2), list->pixels));
    TRY(object_adopt(object, "camera_index", ARRAY_OF(DTYPE_I32, count), list->cameras));
    TRY(object_adopt(object, "point_index", ARRAY_OF(DTYPE_I32, count), list->points));
    return object_adopt(object, KEYPOINT_INDEX, ARRAY_OF(DTYPE_I32, count), list->keypoints);
}
