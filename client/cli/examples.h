#pragma once

#include "protocol/method.h"

/* What follows `geom METHOD` in a typical command. */
const char *example_of(const Method *method);
