/* A mesh's wide tree of boxes, for rays. It lies within [-1, 1]³. */
#pragma once

#include "kernels/bvh/build.h"
#include "kernels/query/ray/ray.h"

/* A CPU tests all of a node's children in one instruction; a GPU thread takes them in turn. */
enum { GPU_NODE_WIDTH = 4, CPU_NODE_WIDTH = 8, RAY_LEAF_TRIANGLES = 2, RAY_TREE_MOST_DEPTH = BVH_MOST_DEPTH };
#ifdef __CUDACC__
enum { RAY_NODE_WIDTH = GPU_NODE_WIDTH };
#else
enum { RAY_NODE_WIDTH = CPU_NODE_WIDTH };
#endif

typedef struct __attribute__((aligned(4 * RAY_NODE_WIDTH))) {
    float at[RAY_NODE_WIDTH];
} NodePlanes;

/* Each is a node, or the complement of a leaf's first triangle. */
typedef struct __attribute__((aligned(4 * RAY_NODE_WIDTH))) {
    int32_t at[RAY_NODE_WIDTH];
} NodeChildren;

/* An absent child has an empty box. Padded to a cache line, all nodes would start in the same bank of a GPU's cache. */
typedef struct {
    NodePlanes planes[3][2]; /* for each axis, the low and the high side */
    NodeChildren children;
} RayNode;

typedef struct __attribute__((aligned(16))) {
    float at[3];
    int32_t reference; /* a leaf's as in a RayNode; a node's is the place of its low corners */
} BeamCorner;

/* In a beam a lane tests one child, which from a RayNode would take seven loads. So a GPU has each node again, as two
 * of these in a cache line: its children's low corners, and their high ones. */
typedef struct {
    BeamCorner of[GPU_NODE_WIDTH];
} BeamCorners;

/* A leaf is tested as RAY_LEAF_TRIANGLES in a row, even if some of those are the next leaf's, or padding of no face. */
typedef struct {
    const void *nodes; /* RayNode, as the backend's kernels see it. The root is the first */
    const RayTriangle *triangles;
    const int32_t *triangle_of_face;
    int64_t triangle_count;
    const BeamCorners *beam_nodes; /* NULL on the CPU */
} RayTree;

DEVICE const RayNode *ray_tree_node(const RayTree *tree, int32_t index)
{
    return (const RayNode *)tree->nodes + (uint32_t)index;
}

/* Faces that no ray can hit first are left out: copies of a lower face, and those with two corners in one place. */
Status ray_tree_build(Compute *compute, const Shape *shape, RayTree *tree);

size_t ray_tree_bytes(const Tuning *tuning, int64_t face_count); /* at most */
size_t ray_tree_build_bytes(const Tuning *tuning,
                            int64_t face_count); /* the most held while building, besides the shape */
