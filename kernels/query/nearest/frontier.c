#include "kernels/query/nearest/frontier.h"

#include "kernels/math/box.h"

/* Gives the largest opening_size of those that stay. */
static float drop_far_boxes(Frontier *frontier)
{
    float largest = 0;
    uint32_t held = frontier->count;
    frontier->count = 0;
    for (const Bound *bound = frontier->bounds; bound < frontier->bounds + held; bound++)
        if (bound_distance_squared(bound, frontier->centre) <= frontier->radius * frontier->radius) {
            largest = max_f(opening_size(bound), largest);
            frontier->bounds[frontier->count++] = *bound;
        }
    return largest;
}

static void open_large_boxes(Frontier *frontier, const NearestTree *tree, float largest)
{
    for (uint32_t i = 0, held = frontier->count; i < held && frontier->count < LANES; i++)
        if (is_opened_now(opening_size(&frontier->bounds[i]), largest)) {
            const NearestNode *node = &tree->nodes[frontier->bounds[i].child];
            frontier->bounds[i] = node->sides[0];
            frontier->bounds[frontier->count++] = node->sides[1];
        }
}

void frontier_find(Frontier *frontier, const Projection *projection, const Vec3 *points, int count)
{
    const NearestTree *tree = &projection->tree;
    *frontier = (Frontier){0};
    if (count == 0 || bvh_is_leaf(tree->root))
        return;
    Box box = box_empty();
    for (int i = 0; i < count; i++)
        box = box_with(box, points[i]);
    const NearestNode *root = &tree->nodes[tree->root];
    *frontier = (Frontier){{root->sides[0], root->sides[1]}, box_centre(box), .count = 2};

    float spread = 0, nearest = projection->limits.most_squared;
    for (int i = 0; i < count; i++)
        spread = max_f(sqrtf(vec3_distance_squared(points[i], frontier->centre)), spread);
    for (;;) {
        for (uint32_t i = 0; i < frontier->count; i++)
            nearest = min_f(vec3_distance_squared(frontier->centre, frontier->bounds[i].centre), nearest);
        frontier->radius = frontier_radius(spread, nearest);
        float largest = drop_far_boxes(frontier);
        if (largest == 0 || frontier->count > FRONTIER_FULL)
            return;
        open_large_boxes(frontier, tree, largest);
    }
}
