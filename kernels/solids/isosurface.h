/* Marching cubes (Lorensen and Cline 1987), on bit masks.
 *
 * iso_classify reads the values and keeps two bits of each. iso_count finds the cut edges and counts the vertices and
 * faces of each stretch of a row. After a scan of those counts, the two iso_emit kernels write the mesh. A vertex
 * belongs to the grid edge that it lies on, and its number is its stretch's start plus a bit count, so nothing needs
 * welding.
 *
 * Bits 0, 1 and 2 of a corner's number are its x, y and z, and a case has a bit for each corner that is inside. Edge
 * 4·axis + k runs along `axis`; bits 0 and 1 of k are its place along the next two axes, in cyclic order. */
#pragma once

#include "kernels/math/affine.h"

enum { CUBE_CASE_COUNT = 256, CUBE_MOST_TRIANGLES = 5 };

/* Four bits for the number of triangles, then four for each of their corners' edges. They face the outside. */
typedef uint64_t CubeCase;

PORTABLE int cube_case_triangles(CubeCase cube)
{
    return (int)(cube & 15);
}

PORTABLE int cube_case_edge(CubeCase cube, int position)
{
    return (int)(cube >> 4 * (position + 1) & 15);
}

/* The corner at which an edge starts. */
PORTABLE int cube_edge_corner(int edge)
{
    int turned = (edge & 3) << (edge / 4 + 1);
    return (turned | turned >> 3) & 7;
}

/* All cases, on the host. */
const CubeCase *cube_cases(void);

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
    double end_gap; /* the share of an edge that a vertex keeps from its ends, so that no two coincide */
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
