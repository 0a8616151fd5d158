/* The tree that answers queries by distance: a binary tree of oriented boxes over triangles, segments or points. The
 * queries are in nearest.h, k_nearest.h and within_radius.h.
 *
 *     nodes         [ box | box ]                 a node is the boxes of its two children, 64 bytes
 *                      /       \
 *            [ box | box ]      \
 *               /      \         \
 *     primitives  0 1 2* | 3 4 5 6* | 7 8*        a leaf is a run of primitives; * is LAST_IN_LEAF
 *
 * A primitive's "position" is its place in that array, and its "index" is its number in the caller's object.
 * Coordinates are float32 in the target's local frame, which is centred and scaled to about [-1, 1]³. */
#pragma once

#include "kernels/bvh/build.h"
#include "kernels/query/nearest/obb.h"

typedef struct {
    Obb boxes[2];
} NearestNode;

/* A primitive is one to three consecutive corners. They are sorted by their coordinates, so that two triangles compute
 * a shared edge or vertex with the same bits, and tie exactly. The tags hold:
 *     first corner:   the primitive's index, and LAST_IN_LEAF;
 *     second corner:  in bits 2k and 2k + 1, the place that corner k had before sorting; and CORNERS_FLIPPED if sorting
 *                     reversed the orientation. */
typedef struct {
    Vec3 at;
    uint32_t tag;
} __attribute__((aligned(16))) Corner;

#define LAST_IN_LEAF 0x80000000u
#define CORNERS_FLIPPED 0x40u

typedef struct {
    NearestNode *nodes;
    Corner *primitives;    /* in the order of the leaves */
    float *offsets;        /* NULL, or one for each primitive, in that order */
    uint32_t *max_offsets; /* with `offsets`: the largest in each box of each node, as ordered floats */
    uint32_t count, root;
    int corners;
    uint32_t leaf_size; /* the most primitives in a leaf: a multiple of the usual size */
} NearestTree;

PORTABLE uint32_t usual_leaf_size(int corners)
{
    return corners == 3 ? 4 : 8;
}

/* A million copies of one primitive would all tie, so a search for the nearest drops all but the first. Of a point
 * the second stays too, as the first's nearest neighbour. Queries that count or sum need COPIES_KEPT. */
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
    return primitive->tag & ~LAST_IN_LEAF;
}

/* A primitive's corners, in registers. */
typedef struct {
    Corner a, b, c;
} Primitive;

DEVICE Primitive primitive_load(const NearestTree *tree, uint32_t position, int corners)
{
    const Corner *first = tree->primitives + (size_t)position * corners;
    Primitive primitive = {first[0], first[corners > 1], first[corners - 1]};
    return primitive;
}

/* Runs the statement that follows for each Primitive of a leaf, advancing `position`. */
#define FOR_EACH_IN_LEAF(primitive, position, tree, corners) \
    for (Primitive primitive = {{{0, 0, 0}, 0}};             \
         !(primitive.a.tag & LAST_IN_LEAF) && (primitive = primitive_load(tree, position, corners), true); position++)
