/* Closest points, and what is built on neighbours. */
#pragma once

#include "protocol/method.h"

#define NEAREST_METHODS(X)
