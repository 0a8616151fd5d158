#include "protocol/formats/grid/cells.h"

#include "protocol/formats/grid/lattice.h"
#include "protocol/object_check.h"

#include <float.h>
#include <math.h>

/* 131,072 × 131,072. A compressed or sparse file can claim any size, so the budget alone would not do. */
#define MOST_ELEMENTS ((int64_t)1 << 34)

Status cells_check_size(const Array *layout)
{
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->shape[axis] < 1)
            return INVALID("the header gives the shape %s, which has no cells", array_shape_text(layout).text);
    if (array_count(layout) > MOST_ELEMENTS)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "the header claims %s cells, more than one file may have; cut it into tiles",
                    array_shape_text(layout).text);
    if (array_bytes(layout) > host_limit())
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "the header claims %s cells, which need %s; raise --host-memory, or cut it into tiles",
                    array_shape_text(layout).text, size_text(array_bytes(layout)).text);
    return STATUS_OK;
}

static Status set_values(Object *object, Array *values)
{
    Status status = object_put(object, "values", values);
    array_release(values);
    return status;
}

Status cells_load(Buffer *source, Cursor *cursor, Array layout, Object *object)
{
    size_t count = (size_t)array_count(&layout);
    TRY(cells_check_size(&layout));
    TRY(cursor_require(cursor, count, (size_t)dtype_size(layout.dtype), "values"));
    if (cursor->big_endian && dtype_size(layout.dtype) > 1) {
        void *values;
        TRY(object_add(object, "values", layout, &values));
        return cursor_read_values(cursor, layout.dtype, count, values, "values");
    }
    TRY(array_view(&layout, source, (size_t)(cursor_take(cursor, array_bytes(&layout)) - source->data)));
    return set_values(object, &layout);
}

void cells_reshape(Object *object, Array layout)
{
    cells_of(object)->rank = layout.rank;
    memcpy(cells_of(object)->shape, layout.shape, sizeof layout.shape);
}

static uint8_t *copy_strided(uint8_t *to, const uint8_t *from, const Array *layout, const size_t *strides, int axis)
{
    size_t size = (size_t)dtype_size(layout->dtype);
    for (int64_t i = 0; i < layout->shape[axis]; i++, from += strides[axis])
        to = axis + 1 < layout->rank ? copy_strided(to, from, layout, strides, axis + 1) : mempcpy(to, from, size);
    return to;
}

Status cells_transpose(Object *object, const int *order)
{
    const Array *from = cells_of(object);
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
    if (!moves) {
        cells_reshape(object, to);
        return STATUS_OK;
    }
    TRY(array_allocate(&to));
    copy_strided(array_data(&to), array_data(from), &to, strides, 0);
    return set_values(object, &to);
}

/* An array with the shape of `values`, for set_values. */
static Status allocate_like(const Object *object, Dtype dtype, Array *array)
{
    *array = *cells_of(object);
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

Status cells_from_half(Object *object)
{
    Array wide;
    TRY(allocate_like(object, DTYPE_F32, &wide));
    const uint16_t *halves = array_data(cells_of(object));
    for (int64_t i = 0, count = array_count(&wide); i < count; i++)
        ((float *)array_data(&wide))[i] = half_to_float(halves[i]);
    return set_values(object, &wide);
}

Status cells_from_unsigned(Object *object)
{
    const uint64_t *values = array_data(cells_of(object));
    int64_t count = array_count(cells_of(object));
    bool fits = true;
    for (int64_t i = 0; i < count; i++)
        fits &= values[i] <= INT64_MAX;
    if (fits)
        return STATUS_OK;
    Array wide;
    TRY(allocate_like(object, DTYPE_F64, &wide));
    for (int64_t i = 0; i < count; i++)
        ((double *)array_data(&wide))[i] = (double)values[i];
    return set_values(object, &wide);
}

/* Headers print the lowest float32 with as few as six digits, and the cells with another number of them. */
static bool is_nodata(double value, double nodata)
{
    return value == nodata || (fabs(nodata) > 1e30 && fabs(value / nodata - 1) < 1e-5);
}

static bool is_missing(const Coding *coding, int64_t cell, double value)
{
    return (coding->has_nodata && is_nodata(value, coding->nodata)) || (coding->valid && !coding->valid[cell]);
}

static bool has_missing(const Array *values, const Coding *coding)
{
    int64_t cells = coding->has_nodata || coding->valid ? array_count(values) / coding->channels : 0;
    for (int64_t cell = 0, i = 0; cell < cells; cell++)
        for (int64_t channel = 0; channel < coding->channels; channel++, i++)
            if (is_missing(coding, cell, array_get(values, i)))
                return true;
    return false;
}

/* DTYPE_NONE if nothing needs decoding. float32 serves while it keeps each step of the stored integer well apart. */
static Dtype decoded_dtype(const Array *values, const Coding *coding)
{
    bool scaled = false, narrow = dtype_size(values->dtype) <= 2 || values->dtype == DTYPE_F32;
    for (int64_t channel = 0; coding->scalings && channel < coding->channels; channel++) {
        Scaling scaling = coding->scalings[channel];
        scaled |= scaling.scale != 1 || scaling.offset != 0;
        narrow &= fabs(scaling.offset) <= 1e5 * fabs(scaling.scale);
    }
    return !scaled && !has_missing(values, coding) ? DTYPE_NONE : narrow ? DTYPE_F32 : DTYPE_F64;
}

Status cells_decode(Object *object, const Coding *given)
{
    const Array *stored = cells_of(object);
    Coding coding = *given;
    coding.has_nodata &= !isnan(coding.nodata);
    if (stored->dtype == DTYPE_F32 && fabs(coding.nodata) < FLT_MAX)
        coding.nodata = (float)coding.nodata;
    Dtype dtype = decoded_dtype(stored, &coding);
    if (dtype == DTYPE_NONE)
        return STATUS_OK;
    Array decoded;
    if (dtype == stored->dtype && !stored->buffer->parent) /* the reader's own, and not a part of the file */
        decoded = array_share(stored);
    else
        TRY(allocate_like(object, dtype, &decoded));
    for (int64_t cell = 0, i = 0, count = array_count(stored); i < count; cell++)
        for (int64_t channel = 0; channel < coding.channels; channel++, i++) {
            double value = array_get(stored, i);
            if (is_missing(&coding, cell, value))
                value = NAN;
            else if (coding.scalings)
                value = value * coding.scalings[channel].scale + coding.scalings[channel].offset;
            dtype_store(dtype, array_data(&decoded), i, value);
        }
    return set_values(object, &decoded);
}

static bool float_holds(const Array *array)
{
    if (array->dtype == DTYPE_F32 || dtype_size(array->dtype) <= 2)
        return true;
    for (int64_t i = 0, count = array_count(array); i < count; i++) {
        double value = array_get(array, i);
        if ((float)value != value && !isnan(value))
            return false;
    }
    return true;
}

static Status interleave(const Object *object, Array layout, Object *gathered)
{
    int64_t cells = object_site_count(object), channels = array_count(&layout) / cells, first = 0;
    void *values;
    TRY(object_add(gathered, "values", layout, &values));
    for (const Member *member = object->members; member < object->members + object->member_count; member++) {
        int64_t width = object_is_field(object, member->name) ? array_count(&member->array) / cells : 0;
        for (int64_t cell = 0; width && cell < cells; cell++)
            for (int64_t channel = 0; channel < width; channel++)
                dtype_store(layout.dtype, values, cell * channels + first + channel,
                            array_get(&member->array, cell * width + channel));
        first += width;
    }
    return STATUS_OK;
}

static Dtype common_dtype(const Object *object, Dtype first)
{
    bool same = true, narrow = true;
    for (const Member *member = object->members; member < object->members + object->member_count; member++)
        same &= !object_is_field(object, member->name) || member->array.dtype == first;
    for (const Member *member = object->members; !same && member < object->members + object->member_count; member++)
        narrow &= !object_is_field(object, member->name) || float_holds(&member->array);
    return same ? first : narrow ? DTYPE_F32 : DTYPE_F64;
}

Status cells_gather(Writing *writing, const Object *object, Object **gathered, int64_t *channels)
{
    const Array *first = NULL;
    int64_t cells = object_site_count(object), count = 0;
    for (const Member *member = object->members; member < object->members + object->member_count; member++)
        if (object_is_field(object, member->name)) {
            first = first ? first : &member->array;
            count += array_count(&member->array);
        }
    if (count == 0)
        return INVALID("this grid has no values to write; safetensors can hold its shape alone");
    *channels = count / cells;
    Array layout = object_field_layout(object, common_dtype(object, first->dtype), *channels > 1 ? *channels : 0);
    TRY(object_new_in(writing->arena, KIND_GRID, gathered));
    TRY(object_copy_attributes(*gathered, object));
    if (count > array_count(first) || layout.dtype != first->dtype) {
        TRY(interleave(object, layout, *gathered));
    } else {
        layout.buffer = first->buffer;
        TRY(object_put(*gathered, "values", &layout));
    }
    if (layout.dtype == DTYPE_BOOL)
        cells_of(*gathered)->dtype = DTYPE_U8;
    return STATUS_OK;
}

Status cells_require_image(const Object *object, const char *format)
{
    Lattice lattice = lattice_of(&object->grid);
    if (object->grid.size[2] > 1)
        return INVALID("%s cannot hold a volume; choose nrrd, nii or mrc, or crop one slice", format);
    if (!lattice_is_aligned(&lattice))
        return INVALID("%s cannot hold this grid's oblique axes; choose tif or nrrd", format);
    return STATUS_OK;
}

Status cells_to_float(Writing *writing, Object *object, const char *format)
{
    if (!float_holds(cells_of(object)))
        warn(writing->warnings, "%s cannot hold %s, so the values were rounded to float32.", format,
             dtype_name(cells_of(object)->dtype));
    return array_convert(cells_of(object), DTYPE_F32);
}
