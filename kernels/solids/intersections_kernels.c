#include "kernels/query/nearest/primitive.h"
#include "kernels/query/nearest/traversal.h"
#include "kernels/solids/intersections.h"

/* How far rounding can put a point from its face, and the winding number on a flat sheet from 0. */
#define TOUCH 5e-7f
#define WINDING_NOISE 1e-3f

typedef struct {
    DVec3 corners[3];
    DVec3 normal; /* of unit length, or zero */
} Triangle;

DEVICE Triangle triangle_of(Vec3 a, Vec3 b, Vec3 c)
{
    Triangle triangle = {{dvec3_from(a), dvec3_from(b), dvec3_from(c)}, {0, 0, 0}};
    triangle.normal = dvec3_unit(dvec3_cross(dvec3_sub(triangle.corners[1], triangle.corners[0]),
                                             dvec3_sub(triangle.corners[2], triangle.corners[0])));
    return triangle;
}

/* ---- Hubs ---- */

DEVICE Vec3 sampled_corner(const IntersectingArgs *args, uint32_t corner)
{
    return shape_corner(&args->shape, corner / 3 * args->shape.count / args->hubs.sampled, (int)(corner % 3));
}

/* The slot that has a position, or else an empty one, which a `claim` other than 0 then takes. */
DEVICE CornerSlot *slot_of(const IntersectingArgs *args, Vec3 at, uint32_t claim)
{
    uint32_t hash = 0, size = 4 * args->hubs.sampled;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        hash = (hash ^ float_bits(vec3_at(at, axis) + 0.0f)) * 0x9e3779b1u; /* the sum makes -0 into 0 */
        hash ^= hash >> 15;
    }
    for (uint32_t i = hash % size;; i = i + 1 < size ? i + 1 : 0) {
        CornerSlot *slot = &args->hubs.slots[i];
        uint32_t holder = claim ? atomic_swap_if_u32(&slot->corner, 0, claim) : slot->corner;
        if (holder == 0 || vec3_equal(sampled_corner(args, holder - 1), at))
            return slot;
    }
}

KERNEL(count_corners, args, corner)
{
    CornerSlot *slot = slot_of(args, sampled_corner(args, (uint32_t)corner), (uint32_t)corner + 1);
    if (atomic_add_u32(&slot->count, 1) + 1 == HUB_LEAST_CORNERS)
        args->hubs.listed[atomic_add_u32(args->hubs.count, 1)] = (uint32_t)(slot - args->hubs.slots);
}

KERNEL(space_hubs, args, hub)
{
    const Hubs *hubs = &args->hubs;
    if (hub >= *hubs->count)
        return;
    Vec3 at = sampled_corner(args, hubs->slots[hubs->listed[hub]].corner - 1);
    float least = INFINITY;
    for (uint32_t other = 0; other < *hubs->count; other++)
        if (other != hub)
            least = min_f(least,
                          vec3_distance_squared(at, sampled_corner(args, hubs->slots[hubs->listed[other]].corner - 1)));
    hubs->slots[hubs->listed[hub]].tip = sqrtf(least) / 2;
}

/* ---- Crossing (Möller 1997) ---- */

/* The stretch of a line in `other`'s plane that a triangle covers. False unless it has corners on both sides. */
DEVICE bool cut_by_plane(const Triangle *triangle, const Triangle *other, DVec3 line, double *from, double *to)
{
    double heights[3], places[3];
    UNROLL
    for (int k = 0; k < 3; k++) {
        heights[k] = dvec3_dot(other->normal, dvec3_sub(triangle->corners[k], other->corners[0]));
        places[k] = dvec3_dot(line, triangle->corners[k]);
    }
    *from = INFINITY;
    *to = -INFINITY;
    UNROLL
    for (int k = 0; k < 3; k++) {
        int next = (k + 1) % 3;
        if ((heights[k] > 0) == (heights[next] > 0))
            continue;
        double place = places[k] + (places[next] - places[k]) * heights[k] / (heights[k] - heights[next]);
        *from = fmin(*from, place);
        *to = fmax(*to, place);
    }
    return fmin(heights[0], fmin(heights[1], heights[2])) < -TOUCH &&
           fmax(heights[0], fmax(heights[1], heights[2])) > TOUCH;
}

DEVICE bool triangles_cross(const Triangle *one, const Triangle *other)
{
    DVec3 line = dvec3_unit(dvec3_cross(one->normal, other->normal));
    double from, to, other_from, other_to;
    return cut_by_plane(other, one, line, &other_from, &other_to) && cut_by_plane(one, other, line, &from, &to) &&
           fmin(to, other_to) - fmax(from, other_from) > TOUCH;
}

typedef struct {
    Vec3 a, b, c, normal;
    Vec3 toward_b, toward_c; /* where its tip at `a` is cut off; both are `a` if it is whole */
} Face;

/* Turns the corners so that `a` is a hub, if one is. */
DEVICE Face without_tip(const IntersectingArgs *args, Face face)
{
    float tip = 0;
    for (int turns = 0; turns < 3 && tip == 0; turns++) {
        Face turned = {face.b, face.c, face.a, face.normal, face.b, face.b};
        face = turned;
        tip = slot_of(args, face.a, 0)->tip;
    }
    Vec3 to_b = vec3_sub(face.b, face.a), to_c = vec3_sub(face.c, face.a);
    float share = tip > 0 ? min_f(0.9f * tip / max_f(vec3_length(to_b), vec3_length(to_c)), 0.9f) : 0;
    face.toward_b = vec3_add_scaled(face.a, to_b, share);
    face.toward_c = vec3_add_scaled(face.a, to_c, share);
    return face;
}

/* A BoxDistance: 0 unless one of the box's axes parts it from the face, or it lies off the face's plane. */
DEVICE float gap_to_face(const Obb *obb, uint32_t number, const void *query)
{
    const Face *face = (const Face *)query;
    Vec3 a = obb_to_local(obb, vec3_sub(face->toward_b, obb->centre)),
         b = obb_to_local(obb, vec3_sub(face->b, obb->centre));
    Vec3 c = obb_to_local(obb, vec3_sub(face->c, obb->centre)),
         d = obb_to_local(obb, vec3_sub(face->toward_c, obb->centre));
    Vec3 low = vec3_min(vec3_min(a, b), vec3_min(c, d)), high = vec3_max(vec3_max(a, b), vec3_max(c, d));
    Vec3 gaps = vec3_sub(vec3_max(low, vec3_scale(high, -1)), obb_half_size(obb));
    float off_plane = fabsf(vec3_dot(face->normal, vec3_sub(obb->centre, face->a))) - obb_extent(obb, face->normal);
    return max_f(max_f(gaps.x, gaps.y), max_f(gaps.z, off_plane)) > TOUCH ? 1 : 0;
}

/* A quick test in float32, which settles most neighbours. */
DEVICE bool may_pass_plane(const Face *face, const Primitive *other)
{
    Vec3 heights = vec3(vec3_dot(face->normal, vec3_sub(other->a.at, face->a)),
                        vec3_dot(face->normal, vec3_sub(other->b.at, face->a)),
                        vec3_dot(face->normal, vec3_sub(other->c.at, face->a)));
    return min_f(heights.x, min_f(heights.y, heights.z)) < -TOUCH / 2 &&
           max_f(heights.x, max_f(heights.y, heights.z)) > TOUCH / 2;
}

/* Marks the faces that it crosses. Without hubs, each of those finds a crossing itself, so one is enough. */
DEVICE bool mark_crossed(const IntersectingArgs *args, Face face, const Triangle *exact, int64_t index,
                         bool *is_in_tree)
{
    bool crosses = false;
    FOR_EACH_LEAF (position, &args->tree, gap_to_face, &face, 0)
        FOR_EACH_IN_LEAF (primitive, position, &args->tree, 3) {
            *is_in_tree |= primitive_index(&primitive.a) == index;
            if (!may_pass_plane(&face, &primitive))
                continue;
            Triangle other = triangle_of(primitive.a.at, primitive.b.at, primitive.c.at);
            if (!triangles_cross(exact, &other))
                continue;
            if (*args->hubs.count == 0)
                return true;
            args->intersecting[primitive_index(&primitive.a)] = crosses = true;
        }
    return crosses;
}

/* The tree leaves out a face's copies. No other face can mark those, so they search again with their tips. */
DEVICE bool crosses_another(const IntersectingArgs *args, Face face, const Triangle *exact, int64_t index)
{
    bool is_in_tree = false;
    for (int attempt = *args->hubs.count == 0; attempt < 2 && !is_in_tree; attempt++)
        if (mark_crossed(args, attempt ? face : without_tip(args, face), exact, index, &is_in_tree))
            return true;
    return false;
}

/* ---- Buried ---- */

typedef struct {
    Vec3 origin, direction;
} Probe;

/* A BoxDistance: 0 if the probe meets the box. */
DEVICE float gap_to_probe(const Obb *obb, uint32_t number, const void *query)
{
    const Probe *probe = (const Probe *)query;
    Vec3 origin = obb_to_local(obb, vec3_sub(probe->origin, obb->centre));
    Vec3 direction = obb_to_local(obb, probe->direction), half = obb_half_size(obb);
    float entry = 0, exit = INFINITY;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        float along = vec3_at(direction, axis), inverse = 1 / copysignf(max_f(fabsf(along), 1e-20f), along);
        float middle = -vec3_at(origin, axis) * inverse, reach = (vec3_at(half, axis) + TOUCH) * fabsf(inverse);
        entry = max_f(entry, middle - reach);
        exit = min_f(exit, middle + reach);
    }
    return entry <= exit ? 0 : 1;
}

/* How many more bodies the probe leaves than it enters. It may miscount where it meets an edge. */
DEVICE int bodies_left(const NearestTree *tree, const Probe *probe)
{
    int left = 0;
    FOR_EACH_LEAF (position, tree, gap_to_probe, probe, 0)
        FOR_EACH_IN_LEAF (face, position, tree, 3) {
            Vec3 a = vec3_sub(face.a.at, probe->origin), b = vec3_sub(face.b.at, probe->origin);
            Vec3 c = vec3_sub(face.c.at, probe->origin), across = cross_exactly(b, c);
            float u = vec3_dot(probe->direction, across), v = vec3_dot(probe->direction, cross_exactly(c, a));
            float w = vec3_dot(probe->direction, cross_exactly(a, b));
            bool is_met = (u > 0 && v > 0 && w > 0) || (u < 0 && v < 0 && w < 0);
            if (is_met && vec3_dot(a, across) * u > 0)
                left += (u > 0) == !(face.b.tag & CORNERS_FLIPPED) ? 1 : -1;
        }
    return left;
}

/* Probes go out in three directions, since one may miscount or leave through a hole. */
DEVICE bool is_exposed(const NearestTree *tree, const Face *face, Vec3 centroid)
{
    Vec3 along = vec3_unit(vec3_sub(face->b, face->a)), across = vec3_cross(face->normal, along);
    for (int k = 0; k < 3; k++) {
        Vec3 aside = vec3_add_scaled(vec3_scale(along, k == 0 ? 0.83f : -0.41f), across, k == 1 ? 0.71f : k * -0.37f);
        Probe probe = {vec3_add_scaled(centroid, face->normal, 2 * TOUCH), vec3_add(face->normal, aside)};
        if (bodies_left(tree, &probe) != 0)
            return false;
    }
    return true;
}

DEVICE bool is_buried(const IntersectingArgs *args, const Face *face, const Triangle *exact)
{
    DVec3 sum = dvec3_add(dvec3_add(exact->corners[0], exact->corners[1]), exact->corners[2]);
    Vec3 centroid = vec3_from(dvec3_scale(sum, 1.0 / 3)), size = vec3_abs(face->normal);
    if (vec3_dot(size, size) > 0 && is_exposed(&args->tree, face, centroid))
        return false;
    int facing_axis = size.z >= max_f(size.x, size.y) ? 2 : size.y >= size.x;
    float winding = winding_at(&args->winding, centroid, facing_axis, TOUCH);
    if (fabsf(winding - 1) <= WINDING_NOISE)
        atomic_max_u32(&args->counts->any_touch, 1);
    return winding < -WINDING_NOISE || winding > 1 + WINDING_NOISE;
}

KERNEL(find_intersecting, args, item)
{
    int64_t index = args->first_face + item;
    Face face = {shape_corner(&args->shape, index, 0), shape_corner(&args->shape, index, 1),
                 shape_corner(&args->shape, index, 2), {0, 0, 0},
                 shape_corner(&args->shape, index, 0), shape_corner(&args->shape, index, 0)};
    Triangle exact = triangle_of(face.a, face.b, face.c);
    face.normal = vec3_from(exact.normal);
    if (crosses_another(args, face, &exact, index) || is_buried(args, &face, &exact))
        args->intersecting[index] = true;
}

KERNEL(count_intersecting, args, index)
{
    if (args->intersecting[index])
        atomic_add_u32(&args->counts->intersecting, 1);
}
