/* The pose of a scan on a target, from anywhere. Everything is in the target's frame.
 *
 * Guesses come from the given pose, from point pairs and from principal axes. They pass through rounds of ICP, each
 * with fewer poses, more points and a finer scale. The early rounds match a sample of the target, on which wide
 * searches are cheap. A part that is nearly symmetric fits nearly as well in several poses, so the winner's turns about
 * the target's axes are tried too. */
#pragma once

#include "kernels/clouds/icp.h"
#include "kernels/clouds/surfels.h"

typedef struct {
    IcpTarget target, sampled_target;
    Surfels target_sample, scan; /* on the host. The scan is shuffled here */
    Affine given;
    bool is_flat, searches;
    bool trusts_signs; /* both sets of normals were given */

    double noise;           /* of the scan and the target together */
    double inlier_distance; /* from the surface */
    double max_distance;    /* may be infinite */
    double min_overlap;     /* a share of `scan` */
    int64_t max_iterations;
} PoseProblem;

typedef struct {
    Affine move;
    float sign; /* of the scan's normals, with which it fits */
    double rms; /* NaN without inliers */
    int64_t inliers, iterations;
    int unconstrained;
    bool converged;

    bool is_fit;   /* enough of the scan lies on the target, and too closely for chance */
    bool is_plane; /* all that does is one plane */
    bool stayed;   /* it is the given pose, but for the noise */
} PoseFound;

Status pose_find(Compute *compute, const PoseProblem *problem, PoseFound *found);
size_t pose_find_bytes(int scan_count, bool searches);
