/* Bundle adjustment. */
#pragma once

#include "protocol/method.h"

#define BUNDLE_METHODS(X)
