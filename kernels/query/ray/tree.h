/* A mesh's wide bounding volume hierarchy, for rays. It lies within [-1, 1]³.
 *
 * A node holds its children's boxes and a reference to each: a node's index, or, if negative, the complement of the
 * index of a leaf's first triangle. The triangles are copies, stored in the order of the leaves. */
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

typedef struct __attribute__((aligned(4 * RAY_NODE_WIDTH))) {
    int32_t at[RAY_NODE_WIDTH];
} NodeChildren;

/* An absent child has an empty box. Nodes are not padded, or all would start in the same bank of a GPU's cache. */
typedef struct {
    NodePlanes planes[3][2]; /* for each axis, the low and the high side */
    NodeChildren children;
} RayNode;

typedef struct __attribute__((aligned(16))) {
    float at[3];
    int32_t reference; /* a leaf's as in a RayNode; a node's is the index of its low PacketCorners */
} PacketCorner;

/* In a packet a lane tests one child, which from a RayNode would take seven loads. So a GPU has each node again, as two
 * of these in a cache line: its children's low corners, and their high ones. */
typedef struct {
    PacketCorner of[GPU_NODE_WIDTH];
} PacketCorners;

/* A leaf is tested as RAY_LEAF_TRIANGLES in a row, even if some of those are the next leaf's, or padding of no face. */
typedef struct {
    const void *nodes; /* RayNode, as the backend's kernels see it. The root is the first */
    const RayTriangle *triangles;
    const int32_t *triangle_of_face;
    int64_t triangle_count;
    const PacketCorners *packet_nodes; /* NULL on the CPU */
} RayTree;

DEVICE const RayNode *ray_tree_node(const RayTree *tree, int32_t index)
{
    return (const RayNode *)tree->nodes + (uint32_t)index;
}

DEVICE const RayTriangle *ray_tree_leaf(const RayTree *tree, int32_t reference)
{
    return &tree->triangles[(uint32_t)~reference];
}

/* Faces that no ray can hit first are left out: copies of a lower face, and those with two corners in one place. */
Status ray_tree_build(Compute *compute, const Shape *shape, RayTree *tree);

size_t ray_tree_bytes(const Tuning *tuning, int64_t face_count);       /* at most */
size_t ray_tree_build_bytes(const Tuning *tuning, int64_t face_count); /* at the peak, besides the shape */
