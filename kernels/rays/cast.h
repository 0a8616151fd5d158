/* The nearest hit of one ray for each site or pixel. */
#pragma once

#include "common/ray_outputs.h"
#include "kernels/query/ray/tree.h"
#include "kernels/sites/site.h"

/* Lengths are in the tree's frame. */
typedef struct {
    RayTree tree;
    Affine to_world;
    double min_distance, max_distance;
} CastScene;

typedef struct {
    SiteChunk chunk;
    CastScene scene;
    DVec3 direction; /* unless chunk.inputs[0] has one for each site */
    Dtype direction_dtype;
    bool hit_is_double;
    double touch; /* a face whose plane is this near to the site is passed through; below 0, none is */
} CastArgs;
KERNEL_DECLARE(cast_from_sites, CastArgs);

/* The ray of pixel (x, y) starts at origin + x · across + y · down and runs along `forward`, which is of unit length.
 * Through a pinhole it starts at `origin` and runs along forward + x · across + y · down, which is one unit deep. */
typedef struct {
    bool is_pinhole;
    DVec3 origin, across, down, forward;
} PixelRays;

typedef struct {
    SiteChunk chunk;
    CastScene scene;
    PixelRays view;
    double least_distance; /* a nearer hit is reported as this far */

    /* For cast_map's own use: */
    RayHeading heading;
    Affine to_pixels;
    double pixel_slack; /* how far rounding can move a triangle */
    bool needs_faces;
    void *nearest;      /* of each pixel, if the triangles are rasterised: a Hit, or only its distance's bits */
    uint32_t *forecast; /* of the pixels to test for each triangle, times RASTER_SAMPLES */
    uint32_t most_forecast;
} MapArgs;

/* Fills a block of pixels. It allocates `nearest` and `forecast`. */
Status cast_map(Compute *compute, const SiteChunk *chunk, const void *map_args);

enum { RASTER_SAMPLES = 1024, RASTER_MOST_PIXELS = 1024 /* for one triangle */, RASTER_OUTPUT_ROWS = 4 };
KERNEL_DECLARE(raster_forecast, MapArgs);  /* over the samples */
KERNEL_DECLARE(raster_triangles, MapArgs); /* over the triangles */
KERNEL_DECLARE(raster_outputs, MapArgs);   /* over the columns of each RASTER_OUTPUT_ROWS rows */
KERNEL_DECLARE(cast_parallel, MapArgs);
KERNEL_DECLARE(cast_pinhole, MapArgs);

/* The zero vector if it has no length or is not finite. No square in it overflows. */
PORTABLE DVec3 direction_unit(DVec3 direction)
{
    double largest = fmax(fabs(direction.x), fmax(fabs(direction.y), fabs(direction.z)));
    if (largest == 0 || !dvec3_is_finite(direction))
        return dvec3(0, 0, 0);
    return dvec3_unit(dvec3(direction.x / largest, direction.y / largest, direction.z / largest));
}

PORTABLE DVec3 view_step(const PixelRays *view, DVec3 from, double x, double y)
{
    return dvec3_add_scaled(dvec3_add_scaled(from, view->across, x), view->down, y);
}
