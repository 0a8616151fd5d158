/* The tree that answers queries by distance: oriented boxes over triangles, segments or points. */
#pragma once

#include "kernels/bvh/build.h"
#include "kernels/query/nearest/bound.h"

typedef struct {
    Bound sides[2];
} NearestNode;

/* A primitive is one to three corners in a row, sorted by position, so that neighbours compute a shared edge or vertex
 * alike and tie exactly. The first one's tag is the primitive's index, with ENDS_LEAF on the last of a leaf. The second
 * one's tells how they were given: bits 2k and 2k + 1 are the place of corner k, and CORNERS_FLIPPED is set if sorting
 * turned the primitive over. */
typedef struct {
    Vec3 at;
    uint32_t tag;
} __attribute__((aligned(16))) Corner;

#define ENDS_LEAF 0x80000000u
#define CORNERS_FLIPPED 0x40u

typedef struct {
    NearestNode *nodes;
    Corner *primitives;     /* in the order of the leaves */
    float *offsets;         /* NULL, or one for each primitive, in that order */
    uint32_t *most_offsets; /* with `offsets`: the largest in each side of each node, as ordered floats */
    uint32_t count, root;
    int corners;
    uint32_t leaf_size; /* the most primitives in a leaf: a multiple of the usual size */
} NearestTree;

PORTABLE uint32_t usual_leaf_size(int corners)
{
    return corners == 3 ? 4 : 8;
}

/* A million copies of one primitive would all tie, so a tree keeps only the first, and of a point the second too, which
 * is the first's nearest neighbour. Sums over primitives need them all. */
typedef enum { COPIES_DROPPED, COPIES_KEPT } Copies;

/* Building has two steps, between which the shape may be freed. `offsets` are on the device, by index, or NULL. */
Status nearest_tree_begin(Compute *compute, const Shape *shape, const float *offsets, Copies copies, Bvh *bvh,
                          NearestTree *tree);
Status nearest_tree_finish(Compute *compute, Bvh *bvh, NearestTree *tree);

/* What a tree holds, and the most that is held during each step, besides the shape. */
typedef struct {
    size_t held, beginning, finishing;
} NearestTreeBytes;
NearestTreeBytes nearest_tree_bytes(int64_t count, int corners, bool has_offsets);

DEVICE const Corner *tree_primitive(const NearestTree *tree, uint32_t position)
{
    return tree->primitives + (size_t)position * tree->corners;
}

DEVICE uint32_t primitive_index(const Corner *primitive)
{
    return primitive->tag & ~ENDS_LEAF;
}
