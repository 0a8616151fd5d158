/* The linear system of one step, reduced to the cameras by the Schur complement (Triggs et al. 2000, section 6).
 *
 * With each observation's residual r and Jacobians Jc and Jp (camera.h), the damped normal equations are
 *
 *     [ U   W ] [ x ]     [ gc ]      U = Σ Jcᵀ Jc,  V = Σ Jpᵀ Jp,  W = Σ Jcᵀ Jp,
 *     [ Wᵀ  V ] [ y ] = - [ gp ]      gc = Σ Jcᵀ r,  gp = Σ Jpᵀ r,  and damping on the diagonals of U and V.
 *
 * V has one 3 × 3 block for each point, so the points' step y is cheap to eliminate. That leaves the reduced camera
 * system, in which S has a block for every two cameras that see a common point:
 *
 *     S x = -g      S = U - W V⁻¹ Wᵀ,  g = gc - W V⁻¹ gp;      afterwards y = -V⁻¹ (gp + Wᵀ x).
 *
 * Both linear solvers start from V's factors, g, and the diagonal blocks of S. PCG then only
 * multiplies by S; the direct solver writes S out. Jacobians are never stored, because computing them again is faster
 * than reading them. The passes over the observations are in schur_passes.h. */
#pragma once

#include "kernels/bundle/cholesky.h"

/* The direct solver's S is scaled so that no entry exceeds 1, and summed in 64-bit fixed point. That is finer than
 * float64, and integer atomics give the same sum in any order. */
#define FIXED_ONE 0x1p58

typedef struct {
    int32_t at[WIDE_COLUMNS]; /* -1 for a column that is not free */
} MatrixRows;

/* Every two observations of one point, sorted by their cameras. */
typedef struct {
    int64_t count;
    uint64_t *keys; /* from the top: the two positions within the track, 16 bits each; then the two cameras */
    uint32_t *points;
} Pairs;

typedef struct {
    Tiles tiles;
    Pairs pairs;
    const MatrixRows *rows; /* each unknown's row in the matrix */
} ReducedMatrix;

/* An unknown's row in the matrix, or -1, and its scale. */
typedef struct {
    int row;
    double scale;
} MatrixLine;

DEVICE MatrixLine matrix_line(const ReducedMatrix *matrix, const DeviceBundle *bundle, int64_t block, int column)
{
    MatrixLine line = {matrix->rows[block].at[column], bundle->scales[block].at[column]};
    return line;
}

/* Adds a value to an entry and to its mirror image, of which the lower triangle stores one. */
DEVICE void matrix_add(const ReducedMatrix *matrix, TileCursor *cursor, MatrixLine first, MatrixLine second,
                       double value)
{
    value *= FIXED_ONE * first.scale * second.scale * (first.row == second.row ? 2 : 1);
    if (first.row >= 0 && second.row >= 0 && fabs(value) < 0x1p63)
        atomic_add_u64(
            (uint64_t *)tiles_entry(&matrix->tiles, cursor, max_i(first.row, second.row), min_i(first.row, second.row)),
            (uint64_t)(int64_t)value);
}

/* Adds what joins one unknown to a camera's pose, which may be that of a frame and a mount. */
DEVICE void matrix_add_pose(const ReducedMatrix *matrix, const DeviceBundle *bundle, MatrixLine line, uint32_t camera,
                            PoseStep values, double share)
{
    const Mount *mount = mount_of(bundle, camera);
    TileCursor cursor = {-1, -1, NULL};
    for (int unknown = 0; unknown < (mount && mount->sensor >= 0 ? (int)MOUNT_UNKNOWNS : (int)COLUMN_LENS); unknown++) {
        int64_t block = mount ? mount_block(mount, unknown) : (int64_t)camera;
        double value =
            mount ? pose_step_dot(mount_unknown(bundle, camera, unknown), values) : pose_step_at(values, unknown);
        matrix_add(matrix, &cursor, line, matrix_line(matrix, bundle, block, unknown % COLUMN_LENS), share * value);
    }
}

/* Adds `share` of one row of the block between two cameras, and its mirror image. So a camera's own block takes a share
 * of one half. The narrow width has no rigs. */
INLINED_DEVICE void matrix_add_row(const ReducedMatrix *matrix, const DeviceBundle *bundle, uint32_t row_camera,
                                   int row, uint32_t column_camera, const double *values, int columns, double share)
{
    bool has_rigs = columns != NARROW_COLUMNS && bundle->mounts;
    const Mount *mount = has_rigs && row < COLUMN_LENS ? mount_of(bundle, row_camera) : NULL;
    TileCursor cursor = {-1, -1, NULL};
    for (int unknown = 0; unknown < (mount ? MOUNT_UNKNOWNS : 1); unknown++) {
        int64_t block = mount ? mount_block(mount, unknown) : column_owner(bundle, row_camera, row);
        if (block < 0)
            break;
        MatrixLine line = matrix_line(matrix, bundle, block, mount ? unknown % COLUMN_LENS : row);
        double part = mount ? share * pose_step_at(mount_unknown(bundle, row_camera, unknown), row) : share;
        if (line.row < 0 || part == 0)
            continue;
        if (has_rigs)
            matrix_add_pose(matrix, bundle, line, column_camera, pose_step_of(values), part);
        UNROLL
        for (int column = 0; column < columns; column++)
            if (!has_rigs || column >= COLUMN_LENS)
                matrix_add(matrix, &cursor, line,
                           matrix_line(matrix, bundle, column_owner(bundle, column_camera, column), column),
                           part * values[column]);
    }
}

typedef struct {
    DeviceBundle bundle;
    double damping;
    const BlockVector *direction; /* the vector that the two product passes multiply by S */
    const uint32_t *skip;         /* if it points to anything but 0, those two do nothing */
    ReducedMatrix matrix;
} SchurArgs;

#define EACH_PASS(X, width)                                             \
    X(bundle_factor_points, width)   /* each point */                   \
    X(bundle_diagonal_blocks, width) /* each split of each camera */    \
    X(bundle_product_points, width)  /* each point */                   \
    X(bundle_product_cameras, width) /* each split of each camera */    \
    X(bundle_pair_blocks, width)     /* each pair_group_size() pairs */ \
    X(bundle_move_points, width)     /* each POINT_GROUP points */

#define DECLARE_PASS(name, width) KERNEL_DECLARE(name##_##width, SchurArgs);
EACH_PASS(DECLARE_PASS, narrow)
EACH_PASS(DECLARE_PASS, medium)
EACH_PASS(DECLARE_PASS, wide)

#define LAUNCH_PASS(compute, name, count, args)                                         \
    compute_launch(compute,                                                             \
                   (args)->bundle.columns == NARROW_COLUMNS   ? &kernel_##name##_narrow \
                   : (args)->bundle.columns == MEDIUM_COLUMNS ? &kernel_##name##_medium \
                                                              : &kernel_##name##_wide,  \
                   args, count)

enum { SUM_THREADS = 64, PAIR_ROUNDS = 6 };

PORTABLE int pair_group_size(int columns)
{
    return SUM_THREADS / columns * columns * PAIR_ROUNDS;
}

/* Needs the points' factors. Fills the bundle's `sums` with the diagonal blocks of S, and its `gradients`, `scales` and
 * `added_diagonal`. */
void schur_reduce(Compute *compute, const DeviceBundle *bundle, double damping);

/* Overwrites `sums` with S times `direction`, `columns` values to a block, leaving out `added_diagonal`. */
void schur_multiply(Compute *compute, const DeviceBundle *bundle, const BlockVector *direction, const uint32_t *skip);

/* Fills the shared blocks of such `sums` from the cameras'. */
void schur_sum_shared(Compute *compute, const DeviceBundle *bundle);
