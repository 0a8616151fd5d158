/* A bundle on the device: the data that all of the solver's kernels share. Read solver_kernels.c for the outer loop,
 * then schur.h for the linear system, then pcg_kernels.c and direct_kernels.c for the two ways to solve it.
 *
 * The unknowns are the points and the parameter blocks. Every block has the columns of camera.h, and a mask says which
 * are free. Each camera is a block, and what several cameras share follows in blocks of its own:
 *
 *     cameras | frames of rigs | mounts of rigs | lenses | the priors' shift
 *
 * The passes over the observations know only cameras. camera_column hands a shared step down to them, and
 * schur_kernels.c sums their results back up. Tie points are the bundle's own points; control points follow them, and
 * each has a prior. */
#pragma once

#include "kernels/backend/kernel.h"
#include "kernels/bundle/track.h"

/* A surveyed position of a point or of a camera's antenna. With s = Σ weight · offset², it adds s / 2 to the cost.
 * Beyond the knee that grows only as log s, so that a blunder hardly pulls. */
typedef struct {
    DVec3 position, weight; /* 1 / sigma² */
    double knee;
    int32_t next; /* another prior of the same camera, or -1 */
} Prior;

/* Kept together, because the passes over cameras read both at random. */
typedef struct {
    alignas(16) DVec3 at;
    DVec3 work; /* during a product with S, -V⁻¹ Wᵀ times the vector; after a step, the trial position */
} PointState;

/* A block's part of a vector. In a step or a search direction, a camera's shared columns are filled in too. */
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
    double *weights; /* NULL if all are 1 */
    uint32_t *camera_starts, *points, *observations;
} Tracks;

/* What is added up for each step. */
typedef struct {
    double cost;
    double squares;   /* of the tie points' residuals, before the loss */
    double predicted; /* the fall in cost, had the problem been linear */
    double stiffness; /* xᵀ diag(U) x of the cameras' step: what damping acts on */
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
    bool jacobians_need_pixels; /* true with NVM's lens; otherwise the passes skip those reads */
    double reach;               /* the farthest that a point may be from its first camera */

    const uint32_t *free_columns;       /* a mask for each block */
    const int32_t *lens_blocks;         /* for each camera, the block that holds its lens: its own or a shared one */
    const int32_t *user_starts, *users; /* the cameras of each shared block */
    int first_mount_block, first_lens_block;
    int shift_block; /* -1 without one. It uses the columns of a centre */
    bool tie_points_fixed;
    const uint8_t *fixed_points; /* by id; may be NULL */
    const Prior *control, *priors;
    const int32_t *first_priors; /* for each camera; NULL without priors */

    DVec3 lever_arm;    /* the antenna, in the camera's frame */
    double prior_scale; /* multiplies the weights of priors and control in the normal equations */

    Camera *cameras, *trial_cameras;
    Mount *mounts, *trial_mounts; /* for each camera; NULL without rigs */
    DVec3 *shift;                 /* what every prior reads more than its antenna's position */
    PointState *points;
    PointFactor *factors;
    float *roots, *roots_by_camera; /* of each observation's weight in this step; NULL without weights and loss */

    double *partial_sums, *sums; /* the last pass's sums, for each split of each camera and for each block */
    BlockVector *gradients;      /* of the reduced system */
    BlockVector *scales;         /* Jacobi scaling, 1 / √diagonal; 0 for a column that is not solved for */
    BlockVector *added_diagonal; /* what damping adds to the diagonal */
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

/* NULL unless the block is a camera in a rig. */
DEVICE const Mount *mount_of(const DeviceBundle *bundle, int64_t block)
{
    return bundle->mounts && block < bundle->camera_count && bundle->mounts[block].frame >= 0 ? &bundle->mounts[block]
                                                                                              : NULL;
}

/* The twelve unknowns behind a mounted camera's pose are its frame's, and then its mount's. This is one's block, or -1.
 */
enum { MOUNT_UNKNOWNS = 2 * COLUMN_LENS };

DEVICE int mount_block(const Mount *mount, int unknown)
{
    return unknown < COLUMN_LENS ? mount->frame : mount->sensor;
}

DEVICE PoseStep mount_unknown(const DeviceBundle *bundle, int64_t camera, int unknown)
{
    return mount_column(&bundle->cameras[camera], &bundle->mounts[camera], unknown < COLUMN_LENS,
                        unknown % COLUMN_LENS);
}

/* An entry of a vector of the unknowns, as the block sees it: what a camera shares comes from the blocks that hold it.
 */
DEVICE double camera_column(const DeviceBundle *bundle, const BlockVector *vector, int64_t block, int column)
{
    const Mount *mount = mount_of(bundle, block);
    if (!mount || column >= COLUMN_LENS)
        return vector[column_owner(bundle, block, column)].at[column];
    double sum = 0;
    for (int unknown = 0; unknown < MOUNT_UNKNOWNS && mount_block(mount, unknown) >= 0; unknown++)
        sum += pose_step_at(mount_unknown(bundle, block, unknown), column) *
               vector[mount_block(mount, unknown)].at[unknown % COLUMN_LENS];
    return sum;
}

DEVICE Track track_of(const DeviceBundle *bundle, const Camera *cameras, int64_t point)
{
    const Tracks *tracks = &bundle->tracks;
    uint32_t start = tracks->point_starts[point];
    Track track = {cameras, tracks->cameras + start, tracks->pixels + start,
                   tracks->weights ? tracks->weights + start : NULL, (int)(tracks->point_starts[point + 1] - start)};
    return track;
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

PORTABLE DVec3 times_each(DVec3 a, DVec3 b)
{
    return dvec3(a.x * b.x, a.y * b.y, a.z * b.z);
}

PORTABLE double prior_square(const Prior *prior, DVec3 at)
{
    DVec3 off = dvec3_sub(at, prior->position);
    return dvec3_dot(times_each(prior->weight, off), off);
}

DEVICE double prior_cost(const Prior *prior, DVec3 at)
{
    double square = prior_square(prior, at);
    return (square > prior->knee ? prior->knee * (1 + log(square / prior->knee)) : square) / 2;
}

/* Its weights in the normal equations. */
DEVICE DVec3 prior_weights(const DeviceBundle *bundle, const Prior *prior, DVec3 at)
{
    double square = prior_square(prior, at);
    return dvec3_scale(prior->weight, bundle->prior_scale * (square > prior->knee ? prior->knee / square : 1));
}

PORTABLE void point_system_add_prior(PointSystem *system, DVec3 weights, DVec3 off)
{
    system->xx += weights.x;
    system->yy += weights.y;
    system->zz += weights.z;
    system->gradient = dvec3_add(system->gradient, times_each(weights, off));
}

/* What a camera's prior should read. */
PORTABLE DVec3 antenna_position(const Camera *camera, DVec3 lever_arm, DVec3 shift)
{
    return dvec3_add(camera->centre, dvec3_add(rotate_back(&camera->rotation, lever_arm), shift));
}

/* How that changes with one of the camera's first six columns. */
DEVICE DVec3 antenna_column(const DeviceBundle *bundle, int64_t camera, int column)
{
    DVec3 unit = unit_vector(column % 3);
    return column < COLUMN_CENTRE ? rotate_back(&bundle->cameras[camera].rotation, dvec3_cross(bundle->lever_arm, unit))
                                  : unit;
}

/* The sums of a camera's priors: their weights, and their weighted offsets. */
typedef struct {
    DVec3 weights, gradient;
} PriorSums;

DEVICE PriorSums prior_sums(const DeviceBundle *bundle, int64_t camera)
{
    PriorSums sums = {dvec3(0, 0, 0), dvec3(0, 0, 0)};
    for (int i = first_prior(bundle, camera); i >= 0; i = bundle->priors[i].next) {
        DVec3 at = antenna_position(&bundle->cameras[camera], bundle->lever_arm, *bundle->shift);
        DVec3 weights = prior_weights(bundle, &bundle->priors[i], at);
        sums.weights = dvec3_add(sums.weights, weights);
        sums.gradient = dvec3_add(sums.gradient, times_each(weights, dvec3_sub(at, bundle->priors[i].position)));
    }
    return sums;
}

/* The shift's part of a vector. */
DEVICE DVec3 shift_in(const DeviceBundle *bundle, const BlockVector *vector)
{
    return bundle->shift_block < 0 ? dvec3(0, 0, 0) : pose_step_of(vector[bundle->shift_block].at).shift;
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
    sum->stiffness += more.stiffness;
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
