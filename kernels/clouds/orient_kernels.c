/* Makes normals agree along the most trustworthy links between neighbours (Hoppe et al. 1992). Those links form a
 * minimum spanning forest, which is grown in rounds in which every component joins another (Borůvka 1926).
 *
 * In a height field it grows twice: first along smooth links alone, into patches. All patches that are open to the sky
 * then become one component, in which they face the same way, and the forest grows on from there. */
#include "kernels/clouds/normals.h"
#include "kernels/query/nearest/within_cylinder.h"

#define NO_LINK UINT64_MAX

enum { LINK_BITS = 36, SHUFFLE_BITS = 16 };

#define STEEP 0.1f           /* a normal whose upward part is less tells nothing of its side */
#define SMOOTH_COST 0.35f    /* the most that a link within a patch costs */
#define SMOOTH_FLATNESS 0.1f /* the least at its ends */
#define SHEET_BULGE 0.1f     /* a component that bulges less has no outside */
#define SHALLOW_BULGE 0.3f   /* one that bulges less gives way to the largest */
#define ONE_SIDED 0.5f       /* the least length of the mean normal of a scan from one side */

DEVICE uint64_t to_fixed(float value)
{
    return (uint64_t)(int64_t)(value * 0x1p30f);
}

/* ---- What is open to the sky ---- */

KERNEL(sum_flatness, args, sample)
{
    Plane plane = args->graph.planes[sample * args->stride];
    if (!vec3_is_finite(plane.normal))
        return;
    atomic_add_u64(&args->sums->weight, to_fixed(plane.flatness));
    atomic_add_u64(&args->sums->squared_weight, to_fixed(plane.flatness * plane.flatness));
}

/* Whether another surface passes through the column above the point: each lies off the other's plane. */
DEVICE bool is_covered(const SkyArgs *args, uint32_t from)
{
    const NormalGraph *graph = &args->graph;
    const float height = 4; /* the bulk of a cloud is lower */
    Vec3 point = graph->tree.primitives[from].at, normal = graph->planes[from].normal;
    float radius = 0.5f * sqrtf(vec3_distance_squared(graph->tree.primitives[graph->links[from]].at, point));
    Cylinder column = {vec3_add_scaled(point, args->up, height / 2 + radius), args->up, radius, height / 2};
    FOR_EACH_WITHIN_CYLINDER (above, position, &graph->tree, &column) {
        Plane cover = graph->planes[position];
        Vec3 gap = vec3_sub(above.a.at, point);
        bool is_apart = min_f(fabsf(vec3_dot(normal, gap)), fabsf(vec3_dot(cover.normal, gap))) > radius;
        /* The two sides of a thin wall spoil each other's flatness. */
        float flatness = max_f(cover.flatness, vec3_length(gap) < 4 * radius ? graph->planes[from].flatness : 0);
        if (is_apart && flatness >= args->least_flatness && fabsf(vec3_dot(cover.normal, args->up)) > STEEP)
            return true;
    }
    return false;
}

KERNEL(look_up, args, sample)
{
    uint32_t position = args->first + (uint32_t)sample * args->stride;
    Plane plane = args->graph.planes[position];
    float upward = fabsf(vec3_dot(plane.normal, args->up));
    int sky = !(upward > STEEP) ? SKY_UNKNOWN : is_covered(args, position) ? SKY_COVERED : SKY_OPEN;
    args->skies[position] = (uint8_t)sky;
    if (args->sums && sky != SKY_UNKNOWN)
        atomic_add_u64(sky == SKY_OPEN ? &args->sums->open : &args->sums->covered, to_fixed(plane.flatness * upward));
}

/* ---- The spanning forest ---- */

KERNEL(start_components, args, i)
{
    args->is_inner[i] = false;
    args->memberships[i] = 2 * (uint32_t)i;
}

/* A point far off a surface has neighbours in it, but must not pass an orientation from one patch to another. */
DEVICE bool comes_from_afar(const NormalGraph *graph, uint32_t from, uint32_t to)
{
    const Corner *points = graph->tree.primitives;
    return vec3_distance_squared(points[from].at, points[to].at) >
           4 * vec3_distance_squared(points[graph->links[to]].at, points[to].at);
}

/* Low where the normals are parallel and the link lies in both planes: one across a thin wall does not. */
DEVICE float link_cost(const NormalGraph *graph, uint32_t from, uint32_t to)
{
    Vec3 a = graph->planes[from].normal, b = graph->planes[to].normal;
    Vec3 along = vec3_unit(vec3_sub(graph->tree.primitives[to].at, graph->tree.primitives[from].at));
    return fabsf(1 - fabsf(vec3_dot(a, b))) + fabsf(vec3_dot(a, along)) + fabsf(vec3_dot(b, along));
}

/* Links of about equal cost are shuffled, which keeps the chains of components that join in one round short. */
DEVICE uint64_t link_rank(float cost, uint64_t link)
{
    uint64_t shuffle = (link ^ link >> 13) * 0x9e3779b97f4a7c15u;
    shuffle = (shuffle ^ shuffle >> 32) * 0x9e3779b97f4a7c15u >> (64 - SHUFFLE_BITS);
    return ((uint64_t)(float_bits(cost) >> 19) << SHUFFLE_BITS | shuffle) << LINK_BITS | link;
}

DEVICE void keep_least(uint64_t *best, uint64_t rank)
{
    if (rank < *(volatile uint64_t *)best)
        atomic_min_u64(best, rank);
}

DEVICE bool is_smooth(const NormalGraph *graph, uint32_t from, uint32_t to, float cost)
{
    return cost < SMOOTH_COST && min_f(graph->planes[from].flatness, graph->planes[to].flatness) > SMOOTH_FLATNESS;
}

KERNEL(choose_links, args, from)
{
    const NormalGraph *graph = &args->graph;
    if (args->is_inner[from])
        return;
    uint32_t root = args->memberships[from] / 2;
    uint64_t best = NO_LINK;
    bool is_inner = true;
    for (uint64_t link = from; link < (uint64_t)graph->link_count * graph->tree.count; link += graph->tree.count) {
        uint32_t to = graph->links[link], other_root = args->memberships[to] / 2;
        if (other_root == root)
            continue;
        is_inner = false;
        float cost = comes_from_afar(graph, (uint32_t)from, to) ? NAN : link_cost(graph, (uint32_t)from, to);
        if (isnan(cost) || (args->smooth_only && !is_smooth(graph, (uint32_t)from, to, cost)))
            continue;
        uint64_t rank = link_rank(cost, link);
        best = rank < best ? rank : best;
        keep_least(&args->best_links[other_root], rank);
    }
    keep_least(&args->best_links[root], best);
    args->is_inner[from] = is_inner;
}

/* Ranks are unique, so the only cycle is two components that choose the same link. The lower root then stays a root. */
KERNEL(join_components, args, root)
{
    const NormalGraph *graph = &args->graph;
    uint64_t rank = args->best_links[root], link = rank & (((uint64_t)1 << LINK_BITS) - 1);
    args->joined[root] = args->memberships[root];
    if (rank == NO_LINK)
        return;
    uint32_t from = (uint32_t)(link % graph->tree.count), to = graph->links[link];
    uint32_t both = args->memberships[from] ^ args->memberships[to], other_root = both / 2 ^ (uint32_t)root;
    if (args->best_links[other_root] == rank && root < other_root)
        return;
    args->joined[root] =
        2 * other_root + ((both & 1) ^ (vec3_dot(graph->planes[from].normal, graph->planes[to].normal) < 0));
    atomic_max_u32(args->any_joined, 1);
}

KERNEL(flatten_components, args, i)
{
    uint32_t membership = args->joined[i];
    for (uint32_t next; (next = args->joined[membership / 2]) / 2 != membership / 2;)
        membership = next ^ (membership & 1);
    args->memberships[i] = membership;
}

DEVICE Vec3 agreeing_normal(const ComponentsArgs *args, int64_t i)
{
    return vec3_scale(args->graph.planes[i].normal, args->memberships[i] & 1 ? -1 : 1);
}

/* ---- The patches that face the sky ---- */

KERNEL(count_votes, args, run)
{
    Votes votes = {0, 0};
    for (int64_t i = run * SUMMED_RUN, end = min_i64(i + SUMMED_RUN, args->graph.tree.count); i < end; i++) {
        uint32_t root = args->memberships[i] / 2;
        votes.count++;
        if (args->skies[i] == SKY_OPEN)
            votes.upward += to_fixed(vec3_dot(agreeing_normal(args, i), args->up));
        if (i + 1 == end || args->memberships[i + 1] / 2 != root) {
            atomic_add_u64(&args->votes[root].count, votes.count);
            atomic_add_u64(&args->votes[root].upward, votes.upward);
            votes.count = votes.upward = 0;
        }
    }
}

DEVICE bool is_open_patch(const Votes *votes)
{
    return fabsf((float)(int64_t)votes->upward) > (float)votes->count * (float)to_fixed(STEEP);
}

/* The membership of a patch's root, as if it were to agree with the sky. */
DEVICE uint32_t facing_sky(const ComponentsArgs *args, int64_t root)
{
    return 2 * (uint32_t)root + (uint32_t)(args->votes[root].upward >> 63);
}

KERNEL(find_first_open, args, root)
{
    if (is_open_patch(&args->votes[root]) && facing_sky(args, root) < *(volatile uint32_t *)args->first_open)
        atomic_min_u32(args->first_open, facing_sky(args, root));
}

KERNEL(join_open, args, root)
{
    args->joined[root] =
        is_open_patch(&args->votes[root]) ? *args->first_open ^ (facing_sky(args, root) & 1) : args->memberships[root];
}

/* ---- Each component's side ---- */

DEVICE void add_point(ComponentSums *sums, Vec3 position, Vec3 normal, float weight)
{
    sums->weight += to_fixed(weight);
    sums->flux += to_fixed(weight * vec3_dot(normal, position));
    sums->distance += to_fixed(weight * vec3_length(position));
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        sums->position[axis] += to_fixed(weight * vec3_at(position, axis));
        sums->normal[axis] += to_fixed(weight * vec3_at(normal, axis));
    }
}

DEVICE void flush_sums(ComponentSums *total, ComponentSums *part)
{
    atomic_add_u64(&total->weight, part->weight);
    atomic_add_u64(&total->flux, part->flux);
    atomic_add_u64(&total->distance, part->distance);
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        atomic_add_u64(&total->position[axis], part->position[axis]);
        atomic_add_u64(&total->normal[axis], part->normal[axis]);
    }
    memset(part, 0, sizeof *part);
}

KERNEL(sum_components, args, run)
{
    const Corner *points = args->graph.tree.primitives;
    ComponentSums sums;
    memset(&sums, 0, sizeof sums);
    for (int64_t i = run * SUMMED_RUN, end = min_i64(i + SUMMED_RUN, args->graph.tree.count); i < end; i++) {
        uint32_t root = args->memberships[i] / 2;
        Plane plane = args->graph.planes[i];
        if (vec3_is_finite(plane.normal))
            add_point(&sums, vec3_sub(points[i].at, points[root].at), agreeing_normal(args, i), plane.flatness);
        if (i + 1 == end || args->memberships[i + 1] / 2 != root)
            flush_sums(&args->sums[root], &sums);
    }
}

DEVICE float mean_of(const ComponentSums *sums, uint64_t sum)
{
    return (float)(int64_t)sum / (float)sums->weight;
}

DEVICE Vec3 mean_vector(const ComponentSums *sums, const uint64_t sum[3])
{
    return vec3(mean_of(sums, sum[0]), mean_of(sums, sum[1]), mean_of(sums, sum[2]));
}

KERNEL(find_largest, args, root)
{
    if (args->sums[root].weight)
        keep_least(args->largest, (uint64_t)~float_bits((float)args->sums[root].weight) << 32 | (uint32_t)root);
}

/* How a component faces, by its own shape. */
typedef struct {
    Vec3 centroid, normal; /* the mean normal, once it is turned */
    float turn;            /* -1 turns the agreeing normals over */
    float bulge;           /* 0 for a sheet, and infinite for a closed shape or what the sky has settled */
} Side;

/* What is joined to the open patches agrees with them. Otherwise, outward normals point away from the component's
 * centroid on average. Where that says little, the component is a sheet. */
DEVICE Side own_side(const ComponentsArgs *args, uint32_t root)
{
    const ComponentSums *sums = &args->sums[root];
    Vec3 normal = mean_vector(sums, sums->normal), centroid = mean_vector(sums, sums->position);
    float outward = mean_of(sums, sums->flux) - vec3_dot(normal, centroid), upward = vec3_dot(normal, args->up);
    float bulge = fabsf(outward) / (mean_of(sums, sums->distance) * vec3_length(normal));
    uint32_t open = *args->first_open;
    if (open != UINT32_MAX && args->memberships[open / 2] / 2 == root) {
        outward = (args->memberships[open / 2] ^ open) & 1 ? -1 : 1;
        bulge = INFINITY;
    } else if (bulge < SHEET_BULGE) {
        outward = fabsf(upward) > 0.01f ? upward : fabsf(normal.y + normal.z) > 0.01f ? normal.y + normal.z : normal.x;
    }
    float turn = outward < 0 ? -1 : 1;
    Side side = {vec3_add(args->graph.tree.primitives[root].at, centroid), vec3_scale(normal, turn), turn, bulge};
    return side;
}

/* Shadows break a scan from one side into pieces, and a shallow one may as well be a hollow as a bump. So it faces as
 * the largest does, unless it lies behind that, as an object's back would. */
DEVICE bool opposes_scan(const Side *piece, const Side *largest)
{
    Vec3 to_scanner = vec3_unit(largest->normal), away = vec3_sub(largest->centroid, piece->centroid);
    bool is_behind = vec3_dot(away, to_scanner) > 0.8f * vec3_length(away);
    return vec3_length(largest->normal) > ONE_SIDED && piece->bulge < (is_behind ? SHEET_BULGE : SHALLOW_BULGE) &&
           vec3_dot(piece->normal, to_scanner) < -0.2f;
}

KERNEL(face_outward, args, i)
{
    uint32_t root = args->memberships[i] / 2;
    Side side = own_side(args, root);
    if (side.bulge < SHALLOW_BULGE) {
        Side largest = own_side(args, (uint32_t)*args->largest);
        side.turn *= opposes_scan(&side, &largest) ? -1 : 1;
    }
    args->graph.planes[i].normal = vec3_scale(agreeing_normal(args, i), side.turn);
}
