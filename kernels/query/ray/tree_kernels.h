#pragma once

#include "kernels/bvh/build.h"
#include "kernels/query/ray/tree.h"

/* Both over the faces. The table starts as all ones, and ends with the lowest face of each set of copies. */
typedef struct {
    Shape shape;
    uint32_t *table;
    uint64_t table_size;
    Box *boxes; /* empty for a face that is left out */
} DistinctArgs;
KERNEL_DECLARE(ray_tree_note_faces, DistinctArgs);
KERNEL_DECLARE(ray_tree_face_boxes, DistinctArgs);

/* Both over the binary nodes, of which a tree of one face or none is taken to have one. */
typedef struct {
    BvhPass pass;
    Bvh bvh;
    Shape shape;
    uint32_t *ranks; /* at first 1 for each node that stays; then the sums of those before it */
    uint32_t wide_count;
    void *nodes;
    RayTriangle *triangles;
    int32_t *triangle_of_face;
} WidenArgs;
KERNEL_DECLARE(ray_tree_choose, WidenArgs);
KERNEL_DECLARE(ray_tree_write, WidenArgs);

/* Over the children of a GPU's wide nodes. */
typedef struct {
    RayTree tree;
    PacketCorners *corners;
} PacketNodesArgs;
KERNEL_DECLARE(ray_tree_copy_for_packets, PacketNodesArgs);
