/* A typed, C-ordered, aligned array on a shared buffer. */
#pragma once

#include "common/buffer.h"
#include "common/dtype.h"

enum { ARRAY_MAX_RANK = 6 };

/* Holds one reference to its buffer. {0} is an array that was not given. */
typedef struct {
    Dtype dtype;
    int rank;
    int64_t shape[ARRAY_MAX_RANK];
    Buffer *buffer;
} Array;

/* The dtype and shape of an array to come: ARRAY_OF(DTYPE_F32, count, 3). */
#define ARRAY_OF(type, ...) \
    ((Array){.dtype = (type), .rank = COUNT_OF(((int64_t[]){__VA_ARGS__})), .shape = {__VA_ARGS__}})

/* Gives an array whose dtype and shape are set a buffer, not cleared. */
Status array_allocate(Array *array);

/* Gives it the bytes at `offset` in `source`: shared if they are aligned, else copied. The caller checks the bounds. */
Status array_view(Array *array, Buffer *source, size_t offset);

Array array_share(const Array *array);
void array_release(Array *array);

int64_t array_count(const Array *array); /* INT64_MAX if the shape overflows */
size_t array_bytes(const Array *array);  /* SIZE_MAX if it overflows */
int64_t array_width(const Array *array); /* elements in each entry of the first axis */

static inline bool array_given(const Array *array)
{
    return array->buffer != NULL;
}

static inline void *array_data(const Array *array)
{
    return array->buffer->data;
}

static inline double array_get(const Array *array, int64_t index)
{
    return dtype_load(array->dtype, array->buffer->data, index);
}

/* Replaces the array with one of another type. A value that an integer type lacks is refused, by position. */
Status array_convert(Array *array, Dtype dtype);

/* Refuses NaN and infinity, by position. */
Status array_require_finite(const Array *array);
bool array_is_finite(const Array *array, int64_t first, int64_t end); /* in these elements, of f32 or f64 */

/* For messages: "[8, 3]", and the position of a flat index as "[5, 2]". */
typedef struct {
    char text[ARRAY_MAX_RANK * 22 + 3];
} ShapeText;
ShapeText array_shape_text(const Array *array);
ShapeText array_position_text(const Array *array, int64_t index);
