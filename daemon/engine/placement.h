/* Where objects are in the world: their boxes, their grids' frames, and moving them. */
#pragma once

#include "kernels/math/affine.h"
#include "protocol/object.h"

/* A 4×4 request field, refused if it is projective or singular. The identity if it was not given. */
Status affine_from_field(const Array *matrix, const char *field, Affine *affine);
json_t *affine_to_json(const Affine *affine); /* 4×4 */

/* From cell indices (x, y, z) to the world, and a grid's origin, spacing and axes from that. */
Affine grid_affine(const Grid *grid);
void grid_set_affine(Grid *grid, const Affine *affine);

/* An object's [N, 2 or 3] array of floats, whose elements are at `data`, on either side. */
static inline Positions positions_of(const Array *array, const void *data)
{
    return (Positions){data, array->dtype == DTYPE_F64, (int)array->shape[1]};
}

/* The box around its finite sites; empty if it has none. It is computed once and remembered. */
Status object_bounds(const Object *object, DBox *bounds);

/* Fills a new object with `object` after `affine`: positions, normals, poses and a grid's frame move, and a mirror
 * reverses faces so that the inside stays inside. Everything else is shared. */
Status object_move(const Object *object, const Affine *affine, Object *moved);

/* The most that object_move can make of it: positions may become 3D and float64. */
size_t object_moved_bytes(const Object *object);
