/* Several clouds, meshes, polylines or aligned grids as one object, with every field. */
#pragma once

#include "protocol/request.h"

/* Fills a new object from the parts that were given for `field`. They are first brought into one frame, which is that
 * of the first part that says most about its own. A reprojection is noted in request->joining. */
Status objects_join(Request *request, const char *field, const Part *parts, int count, Object *joined);
