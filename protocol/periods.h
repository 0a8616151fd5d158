/* Fields whose last axis is time, as `sunlight` makes with `every`. */
#pragma once

#include "protocol/object.h"

/* This entry of `meta` lists when each period starts, in ISO 8601. */
#define META_PERIODS "periods"

/* That list, or NULL. */
static inline json_t *object_periods(const Object *object)
{
    json_t *starts = object_meta(object, META_PERIODS), *start;
    size_t i;
    json_array_foreach (starts, i, start)
        if (!json_is_string(start))
            return NULL;
    return json_array_size(starts) ? starts : NULL;
}

/* Whether a field has one value for each site and each of so many periods. */
static inline bool field_has_periods(const Object *object, const Member *field, int64_t count)
{
    int site_rank = object->kind == KIND_GRID ? object->grid.rank : 1;
    const Array *array = &field->array;
    bool has_axis = array->rank == site_rank + 1 && array->shape[site_rank] == count;
    return has_axis && strcmp(field->name, "normals") != 0 && strcmp(field->name, "colors") != 0;
}
