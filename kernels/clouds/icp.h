/* Point-to-plane ICP (Chen and Medioni 1992), for many poses of one scan at once. Everything is in the target's frame.
 *
 * A step matches each point with the nearest part of the target that faces the same way, weighs the match by its
 * distance against the pose's `scale` (Geman and McClure), and solves for the small motion that closes the gaps. */
#pragma once

#include "kernels/clouds/surfel_grid.h"
#include "kernels/query/nearest/facing.h"

/* Nothing is matched beyond so many scales. */
#define ICP_REACH 3.0f

typedef struct {
    NearestTree tree;
    PointNormals normals;              /* these two for a cloud */
    const Neighborhood *neighborhoods; /* by index */
    float gap_between_points;
} IcpTarget;

typedef struct {
    Affine move;
    Vec3 pivot;   /* the middle of the points that matched, once moved */
    float radius; /* their spread around it */
    float scale;
    float sign; /* of the scan's normals */

    /* From the latest matches: */
    float score;    /* each point adds up to 1 within `scale`, and takes some away if it misses by a little more */
    float mean_gap; /* weighted; NaN if nothing matched */
    float step;     /* about how far the latest step moved the points */
} Pose;

typedef struct {
    Vec3 at;        /* the moved point */
    Vec3 direction; /* along which the gap is measured */
    float gap;      /* from the point to the target; NaN without a match */
    float doubt;    /* the length by which it is weighed: usually the gap's */
    bool is_behind; /* the point lies straight behind a face */
    float cosine;   /* between the two normals; 1 if either is not known */
} Match;

/* Of a run of matches. The unknowns of the normal equations are a turn about the pivot, times the radius, and a shift;
 * the last column is the right-hand side. Only the upper triangle is filled. */
typedef struct {
    float rows[6][7];
    Vec3 offsets; /* from the pivot */
    float weight, squared_offsets, gaps, score;
} IcpSums;

enum { ICP_RUN = 64, ICP_MOST_POSES = 512, ICP_MOST_MATCHES = 1 << 16 };

/* How a match's normals must agree. */
typedef enum { NORMALS_ALIKE, NORMALS_PARALLEL, NORMALS_ANY } NormalsRule;

typedef struct {
    IcpTarget target;
    SurfelGrid sample; /* of the target. It also serves wide searches by normal, which would visit too many faces */
    bool is_coarse;    /* only the sample is matched */
    NormalsRule rule;
    const Surfel *points;
    int count; /* of the points that are used, from the first on */
    float max_distance;
    float far_reach; /* if above 0, a point that finds nothing within its scale's reach tries the sample out to here */
    Pose *poses;
    Match *matches; /* [poses, count] */
    IcpSums *sums;  /* [poses, runs] */
} IcpArgs;
KERNEL_DECLARE(icp_match, IcpArgs);
KERNEL_DECLARE(icp_match_sample, IcpArgs);
KERNEL_DECLARE(icp_sums, IcpArgs);

typedef struct {
    Compute *compute;
    IcpArgs args;           /* all but its last three may be set at any time */
    double least_stiffness; /* a step leaves out the motions that are held less firmly */
    IcpSums *sums;
} Icp;

/* `points` are on the host, and no more than ICP_MOST_MATCHES. */
Status icp_open(Compute *compute, const Surfel *points, int count, Icp *icp);
size_t icp_bytes(int count);

/* Both match and score the poses; the second then moves them. */
Status icp_score(Icp *icp, Pose *poses, int count);
Status icp_step(Icp *icp, Pose *poses, int count);

/* How firmly a pose's matches hold it in each of six motions, the firmest first: the mean square of the gaps that a
 * unit of that motion opens. */
Status icp_stiffness(Icp *icp, const Pose *pose, double stiffness[6]);

/* Fills `matches`, [args.count], on the host. */
Status icp_matches(Icp *icp, const Pose *pose, Match *matches);

/* A turn by 2 atan(|turn| / 2) about `centre`, and then a shift. */
Affine rigid_motion(DVec3 turn, DVec3 centre, DVec3 shift);
