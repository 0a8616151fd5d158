/* The bulk of a cloud is all of it but its strays: the few points that lie far from the rest, such as a 0,0,0 in a
 * survey in map coordinates. */
#pragma once

#include "kernels/math/box.h"
#include "protocol/object.h"

/* The box around the bulk. It is computed once and remembered. */
Status cloud_bulk(const Object *cloud, DBox *bulk);
