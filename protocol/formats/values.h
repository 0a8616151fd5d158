/* The array `values`, in which readers leave a grid's cells or a bare array. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/object.h"

static inline Array *values_of(const Object *object)
{
    return (Array *)object_find(object, "values");
}

/* Sets `values` from the next bytes of `source`, which `cursor` runs over. They are shared where they can be. */
Status values_load(Buffer *source, Cursor *cursor, Array layout, Object *object);

/* Takes over the array, even on failure. */
Status values_set(Object *object, Array *values);

/* An array with the shape of `values`, not filled, for values_set. */
Status values_allocate_like(const Object *object, Dtype dtype, Array *array);

/* Gives `values` another shape with as many elements. */
void values_reshape(Object *object, Array layout);

/* As numpy.transpose: the new axis i is the old axis order[i]. */
Status values_transpose(Object *object, const int *order);

/* For the stored types that objects lack, loaded as u16 and as i64. */
Status values_from_half(Object *object);
Status values_from_unsigned(Object *object);
