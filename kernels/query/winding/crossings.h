/* Exact winding numbers, from a line through the site. Draw a strip from each boundary edge backward along the line, to
 * infinity. With those the mesh is closed, so its winding number is the signed count of the faces that the line crosses
 * ahead; it cannot cross a strip. The mesh's own is that count less the strips' solid angles.
 *
 *     strip ◀───────────●━━━━━━━━━━━┓           ● a boundary edge, seen end on
 *                 site ×╌╌╌╌╌╌╌╌╌╌╌╌╂╌╌╌▶ line  ━ the mesh, crossed once
 *     strip ◀───────────────●━━━━━━━┛
 *
 * Both parts jump where the line passes an edge, so both ask the same exact predicate on which side it passes. */
#pragma once

#include "kernels/query/winding/solid.h"

typedef struct {
    Vec3 u, v, along; /* orthonormal and right-handed */
    float at_u, at_v;
} Line;

PORTABLE Line line_along_axis(int axis, Vec3 through)
{
    Line line = {vec3(axis == 2, axis == 0, axis == 1), vec3(axis == 1, axis == 2, axis == 0),
                 vec3(axis == 0, axis == 1, axis == 2), vec3_at(through, (axis + 1) % 3),
                 vec3_at(through, (axis + 2) % 3)};
    return line;
}

DEVICE float away_from_zero(float value)
{
    return fabsf(value) < 0x1p-40f ? 0x1p-40f : value;
}

/* A vertex as seen along the line: x and y from it, never 0, and z along it. Every face and edge at a vertex sees the
 * same rounding, so the mesh stays as closed as it was. */
DEVICE Vec3 line_view(const Line *line, Vec3 vertex)
{
    return vec3(away_from_zero(vec3_dot(line->u, vertex) - line->at_u),
                away_from_zero(vec3_dot(line->v, vertex) - line->at_v), vec3_dot(line->along, vertex));
}

/* Kahan's determinant, whose sign is exact. */
DEVICE float view_cross(Vec3 a, Vec3 b)
{
    float rounded = multiply_unfused(a.y, b.x);
    return fmaf(a.x, b.y, -rounded) + fmaf(-a.y, b.x, rounded);
}

/* The sign of `cross`. A tie is settled as if the line were moved by (ε, ε²). */
DEVICE int view_side(float cross, Vec3 a, Vec3 b)
{
    float decider = cross != 0 ? cross : a.y != b.y ? a.y - b.y : b.x - a.x;
    return (decider > 0) - (decider < 0);
}

/* The weight with which the line leaves through the triangle, at `*depth`; 0 if it misses. */
DEVICE int line_crosses(const Line *line, const SolidTriangle *triangle, float *depth)
{
    Vec3 a = line_view(line, triangle->a), b = line_view(line, triangle->b), c = line_view(line, triangle->c);
    float at_a = view_cross(b, c), at_b = view_cross(c, a), at_c = view_cross(a, b);
    int side = view_side(at_a, b, c);
    if (side == 0 || side != view_side(at_b, c, a) || side != view_side(at_c, a, b))
        return 0;
    *depth = a.z + (at_b * (b.z - a.z) + at_c * (c.z - a.z)) / (at_a + at_b + at_c);
    return side * triangle->weight;
}

/* Visits every crossing between two depths, in no order. */
typedef struct {
    Vec3 inverse, low_origin, high_origin;
    float from_depth, to_depth;
    int pending;
} LineTraversal;

DEVICE float bounded_inverse(float value)
{
    return 1 / (fabsf(value) < 1e-20f ? 1e-20f : value);
}

/* `stack` has BVH_MOST_DEPTH + 1 entries. */
DEVICE LineTraversal line_traversal_start(const Solid *solid, const Line *line, float from_depth, float to_depth,
                                          uint32_t *stack)
{
    const float slack = 2e-6f; /* more than line_view and the boxes' test can round */
    Vec3 origin = vec3_add_scaled(vec3_scale(line->u, line->at_u), line->v, line->at_v),
         pad = vec3(slack, slack, slack);
    LineTraversal traversal = {
        vec3(bounded_inverse(line->along.x), bounded_inverse(line->along.y), bounded_inverse(line->along.z)),
        vec3_add(origin, pad),
        vec3_sub(origin, pad),
        from_depth,
        to_depth,
        solid->bvh.count > 0};
    stack[0] = solid->bvh.root;
    return traversal;
}

DEVICE bool line_meets_box(const LineTraversal *traversal, Box box)
{
    Vec3 low = vec3_sub(box.low, traversal->low_origin), high = vec3_sub(box.high, traversal->high_origin);
    float enter = traversal->from_depth, leave = traversal->to_depth;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        float one = vec3_at(low, axis) * vec3_at(traversal->inverse, axis);
        float other = vec3_at(high, axis) * vec3_at(traversal->inverse, axis);
        enter = max_f(min_f(one, other), enter);
        leave = min_f(max_f(one, other), leave);
    }
    return enter <= leave;
}

/* The next triangle that the line may cross, or NULL. */
DEVICE const SolidTriangle *line_traversal_next(const Solid *solid, LineTraversal *traversal, uint32_t *stack)
{
    while (traversal->pending > 0) {
        uint32_t reference = stack[--traversal->pending];
        while (!bvh_is_leaf(reference)) {
            BvhNode node = solid->bvh.nodes[reference];
            if (!line_meets_box(traversal, solid->bvh.boxes[reference]))
                break;
            stack[traversal->pending++] = node.right;
            reference = node.left;
        }
        if (bvh_is_leaf(reference))
            return &solid->triangles[reference & ~BVH_LEAF];
    }
    return NULL;
}

/* The boundary's term of the winding number at a point of the line, and how fast it can change along the line: within
 * `radius` of the point, by no more than slope · s / (1 - s / radius) over a distance s (from the law of Biot and
 * Savart).
 */
typedef struct {
    float winding, slope, radius;
} BoundaryTerm;

/* length - z, without cancellation. */
DEVICE float length_less_depth(Vec3 view, float length)
{
    return view.z > 0 ? fmaf(view.x, view.x, view.y * view.y) / (length + view.z) : length - view.z;
}

DEVICE BoundaryTerm boundary_term(const Solid *solid, const Line *line, float depth)
{
    BoundaryTerm term = {0, 0, INFINITY};
    for (uint32_t i = 0; i < solid->boundary_count; i++) {
        SolidEdge edge = solid->boundary[i];
        Vec3 a = line_view(line, edge.from), b = line_view(line, edge.to);
        float cross = view_cross(a, b), length = vec3_length(vec3_sub(edge.to, edge.from));
        a.z -= depth;
        b.z -= depth;
        float to_a = vec3_length(a), to_b = vec3_length(b);
        float run = length_less_depth(a, to_a) * length_less_depth(b, to_b) + fmaf(a.x, b.x, a.y * b.y);
        term.winding -= (float)(view_side(cross, a, b) * edge.weight) * half_angle(fabsf(cross), run);

        float nearest = max_f(0.5f * (to_a + to_b - length), 1e-10f);
        term.slope += fabsf((float)edge.weight) * length / (nearest * nearest);
        term.radius = min_f(term.radius, nearest);
    }
    term.winding *= WINDING_PER_HALF_ANGLE;
    term.slope *= (float)(0.25 / PI);
    return term;
}

/* A face within `tolerance` of the site along the axis counts half, which gives the mean of its two sides. */
DEVICE float winding_by_crossings(const Solid *solid, Vec3 site, int axis, float tolerance)
{
    Line line = line_along_axis(axis, site);
    float own_depth = vec3_at(site, axis);
    uint32_t stack[BVH_MOST_DEPTH + 1];
    LineTraversal traversal = line_traversal_start(solid, &line, own_depth, INFINITY, stack);
    int64_t halves = 0;
    for (const SolidTriangle *triangle; (triangle = line_traversal_next(solid, &traversal, stack));) {
        float depth = 0;
        int weight = line_crosses(&line, triangle, &depth);
        halves += (int64_t)weight * ((depth - own_depth >= -tolerance) + (depth - own_depth > tolerance));
    }
    return 0.5f * (float)halves + boundary_term(solid, &line, own_depth).winding;
}
