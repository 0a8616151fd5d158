#pragma once

#include "protocol/object.h"

/* Takes the flagged observations out of a bundle, and the points that this leaves with none, unless they are `fixed`
 * (which may be NULL) or `all_fixed`. All that belongs to them goes too. */
Status bundle_remove(Arena *arena, const uint8_t *dropped, const uint8_t *fixed, bool all_fixed, Object *bundle);
