/* Pictures of objects. */
#pragma once

#include "protocol/method.h"

#define PICTURE_METHODS(X)
