/* A mask that is a raster or a volume with a place of its own, read where the sites are. */
#pragma once

#include "protocol/object.h"

/* Replaces `mask`, the cells of `grid`, with one entry for each site of `at`, in `arena`. It is off outside the grid.
 * It stays as it is, to be matched by index, where the grid or the sites have no place. */
Status mask_at_sites(Arena *arena, const Object *grid, const Object *at, Array *mask);
