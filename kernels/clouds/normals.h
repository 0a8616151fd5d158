/* A cloud's normals. Each is the direction of least spread among the point's k nearest neighbours. That leaves its sign
 * open, which a viewpoint settles, or else agreement along the links between neighbours (orient_kernels.c). */
#pragma once

#include "kernels/query/nearest/tree.h"
#include "kernels/sites/site.h"

typedef enum { FACING_ANY_WAY, FACING_VIEWPOINT, FACING_OUTWARD } Facing;

/* It has no padding, so that it can be part of a cache key. */
typedef struct {
    Vec3 viewpoint; /* in the tree's frame */
    Facing facing;
    int neighbors;
    int dimensions;
} NormalsOptions;

/* Writes the normal of each point of a tree that has kept its copies, by index. Others' are left as they are. */
Status normals_estimate(Compute *compute, const NearestTree *tree, const NormalsOptions *options, Vec3 *normals);
size_t normals_scratch_bytes(const Tuning *tuning, int64_t count, const NormalsOptions *options);

/* Copies the normals of a chunk's points to its output. */
typedef struct {
    SiteChunk chunk;
    const Vec3 *normals;
    int dimensions;
} CopyNormalsArgs;
KERNEL_DECLARE(copy_normals, CopyNormalsArgs);

/* The kernels below number points by their position in the tree, so that neighbours are close in memory. */

enum { MOST_LINKS = 16 }; /* neighbours that a point's orientation may be taken from */

typedef struct {
    Vec3 normal;
    float flatness; /* of the neighbours: 1 on a plane, and near 0 in foliage */
} __attribute__((aligned(16))) Plane;

typedef struct {
    NearestTree tree;
    Plane *planes;
    uint32_t *links; /* [link_count, points]; NULL unless facing outward */
    int link_count;
} NormalGraph;

typedef struct {
    NormalGraph graph;
    NormalsOptions options;
    uint32_t first, batch;
    uint64_t *heaps; /* [neighbors, batch] */
} FitPlanesArgs;
KERNEL_DECLARE(fit_planes, FitPlanesArgs);

/* Sums over one component, weighted by flatness, in fixed point, so that their order does not matter. Positions are
 * from its root's. */
typedef struct {
    uint64_t weight, position[3], normal[3], flux, distance;
} ComponentSums;

enum { SUMMED_RUN = 64 }; /* points that one thread adds up */

/* A component is a tree of the spanning forest, whose normals agree. A membership is 2 × the component's root, + 1 if
 * the normal must be turned over to agree with the root's. */
typedef struct {
    NormalGraph graph;
    uint32_t *memberships, *joined; /* the second after the roots have joined others */
    uint64_t *best_links;           /* by root */
    uint32_t *any_joined;
    ComponentSums *sums; /* by root */
} ComponentsArgs;
KERNEL_DECLARE(start_components, ComponentsArgs);
KERNEL_DECLARE(choose_links, ComponentsArgs);
KERNEL_DECLARE(join_components, ComponentsArgs);
KERNEL_DECLARE(flatten_components, ComponentsArgs);
KERNEL_DECLARE(sum_components, ComponentsArgs); /* over runs */
KERNEL_DECLARE(face_outward, ComponentsArgs);

typedef struct {
    NormalGraph graph;
    Vec3 *by_index;
} ScatterNormalsArgs;
KERNEL_DECLARE(scatter_normals, ScatterNormalsArgs);
