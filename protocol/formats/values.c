#include "protocol/formats/values.h"

#include <math.h>

Status values_set(Object *object, Array *values)
{
    Status status = object_put(object, "values", values);
    array_release(values);
    return status;
}

Status values_load(Buffer *source, Cursor *cursor, Array layout, Object *object)
{
    size_t count = (size_t)array_count(&layout);
    TRY(cursor_require(cursor, count, (size_t)dtype_size(layout.dtype), "values"));
    if (cursor->big_endian && dtype_size(layout.dtype) > 1) {
        void *values;
        TRY(object_add(object, "values", layout, &values));
        return cursor_read_values(cursor, layout.dtype, count, values, "values");
    }
    TRY(array_view(&layout, source, (size_t)(cursor_take(cursor, array_bytes(&layout)) - source->data)));
    return values_set(object, &layout);
}

void values_reshape(Object *object, Array layout)
{
    values_of(object)->rank = layout.rank;
    memcpy(values_of(object)->shape, layout.shape, sizeof layout.shape);
}

static uint8_t *gather(uint8_t *to, const uint8_t *from, const Array *layout, const size_t *strides, int axis)
{
    size_t size = (size_t)dtype_size(layout->dtype);
    for (int64_t i = 0; i < layout->shape[axis] && !is_interrupted(interruption_watched); i++, from += strides[axis])
        to = axis + 1 < layout->rank ? gather(to, from, layout, strides, axis + 1) : mempcpy(to, from, size);
    return to;
}

Status values_transpose(Object *object, const int *order)
{
    const Array *from = values_of(object);
    Array to = {.dtype = from->dtype, .rank = from->rank};
    size_t strides[ARRAY_MAX_RANK] = {0};
    bool moves = false;
    for (int axis = 0, last = -1; axis < from->rank; axis++) {
        to.shape[axis] = from->shape[order[axis]];
        strides[axis] = (size_t)dtype_size(from->dtype);
        for (int later = order[axis] + 1; later < from->rank; later++)
            strides[axis] *= (size_t)from->shape[later];
        moves |= to.shape[axis] > 1 && order[axis] < last;
        last = to.shape[axis] > 1 ? order[axis] : last;
    }
    if (!moves || array_count(from) == 0) {
        values_reshape(object, to);
        return STATUS_OK;
    }
    TRY(array_allocate(&to));
    gather(array_data(&to), array_data(from), &to, strides, 0);
    TRY(values_set(object, &to));
    return interruption_check();
}

Status values_allocate_like(const Object *object, Dtype dtype, Array *array)
{
    *array = *values_of(object);
    array->dtype = dtype;
    return array_allocate(array);
}

static float half_to_float(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                 : exponent == 0 ? ldexpf((float)fraction, -24)
                                 : ldexpf((float)(fraction + 1024), exponent - 25);
    return bits >> 15 ? -size : size;
}

Status values_from_half(Object *object)
{
    Array wide;
    TRY(values_allocate_like(object, DTYPE_F32, &wide));
    const uint16_t *halves = array_data(values_of(object));
    for (int64_t i = 0, count = array_count(&wide); i < count && !is_interrupted(interruption_watched); i++)
        ((float *)array_data(&wide))[i] = half_to_float(halves[i]);
    return values_set(object, &wide);
}

Status values_from_unsigned(Object *object)
{
    const uint64_t *values = array_data(values_of(object));
    int64_t count = array_count(values_of(object));
    bool fits = true;
    for (int64_t i = 0; i < count; i++)
        fits &= values[i] <= INT64_MAX;
    if (fits)
        return STATUS_OK;
    Array wide;
    TRY(values_allocate_like(object, DTYPE_F64, &wide));
    for (int64_t i = 0; i < count; i++)
        ((double *)array_data(&wide))[i] = (double)values[i];
    return values_set(object, &wide);
}
