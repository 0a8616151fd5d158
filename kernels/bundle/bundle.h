/* A bundle on the device: the data that all of the solver's kernels share. Read solver_kernels.c for the outer loop,
 * then schur.h for the linear system, then pcg_kernels.c and direct_kernels.c for the two ways to solve it.
 *
 * The unknowns are the points and the parameter blocks. Each camera is a block, and after the cameras comes one block
 * for each lens that several of them share. Every block has the columns of camera.h, and a mask says which are free.
 * Tie points are the bundle's own points; control points follow them, and each has a prior. */
#pragma once

#include "kernels/backend/kernel.h"
#include "kernels/bundle/camera.h"

/* A surveyed position of a point or of a camera's centre, which adds weight · offset² / 2 to the cost. */
typedef struct {
    DVec3 position, weight; /* 1 / sigma² */
    int32_t next;           /* another prior of the same camera, or -1 */
} Prior;

typedef struct {
    alignas(16) Pixel pixel;
} StoredPixel;

/* Kept together, because the passes over cameras read both at random. */
typedef struct {
    alignas(16) DVec3 at;
    DVec3 work; /* during a product with S, -V⁻¹ Wᵀ times the vector; after a step, the trial position */
} PointState;

/* The Cholesky factor of a point's damped 3 × 3 block, V = L Lᵀ, and its gradient g. All zero for a fixed point. */
typedef struct {
    double inverse[6]; /* L⁻¹, row after row */
    DVec3 gradient;    /* L⁻¹ g */
} PointFactor;

/* A block's part of a vector. In a step or a search direction, a camera repeats the columns of its shared lens. */
typedef struct {
    alignas(16) double at[WIDE_COLUMNS];
} BlockVector;

/* The observations, sorted by point, with an index by camera. A point's observations are its track.
 *
 *     point_starts[p]  ──► cameras[o], pixels[o]       for each observation o of point p
 *     camera_starts[c] ──► points[e], observations[e]  for each entry e of camera c; observations[e] is an o
 *
 * Points are renumbered, so that neighbouring threads get tracks of equal length that see similar cameras. */
typedef struct {
    int64_t count;
    uint32_t *point_ids; /* each point's index in the caller's order */
    uint32_t *point_starts, *cameras;
    StoredPixel *pixels;
    uint32_t *camera_starts, *points, *observations;
} Tracks;

/* What is added up for each step. */
typedef struct {
    double cost;
    double squares;   /* of the tie points' residuals, before the loss */
    double predicted; /* the fall in cost, had the problem been linear */
} Totals;

enum { POINT_GROUP = 128 };

typedef struct {
    Totals of[POINT_GROUP];
} GroupTotals;

typedef struct {
    int camera_count, block_count, columns;
    int splits;                           /* how many thread groups divide one camera's observations */
    int64_t point_count, tie_point_count; /* with and without control points */
    Tracks tracks;
    Loss loss;
    bool forbids_behind;
    bool jacobians_need_pixels; /* true with a robust loss or NVM's lens; otherwise the passes skip those reads */

    const uint32_t *free_columns; /* a mask for each block */
    const int32_t *lens_blocks;   /* for each camera, the block that holds its lens: its own or a shared one */
    const int32_t *lens_user_starts, *lens_users; /* the cameras of each shared lens */
    bool tie_points_fixed;
    const uint8_t *fixed_points; /* by id; may be NULL */
    const Prior *control, *priors;
    const int32_t *first_priors; /* for each camera; NULL without priors */

    Camera *cameras, *trial_cameras;
    PointState *points;
    PointFactor *factors;

    double *partial_sums, *sums; /* the last pass's sums, for each split of each camera and for each block */
    BlockVector *gradients;      /* of the reduced system */
    BlockVector *scales;         /* Jacobi scaling, 1 / √diagonal; 0 for a column that is not solved for */
    BlockVector *added_diagonal; /* what damping and priors add to the diagonal */
    BlockVector *steps;
    Totals *totals; /* the sum, then a part for each group of points, and of blocks */
} DeviceBundle;

/* The sums of bundle_diagonal_blocks have a row for each column: that row of S's diagonal block, then its entry of the
 * reduced gradient, then its entry of U's diagonal. */
enum { ROW_GRADIENT, ROW_DIAGONAL, ROW_EXTRAS };

PORTABLE int block_sum_count(int columns)
{
    return columns * (columns + ROW_EXTRAS);
}

DEVICE const double *block_row(const DeviceBundle *bundle, int64_t block, int row)
{
    return bundle->sums + block * block_sum_count(bundle->columns) + row * (bundle->columns + ROW_EXTRAS);
}

/* The block that holds this column's unknown: for a camera's lens columns, that may be a shared lens. */
DEVICE int64_t column_owner(const DeviceBundle *bundle, int64_t block, int column)
{
    return column >= COLUMN_LENS && block < bundle->camera_count ? bundle->lens_blocks[block] : block;
}

DEVICE bool point_is_free(const DeviceBundle *bundle, int64_t point)
{
    uint32_t id = bundle->tracks.point_ids[point];
    return id >= bundle->tie_point_count ||
           !(bundle->tie_points_fixed || (bundle->fixed_points && bundle->fixed_points[id]));
}

DEVICE int first_prior(const DeviceBundle *bundle, int64_t block)
{
    return bundle->first_priors && block < bundle->camera_count ? bundle->first_priors[block] : -1;
}

/* NULL for a tie point. */
DEVICE const Prior *point_prior(const DeviceBundle *bundle, int64_t point)
{
    int64_t control = bundle->control ? bundle->tracks.point_ids[point] - bundle->tie_point_count : -1;
    return control >= 0 ? &bundle->control[control] : NULL;
}

DEVICE DVec3 prior_gradient(const Prior *prior, DVec3 at)
{
    DVec3 off = dvec3_sub(at, prior->position);
    return dvec3(prior->weight.x * off.x, prior->weight.y * off.y, prior->weight.z * off.z);
}

DEVICE double prior_cost(const Prior *prior, DVec3 at)
{
    return dvec3_dot(prior_gradient(prior, at), dvec3_sub(at, prior->position)) / 2;
}

DEVICE double inverse_root(double value)
{
#ifdef __CUDA_ARCH__
    return rsqrt(value);
#else
    return 1 / sqrt(value);
#endif
}

/* The sum of one value from each thread of a group, whose size is a power of two. It overwrites `values`. */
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

/* The normal equations of one point: the lower triangle of Σ Jpᵀ Jp, and Σ Jpᵀ r. */
typedef struct {
    double xx, yx, yy, zx, zy, zz;
    DVec3 gradient;
} PointSystem;

DEVICE void point_system_add(PointSystem *system, const Linearization *linear)
{
    UNROLL
    for (int i = 0; i < 2; i++) {
        DVec3 row = linear->j_point[i];
        system->xx = fma(row.x, row.x, system->xx);
        system->yx = fma(row.y, row.x, system->yx);
        system->yy = fma(row.y, row.y, system->yy);
        system->zx = fma(row.z, row.x, system->zx);
        system->zy = fma(row.z, row.y, system->zy);
        system->zz = fma(row.z, row.z, system->zz);
        system->gradient = dvec3_add_scaled(system->gradient, row, linear->error[i]);
    }
}

DEVICE void point_system_add_prior(PointSystem *system, const Prior *prior, DVec3 at)
{
    system->xx += prior->weight.x;
    system->yy += prior->weight.y;
    system->zz += prior->weight.z;
    system->gradient = dvec3_add(system->gradient, prior_gradient(prior, at));
}

/* L⁻¹ v */
DEVICE DVec3 solve_lower(const PointFactor *factor, DVec3 v)
{
    const double *m = factor->inverse;
    return dvec3(m[0] * v.x, fma(m[1], v.x, m[2] * v.y), dvec3_dot(dvec3(m[3], m[4], m[5]), v));
}

/* L⁻ᵀ v */
DEVICE DVec3 solve_upper(const PointFactor *factor, DVec3 v)
{
    const double *m = factor->inverse;
    return dvec3(dvec3_dot(dvec3(m[0], m[1], m[3]), v), fma(m[2], v.y, m[4] * v.z), m[5] * v.z);
}

/* Damps and factors the system. If it is singular, the factor is zero, so the point does not move. */
DEVICE PointFactor point_system_factor(const PointSystem *system, double damping)
{
    /* A point that is seen once, along an axis, has a zero on its diagonal. */
    double least = 1e-6 * (system->xx + system->yy + system->zz);
    double x = inverse_root(system->xx + damping * (system->xx + least));
    double yx = system->yx * x, zx = system->zx * x;
    double y = inverse_root(system->yy + damping * (system->yy + least) - yx * yx);
    double zy = (system->zy - zx * yx) * y;
    double z = inverse_root(system->zz + damping * (system->zz + least) - zx * zx - zy * zy);
    PointFactor factor = {{x, -yx * x * y, y, (zy * yx * y - zx) * x * z, -zy * y * z, z}}, fixed = {{0}};
    factor.gradient = solve_lower(&factor, system->gradient);
    return isfinite(x + y + z) ? factor : fixed;
}

#ifndef __CUDACC__ /* The rest runs on the host. */

#include "common/clock.h"
#include "kernels/backend/compute.h"

/* Lets the long loops within one step report progress, be cancelled, and notice the time limit. */
typedef struct {
    Compute *compute;
    double progress, at_ms;
    bool passed; /* the step under way is abandoned */
} Deadline;

static inline Status deadline_check(Deadline *deadline)
{
    deadline->passed = clock_ms() >= deadline->at_ms;
    return compute_progress(deadline->compute, deadline->progress);
}

#endif
