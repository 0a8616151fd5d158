#include "daemon/engine/poses.h"

#include "protocol/formats/bundle/conventions.h"

enum { TRANSLATION = 3, POSE_SIZE = 6, BAL_FOCAL = 6 };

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

/* covariance = map covariance mapᵀ, both of `size` rows. */
static void map_covariance(double map[][POSE_SIZE], int size, double *covariance)
{
    double half[POSE_SIZE][POSE_SIZE] = {0};
    for (int i = 0; i < size * size * size; i++)
        half[i / size / size][i % size] += map[i / size / size][i / size % size] * covariance[i % (size * size)];
    for (int row = 0; row < size; row++)
        for (int column = 0; column <= row; column++) {
            double sum = 0;
            for (int k = 0; k < size; k++)
                sum += half[row][k] * map[column][k];
            covariance[row * size + column] = covariance[column * size + row] = sum;
        }
}

/* How a rotation vector changes with a small turn after it: the inverse of its left Jacobian. */
static Affine vector_by_turn(DVec3 vector)
{
    double angle = dvec3_length(vector);
    double bend = angle < 1e-3 ? 1. / 12 : (1 - angle / 2 / tan(angle / 2)) / (angle * angle);
    DVec3 columns[3];
    for (int axis = 0; axis < 3; axis++) {
        DVec3 unit = dvec3(axis == 0, axis == 1, axis == 2), across = dvec3_cross(vector, unit);
        columns[axis] = dvec3_add_scaled(dvec3_add_scaled(unit, across, -0.5), dvec3_cross(vector, across), bend);
    }
    return affine_from_columns(columns[0], columns[1], columns[2], dvec3(0, 0, 0));
}

static void set_column(double map[][POSE_SIZE], int column, DVec3 top, DVec3 bottom)
{
    for (int axis = 0; axis < 3; axis++) {
        map[axis][column] = dvec3_at(top, axis);
        map[TRANSLATION + axis][column] = dvec3_at(bottom, axis);
    }
}

void pose_covariance_of_row(const Array *rows, int64_t camera, double *covariance)
{
    DVec3 vector = vector_at(rows, camera * rows->shape[1]),
          shift = vector_at(rows, camera * rows->shape[1] + TRANSLATION);
    Rotation rotation = rotation_from_angle_axis(vector);
    Affine by_turn = vector_by_turn(vector);
    double map[POSE_SIZE][POSE_SIZE];
    for (int axis = 0; axis < 3; axis++) {
        DVec3 unit = dvec3(axis == 0, axis == 1, axis == 2);
        set_column(map, axis, affine_column(&by_turn, axis), dvec3_cross(unit, shift));
        set_column(map, TRANSLATION + axis, dvec3(0, 0, 0), dvec3_scale(rotate(&rotation, unit), -1));
    }
    map_covariance(map, POSE_SIZE, covariance);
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

/* Gives `moved` a float64 copy of a member to write to, and a `count` of 0 if it has none with rows of `width` numbers.
 */
static Status copy_member(Object *moved, const char *name, int64_t width, double **values, int64_t *count)
{
    const Array *found = object_find(moved, name);
    *count = 0;
    if (!found || found->rank < 2 || array_width(found) != width)
        return STATUS_OK;
    TRY(buffer_fetch(found->buffer));
    Array copy = *found;
    copy.dtype = DTYPE_F64;
    TRY(array_allocate(&copy));
    *values = array_data(&copy);
    *count = copy.shape[0];
    for (int64_t i = 0; i < *count * width; i++)
        (*values)[i] = array_get(found, i);
    Status status = object_put(moved, name, &copy);
    array_release(&copy);
    return status;
}

static Status move_lengths(const Array *given, const Array *rows, const Affine *affine, Object *moved)
{
    double scale = cbrt(affine_determinant(affine)), *values, map[POSE_SIZE][POSE_SIZE];
    int64_t count;
    TRY(copy_member(moved, SENSOR_POSES, POSE_SIZE, &values, &count));
    for (int64_t i = 0; i < count * POSE_SIZE; i++)
        values[i] *= i % POSE_SIZE < TRANSLATION ? 1 : scale;

    for (int axis = 0; axis < 3; axis++)
        set_column(map, axis, affine_column(affine, axis), dvec3(0, 0, 0));
    for (int which = 0; which < 2; which++) {
        TRY(copy_member(moved, which ? CENTRE_COVARIANCE : POINT_COVARIANCE, 9, &values, &count));
        for (int64_t i = 0; i < count; i++)
            map_covariance(map, 3, values + 9 * i);
    }

    TRY(copy_member(moved, POSE_COVARIANCE, (int64_t)POSE_SIZE * POSE_SIZE, &values, &count));
    for (int64_t camera = 0; camera < count; camera++) {
        DVec3 vector = vector_at(rows, camera * rows->shape[1]);
        Rotation rotation = rotation_from_angle_axis(vector);
        Affine before = vector_by_turn(vector_at(given, camera * given->shape[1])), after = vector_by_turn(vector);
        Affine turn_by_vector = affine_inverse(&before);
        for (int axis = 0; axis < 3; axis++) {
            DVec3 turn = affine_column(&turn_by_vector, axis), unit = dvec3(axis == 0, axis == 1, axis == 2);
            set_column(map, axis, affine_vector(&after, turn),
                       dvec3_cross(rotate(&rotation, affine_column(affine, 3)), turn));
            set_column(map, TRANSLATION + axis, dvec3(0, 0, 0), dvec3_scale(unit, scale));
        }
        map_covariance(map, POSE_SIZE, values + camera * POSE_SIZE * POSE_SIZE);
    }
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
    return move_lengths(given, &rows, affine, moved);
}
