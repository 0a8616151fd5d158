#pragma once

#include "protocol/object.h"

/* Gives a result of another kind the `crs` and `space` of what it was made from, but not its `meta`. */
static inline void same_place(Object *result, const Object *source)
{
    json_object_set(result->attributes, "crs", json_object_get(source->attributes, "crs"));
    json_object_set(result->attributes, "space", json_object_get(source->attributes, "space"));
}
