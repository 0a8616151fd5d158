/* After Eberly, "Triangulation by ear clipping" (2002): holes are joined from right to left, so that each sees a corner
 * of what is joined already. It works in the coordinate plane that the polygon faces most. */
#include "protocol/formats/geometry/holes.h"

#include "common/arena.h"
#include "protocol/formats/vector.h"

#include <math.h>
#include <stdlib.h>

/* Bounds the time that a tangled polygon can take. */
enum { MOST_TESTS_PER_CORNER = 16384 };

typedef struct Corner {
    double x, y;
    int32_t vertex;
    struct Corner *before, *after;
} Corner;

typedef struct {
    Corner *corners, *spare; /* two spare ones for each hole */
    int64_t tests_left;
} Outline;

static double turn(const Corner *a, const Corner *b, const Corner *c)
{
    return (b->x - a->x) * (c->y - a->y) - (b->y - a->y) * (c->x - a->x);
}

/* Twice its area, along its normal. */
static void ring_normal(const double (*vertices)[3], const int32_t *ring, size_t count, double sum[3])
{
    sum[0] = sum[1] = sum[2] = 0;
    for (size_t i = 2; i < count; i++) {
        double normal[3];
        triangle_normal(vertices[ring[0]], vertices[ring[i - 1]], vertices[ring[i]], normal);
        for (int axis = 0; axis < 3; axis++)
            sum[axis] += normal[axis];
    }
}

/* Whether the way from a corner to a point leads into the polygon. */
static bool leads_inward(const Corner *from, const Corner *to)
{
    bool left_of_before = turn(from->before, from, to) >= 0, left_of_after = turn(from, from->after, to) >= 0;
    return turn(from->before, from, from->after) > 0 ? left_of_before && left_of_after
                                                     : left_of_before || left_of_after;
}

/* Whether the cut crosses an edge, or runs through a corner. */
static bool is_blocked(Outline *outline, const Corner *a, const Corner *b)
{
    const Corner *edge = outline->corners;
    do {
        outline->tests_left--;
        double side = turn(a, b, edge),
               along = (edge->x - a->x) * (b->x - edge->x) + (edge->y - a->y) * (b->y - edge->y);
        if ((side == 0 && along > 0) ||
            (side * turn(a, b, edge->after) < 0 && turn(edge, edge->after, a) * turn(edge, edge->after, b) < 0))
            return true;
    } while ((edge = edge->after) != outline->corners);
    return false;
}

/* `hole` is its rightmost corner. One that sees no corner lies outside the polygon, and is left out. */
static void join(Outline *outline, Corner *hole)
{
    Corner *best = NULL, *corner = outline->corners;
    double least = INFINITY;
    do {
        double distance = hypot(corner->x - hole->x, corner->y - hole->y);
        if (corner->x > hole->x && distance < least && leads_inward(corner, hole) &&
            !is_blocked(outline, hole, corner)) {
            best = corner;
            least = distance;
        }
    } while (--outline->tests_left > 0 && (corner = corner->after) != outline->corners);
    if (!best)
        return;
    Corner *hole_again = outline->spare++, *best_again = outline->spare++;
    *hole_again = *hole;
    *best_again = *best;
    hole_again->before->after = hole_again;
    hole_again->after = best_again;
    best_again->before = hole_again;
    best_again->after->before = best_again;
    best->after = hole;
    hole->before = best;
}

static int compare_rightmost_first(const void *a, const void *b)
{
    const Corner *one = *(Corner *const *)a, *other = *(Corner *const *)b;
    return one->x != other->x ? (one->x < other->x ? 1 : -1) : (one > other) - (one < other);
}

static Status bridge(Arena *arena, const double (*vertices)[3], const size_t *ends, size_t ring_count, Writer *out)
{
    const int32_t *given = (const int32_t *)out->data;
    size_t count = ends[ring_count - 1];
    Corner *corners, **rightmost;
    TRY(ARENA_NEW(arena, count + 2 * ring_count, &corners));
    TRY(ARENA_NEW(arena, ring_count, &rightmost));
    double normal[3], own[3];
    ring_normal(vertices, given, ends[0], normal);
    int most = fabs(normal[0]) > fabs(normal[1]) ? 0 : 1;
    most = fabs(normal[most]) > fabs(normal[2]) ? most : 2;
    int x = (most + (normal[most] > 0 ? 1 : 2)) % 3, y = 3 - most - x;

    for (size_t ring = 0, first = 0; ring < ring_count; first = ends[ring++]) {
        size_t size = ends[ring] - first;
        ring_normal(vertices, given + first, size, own);
        size_t step = ring > 0 && own[most] * normal[most] > 0 ? size - 1 : 1; /* a hole runs against the outline */
        rightmost[ring] = &corners[first];
        for (size_t i = 0; i < size; i++) {
            const double *at = vertices[given[first + i]];
            corners[first + i] = (Corner){at[x], at[y], given[first + i], &corners[first + (i + size - step) % size],
                                          &corners[first + (i + step) % size]};
            rightmost[ring] = at[x] > rightmost[ring]->x ? &corners[first + i] : rightmost[ring];
        }
    }
    qsort(rightmost + 1, ring_count - 1, sizeof(Corner *), compare_rightmost_first);
    Outline outline = {corners, corners + count, MOST_TESTS_PER_CORNER * (int64_t)count};
    for (size_t ring = 1; ring < ring_count && outline.tests_left > 0; ring++)
        join(&outline, rightmost[ring]);
    if (outline.tests_left <= 0)
        return INVALID("a face with %zu holes is too intricate to split; export it as triangles", ring_count - 1);

    out->size = 0;
    const Corner *corner = corners;
    do
        WRITER_PUT(out, int32_t, corner->vertex);
    while ((corner = corner->after) != corners);
    return out->status;
}

Status holes_bridge(const double (*vertices)[3], const size_t *ends, size_t ring_count, Writer *corners)
{
    Arena arena = {0};
    Status status = ring_count > 1 ? bridge(&arena, vertices, ends, ring_count, corners) : STATUS_OK;
    arena_release(&arena);
    return status;
}
