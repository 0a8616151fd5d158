/* Rays against meshes. */
#pragma once

#include "protocol/method.h"

#define RAY_METHODS(X)
