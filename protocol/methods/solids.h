/* Inside and outside, surfaces, and plain operations on geometry. */
#pragma once

#include "protocol/method.h"

#define SOLID_METHODS(X)
