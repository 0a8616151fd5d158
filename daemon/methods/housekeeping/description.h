#pragma once

#include "protocol/object.h"

/* Adds what `describe` tells to `summary`. */
Status object_describe(const Object *object, Arena *arena, json_t *summary);
