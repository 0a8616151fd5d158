#pragma once

#include "protocol/method.h"

/* Of one method, or of geom itself if that is NULL. */
void help_print(const Method *method);
