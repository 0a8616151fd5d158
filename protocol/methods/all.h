/* X(name) for every method. Each has a `name_method` in this folder. */
#pragma once

#include "protocol/methods/bundle.h"
#include "protocol/methods/clouds.h"
#include "protocol/methods/grid.h"
#include "protocol/methods/housekeeping.h"
#include "protocol/methods/picture.h"
#include "protocol/methods/rays.h"
#include "protocol/methods/sky.h"
#include "protocol/methods/solids.h"

#define EACH_METHOD(X) OBJECT_METHODS(X) JOB_METHODS(X) COMPUTE_METHODS(X)
#define COMPUTE_METHODS(X) \
    CLOUD_METHODS(X)       \
    SOLID_METHODS(X) RAY_METHODS(X) SKY_METHODS(X) BUNDLE_METHODS(X) GRID_METHODS(X) PICTURE_METHODS(X)

#define DECLARE_METHOD(name) extern const Method name##_method;
EACH_METHOD(DECLARE_METHOD)

/* All methods, NULL-ended, in the order of the reference. */
extern const Method *const method_table[];

/* `unimplemented` if there is none, with the nearest name. */
Status method_find(const char *name, const Method **method);
