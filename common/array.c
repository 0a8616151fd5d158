#include "common/array.h"

#include "common/interruption.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static int64_t product(const int64_t *extents, int count)
{
    int64_t total = 1;
    bool overflowed = false;
    for (int axis = 0; axis < count; axis++) {
        if (extents[axis] == 0)
            return 0;
        overflowed |= __builtin_mul_overflow(total, extents[axis], &total);
    }
    return overflowed || total < 0 ? INT64_MAX : total;
}

int64_t array_count(const Array *array)
{
    return product(array->shape, array->rank);
}

int64_t array_width(const Array *array)
{
    return product(array->shape + 1, array->rank - 1);
}

size_t array_bytes(const Array *array)
{
    int64_t count = array_count(array);
    return count == INT64_MAX ? SIZE_MAX : size_product((size_t)count, (size_t)dtype_size(array->dtype));
}

Status array_allocate(Array *array)
{
    return buffer_new(array_bytes(array), &array->buffer);
}

Status array_view(Array *array, Buffer *source, size_t offset)
{
    if ((uintptr_t)(source->data + offset) % (size_t)dtype_size(array->dtype) == 0)
        return buffer_slice(source, offset, array_bytes(array), &array->buffer);
    return buffer_copy(source->data + offset, array_bytes(array), &array->buffer);
}

Array array_share(const Array *array)
{
    buffer_retain(array->buffer);
    return *array;
}

void array_release(Array *array)
{
    buffer_release(array->buffer);
    array->buffer = NULL;
}

static Status convert_elements(const Array *from, const Array *to)
{
    int64_t count = array_count(from);
    bool checked = !dtype_is_float(to->dtype);
    for (int64_t i = 0; i < count; i++) {
        TRY(interruption_check());
        double value = array_get(from, i);
        if (to->dtype == DTYPE_BOOL && !isnan(value))
            value = value != 0;
        if (checked && !dtype_holds(to->dtype, value))
            return INVALID("entry %s is %.17g, which is not a whole number that fits %s",
                           array_position_text(from, i).text, value, dtype_name(to->dtype));
        dtype_store(to->dtype, array_data(to), i, value);
    }
    return STATUS_OK;
}

Status array_convert(Array *array, Dtype dtype)
{
    if (array->dtype == dtype)
        return STATUS_OK;
    TRY(buffer_fetch(array->buffer));
    Array converted = *array;
    converted.dtype = dtype;
    TRY(array_allocate(&converted));
    Status status = convert_elements(array, &converted);
    array_release(status == STATUS_OK ? array : &converted);
    if (status == STATUS_OK)
        *array = converted;
    return status;
}

/* By the exponents alone, in a loop that vectorises. */
bool array_is_finite(const Array *array, int64_t first, int64_t end)
{
    uint32_t mask = array->dtype == DTYPE_F64 ? 0x7ff00000 : 0x7f800000, all_set = 0, word;
    if (array->dtype == DTYPE_F64)
        for (int64_t i = first; i < end; i++)
            all_set |= (*(uint32_t *)memcpy(&word, array->buffer->data + 8 * i + 4, 4) & mask) == mask;
    else
        for (int64_t i = first; i < end; i++)
            all_set |= (*(uint32_t *)memcpy(&word, array->buffer->data + 4 * i, 4) & mask) == mask;
    return !all_set;
}

Status array_require_finite(const Array *array)
{
    int64_t count = dtype_is_float(array->dtype) ? array_count(array) : 0;
    TRY(buffer_fetch(array->buffer));
    if (array_is_finite(array, 0, count))
        return STATUS_OK;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(array_get(array, i)))
            return INVALID("entry %s is %g, and must be finite", array_position_text(array, i).text,
                           array_get(array, i));
    return STATUS_OK;
}

ShapeText array_shape_text(const Array *array)
{
    ShapeText result = {"["};
    size_t length = 1;
    for (int axis = 0; axis < array->rank; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64, axis ? ", " : "",
                                   array->shape[axis]);
    snprintf(result.text + length, sizeof result.text - length, "]");
    return result;
}

ShapeText array_position_text(const Array *array, int64_t index)
{
    Array position = *array;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        position.shape[axis] = index % array->shape[axis];
        index /= array->shape[axis];
    }
    return array_shape_text(&position);
}
