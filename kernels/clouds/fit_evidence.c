#include "kernels/clouds/fit_evidence.h"

#include "kernels/math/eigen.h"

enum { TABLES_TRIED = 12, TABLE_VOTERS = 1024, SMALLEST_TABLE = 30, HALVINGS = 8 };

static const double SHARP_SHARE = 0.72; /* of the points within four times the distance */

/* Contradictions for each point that fits. A fit to the noise may have large dents; a looser one has more to prove. */
static const double MOST_WHEN_TIGHT = 0.5, MOST_WHEN_LOOSE = 0.06;

/* A defect is shallow or small. What is off by several errors of form, over a large area, is another shape. */
static const double DEEP = 3, MOST_DEEP = 0.1;

static const double PAST_SHARE = 0.1; /* of a wide table, that lies past the target */

static const float CLEARLY_UP = 0.1f;

static bool misses(const Match *match, double distance)
{
    return fabsf(match->gap) > distance;
}

static bool contradicts(const Match *match, double distance)
{
    return misses(match, distance) && (match->is_behind || fabsf(match->cosine) > 0.8f);
}

/* Point `i`, as the pose puts it. */
static Surfel placed(const FitEvidence *evidence, int i)
{
    DVec3 normal = affine_vector(&evidence->pose->move, dvec3_from(evidence->scan[i].normal));
    return (Surfel){evidence->matches[i].at, vec3_scale(vec3_from(normal), evidence->pose->sign)};
}

/* ---- The table ---- */

static float height_over(Surfel plane, Vec3 point)
{
    return vec3_dot(vec3_sub(point, plane.at), plane.normal);
}

static bool lies_in(const FitEvidence *evidence, Surfel plane, Vec3 point)
{
    return fabsf(height_over(plane, point)) < max_f(4 * (float)evidence->noise, (float)evidence->inlier_distance / 4);
}

/* A point without a match may lie just past the boundary of a target that is open, on the very surface that fits. */
static bool is_off_target(const FitEvidence *evidence, const Match *match)
{
    return misses(match, evidence->inlier_distance) || (isnan(match->gap) && evidence->outward != 0);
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
            if (is_off_target(evidence, &evidence->matches[i]) &&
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

/* Turns the plane to face most of the rest of the scan. */
static Surfel facing_scan(const FitEvidence *evidence, Surfel plane)
{
    float balance = 0;
    for (int i = 0; i < evidence->count; i += evidence->count / TABLE_VOTERS + 1)
        if (!lies_in(evidence, plane, evidence->matches[i].at))
            balance += clamp_f(height_over(plane, evidence->matches[i].at) / (float)evidence->inlier_distance, -1, 1);
    return (Surfel){plane.at, vec3_scale(plane.normal, copysignf(1, balance))};
}

static bool bears_target(const FitEvidence *evidence, Surfel plane)
{
    for (int i = 0; i < evidence->target.count; i += evidence->target.count / TABLE_VOTERS + 1) {
        Vec3 point = evidence->target.items[i].at;
        if (height_over(plane, point) < -evidence->widest)
            return false;
    }
    return true;
}

/* The plane that bears the target and holds most misses. Its normal is NaN if there is none. */
static Surfel find_table(const FitEvidence *evidence)
{
    const Match *matches = evidence->matches;
    Surfel best = {.normal = vec3(NAN, NAN, NAN)};
    for (int i = 0, tried = 0, most = min_i(evidence->count, TABLE_VOTERS) / SMALLEST_TABLE;
         i < evidence->count && tried < TABLES_TRIED; i++) {
        if (!is_off_target(evidence, &matches[i]) || lies_in(evidence, best, matches[i].at))
            continue;
        Surfel plane = placed(evidence, i);
        int held = fit_plane(evidence, &plane);
        tried++;
        plane = held > most ? facing_scan(evidence, plane) : plane;
        if (held > most && bears_target(evidence, plane)) {
            best = plane;
            most = held;
        }
    }
    return best;
}

/* Whether all of the target lies short of a point of the table, looking along the table from `centre`. */
static bool is_past_target(const FitEvidence *evidence, Surfel table, Vec3 centre, Vec3 point)
{
    Vec3 way = vec3_sub(point, centre);
    Surfel wall = {point, vec3_unit(vec3_add_scaled(way, table.normal, -vec3_dot(way, table.normal)))};
    for (int i = 0; i < evidence->target.count; i += evidence->target.count / TABLE_VOTERS + 1)
        if (!(height_over(wall, evidence->target.items[i].at) < -evidence->widest))
            return false;
    return true;
}

Surfel find_wide_table(const FitEvidence *evidence)
{
    Surfel table = find_table(evidence);
    Affine frame = surfels_frame(evidence->target, false, &(double){0});
    int held = 0, past = 0;
    for (int i = 0; i < evidence->count; i += evidence->count / TABLE_VOTERS + 1)
        if (lies_in(evidence, table, evidence->matches[i].at)) {
            held++;
            past += is_past_target(evidence, table, vec3_from(affine_column(&frame, 3)), evidence->matches[i].at);
        }
    return past > PAST_SHARE * held ? table : (Surfel){0};
}

/* On which side of the surfaces that fit the scanner stood. It stood over the table, if there is one. */
typedef struct {
    float upward;     /* the mean of the target's normals there, along the table's; 0 without a large table */
    float to_scanner; /* the sign that turns the placed normals toward it, as far as they and the table tell */
    bool agrees;      /* most of them then face as the target's do */
} Sides;

static Sides find_sides(const FitEvidence *evidence, const PointRole *roles, Surfel table)
{
    float upward = 0, fitting = 0, alike = 0, on_table = 0, table_sign = 0;
    for (int i = 0; i < evidence->count; i++) {
        const Match *match = &evidence->matches[i];
        if (roles[i] == POINT_ON_TABLE && is_off_target(evidence, match)) {
            table_sign += vec3_dot(placed(evidence, i).normal, table.normal);
            on_table++;
        } else if (roles[i] == POINT_FITS) {
            upward += evidence->outward * match->cosine * vec3_dot(placed(evidence, i).normal, table.normal);
            alike += evidence->outward * match->cosine;
            fitting++;
        }
    }
    bool has_table = on_table > fitting / 4;
    float to_scanner = has_table ? copysignf(1, table_sign) : evidence->pose->sign;
    return (Sides){has_table ? upward / fitting : 0, to_scanner, alike * to_scanner >= 0};
}

/* ---- What is attached ---- */

/* Points by the cube that they lie in, as chains in a hash table. */
typedef struct {
    const FitEvidence *evidence;
    Surfel *points; /* placed, and facing out of the part */
    float by_scan;  /* the sign that makes them so, by the scan's word; 0 takes the target's */
    float radius;   /* of a link, and half the side of a cube */
    uint32_t mask;
    int *firsts, *nexts; /* a point's number + 1, or 0 */
} Links;

enum { MOST_LINKED = 96, MOST_REACHED = 24 };

/* Of the cube that has `place`, or of one that is a step farther along the axes in `steps`. */
static int *chain_at(const Links *links, Vec3 place, int steps)
{
    uint32_t hash = 0;
    for (int axis = 0; axis < 3; axis++) {
        float cube = floorf(clamp_f(vec3_at(place, axis) / (2 * links->radius), -1e9f, 1e9f));
        hash = (hash + (uint32_t)((int32_t)cube + (steps >> axis & 1))) * 0x9e3779b1u;
        hash ^= hash >> 15;
    }
    return &links->firsts[hash & links->mask];
}

static int find_linked(const Links *links, int point, int linked[MOST_LINKED])
{
    Vec3 at = links->points[point].at, low = vec3_add_scaled(at, vec3(1, 1, 1), -links->radius);
    int count = 0;
    for (int steps = 0; steps < 8; steps++)
        for (int next = *chain_at(links, low, steps); next && count < MOST_LINKED; next = links->nexts[next - 1])
            if (next - 1 != point &&
                vec3_distance_squared(links->points[next - 1].at, at) < links->radius * links->radius)
                linked[count++] = next - 1;
    return count;
}

static Status open_links(Arena *arena, const FitEvidence *evidence, const PointRole *roles, float by_scan, Links *links)
{
    *links = (Links){evidence, .by_scan = by_scan, .radius = (float)fmax(LINK_SPACINGS * evidence->spacing, 1e-6),
                     .mask = 1};
    while (links->mask < (uint32_t)evidence->count)
        links->mask = 2 * links->mask + 1;
    TRY(ARENA_NEW(arena, evidence->count, &links->points));
    TRY(ARENA_NEW(arena, evidence->count, &links->nexts));
    TRY(ARENA_ZEROED(arena, links->mask + 1, &links->firsts));
    for (int i = 0; i < evidence->count; i++) {
        if (roles[i] < POINT_FITS)
            continue;
        links->points[i] = placed(evidence, i);
        links->points[i].normal = vec3_scale(links->points[i].normal, by_scan != 0            ? by_scan
                                                                      : evidence->outward < 0 ? -1
                                                                                              : 1);
        int *chain = chain_at(links, links->points[i].at, 0);
        links->nexts[i] = *chain;
        *chain = i + 1;
    }
    return STATUS_OK;
}

typedef struct {
    Surfel plane;
    float sign;  /* -1 where the scan's normals are turned over */
    int reached; /* points, by spreading from it */
} Surface;

/* The surface that fits beside a point: the mean of its nearest face's points, which lies well back from the edge. Its
 * sign is 0 if there is none. */
static Surface surface_beside(const Links *links, const PointRole *roles, int point)
{
    const Match *matches = links->evidence->matches;
    int linked[MOST_LINKED], count = find_linked(links, point, linked), fitting = 0, nearest = 0;
    float least = INFINITY;
    for (int *other = linked; other < linked + count; other++) {
        if (roles[*other] != POINT_FITS || fabsf(matches[*other].cosine) < 0.9f ||
            fabsf(vec3_dot(matches[*other].direction, links->points[*other].normal)) < 0.9f)
            continue;
        float squared = vec3_distance_squared(matches[*other].at, matches[point].at);
        nearest = squared < least ? *other : nearest;
        least = min_f(squared, least);
        linked[fitting++] = *other;
    }
    Surfel sum = {0};
    int alike = 0;
    for (int *other = linked; other < linked + fitting; other++)
        if (vec3_dot(links->points[*other].normal, links->points[nearest].normal) > 0.85f) {
            /* Off an edge, a match runs aslant. The power leaves those out. */
            float weight = powf(vec3_dot(matches[*other].direction, links->points[*other].normal), 65);
            sum = (Surfel){vec3_add(sum.at, matches[*other].at),
                           vec3_add_scaled(sum.normal, matches[*other].direction, weight)};
            alike++;
        }
    if (alike < 2)
        return (Surface){0};
    float sign = links->by_scan != 0 ? 1 : copysignf(1, matches[nearest].cosine);
    return (Surface){{vec3_scale(sum.at, 1 / (float)alike), vec3_scale(vec3_unit(sum.normal), sign)}, sign};
}

/* Neither lies in front of the other. Around an edge, the surface lies well behind the point: where it only passes by,
 * as a part's end passes a vise's jaw, it is level with it. */
static bool goes_on_from(const Links *links, Surface beside, Surfel point)
{
    Surfel surface = beside.plane;
    point.normal = vec3_scale(point.normal, beside.sign);
    float cosine = vec3_dot(surface.normal, point.normal);
    double slack = 3 * links->evidence->noise + 0.05 * vec3_length(vec3_sub(point.at, surface.at));
    return vec3_length(point.normal) > 0 && cosine > -0.5f && height_over(surface, point.at) < slack &&
           height_over(point, surface.at) < (cosine > 0.8f ? slack : -0.7 * links->evidence->spacing);
}

/* Spreads from the rim of what fits. Each point is tried once, against the surface that the spreading began at, so a
 * crease that the normals round off cannot be crept through. Around an edge, each beginning reaches only a few points,
 * so a large area needs a long rim, and not just a corner that it touches. */
static Status spread_attachment(Arena *arena, const Links *links, const PointRole *roles, int8_t *goes_on)
{
    int count = links->evidence->count, queued = 0, *queue, *beginnings; /* a surface's number + 1, or 0 */
    Surface *surfaces;
    TRY(ARENA_NEW(arena, count, &queue));
    TRY(ARENA_ZEROED(arena, count, &beginnings));
    TRY(ARENA_NEW(arena, count, &surfaces));
    for (int i = 0; i < count; i++)
        if (roles[i] >= POINT_NEARBY && (surfaces[queued] = surface_beside(links, roles, i)).sign != 0) {
            queue[queued++] = i;
            beginnings[i] = queued;
        }
    for (const int *point = queue; point < queue + queued; point++) {
        Surface *surface = &surfaces[beginnings[*point] - 1];
        goes_on[*point] = goes_on_from(links, *surface, links->points[*point]) ? 1 : -1;
        int linked[MOST_LINKED], linked_count = goes_on[*point] > 0 ? find_linked(links, *point, linked) : 0;
        bool is_flush = surface->sign * vec3_dot(surface->plane.normal, links->points[*point].normal) > 0.95f;
        for (int *other = linked; other < linked + linked_count && (is_flush || surface->reached < MOST_REACHED);
             other++)
            if (roles[*other] >= POINT_NEARBY && !beginnings[*other]) {
                beginnings[*other] = beginnings[*point];
                queue[queued++] = *other;
                surface->reached++;
            }
    }
    return STATUS_OK;
}

/* Specks, and the rounded rim of a clamp, may seem to go on from the part too. Most of their neighbours do not. */
static Status mark_attached(Arena *arena, const FitEvidence *evidence, PointRole *roles, float by_scan)
{
    Links links;
    int8_t *goes_on; /* 1, -1, or 0 if it was not tried */
    TRY(open_links(arena, evidence, roles, by_scan, &links));
    TRY(ARENA_ZEROED(arena, evidence->count, &goes_on));
    TRY(spread_attachment(arena, &links, roles, goes_on));
    for (int i = 0; i < evidence->count; i++) {
        int linked[MOST_LINKED], count = goes_on[i] > 0 ? find_linked(&links, i, linked) : 0, with = 0, against = 0;
        for (int *other = linked; other < linked + count; other++) {
            with += goes_on[*other] > 0;
            against += goes_on[*other] < 0;
        }
        if (with >= 3 && with >= 3 * against)
            roles[i] = by_scan != 0 ? POINT_CONTRADICTS : POINT_ATTACHED;
    }
    return STATUS_OK;
}

/* ---- The verdict ---- */

bool fits_one_plane(const FitEvidence *evidence)
{
    double products[EIGEN_MOST][EIGEN_MOST] = {0};
    for (int i = 0; i < evidence->count; i += evidence->count / (4 * TABLE_VOTERS) + 1) {
        const Match *match = &evidence->matches[i];
        if (!(fabsf(match->gap) <= evidence->inlier_distance &&
              fabsf(vec3_dot(placed(evidence, i).normal, match->direction)) > 0.8f))
            continue;
        for (int j = 0; j < 3; j++)
            for (int k = 0; k < 3; k++)
                products[j][k] += vec3_at(match->direction, j) * vec3_at(match->direction, k);
    }
    Eigen eigen = eigen_of(3, products);
    return eigen.values[1] / eigen.values[0] < 3e-3;
}

static bool fits_within(const FitEvidence *evidence, const PointRole *roles, double distance)
{
    bool must_explain_all = evidence->is_part && !evidence->stayed;
    int within = 0, around = 0, contradictions = 0, deep = 0;
    for (int i = 0; i < evidence->count; i++) {
        const Match *match = &evidence->matches[i];
        if (roles[i] == POINT_ON_TABLE && must_explain_all)
            continue;
        bool is_along = fabsf(match->cosine) > 0.5f;
        within += is_along && fabsf(match->gap) <= distance;
        around += is_along && fabsf(match->gap) <= 4 * distance;
        contradictions += contradicts(match, distance) || (roles[i] >= POINT_CONTRADICTS && misses(match, distance));
        deep += roles[i] >= POINT_CONTRADICTS && misses(match, DEEP * evidence->widest);
    }
    double most = distance <= evidence->inlier_distance ? MOST_WHEN_TIGHT : MOST_WHEN_LOOSE;
    return within > 0 && within >= evidence->min_overlap * evidence->count && within >= SHARP_SHARE * around &&
           (!must_explain_all || (contradictions <= most * within && deep <= MOST_DEEP * within));
}

static bool fits_at_any_distance(const FitEvidence *evidence, const PointRole *roles)
{
    for (int halvings = 0; halvings < HALVINGS; halvings++)
        if (fits_within(evidence, roles, ldexp(evidence->widest, -halvings)))
            return true;
    return false;
}

Status weigh_evidence(const FitEvidence *evidence, PointRole *roles, bool *is_fit)
{
    Surfel table = evidence->is_part ? find_table(evidence) : (Surfel){.normal = vec3(NAN, NAN, NAN)};
    int unexplained = 0;
    for (int i = 0; i < evidence->count; i++) {
        const Match *match = &evidence->matches[i];
        roles[i] = lies_in(evidence, table, match->at)             ? POINT_ON_TABLE
                   : isnan(match->gap)                             ? POINT_APART
                   : !misses(match, evidence->inlier_distance)     ? POINT_FITS
                   : contradicts(match, evidence->inlier_distance) ? POINT_CONTRADICTS
                                                                   : POINT_NEARBY;
        unexplained += roles[i] >= POINT_NEARBY;
    }
    /* If what fits is the target's underside, the target hangs in the air that the scanner looked through. */
    Sides sides = find_sides(evidence, roles, table);
    *is_fit = (evidence->stayed || !(sides.upward < -CLEARLY_UP)) && fits_at_any_distance(evidence, roles);
    if (!evidence->is_part || unexplained == 0 || !(*is_fit || evidence->wants_attached))
        return STATUS_OK;

    /* Unless the table rules it out, a hollow of the target may have been wrapped around an outer edge of the scan. */
    bool is_doubted = !sides.agrees && !(sides.upward > CLEARLY_UP);
    Arena arena = {0};
    Status status = is_doubted ? mark_attached(&arena, evidence, roles, sides.to_scanner) : STATUS_OK;
    status = status == STATUS_OK ? mark_attached(&arena, evidence, roles, 0) : status;
    arena_release(&arena);
    *is_fit = *is_fit && fits_at_any_distance(evidence, roles);
    return status;
}
