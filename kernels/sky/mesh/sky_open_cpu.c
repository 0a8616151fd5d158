/* Sky rays on the CPU: those that a site's surroundings do not settle walk the tree one by one. */
#include "kernels/query/ray/occlusion.h"
#include "kernels/sky/mesh/nearby.h"
#include "kernels/sky/mesh/sky_observer.h"

typedef struct {
    int32_t leaves[MOST_NEARBY_LEAVES]; /* 0 where there is none */
} LeafList;

static bool is_listed(const LeafList *list, int32_t leaf)
{
    int found = 0;
    for (int i = 0; i < MOST_NEARBY_LEAVES; i++)
        found |= list->leaves[i] == leaf;
    return found;
}

/* Lists the first few leaves around the eye, and returns how many. */
static int list_nearby(const RayTree *tree, Vec3 eye, LeafList *list)
{
    Ray point = {.heading.inverse = {1, 1, 1}, .origin = eye};
    Slabs slabs = slabs_of(&point);
    int32_t stack[WALK_STACK_SIZE];
    int count = 0;
    stack[0] = 0;
    for (int depth = 1; depth > 0 && count < MOST_NEARBY_LEAVES;) {
        int32_t top = stack[--depth];
        if (top < 0) {
            list->leaves[count++] = top;
            continue;
        }
        const RayNode *node = ray_tree_node(tree, top);
        Entries entries;
        uint32_t around = node_test(node, &slabs, 0, &entries);
        FOR_EACH_CHILD (child, around)
            stack[depth++] = node->children.at[child];
    }
    return count;
}

#ifdef __AVX2__

/* A row of both triangles, from the ray's origin. */
static inline __m256 leaf_row(const RayTriangle *triangles, int axis, float origin)
{
    __m256 row = _mm256_loadu2_m128(triangles[1].rows[axis].corners, triangles[0].rows[axis].corners);
    return _mm256_sub_ps(_mm256_permute_ps(row, _MM_SHUFFLE(0, 2, 1, 0)), _mm256_set1_ps(origin));
}

/* Whether weights_are_outside for both triangles. The same arithmetic, on all six edges at once. */
static inline bool passes_beside(const RayTriangle *triangles, const RayHeading *heading, Vec3 permuted_origin)
{
    __m256 z = leaf_row(triangles, heading->axis_z, permuted_origin.z);
    __m256 x =
        _mm256_fmadd_ps(_mm256_set1_ps(heading->shear_x), z, leaf_row(triangles, heading->axis_x, permuted_origin.x));
    __m256 y =
        _mm256_fmadd_ps(_mm256_set1_ps(heading->shear_y), z, leaf_row(triangles, heading->axis_y, permuted_origin.y));
    __m256 next_x = _mm256_permute_ps(x, _MM_SHUFFLE(1, 0, 2, 1)),
           next_y = _mm256_permute_ps(y, _MM_SHUFFLE(1, 0, 2, 1));
    __m256 rounded = _mm256_mul_ps(y, next_x), zero = _mm256_setzero_ps();
    __m256 weights = _mm256_add_ps(_mm256_fmsub_ps(x, next_y, rounded), _mm256_fnmadd_ps(y, next_x, rounded));
    int below = _mm256_movemask_ps(_mm256_cmp_ps(weights, zero, _CMP_LT_OQ));
    int above = _mm256_movemask_ps(_mm256_cmp_ps(weights, zero, _CMP_GT_OQ));
    return (((below & 0x77) + 0x77) & ((above & 0x77) + 0x77) & 0x88) == 0x88;
}

#else
#define passes_beside(triangles, heading, permuted_origin) false
#endif

static inline bool leaf_stops(const RayTree *tree, int32_t leaf, const Shot *shot)
{
    return !passes_beside(&tree->triangles[(uint32_t)~leaf], &shot->ray.heading, shot->permuted_origin) &&
           leaf_blocks(tree, leaf, &shot->ray.heading, shot->permuted_origin, shot->reach);
}

/* A leaf that stops the ray, or NOTHING. */
static int32_t find_blocker(const RayTree *tree, const Shot *shot, const LeafList *missed)
{
    Slabs slabs = slabs_of(&shot->ray);
    int32_t stack[WALK_STACK_SIZE];
    stack[0] = NOTHING;
    for (int32_t top = 0, depth = 1; top != NOTHING;) {
        if (top >= 0) {
            const RayNode *node = ray_tree_node(tree, top);
            Entries entries;
            uint32_t met = node_test(node, &slabs, shot->reach, &entries);
            if (met) {
                top = node->children.at[__builtin_ctz(met)];
                FOR_EACH_CHILD (child, met & (met - 1))
                    stack[depth++] = node->children.at[child];
                continue;
            }
        } else if (!is_listed(missed, top) && leaf_stops(tree, top, shot)) {
            return top;
        }
        top = stack[--depth];
    }
    return NOTHING;
}

static uint32_t find_open(const SkyArgs *args, const Batch *batch, const MeshObserver *observer)
{
    static const LeafList none;
    LeafList nearby = none;
    Verdict verdict = {0, 0};
    uint32_t open = batch_facing(args, batch, observer);
    int count = open && !observer_is_far(observer) ? list_nearby(&args->tree, observer->eye, &nearby) : 0;
    for (int i = 0; i < count; i++)
        judge_leaf(args, batch, observer, nearby.leaves[i], &verdict);
    open &= ~verdict.blocked;

    int32_t blocker = NOTHING; /* of the ray before, which is tried first */
    for (uint32_t rest = open; rest; rest &= rest - 1) {
        int i = __builtin_ctz(rest);
        Shot shot;
        if (!observer_aim(args, observer, batch->first + i, &shot))
            continue;
        if (blocker == NOTHING || !leaf_stops(&args->tree, blocker, &shot))
            blocker = find_blocker(&args->tree, &shot, verdict.doubtful >> i & 1 ? &none : &nearby);
        open &= ~((uint32_t)(blocker != NOTHING) << i);
    }
    return open;
}

KERNEL(sky_trace_open, args, item)
{
    Batch batch = batch_of(args, (args->first_item + item) / SITE_TILE_THREADS);
    MeshObserver observer;
    if (observer_load(args, batch.first_thread + item % SITE_TILE_THREADS, &observer))
        batch_write(args, &batch, observer.site.slot, find_open(args, &batch, &observer));
}
