#include "kernels/rays/back_project.h"

DEVICE double depth_at(const BackProjectArgs *args, int64_t pixel)
{
    return dtype_load(args->dtype, args->depths, pixel) * args->scale;
}

KERNEL(depth_readings, args, pixel)
{
    double depth = pixel < args->pixel_count ? depth_at(args, pixel) : 0;
    args->starts[pixel] = depth > 0 && isfinite(depth);
}

KERNEL(depth_points, args, i)
{
    int64_t pixel = source_of(args->starts, args->pixel_count, args->span.first + i), row = pixel / args->width;
    DVec3 one_deep = view_step(&args->view, args->view.forward, (double)(pixel % args->width), (double)row);
    positions_set(args->span.arrays[0], args->points_are_double, 3, i,
                  dvec3_add_scaled(args->view.origin, one_deep, depth_at(args, pixel)));
}
