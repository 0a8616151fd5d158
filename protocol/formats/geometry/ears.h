#pragma once

#include "common/array.h"

/* `triangles` is the fan of a polygon from its first corner. If any of them folds over, as in a concave polygon, they
 * are replaced with as many that lie inside it. */
Status ears_mend_fan(const Array *vertices, int32_t (*triangles)[3], int64_t corners);
