/* From a file's cells to an object's values: their size, scaling and nodata. */
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/parallel.h"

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

Status cells_load(Buffer *source, Cursor *cursor, Array layout, Object *object)
{
    TRY(cells_check_size(&layout));
    return values_load(source, cursor, layout, object);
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

enum { CELLS_PER_TASK = 1 << 17 };

typedef struct {
    const Array *stored;
    Coding coding;
    int64_t cells;
    bool has_missing;
    Array decoded;
} Decoding;

static int64_t task_end(const Decoding *decoding, int64_t task)
{
    return (task + 1) * CELLS_PER_TASK < decoding->cells ? (task + 1) * CELLS_PER_TASK : decoding->cells;
}

static Status find_missing(void *context, int worker, int64_t task)
{
    Decoding *decoding = context;
    const Coding coding = decoding->coding;
    if (__atomic_load_n(&decoding->has_missing, __ATOMIC_RELAXED))
        return STATUS_OK;
    bool found = false;
    for (int64_t cell = task * CELLS_PER_TASK, end = task_end(decoding, task); cell < end; cell++)
        for (int64_t channel = 0; channel < coding.channels; channel++)
            found |= is_missing(&coding, cell, array_get(decoding->stored, cell * coding.channels + channel));
    if (found)
        __atomic_store_n(&decoding->has_missing, true, __ATOMIC_RELAXED);
    return STATUS_OK;
}

static Status decode_cells(void *context, int worker, int64_t task)
{
    const Decoding *decoding = context;
    const Coding coding = decoding->coding;
    for (int64_t cell = task * CELLS_PER_TASK, end = task_end(decoding, task), i = cell * coding.channels; cell < end;
         cell++)
        for (int64_t channel = 0; channel < coding.channels; channel++, i++) {
            double value = array_get(decoding->stored, i);
            if (is_missing(&coding, cell, value))
                value = NAN;
            else if (coding.scalings)
                value = value * coding.scalings[channel].scale + coding.scalings[channel].offset;
            dtype_store(decoding->decoded.dtype, array_data(&decoding->decoded), i, value);
        }
    return STATUS_OK;
}

/* DTYPE_NONE if nothing needs decoding. float32 serves while it keeps each step of the stored integer well apart. */
static Dtype decoded_dtype(const Array *values, const Coding *coding, bool has_missing)
{
    bool scaled = false, narrow = dtype_size(values->dtype) <= 2 || values->dtype == DTYPE_F32;
    for (int64_t channel = 0; coding->scalings && channel < coding->channels; channel++) {
        Scaling scaling = coding->scalings[channel];
        scaled |= scaling.scale != 1 || scaling.offset != 0;
        narrow &= fabs(scaling.offset) <= 1e5 * fabs(scaling.scale);
    }
    return !scaled && !has_missing ? DTYPE_NONE : narrow ? DTYPE_F32 : DTYPE_F64;
}

Status cells_decode(Object *object, const Coding *given)
{
    const Array *stored = values_of(object);
    Coding coding = *given;
    coding.has_nodata &= !isnan(coding.nodata);
    if (stored->dtype == DTYPE_F32 && fabs(coding.nodata) < FLT_MAX)
        coding.nodata = (float)coding.nodata;
    Decoding decoding = {stored, coding, array_count(stored) / coding.channels};
    int64_t tasks = (decoding.cells + CELLS_PER_TASK - 1) / CELLS_PER_TASK;
    if (coding.has_nodata || coding.valid)
        TRY(parallel_blocks(tasks, parallel_workers(tasks), find_missing, &decoding));
    Dtype dtype = decoded_dtype(stored, &coding, decoding.has_missing);
    if (dtype == DTYPE_NONE)
        return STATUS_OK;
    if (dtype == stored->dtype && !stored->buffer->parent) /* the reader's own, and not a part of the file */
        decoding.decoded = array_share(stored);
    else
        TRY(values_allocate_like(object, dtype, &decoding.decoded));
    Status status = parallel_blocks(tasks, parallel_workers(tasks), decode_cells, &decoding);
    TRY(values_set(object, &decoding.decoded));
    return status;
}
