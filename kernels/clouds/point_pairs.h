/* Poses from point pair features (Drost, Ulrich, Navab and Ilic 2010).
 *
 * Two points with normals have a distance and three angles, which no motion changes. All pairs of the thinned target
 * are sorted by that feature. A reference point of the scan then pairs with each other point, and every pair of the
 * target with the same feature votes: "the reference is this point of the target, turned so far about its normal". The
 * vote that wins is a pose. Clutter and hidden sides only add scattered votes, and flat faces will do as features. */
#pragma once

#include "kernels/clouds/icp.h"

enum { PAIRS_MOST_TARGET_POINTS = 2048, PAIRS_MOST_SCAN_POINTS = 8192, PAIRS_MOST_REFERENCES = 192 };

/* The points are on the host, and all have normals. The scan's first points are its references. */
typedef struct {
    const Surfel *target, *scan;
    int target_count, scan_count;
    float spacing; /* to which both were thinned */
    float reach;   /* the longest pair that counts */
    bool is_flat;  /* poses stay in the plane z = 0 */
} PairProblem;

/* Gives the `move` and `sign` of up to 2 × PAIRS_MOST_REFERENCES poses: one for each reference and sign. */
Status poses_from_pairs(Compute *compute, const PairProblem *problem, Pose *poses, int *count);
size_t poses_from_pairs_bytes(void);

enum { PAIR_LENGTHS = 32, PAIR_ANGLES = 13, PAIR_FEATURES = PAIR_LENGTHS * PAIR_ANGLES * PAIR_ANGLES * PAIR_ANGLES };
enum { PAIR_TURNS = 32, TURN_BITS = 16 };

/* The axis across a normal from which turns are measured. In a plane, it lies in that plane. */
PORTABLE Vec3 turn_origin(Vec3 normal)
{
    return vec3_unit(vec3_cross(fabsf(normal.z) < 0.8f ? vec3(0, 0, 1) : vec3(1, 0, 0), normal));
}

typedef struct {
    PairProblem problem; /* with its points on the device */
    uint32_t *features;  /* of each pair of the target; PAIR_FEATURES if it does not count */
    uint32_t *pairs;     /* the first point, above the second's turn about it */
    uint32_t *starts;    /* of each feature's pairs, once they are sorted */

    int first_ballot;  /* a ballot is 2 × the reference, + 1 if the scan's normals are turned over */
    uint32_t *votes;   /* [ballots of a batch, target points, PAIR_TURNS] */
    uint64_t *winners; /* of each ballot: the votes, above their place */
} PairArgs;
KERNEL_DECLARE(describe_pairs, PairArgs); /* over the target's pairs */
KERNEL_DECLARE(find_features, PairArgs);  /* over the features, and one more */
KERNEL_DECLARE(hold_ballots, PairArgs);   /* over a batch of ballots */
