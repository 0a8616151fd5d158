/* Filters and rearrangements of grids. */
#pragma once

#include "protocol/method.h"

#define GRID_METHODS(X)
