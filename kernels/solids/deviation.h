/* How far each point of an aligned scan is from the surface of the part that it stands for.
 *
 * That is the nearest face which faces the same way as the point, so a dent in a thin wall is not measured to the
 * wall's other side. A point with no such face within `max_distance` is clutter, with two exceptions. If it lies
 * straight over or under a parallel face, and the scan has not seen that face there, then it is what the scanner saw in
 * its place: a deep defect, unless it is a lone speck. And if it is attached to the part
 * (kernels/clouds/fit_evidence.h), as where a hole was not drilled, it is measured to the nearest face of all.
 *
 * Where the design's bodies touch or overlap, a point on a buried face stands for the face that should have covered it.
 *
 * The table looks like the floor of a pit wherever the part is above it. It counts as one only if a sound part would
 * have hidden it from every scanner, or if the face above it is missing from the scan though it lay in plain view. */
#pragma once

#include "kernels/query/nearest/facing.h"
#include "kernels/query/ray/tree.h"

enum {
    DEVIATION_VALUE,
    DEVIATION_FOOT,      /* the place on the part */
    DEVIATION_NORMAL,    /* the part's, there */
    DEVIATION_AGREEMENT, /* of a point within `tolerance` of a face, if it is no table: the cosine of their normals */
};

/* A cloud in a frame of its own, each point of which stands for the surface within a radius. */
typedef struct {
    NearestTree tree;
    PointNormals normals;
    Affine from_part;
    float radius_squared; /* 0 if there is no cloud */
} NearbyCloud;

/* Lengths are in the part's frame. */
typedef struct {
    SiteChunk chunk;
    NearestTree tree;
    float outward; /* 1, or -1 for a mesh that is wound inside out */
    float sign;    /* what makes the scan's normals face outward; 0 if they face both ways */
    float tolerance, max_distance;
    float thinnest_wall; /* whose two sides the scan's normals can tell apart */
    Affine to_world;
    Vec3 table_point, table_normal; /* the normal is zero without a table */

    bool finds_buried; /* the part is closed, so `rays` can tell a face that lies inside it */
    bool needs_dent;   /* a point within `tolerance` of a face is measured across the wall only beside one of these: */
    NearbyCloud dents; /* feet of points that are too deep, and on no other face */

    /* For deep defects, if `deepest` is above 0: */
    float deepest;
    RayTree rays;
    NearbyCloud seen;       /* feet of answered points */
    NearbyCloud unanswered; /* of a sample of the scan */
    NearbyCloud attached;
} DeviationArgs;
KERNEL_DECLARE(measure_deviation, DeviationArgs);
