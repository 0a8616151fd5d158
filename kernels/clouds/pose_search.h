/* The pose of a scan on a target, from anywhere. Everything is in the target's frame.
 *
 * Guesses come from the given pose, from point pairs and from principal axes. They pass through rounds of ICP, each
 * with fewer poses, more points and a finer scale. The coarse rounds look their matches up in a sample of the target.
 *
 * A part that is nearly symmetric fits nearly as well in several poses, and a few points, around a hole perhaps, tell
 * them apart. Those are among the points that a wrong winner leaves unexplained. So its turns about the target's axes
 * are tried on a sample of which half are such points. */
#pragma once

#include "kernels/clouds/fit_evidence.h"

typedef struct {
    IcpTarget target;
    SurfelGrid sampled_target;
    Surfels target_sample, scan; /* on the host. The scan is shuffled here */
    Affine given;
    bool is_flat, searches;
    bool trusts_signs; /* both sets of normals were given */

    double noise;           /* of the scan and the target together */
    double scan_spacing;    /* between its points */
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

    bool is_fit;       /* enough of the scan lies on the target, and too closely for chance */
    bool is_plane;     /* all that does is one plane */
    bool stayed;       /* it is the given pose, but for the noise */
    bool is_ambiguous; /* a distant pose fits as well, and is no symmetry of the target */

    const PointRole *roles; /* of the scan's points, on the host */
    Surfel table;           /* see find_wide_table */
} PoseFound;

Status pose_find(Compute *compute, const PoseProblem *problem, PoseFound *found);
size_t pose_find_bytes(int scan_count, bool searches);
