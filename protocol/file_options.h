/* The options that stand beside a file in a request, such as `scene.crs`. request.c reads them. */
#pragma once

#include "protocol/method.h"

extern const Field file_option_fields[];
