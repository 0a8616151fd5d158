/* Rigid alignment of points to a surface. Everything is in the tree's frame. */
#pragma once

#include "kernels/clouds/project.h"

typedef struct {
    NearestTree tree;
    Positions normals;   /* a cloud's, by index, on the device */
    const DVec3 *points; /* on the host; finite */
    int64_t count;
    double max_distance; /* may be infinite */
    int64_t max_iterations;
} IcpProblem;

typedef struct {
    Affine pose;
    double rms, inlier_share; /* the first is NaN if there are no inliers */
    int64_t iterations;
    bool converged;
} IcpResult;

Status icp_run(Compute *compute, const IcpProblem *problem, IcpResult *result);
size_t icp_bytes(int64_t count);

/* The normal equations of one step. The unknowns are a turn about the points' centre, times their radius, and a shift;
 * the last column is the right-hand side. Only the upper triangle is filled. */
typedef struct {
    double rows[6][7];
} IcpSums;

typedef struct {
    const DVec3 *points, *closest;
    const Vec3 *normals;
    int64_t count, parts;
    Affine pose;
    DVec3 centre; /* after the pose */
    double radius, scale;
    bool to_mesh;
    IcpSums *sums; /* [parts] */
} IcpSumsArgs;
KERNEL_DECLARE(icp_sums, IcpSumsArgs);
