/* The steps of normals_estimate. Points go by their position in the tree, so that neighbours are close in memory. */
#pragma once

#include "kernels/clouds/normals.h"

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

/* Sums over one piece, weighted by flatness, in fixed point, so that their order does not matter. Positions are from
 * its root's. */
typedef struct {
    uint64_t weight, position[3], normal[3], flux, distance;
} PieceSums;

enum { SUMMED_RUN = 64 }; /* points that one thread adds up */

/* A piece is a set of points whose normals agree. A membership is 2 × the piece's root, + 1 if the normal must be
 * turned over to agree with the root's. */
typedef struct {
    NormalGraph graph;
    uint32_t *memberships, *joined; /* the second after the roots have joined others */
    uint64_t *best_links;           /* by root */
    uint32_t *any_joined;
    PieceSums *sums; /* by root */
} PiecesArgs;
KERNEL_DECLARE(start_pieces, PiecesArgs);
KERNEL_DECLARE(offer_links, PiecesArgs);
KERNEL_DECLARE(join_pieces, PiecesArgs);
KERNEL_DECLARE(settle_pieces, PiecesArgs);
KERNEL_DECLARE(sum_pieces, PiecesArgs); /* over runs */
KERNEL_DECLARE(face_outward, PiecesArgs);

typedef struct {
    NormalGraph graph;
    Vec3 *by_index;
} ScatterNormalsArgs;
KERNEL_DECLARE(scatter_normals, ScatterNormalsArgs);
