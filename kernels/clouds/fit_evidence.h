/* Whether a pose is a true fit. The best of many poses always brings some of a scan near a target, so the share of
 * inliers cannot tell. Two other things can, at some distance that is as small as the noise, or as large as a part's
 * errors of form:
 *
 * - Surfaces that cross by chance have as many points at one gap as at another. Those that fit have most of their
 *   nearby points within that distance.
 * - A whole part explains the scan around it. Little of the scan lies inside it or hovers over its faces, and little is
 *   attached to it.
 *
 * What is attached goes on from a surface that fits, either flush or around an outer edge. It is then the same object,
 * and the target lacks it. Another object, such as a table or a clamp, meets the part in a hollow crease or across a
 * gap (Stein, Schoeler, Papon and Wörgötter 2014):
 *
 *                fits     attached              fits  ┌────── clutter
 *             ══════════─────────┐           ═════════┘
 *             ║  target ║        │ attached  ║  target   ║
 */
#pragma once

#include "kernels/clouds/icp.h"
#include "kernels/clouds/surfels.h"

enum { LINK_SPACINGS = 3 }; /* within which two points are of one surface */

/* What a point of the scan is to a pose. The last three leave it unexplained. */
typedef enum __attribute__((packed)) {
    POINT_ON_TABLE,
    POINT_APART, /* out of reach, or past the target's boundary */
    POINT_FITS,
    POINT_NEARBY,
    POINT_CONTRADICTS, /* inside the target, or hovering over a face */
    POINT_ATTACHED,
} PointRole;

typedef struct {
    const Match *matches; /* by NORMALS_ANY, and from well beyond four times `widest` */
    const Surfel *scan;
    int count;
    const Pose *pose;
    Surfels target;
    float outward; /* see surfels_outward */
    double noise, spacing, inlier_distance, widest;
    double min_overlap;
    bool is_part, stayed; /* the second test is for a mesh, and for a scan that was not given in place */
    bool wants_attached;  /* such points are marked even if the pose is no fit without them */
} FitEvidence;

/* Fills `roles`, [count]. */
Status weigh_evidence(const FitEvidence *evidence, PointRole *roles, bool *is_fit);

/* The table, if it reaches out past the target, as the flat top of a defect does not. Otherwise its normal is zero. */
Surfel find_wide_table(const FitEvidence *evidence);

/* Whether the inliers all face one way. */
bool fits_one_plane(const FitEvidence *evidence);
