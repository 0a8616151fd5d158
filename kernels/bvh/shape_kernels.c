#include "kernels/bvh/shape.h"

KERNEL(shape_vertices, args, i)
{
    args->vertices[i] = vec3_from(affine_point(&args->to_local, positions_get(args->given, i)));
}

KERNEL(shape_boxes, args, i)
{
    args->boxes[i] = shape_box(&args->shape, i);
}
