/* From an object's fields to the one array that a file of cells holds. */
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/output.h"
#include "protocol/formats/parallel.h"
#include "protocol/object_check.h"

#include <math.h>

enum { VALUES_PER_TASK = 1 << 17 };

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

typedef struct {
    const Object *object;
    Dtype dtype;
    int64_t cells, channels;
    void *values;
} Interleaving;

static void interleave_cells(void *context, int64_t start, int64_t end)
{
    const Interleaving all = *(const Interleaving *)context;
    const Object *object = all.object;
    int64_t first = 0;
    for (const Member *member = object->members; member < object->members + object->member_count; member++) {
        int64_t width = object_is_field(object, member->name) ? array_count(&member->array) / all.cells : 0;
        for (int64_t cell = start; width && cell < end; cell++)
            for (int64_t channel = 0; channel < width; channel++)
                dtype_store(all.dtype, all.values, cell * all.channels + first + channel,
                            array_get(&member->array, cell * width + channel));
        first += width;
    }
}

static Status interleave(const Object *object, Array layout, Object *gathered)
{
    int64_t cells = object_site_count(object);
    Interleaving all = {object, layout.dtype, cells, array_count(&layout) / cells};
    TRY(object_add(gathered, "values", layout, &all.values));
    return parallel_spans(cells, VALUES_PER_TASK / all.channels + 1, interleave_cells, &all);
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
    if (count > array_count(first))
        TRY(output_await_all(writing));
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
        values_of(*gathered)->dtype = DTYPE_U8;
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
    if (!float_holds(values_of(object)))
        warn(writing->warnings, "%s cannot hold %s, so the values were rounded to float32.", format,
             dtype_name(values_of(object)->dtype));
    return array_convert(values_of(object), DTYPE_F32);
}
