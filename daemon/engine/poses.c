#include "daemon/engine/poses.h"

enum { TRANSLATION = 3, BAL_FOCAL = 6 };

/* How far a matrix may be from a similarity: one that was printed with five decimals passes. */
#define MOST_DISTORTION 1e-4

const char *poses_name(const Object *bundle)
{
    return object_find(bundle, "poses") ? "poses" : "cameras";
}

static DVec3 vector_at(const Array *array, int64_t first)
{
    return dvec3(array_get(array, first), array_get(array, first + 1), array_get(array, first + 2));
}

Pose pose_read(const Array *rows, int64_t camera)
{
    int64_t first = camera * rows->shape[1];
    Rotation rotation = rotation_from_angle_axis(vector_at(rows, first));
    return (Pose){rotation, dvec3_scale(rotate_back(&rotation, vector_at(rows, first + TRANSLATION)), -1)};
}

void pose_write(Array *rows, int64_t camera, const Pose *pose)
{
    int64_t first = camera * rows->shape[1];
    DVec3 turn = rotation_to_angle_axis(&pose->rotation);
    Rotation rounded = rotation_from_angle_axis(turn); /* far from the origin, the translation must fit that */
    DVec3 shift = rotate(&rounded, pose->centre);
    for (int axis = 0; axis < 3; axis++) {
        dtype_store(rows->dtype, array_data(rows), first + axis, dvec3_at(turn, axis));
        dtype_store(rows->dtype, array_data(rows), first + TRANSLATION + axis, -dvec3_at(shift, axis));
    }
}

bool pose_is_unregistered(const Array *rows, int64_t camera)
{
    return rows->shape[1] > BAL_FOCAL && array_get(rows, camera * rows->shape[1] + BAL_FOCAL) == 0;
}

Status rows_copy(const Array *rows, Dtype dtype, const char *name, Object *object, Array *copy)
{
    void *values;
    TRY(object_add(object, name, ARRAY_OF(dtype, rows->shape[0], rows->shape[1]), &values));
    for (int64_t i = 0, count = array_count(rows); i < count; i++)
        dtype_store(dtype, values, i, array_get(rows, i));
    *copy = *object_find(object, name);
    return STATUS_OK;
}

static Status find_turn(const Affine *affine, Rotation *turn)
{
    double scale = cbrt(fabs(affine_determinant(affine)));
    DVec3 rows[3];
    for (int row = 0; row < 3; row++)
        rows[row] = dvec3_scale(dvec3(affine->m[row][0], affine->m[row][1], affine->m[row][2]), 1 / scale);
    *turn = rotation_nearest(rows, 3).rotation;
    for (int row = 0; row < 3; row++)
        if (!(dvec3_length(dvec3_sub(rows[row], turn->rows[row])) <= MOST_DISTORTION))
            return INVALID_FIELD("transform", "mirrors, shears or stretches, which a bundle's cameras cannot follow; "
                                              "only turn, shift and scale it evenly, or give its points as a cloud");
    return STATUS_OK;
}

Status poses_move(const Object *bundle, const Affine *affine, Dtype point_dtype, Object *moved)
{
    const Array *given = object_find(bundle, poses_name(bundle));
    Rotation turn;
    Array rows;
    TRY(find_turn(affine, &turn));
    TRY(buffer_fetch(given->buffer));
    TRY(rows_copy(given, point_dtype == DTYPE_F64 ? DTYPE_F64 : given->dtype, poses_name(bundle), moved, &rows));
    for (int64_t camera = 0; camera < rows.shape[0]; camera++) {
        if (pose_is_unregistered(given, camera))
            continue;
        Pose pose = pose_read(given, camera);
        pose = (Pose){rotation_in_turned_world(&pose.rotation, &turn), affine_point(affine, pose.centre)};
        pose_write(&rows, camera, &pose);
    }
    return STATUS_OK;
}
