/* The daemon and the method table name a field as `max_distance`. A user of geom types --max-distance. */
#pragma once

#include "protocol/method.h"

/* `text` with the method's fields as flags, and other methods with dashes. If `field` is not empty, it is the one at
 * fault, and comes first. The caller frees the result, which is NULL without memory. `method` may be NULL. */
char *spell_as_flags(const Method *method, const char *field, const char *text);
