/* Derives the cases. On each side of the cube, the surface cuts off every run of inside corners. That rule sees only
 * the side's own four corners, so neighbouring cubes agree, also where two inside corners lie across a diagonal. The
 * cuts join into loops, and each loop is filled with triangles. */
#include "kernels/solids/isosurface.h"

#include <pthread.h>

enum { EDGES = 12, NO_EDGE = -1 };

static int edge_between(int corner, int other)
{
    int edge = (corner ^ other) / 2 * 4;
    while (cube_edge_corner(edge) != (corner & other))
        edge++;
    return edge;
}

/* Goes round a side anticlockwise, as seen from outside the cube. */
static int side_corner(int side, int step)
{
    int axis = side / 2, is_high = side % 2, turn = (is_high ? step : -step) & 3;
    return is_high << axis | (turn == 1 || turn == 2) << (axis + 1) % 3 | (turn >= 2) << (axis + 2) % 3;
}

/* next[edge] is the edge at which the cut that starts there ends. */
static void cut_sides(int inside, int next[EDGES])
{
    for (int edge = 0; edge < EDGES; edge++)
        next[edge] = NO_EDGE;
    for (int side = 0; side < 6; side++)
        for (int step = 0; step < 4; step++) {
            int before = side_corner(side, step), first = side_corner(side, step + 1), last = step + 1;
            if (inside >> before & 1 || !(inside >> first & 1))
                continue;
            while (inside >> side_corner(side, last + 1) & 1)
                last++;
            next[edge_between(before, first)] = edge_between(side_corner(side, last), side_corner(side, last + 1));
        }
}

static Vec3 edge_middle(int edge)
{
    int corner = cube_edge_corner(edge), axis = edge / 4;
    return vec3(axis == 0 ? 0.5f : corner & 1, axis == 1 ? 0.5f : corner >> 1 & 1, axis == 2 ? 0.5f : corner >> 2);
}

/* A diagonal may not lie in a side: the neighbour might draw it too, and four triangles would meet there. */
static float diagonal_cost(int edge, int other)
{
    Vec3 from = edge_middle(edge), to = edge_middle(other);
    for (int axis = 0; axis < 3; axis++)
        if (vec3_at(from, axis) == vec3_at(to, axis) && axis != edge / 4)
            return INFINITY;
    return vec3_length(vec3_sub(to, from));
}

typedef struct {
    float cost;
    CubeCase triangles;
} Filling;

static CubeCase join(CubeCase first, CubeCase second)
{
    int shift = 4 + 12 * cube_case_triangles(first);
    return second ? (first + cube_case_triangles(second)) | second >> 4 << shift : first;
}

/* The triangles with the shortest diagonals that fill loop[from … to]. */
static Filling fill_loop(const int *loop, int from, int to)
{
    Filling best = {to - from < 2 ? 0 : INFINITY};
    for (int tip = from + 1; tip < to; tip++) {
        Filling left = fill_loop(loop, from, tip), right = fill_loop(loop, tip, to);
        float cost = left.cost + right.cost + (tip - from > 1 ? diagonal_cost(loop[from], loop[tip]) : 0) +
                     (to - tip > 1 ? diagonal_cost(loop[tip], loop[to]) : 0);
        CubeCase triangle = 1 | loop[from] << 4 | loop[tip] << 8 | loop[to] << 12;
        if (cost < best.cost)
            best = (Filling){cost, join(join(triangle, left.triangles), right.triangles)};
    }
    return best;
}

static CubeCase derive_case(int inside)
{
    int next[EDGES];
    cut_sides(inside, next);
    CubeCase triangles = 0;
    for (int start = 0; start < EDGES; start++) {
        int loop[EDGES], length = 0;
        for (int edge = start; next[edge] != NO_EDGE; length++) {
            loop[length] = edge;
            edge = next[edge];
            next[loop[length]] = NO_EDGE;
        }
        triangles = join(triangles, fill_loop(loop, 0, length - 1).triangles);
    }
    return triangles;
}

static CubeCase cases[CUBE_CASE_COUNT];

static void derive_cases(void)
{
    for (int inside = 0; inside < CUBE_CASE_COUNT; inside++)
        cases[inside] = derive_case(inside);
}

const CubeCase *cube_cases(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, derive_cases);
    return cases;
}
