/* Whether a pose is a true fit. The best of many poses always brings some of a scan near a target, so the share of
 * inliers cannot tell. Two other things can, at some distance that is as small as the noise, or as large as a part's
 * errors of form:
 *
 * - Surfaces that cross by chance have as many points at one gap as at another. Those that fit have most of their
 *   nearby points within that distance.
 * - A whole part explains the scan around it. Little of the scan lies inside it, hovers over its faces or carries them
 *   on past their edges, but for the table that it stands on. */
#pragma once

#include "kernels/clouds/icp.h"
#include "kernels/clouds/surfels.h"

typedef struct {
    const Match *matches; /* by NORMALS_ANY, and from well beyond four times `widest` */
    const Surfel *scan;
    int count;
    const Affine *move;
    Surfels target;
    double noise, inlier_distance, widest;
    double min_overlap;
    bool must_explain_all; /* the second test applies */
} FitEvidence;

bool is_true_fit(const FitEvidence *evidence);

/* Whether the inliers all face one way. */
bool fits_one_plane(const FitEvidence *evidence);
