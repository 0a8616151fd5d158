/* Ear clipping (Meisters, "Polygons have ears", 1975), in the coordinate plane that the polygon faces most. */
#include "protocol/formats/geometry/ears.h"

#include "protocol/formats/vector.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Bounds the time that a tangled polygon can take. */
enum { MOST_TESTS_PER_CORNER = 4096 };

typedef struct Corner {
    double x, y;
    int32_t vertex;
    bool clipped;
    struct Corner *before, *after;
} Corner;

typedef struct {
    const Array *vertices;
    int axes[2]; /* in which the polygon runs counter-clockwise */
} Plane;

typedef struct {
    Corner **reflex; /* only these can lie inside an ear; sorted by x */
    int64_t reflex_count, tests_left;
} Obstacles;

static Corner project(const Plane *plane, int32_t vertex)
{
    return (Corner){.x = array_get(plane->vertices, 3 * (int64_t)vertex + plane->axes[0]),
                    .y = array_get(plane->vertices, 3 * (int64_t)vertex + plane->axes[1]),
                    .vertex = vertex};
}

static double turn(const Corner *a, const Corner *b, const Corner *c)
{
    return (b->x - a->x) * (c->y - a->y) - (b->y - a->y) * (c->x - a->x);
}

/* Finds the plane, and whether every triangle of the fan faces the way that their sum does. */
static bool fan_is_sound(const Array *vertices, const int32_t (*triangles)[3], int64_t count, Plane *plane)
{
    double sum[3] = {0};
    bool sound = true;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < count; i++) {
            double corners[3][3], normal[3];
            for (int k = 0; k < 9; k++)
                corners[k / 3][k % 3] = array_get(vertices, 3 * (int64_t)triangles[i][k / 3] + k % 3);
            triangle_normal(corners[0], corners[1], corners[2], normal);
            for (int k = 0; pass == 0 && k < 3; k++)
                sum[k] += normal[k];
            sound &= pass == 0 || !(vector_dot(normal, sum) < 0);
        }
    int most = fabs(sum[0]) > fabs(sum[1]) ? 0 : 1;
    most = fabs(sum[most]) > fabs(sum[2]) ? most : 2;
    *plane = (Plane){vertices, {(most + (sum[most] > 0 ? 1 : 2)) % 3, (most + (sum[most] > 0 ? 2 : 1)) % 3}};
    return sound;
}

static int compare_x(const void *a, const void *b)
{
    double first = (*(Corner *const *)a)->x, second = (*(Corner *const *)b)->x;
    return (first > second) - (first < second);
}

static bool coincide(const Corner *a, const Corner *b)
{
    return a->x == b->x && a->y == b->y;
}

static int64_t first_from(const Obstacles *obstacles, double x)
{
    int64_t low = 0, high = obstacles->reflex_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (obstacles->reflex[middle]->x < x)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_ear(Obstacles *obstacles, const Corner *tip)
{
    const Corner *a = tip->before, *c = tip->after;
    obstacles->tests_left--;
    if (!(turn(a, tip, c) > 0))
        return coincide(a, tip) || coincide(a, c);
    double right = fmax(tip->x, fmax(a->x, c->x));
    for (int64_t i = first_from(obstacles, fmin(tip->x, fmin(a->x, c->x)));
         i < obstacles->reflex_count && obstacles->reflex[i]->x <= right; i++) {
        const Corner *p = obstacles->reflex[i];
        obstacles->tests_left--;
        /* A hole that is bridged to the outline repeats two corners. */
        if (!p->clipped && turn(a, tip, p) >= 0 && turn(tip, c, p) >= 0 && turn(c, a, p) >= 0 && !coincide(p, a) &&
            !coincide(p, tip) && !coincide(p, c))
            return false;
    }
    return true;
}

static Status clip(Obstacles *obstacles, Corner *tip, int64_t corners, int32_t (*triangles)[3])
{
    for (int64_t left = corners, misses = 0; left >= 3; tip = tip->after) {
        if (obstacles->tests_left < 0)
            return INVALID("a concave face of %" PRId64 " corners is too intricate to split; export it as triangles",
                           corners);
        /* After a whole round with no ear, what is left is flat or crosses itself, and any split will do. */
        if (misses < left && !is_ear(obstacles, tip)) {
            misses++;
            continue;
        }
        int32_t *triangle = triangles[corners - left];
        triangle[0] = tip->before->vertex;
        triangle[1] = tip->vertex;
        triangle[2] = tip->after->vertex;
        tip->clipped = true;
        tip->before->after = tip->after;
        tip->after->before = tip->before;
        tip = tip->after; /* passing one over keeps the ears small */
        misses = misses < left ? 0 : misses;
        left--;
    }
    return STATUS_OK;
}

static Status split(Arena *arena, const Plane *plane, int32_t (*triangles)[3], int64_t count)
{
    Corner *corners;
    Obstacles obstacles = {.tests_left = MOST_TESTS_PER_CORNER * count};
    TRY(ARENA_NEW(arena, (size_t)count, &corners));
    TRY(ARENA_NEW(arena, (size_t)count, &obstacles.reflex));
    for (int64_t i = 0; i < count; i++) {
        corners[i] = project(plane, i < 2 ? triangles[0][i] : triangles[i - 2][2]);
        corners[i].before = &corners[(i + count - 1) % count];
        corners[i].after = &corners[(i + 1) % count];
    }
    for (Corner *corner = corners; corner < corners + count; corner++)
        if (turn(corner->before, corner, corner->after) <= 0)
            obstacles.reflex[obstacles.reflex_count++] = corner;
    qsort(obstacles.reflex, (size_t)obstacles.reflex_count, sizeof *obstacles.reflex, compare_x);
    return clip(&obstacles, corners, count, triangles);
}

Status ears_mend_fan(const Array *vertices, int32_t (*triangles)[3], int64_t corners)
{
    Plane plane;
    if (fan_is_sound(vertices, (const int32_t(*)[3])triangles, corners - 2, &plane))
        return STATUS_OK;
    Arena arena = {0};
    Status status = split(&arena, &plane, triangles, corners);
    arena_release(&arena);
    return status;
}
