/* A bundle on the device, as every kernel of the solver sees it.
 *
 * The points are eliminated, which leaves a system in the unknowns of the nodes: each camera is a node, and so is each
 * lens that several cameras share. Jacobians are never stored; each pass computes them again. */
#pragma once

#include "kernels/bundle/view.h"

/* A surveyed position that pulls on a point or on a camera's centre. */
typedef struct {
    DVec3 position, weight; /* 1 / sigma² */
    int32_t next;           /* another anchor of the same camera, or -1 */
} Anchor;

typedef struct {
    alignas(16) Pixel pixel;
} StoredPixel;

/* Side by side, since the passes over cameras fetch both from anywhere. */
typedef struct {
    alignas(16) DVec3 at;
    DVec3 work; /* how it answers a motion of the cameras; after a step, its trial position */
} PointState;

/* With L Lᵀ the point's damped normal matrix and g its gradient. All zero for a fixed point. */
typedef struct {
    double inverse[6]; /* L⁻¹, row after row */
    DVec3 gradient;    /* L⁻¹ g */
} PointFactor;

/* One value for each column of a node. In a step, a camera repeats the columns of its shared lens. */
typedef struct {
    alignas(16) double at[WIDE_COLUMNS];
} NodeVector;

/* Observations in two orders. Points are numbered anew, so that neighbours have tracks of one length and alike
 * cameras. */
typedef struct {
    int64_t count;
    uint32_t *point_names; /* each point's index in the bundle; control points follow the bundle's own */

    uint32_t *point_starts, *cameras; /* by point */
    StoredPixel *pixels;

    uint32_t *camera_starts, *points, *places; /* by camera; a place is a position in the order by point */
    StoredPixel *camera_pixels;                /* NULL where memory is short */
} Tracks;

/* What is added up for each step. */
typedef struct {
    double cost;
    double squares;   /* of the bundle's own errors, before the loss */
    double predicted; /* the fall in cost, had the problem been linear */
} Totals;

enum { POINT_GROUP = 128 };

typedef struct {
    Totals of[POINT_GROUP];
} GroupTotals;

typedef struct {
    int camera_count, node_count, columns;
    int splits;                      /* groups that share the observations of one camera */
    int64_t point_count, own_points; /* with and without control points */
    Tracks tracks;
    Loss loss;
    bool forbids_behind;
    bool slopes_need_pixels; /* otherwise the derivatives do not depend on what was observed */

    const uint32_t *free_columns; /* a mask for each node */
    const int32_t *lens_nodes;    /* for each camera: itself, or its shared lens */
    const int32_t *sharer_starts, *sharers;
    bool own_points_fixed;
    const uint8_t *fixed_points; /* by name; may be NULL */
    const Anchor *control, *priors;
    const int32_t *first_priors; /* for each camera; NULL without priors */

    View *views, *trial_views;
    PointState *points;
    PointFactor *factors;

    double *partial_sums, *sums; /* rows for each split of each camera, and for each node */
    NodeVector *gradients;       /* of the reduced system */
    NodeVector *scales;          /* 1 / √diagonal; 0 marks a column that is no unknown */
    NodeVector *stiffness;       /* what damping and priors add to the diagonal */
    NodeVector *steps;
    Totals *totals; /* the sum, then a part for each group of points, and of nodes */
} Scene;

/* After elimination a node's sums are one row for each column: its block of the reduced matrix, then these two. */
enum { ROW_GRADIENT, ROW_DIAGONAL, ROW_EXTRAS };

PORTABLE int block_sum_count(int columns)
{
    return columns * (columns + ROW_EXTRAS);
}

DEVICE const double *block_row(const Scene *scene, int64_t node, int row)
{
    return scene->sums + node * block_sum_count(scene->columns) + row * (scene->columns + ROW_EXTRAS);
}

/* The node whose unknown this column of a node is. */
DEVICE int64_t column_owner(const Scene *scene, int64_t node, int column)
{
    return column >= COLUMN_LENS && node < scene->camera_count ? scene->lens_nodes[node] : node;
}

DEVICE bool point_is_free(const Scene *scene, int64_t point)
{
    uint32_t name = scene->tracks.point_names[point];
    return name >= scene->own_points ||
           !(scene->own_points_fixed || (scene->fixed_points && scene->fixed_points[name]));
}

/* NULL for one of the bundle's own points. */
DEVICE const Anchor *point_anchor(const Scene *scene, int64_t point)
{
    int64_t control = scene->control ? scene->tracks.point_names[point] - scene->own_points : -1;
    return control >= 0 ? &scene->control[control] : NULL;
}

DEVICE DVec3 anchor_pull(const Anchor *anchor, DVec3 at)
{
    DVec3 off = dvec3_sub(at, anchor->position);
    return dvec3(anchor->weight.x * off.x, anchor->weight.y * off.y, anchor->weight.z * off.z);
}

DEVICE double anchor_cost(const Anchor *anchor, DVec3 at)
{
    return dvec3_dot(anchor_pull(anchor, at), dvec3_sub(at, anchor->position)) / 2;
}

DEVICE double inverse_root(double value)
{
#ifdef __CUDA_ARCH__
    return rsqrt(value);
#else
    return 1 / sqrt(value);
#endif
}

/* The sum of one value from each thread of a group, whose size is a power of two. It spoils `values`. */
DEVICE double group_sum(double *values, int group_threads)
{
    for (int half = group_threads / 2; half > 0; half /= 2) {
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            if (thread < half)
                values[thread] += values[thread + half];
    }
    GROUP_SYNC();
    double sum = values[0];
    GROUP_SYNC();
    return sum;
}

DEVICE void totals_add(Totals *sum, Totals more)
{
    sum->cost += more.cost;
    sum->squares += more.squares;
    sum->predicted += more.predicted;
}

DEVICE void group_totals_store(GroupTotals *shared, Totals *sum, int group_threads)
{
    for (int half = group_threads / 2; half > 0; half /= 2) {
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            if (thread < half)
                totals_add(&shared->of[thread], shared->of[thread + half]);
    }
    FOR_EACH_THREAD (thread)
        if (thread == 0)
            *sum = shared->of[0];
}

PORTABLE int bits_to_hold(int64_t value)
{
    int bits = 0;
    while (value >> bits)
        bits++;
    return bits;
}
