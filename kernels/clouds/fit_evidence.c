#include "kernels/clouds/fit_evidence.h"

#include "kernels/math/eigen.h"

enum { TABLES_TRIED = 12, TABLE_VOTERS = 1024, HALVINGS = 8 };

static const double SHARP_SHARE = 0.72; /* of the points within four times the distance */

/* Contradictions for each point that fits. A fit to the noise may have large dents; a looser one has more to prove. */
static const double MOST_WHEN_TIGHT = 0.5, MOST_WHEN_LOOSE = 0.06;

/* Many parts have a flat face, so a fit that is little more than one may leave little unexplained around it. */
static const double MOSTLY_FLAT = 0.15, MOST_BESIDE_A_FACE = 0.15;

static bool misses(const Match *match, double distance)
{
    return fabsf(match->gap) > distance;
}

static bool contradicts(const Match *match, double distance)
{
    return misses(match, distance) && (match->is_behind || fabsf(match->cosine) > 0.8f);
}

static float height_over(Surfel plane, Vec3 point)
{
    return vec3_dot(vec3_sub(point, plane.at), plane.normal);
}

static bool lies_in(const FitEvidence *evidence, Surfel plane, Vec3 point)
{
    return fabsf(height_over(plane, point)) < fmax(4 * evidence->noise, evidence->inlier_distance / 4);
}

/* Fits a plane to the misses that are near it, in a wedge that narrows. Returns how many it then holds. */
static int fit_plane(const FitEvidence *evidence, Surfel *plane)
{
    Surfel near[TABLE_VOTERS];
    Surfels held = {near};
    for (int round = 0; round < 3; round++) {
        held.count = 0;
        for (int i = 0; i < evidence->count; i += evidence->count / TABLE_VOTERS + 1) {
            Vec3 at = evidence->matches[i].at;
            float slack = round == 0 ? 0.04f * vec3_length(vec3_sub(at, plane->at)) : 0;
            if (misses(&evidence->matches[i], evidence->inlier_distance) &&
                fabsf(height_over(*plane, at)) < evidence->inlier_distance + slack)
                near[held.count++].at = at;
        }
        if (held.count < 3)
            return 0;
        Affine frame = surfels_frame(held, false, &(double){0});
        *plane = (Surfel){vec3_from(affine_column(&frame, 3)), vec3_from(affine_column(&frame, 2))};
    }
    return held.count;
}

/* The whole target is on the side of the plane that has most of the rest of the scan. */
static bool bears_target(const FitEvidence *evidence, Surfel plane)
{
    float balance = 0;
    for (int i = 0; i < evidence->count; i += evidence->count / TABLE_VOTERS + 1)
        if (!lies_in(evidence, plane, evidence->matches[i].at))
            balance += clamp_f(height_over(plane, evidence->matches[i].at) / (float)evidence->inlier_distance, -1, 1);
    for (int i = 0; i < evidence->target.count; i += evidence->target.count / TABLE_VOTERS + 1) {
        Vec3 point = evidence->target.items[i].at;
        if (height_over(plane, point) * copysignf(1, balance) < -evidence->widest)
            return false;
    }
    return true;
}

/* The plane that bears the target and holds most misses. Its normal is NaN if there is none. */
static Surfel find_table(const FitEvidence *evidence)
{
    const Match *matches = evidence->matches;
    Surfel best = {.normal = vec3(NAN, NAN, NAN)};
    for (int i = 0, tried = 0, most = 0; i < evidence->count && tried < TABLES_TRIED; i++) {
        if (!misses(&matches[i], evidence->inlier_distance))
            continue;
        Surfel plane = {matches[i].at, vec3_from(affine_vector(evidence->move, dvec3_from(evidence->scan[i].normal)))};
        int held = fit_plane(evidence, &plane);
        tried++;
        if (held > most && bears_target(evidence, plane)) {
            best = plane;
            most = held;
        }
    }
    return best;
}

/* How much of the inliers faces a second way, for each that faces the main way. */
static double second_direction(const FitEvidence *evidence)
{
    double products[EIGEN_MOST][EIGEN_MOST] = {0};
    for (const Match *match = evidence->matches; match < evidence->matches + evidence->count; match++) {
        Vec3 own =
            vec3_from(affine_vector(evidence->move, dvec3_from(evidence->scan[match - evidence->matches].normal)));
        if (!(fabsf(match->gap) <= evidence->inlier_distance && fabsf(vec3_dot(own, match->direction)) > 0.8f))
            continue;
        for (int j = 0; j < 3; j++)
            for (int k = 0; k < 3; k++)
                products[j][k] += vec3_at(match->direction, j) * vec3_at(match->direction, k);
    }
    Eigen eigen = eigen_of(3, products);
    return eigen.values[1] / eigen.values[0];
}

bool fits_one_plane(const FitEvidence *evidence)
{
    return second_direction(evidence) < 3e-3;
}

static bool fits_within(const FitEvidence *evidence, Surfel table, bool is_mostly_flat, double distance)
{
    int within = 0, around = 0, contradictions = 0, beside = 0;
    for (const Match *match = evidence->matches; match < evidence->matches + evidence->count; match++) {
        if (lies_in(evidence, table, match->at))
            continue;
        bool is_along = fabsf(match->cosine) > 0.5f;
        within += is_along && fabsf(match->gap) <= distance;
        around += is_along && fabsf(match->gap) <= 4 * distance;
        contradictions += contradicts(match, distance);
        beside += misses(match, evidence->widest) && !contradicts(match, distance);
    }
    if (is_mostly_flat && beside > MOST_BESIDE_A_FACE * within)
        return false;
    double most = distance <= evidence->inlier_distance ? MOST_WHEN_TIGHT : MOST_WHEN_LOOSE;
    return within > 0 && within >= evidence->min_overlap * evidence->count && within >= SHARP_SHARE * around &&
           (!evidence->must_explain_all || contradictions <= most * within);
}

bool is_true_fit(const FitEvidence *evidence)
{
    Surfel table = evidence->must_explain_all ? find_table(evidence) : (Surfel){.normal = vec3(NAN, NAN, NAN)};
    bool is_mostly_flat = evidence->must_explain_all && second_direction(evidence) < MOSTLY_FLAT;
    for (int halvings = 0; halvings < HALVINGS; halvings++)
        if (fits_within(evidence, table, is_mostly_flat, ldexp(evidence->widest, -halvings)))
            return true;
    return false;
}
