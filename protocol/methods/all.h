/* X(name) for every method. Each has a `name_method` in this folder and a `name_handler` in daemon/methods/. */
#pragma once

#include "protocol/methods/bundle.h"
#include "protocol/methods/grids.h"
#include "protocol/methods/housekeeping.h"
#include "protocol/methods/nearest.h"
#include "protocol/methods/picture.h"
#include "protocol/methods/rays.h"
#include "protocol/methods/sky.h"
#include "protocol/methods/solids.h"

#define EACH_METHOD(X)      \
    HOUSEKEEPING_METHODS(X) \
    NEAREST_METHODS(X)      \
    SOLID_METHODS(X) RAY_METHODS(X) SKY_METHODS(X) BUNDLE_METHODS(X) GRID_METHODS(X) PICTURE_METHODS(X)

#define DECLARE_METHOD(name) extern const Method name##_method;
EACH_METHOD(DECLARE_METHOD)
