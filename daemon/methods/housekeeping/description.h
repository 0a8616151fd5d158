#pragma once

#include "protocol/object.h"

/* Adds what `describe` tells to `summary`. */
Status object_describe(const Object *object, json_t *summary);

/* Adds what takes longer to find: a mesh's `bodies` and `manifold`. */
Status object_describe_topology(const Object *object, json_t *summary);
