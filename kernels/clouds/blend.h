/* Signed distances from a cloud with normals, as an implicit moving least squares surface (Kolluri 2005): the mean of a
 * site's distances to the tangent planes of the points within 3σ, with Gaussian weights. */
#pragma once

#include "kernels/query/nearest/tree.h"
#include "kernels/sites/site.h"

typedef struct {
    Vec3 unit;
    uint32_t is_usable; /* a point whose normal is zero or NaN counts for nothing */
} __attribute__((aligned(16))) PointNormal;

/* Puts the normals in the order of the tree's points. */
typedef struct {
    NearestTree tree;
    Positions given;
    PointNormal *normals;
} OrderNormalsArgs;
KERNEL_DECLARE(order_normals, OrderNormalsArgs);

typedef struct {
    SiteChunk chunk;
    NearestTree tree;
    const PointNormal *normals;
    float radius_squared; /* (3σ)², in local lengths */
    float falloff;        /* a weight is 2 to the power of this times the squared distance */
    float min_weight;
    double unit; /* the world length of a local one */
} BlendArgs;
KERNEL_DECLARE(blend_planes, BlendArgs);
