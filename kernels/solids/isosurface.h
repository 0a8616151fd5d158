/* Marching cubes on bit masks. One pass reads the values, and leaves two bits for each. Counting and numbering work on
 * those, a stretch of a row at a time, and only the vertices read values again. */
#pragma once

#include "kernels/math/affine.h"
#include "kernels/solids/cube_cases.h"

/* A stretch owns this many samples, and the edges and cubes that start at them. They are bits 1 to 30 of its masks;
 * bits 0 and 31 are its neighbours' samples. */
enum { STRETCH_SAMPLES = 30 };

typedef struct {
    uint32_t inside, known; /* a sample that is NaN, or beyond the grid, is not known */
} SampleBits;

typedef struct {
    uint32_t along[3]; /* the edges that carry a vertex; those along x are numbered first */
} CutEdges;

/* Some layers of a volume. The counts of the first and the last are wrong, unless the volume ends there. */
typedef struct {
    const void *values;
    Dtype dtype;
    double level;
    bool inside_is_above;
    int32_t size[3], row_stretches, first_layer, volume_layers;
    Affine to_world; /* from a sample's (x, y, z) in the volume */
    bool mirrored;
    const CubeCase *cases;
    uint32_t *reaches_rim; /* set by a vertex on the outside of the volume */

    /* For each stretch: */
    SampleBits *bits;
    CutEdges *cuts;
    uint32_t *vertex_starts, *face_starts; /* counts, until they are scanned */
} IsoSlab;
KERNEL_DECLARE(iso_classify, IsoSlab);
KERNEL_DECLARE(iso_count, IsoSlab);

/* Launched over stretches from `first_stretch` on: writes the vertices or faces that the scan numbered from `first` to
 * `first + count`. Numbers may wrap around. */
typedef struct {
    IsoSlab slab;
    uint32_t first_stretch, first, count;
    uint32_t vertex_shift; /* from a vertex's number to its index in the mesh */
    void *out;             /* f64 or i32 [count, 3] */
} IsoEmitArgs;
KERNEL_DECLARE(iso_emit_vertices, IsoEmitArgs);
KERNEL_DECLARE(iso_emit_faces, IsoEmitArgs);
