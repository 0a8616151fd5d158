#pragma once

#include "protocol/object.h"

/* Adds what `describe` tells to `summary`. */
Status object_describe(const Object *object, json_t *summary);
