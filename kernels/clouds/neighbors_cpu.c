/* Each point's mean distance to its neighbours, on the CPU, where one search for each point is mostly mispredicted
 * branches. A run of points that lie together in the tree shares one instead: it gathers all that lies around the run,
 * and each point picks its neighbours from that list, in loops that vectorise. How far to gather is a guess from the
 * run's first point. A point that finds too few within that does a search of its own. */
#include "kernels/clouds/neighbors.h"
#include "kernels/query/nearest/within_radius.h"

enum { RUN = 16, MOST_GATHERED = 640, MOST_NEAR = 96, VECTOR = 8 };

typedef struct {
    float x[MOST_GATHERED], y[MOST_GATHERED], z[MOST_GATHERED];
    int count;
} Gathered;

/* Everything within `reach` of any of the points, and some more; or nothing, if that is too much. */
static void gather_around(const NearestTree *tree, const Corner *points, int count, float reach, Gathered *gathered)
{
    Box box = box_empty();
    for (int i = 0; i < count; i++)
        box = box_with(box, points[i].at);
    Vec3 centre = box_centre(box), half = vec3_scale(box_size(box), 0.5f);
    float margin = 1.001f * reach + 1e-6f * vec3_length(centre), radius = vec3_length(half) + margin;
    int taken = gathered->count = 0, leaves = 0;
    FOR_EACH_LEAF_WITHIN_RADIUS (position, tree, centre, radius * radius) {
        if (taken + tree->leaf_size > MOST_GATHERED || ++leaves > MOST_GATHERED)
            return;
        FOR_EACH_IN_LEAF (point, position, tree, 1) {
            Vec3 gap = vec3_abs(vec3_sub(point.a.at, centre));
            gathered->x[taken] = point.a.at.x;
            gathered->y[taken] = point.a.at.y;
            gathered->z[taken] = point.a.at.z;
            taken += max_f(gap.x - half.x, max_f(gap.y - half.y, gap.z - half.z)) <= margin;
        }
    }
    gathered->count = taken;
}

/* NaN unless the k nearest lie within `reach`. */
static float mean_among(const Gathered *gathered, Vec3 point, float reach, int k)
{
    float squared[MOST_GATHERED], near[MOST_GATHERED + VECTOR];
    VECTORIZE
    for (int i = 0; i < gathered->count; i++)
        squared[i] = vec3_distance_squared(vec3(gathered->x[i], gathered->y[i], gathered->z[i]), point);
    int count = 0;
    for (int i = 0; i < gathered->count; i++) {
        near[count] = squared[i];
        count += squared[i] <= reach * reach;
    }
    if (count < k || count > MOST_NEAR)
        return NAN;
    for (int i = 0; i < VECTOR; i++)
        near[count + i] = INFINITY;

    /* One with fewer than k nearer than itself is a neighbour, but the farthest of those may tie with others. */
    float sum = 0, farthest = 0;
    int chosen = 0;
    for (int first = 0; first < count; first += VECTOR) {
        int nearer[VECTOR] = {0};
        for (int other = 0; other < count; other++) {
            VECTORIZE
            for (int i = 0; i < VECTOR; i++)
                nearer[i] += near[other] < near[first + i];
        }
        for (int i = 0; i < VECTOR; i++) {
            float distance = sqrtf(nearer[i] < k ? near[first + i] : 0);
            sum += distance;
            farthest = max_f(distance, farthest);
            chosen += nearer[i] < k;
        }
    }
    return (sum - (float)(chosen - k) * farthest) / (float)(k - 1);
}

CPU_KERNEL(mean_neighbor_distances_in_runs, args, begin, end, 16 * RUN)
{
    Gathered gathered;
    for (int64_t first = begin; first < end; first += RUN) {
        const Corner *points = args->tree.primitives + args->first + first;
        int count = (int)min_i64(RUN, end - first);
        float mean = mean_neighbor_distance(args, first), reach = 2 * mean; /* the farthest is usually at 1.5 */
        args->means[primitive_index(points)] = mean;
        gather_around(&args->tree, points, count, reach, &gathered);
        for (int i = 1; i < count; i++) {
            mean = mean_among(&gathered, points[i].at, reach, args->k);
            args->means[primitive_index(&points[i])] = isnan(mean) ? mean_neighbor_distance(args, first + i) : mean;
        }
    }
}
