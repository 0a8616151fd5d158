/* A cloud's normals. Each is the direction of least spread among the point's k nearest neighbours. That leaves its sign
 * open, which a viewpoint settles, or else agreement along the links between neighbours (orient_kernels.c).
 *
 * Links alone go astray in a survey from the air, where they pass through trees. But such a cloud is a height field:
 * little of it lies beneath anything else. There, each smooth patch that is open to the sky faces up, and the links
 * settle only the rest, such as walls. */
#pragma once

#include "kernels/query/nearest/tree.h"
#include "kernels/sites/site.h"

typedef enum { FACING_ANY_WAY, FACING_VIEWPOINT, FACING_OUTWARD } Facing;

/* It has no padding, so that it can be part of a cache key. */
typedef struct {
    Vec3 viewpoint; /* in the tree's frame */
    Vec3 up;        /* for FACING_OUTWARD */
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
    uint32_t *links; /* [link_count, points]; NULL unless facing outward. A point's first link is its longest */
    int link_count;
} NormalGraph;

typedef struct {
    NormalGraph graph;
    NormalsOptions options;
    uint32_t first;
    uint64_t *heaps;
    float least_roundness; /* neighbours that are spread less evenly in their plane lie on a line */
} FitPlanesArgs;
KERNEL_DECLARE(fit_planes, FitPlanesArgs);

/* What lies above a point. It is not asked of a steep one. */
enum { SKY_UNKNOWN, SKY_OPEN, SKY_COVERED };

/* All sums are in fixed point, so that their order does not matter. */
typedef struct {
    uint64_t weight, squared_weight; /* of the flatness */
    uint64_t open, covered;          /* areas in plan, weighted by it */
} SkySums;

/* Over every `stride`-th point. */
typedef struct {
    NormalGraph graph;
    Vec3 up;
    uint32_t first, stride;
    uint8_t *skies;
    SkySums *sums;        /* NULL to leave them as they are */
    float least_flatness; /* of a cover: foliage is none */
} SkyArgs;
KERNEL_DECLARE(sum_flatness, SkyArgs);
KERNEL_DECLARE(look_up, SkyArgs);

/* Sums over one component, weighted by flatness. Positions are from its root's. */
typedef struct {
    uint64_t weight, position[3], normal[3], flux, distance;
} ComponentSums;

/* Over the points of a patch: their count, and the upward parts of the normals of those that are open. */
typedef struct {
    uint64_t count, upward;
} Votes;

enum { SUMMED_RUN = 64 }; /* points that one thread adds up */

/* A component is a tree of the spanning forest, whose normals agree. A membership is 2 × the component's root, + 1 if
 * the normal must be turned over to agree with the root's. */
typedef struct {
    NormalGraph graph;
    uint32_t *memberships, *joined; /* the second after the roots have joined others */
    uint64_t *best_links;           /* by root */
    uint32_t *any_joined;
    uint8_t *is_inner; /* all its links end in its own component */
    bool smooth_only;

    Vec3 up;
    const uint8_t *skies; /* NULL unless the cloud is a height field */
    Votes *votes;         /* by root */
    uint32_t *first_open; /* 2 × the lowest root of an open patch, + 1 if it faces down; or UINT32_MAX */
    ComponentSums *sums;  /* by root */
    uint64_t *largest;    /* its low half is the root of the component with the most weight */
} ComponentsArgs;
KERNEL_DECLARE(start_components, ComponentsArgs);
KERNEL_DECLARE(choose_links, ComponentsArgs);
KERNEL_DECLARE(join_components, ComponentsArgs);
KERNEL_DECLARE(flatten_components, ComponentsArgs);
KERNEL_DECLARE(count_votes, ComponentsArgs); /* over runs */
KERNEL_DECLARE(find_first_open, ComponentsArgs);
KERNEL_DECLARE(join_open, ComponentsArgs);
KERNEL_DECLARE(sum_components, ComponentsArgs); /* over runs */
KERNEL_DECLARE(find_largest, ComponentsArgs);
KERNEL_DECLARE(face_outward, ComponentsArgs);

typedef struct {
    NormalGraph graph;
    Vec3 *by_index;
} ScatterNormalsArgs;
KERNEL_DECLARE(scatter_normals, ScatterNormalsArgs);
