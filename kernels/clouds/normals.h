/* A cloud's normals, from planes fitted to each point's nearest neighbours. */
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

/* Hands them to the sites that they are the normals of. */
typedef struct {
    SiteChunk chunk;
    const Vec3 *normals;
    int dimensions;
} CopyNormalsArgs;
KERNEL_DECLARE(copy_normals, CopyNormalsArgs);
