#include "daemon/engine/conversion.h"

#include "daemon/engine/placement.h"
#include "protocol/json_tree.h"

#include <pthread.h>

static bool is_identity(const Affine *affine)
{
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 4; column++)
            if (affine->m[row][column] != (row == column))
                return false;
    return true;
}

bool conversion_changes(const Conversion *conversion)
{
    return conversion->reprojection || !is_identity(&conversion->linear);
}

/* The affine map that agrees with the reprojection around `centre`. */
static Status linearize(const Conversion *conversion, DVec3 centre, Affine *linear)
{
    CrsPlace place;
    TRY(crs_place(conversion->from, centre.x, centre.y, &place));
    double step = 10 / place.ground[1][1], at[5][2];
    for (int i = 0; i < 5; i++) {
        at[i][0] = centre.x + step * ((i == 1) - (i == 2));
        at[i][1] = centre.y + step * ((i == 3) - (i == 4));
    }
    TRY(reproject(conversion->reprojection, false, at[0], 5, 2));
    *linear = affine_identity();
    for (int row = 0; row < 2; row++) {
        double *m = linear->m[row];
        m[0] = (at[1][row] - at[2][row]) / (2 * step);
        m[1] = (at[3][row] - at[4][row]) / (2 * step);
        m[3] = at[0][row] - m[0] * centre.x - m[1] * centre.y;
    }
    return STATUS_OK;
}

Status conversion_finish(Conversion *conversion, DBox box)
{
    Affine middle = affine_identity();
    if (conversion->reprojection)
        TRY(linearize(conversion, affine_point(&conversion->before, dbox_centre(box)), &middle));
    middle = affine_compose(&conversion->after, &middle);
    conversion->linear = affine_compose(&middle, &conversion->before);

    DVec3 x = affine_column(&middle, 0), y = dvec3_unit(affine_column(&middle, 1));
    x = dvec3_unit(dvec3_add_scaled(x, y, -dvec3_dot(x, y)));
    Affine turn = affine_from_columns(x, y, dvec3(0, 0, 1), dvec3(0, 0, 0));
    conversion->turn = affine_compose(&turn, &conversion->before);
    return STATUS_OK;
}

static void move_rows(Positions from, const Affine *affine, int64_t count, bool to_double, void *to)
{
#pragma omp parallel for if (count > 65536)
    for (int64_t i = 0; i < count; i++)
        positions_set(to, to_double, from.columns, i, affine_point(affine, positions_get(from, i)));
}

/* Gives `object` the rows of `array` after `first`, the reprojection if there is one, and `last`. Float32 stays only
 * where nothing shifts, since a shift takes its precision. */
static Status put_converted(Object *object, const char *name, const Array *array, const Affine *first,
                            const Reprojection *reprojection, bool backwards, const Affine *last)
{
    TRY(buffer_fetch(array->buffer));
    Positions from = {array_data(array), array->dtype == DTYPE_F64, (int)array->shape[array->rank - 1]};
    Affine whole = affine_compose(last, first);
    bool to_double = from.is_double || reprojection || dvec3_length(affine_column(&whole, 3)) > 0;
    int64_t count = array_count(array) / from.columns;
    Array converted = *array;
    converted.dtype = to_double ? DTYPE_F64 : DTYPE_F32;
    TRY(array_allocate(&converted));
    void *rows = array_data(&converted);
    move_rows(from, reprojection ? first : &whole, count, to_double, rows);
    Status status = STATUS_OK;
    if (reprojection) {
        status = reproject(reprojection, backwards, rows, count, from.columns);
        move_rows((Positions){rows, true, from.columns}, last, count, true, rows);
    }
    if (status == STATUS_OK)
        status = object_put(object, name, &converted);
    array_release(&converted);
    return status;
}

static Status put_positions(Object *object, const char *name, const Array *array, const Conversion *conversion,
                            bool backwards)
{
    Affine first = backwards ? affine_inverse(&conversion->after) : conversion->before;
    Affine last = backwards ? affine_inverse(&conversion->before) : conversion->after;
    return put_converted(object, name, array, &first, conversion->reprojection, backwards, &last);
}

static Status convert(const Object *object, const Conversion *conversion, bool backwards, Object *converted)
{
    if (object->kind == KIND_GRID) {
        Affine linear = backwards ? affine_inverse(&conversion->linear) : conversion->linear;
        return object_move(object, &linear, converted);
    }
    Affine turn = backwards ? affine_inverse(&conversion->turn) : conversion->turn;
    TRY(is_identity(&turn) ? object_copy(converted, object) : object_move(object, &turn, converted));
    bool has_vertices = object->kind == KIND_MESH || object->kind == KIND_POLYLINE;
    return put_positions(converted, has_vertices ? "vertices" : "points", object_positions(object), conversion,
                         backwards);
}

/* ---- The copy that a stored object keeps ---- */

static pthread_mutex_t copies = PTHREAD_MUTEX_INITIALIZER;

/* Equal for conversions that do the same. */
static json_t *describe(const Conversion *conversion)
{
    return json_pack("[oos?s?]", affine_to_json(&conversion->before), affine_to_json(&conversion->after),
                     conversion->from, conversion->to);
}

static Object *find_copy(const Object *object, const json_t *how)
{
    pthread_mutex_lock(&copies);
    Object *copy = json_equal(object->converted_how, how) ? object_retain(object->converted) : NULL;
    pthread_mutex_unlock(&copies);
    return copy;
}

static void keep_copy(Object *object, json_t *how, Object *copy)
{
    copy->has_handle = true;
    pthread_mutex_lock(&copies);
    Object *replaced = object->converted;
    json_decref(object->converted_how);
    object->converted = object_retain(copy);
    object->converted_how = json_deep_copy(how);
    pthread_mutex_unlock(&copies);
    object_release(replaced);
}

Status object_converted(Arena *arena, const Object *object, const Conversion *conversion, const Object **converted)
{
    json_t *how = object->has_handle ? describe(conversion) : NULL;
    if (how)
        TRY(json_defer(arena, how));
    Object *copy = how ? find_copy(object, how) : NULL;
    if (copy) {
        *converted = copy;
        return object_defer(arena, copy);
    }
    TRY(object_new_in(arena, object->kind, &copy));
    TRY(convert(object, conversion, false, copy));
    if (how)
        keep_copy((Object *)object, how, copy);
    *converted = copy;
    return STATUS_OK;
}

/* ---- The way back ---- */

Status object_convert_back(Object *object, const Conversion *conversion)
{
    Object *back;
    TRY(object_new(object->kind, &back));
    Status status = convert(object, conversion, true, back);
    if (status == STATUS_OK)
        status = object_copy(object, back);
    object_release(back);
    object->bounds_state = 0;
    return status;
}

Status positions_convert_back(Object *object, const char *name, const Conversion *conversion)
{
    return put_positions(object, name, object_find(object, name), conversion, true);
}

Status directions_convert_back(Object *object, const char *name, const Conversion *conversion)
{
    Affine back = affine_inverse(&conversion->turn), none = affine_identity();
    return is_identity(&back) ? STATUS_OK
                              : put_converted(object, name, object_find(object, name), &back, NULL, true, &none);
}

Status heights_convert_back(Object *object, const char *name, const Conversion *conversion)
{
    Array heights = array_share(object_find(object, name));
    void *scaled;
    Status status = buffer_fetch(heights.buffer);
    if (status == STATUS_OK)
        status = object_add(object, name, heights, &scaled);
    for (int64_t i = 0, count = status == STATUS_OK ? array_count(&heights) : 0; i < count; i++)
        dtype_store(heights.dtype, scaled, i, array_get(&heights, i) / conversion->linear.m[2][2]);
    array_release(&heights);
    return status;
}
