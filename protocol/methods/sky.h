/* Sky and sun. */
#pragma once

#include "protocol/method.h"

#define SKY_METHODS(X)
