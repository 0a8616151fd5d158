/* Covariances are blocks of the inverse of the undamped normal equations of schur.h, times the square of the noise.
 * With Z = S⁻¹, of which the direct solver gives every entry that is needed,
 *
 *     a pose has its block of Z,    and a point has V⁻¹ + V⁻¹ Wᵀ Z W V⁻¹.
 *
 * If nothing holds the bundle, S is singular: seven motions G, those of a similarity, change no pixel. Then seven
 * unknowns are held to get some covariance Σ, which is carried over to the gauge that gauge_kernels.c restores, by
 * Baarda's S-transformation. With that gauge written as Dᵀx = 0 and DᵀG = I,
 *
 *     Σ' = (I - G Dᵀ) Σ (I - D Gᵀ) = Σ - G Yᵀ - Y Gᵀ,    Y = Σ D - G Dᵀ Σ D / 2.
 *
 * Each of the seven columns of Σ D is one more solve with the same factor. */
#include "kernels/bundle/schur.h"

/* A small similarity, about `middle`. */
typedef struct {
    DVec3 shift, turn, middle;
    double growth;
} Motion;

PORTABLE DVec3 motion_at(const Motion *motion, DVec3 point)
{
    DVec3 arm = dvec3_sub(point, motion->middle);
    return dvec3_add_scaled(dvec3_add(motion->shift, dvec3_cross(motion->turn, arm)), arm, motion->growth);
}

typedef struct {
    DeviceBundle bundle;
    ReducedMatrix inverse; /* without rows if no camera moves */
    double variance;
    int64_t first_point;
    double *points, *poses;
    Motion motion, correction; /* a column of G, and what Y takes from Σ D in that column */
} CovarianceArgs;

KERNEL_DECLARE(covariance_of_points, CovarianceArgs);   /* a group for each point */
KERNEL_DECLARE(covariance_of_poses, CovarianceArgs);    /* each camera's 36 entries */
KERNEL_DECLARE(covariance_set_gauge, CovarianceArgs);   /* each column of each block: the gradient is minus the sums */
KERNEL_DECLARE(covariance_move_points, CovarianceArgs); /* each point: one column's part of the S-transformation */

enum { PAIR_THREADS = 32, MOST_UNKNOWNS = WIDE_COLUMNS + COLUMN_LENS };

/* A matrix of three rows, by those of its columns that belong to unknowns, which are scaled as S is. */
typedef struct {
    int count, rows[MOST_UNKNOWNS];
    DVec3 columns[MOST_UNKNOWNS];
} Unknowns;

DEVICE void unknowns_add(Unknowns *unknowns, MatrixLine line, DVec3 column)
{
    if (line.row >= 0 && line.scale > 0) {
        unknowns->rows[unknowns->count] = line.row;
        unknowns->columns[unknowns->count++] = dvec3_scale(column, line.scale);
    }
}

/* From the first `count` of a camera's columns to the unknowns behind them. */
DEVICE void unknowns_of(const CovarianceArgs *args, uint32_t camera, const DVec3 *columns, int count,
                        Unknowns *unknowns)
{
    const DeviceBundle *bundle = &args->bundle;
    const Mount *mount = mount_of(bundle, camera);
    unknowns->count = 0;
    for (int unknown = 0; mount && unknown < MOUNT_UNKNOWNS && mount_block(mount, unknown) >= 0; unknown++) {
        PoseStep shares = mount_unknown(bundle, camera, unknown);
        DVec3 sum = dvec3(0, 0, 0);
        for (int column = 0; column < COLUMN_LENS; column++)
            sum = dvec3_add_scaled(sum, columns[column], pose_step_at(shares, column));
        unknowns_add(unknowns, matrix_line(&args->inverse, bundle, mount_block(mount, unknown), unknown % COLUMN_LENS),
                     sum);
    }
    for (int column = mount ? COLUMN_LENS : 0; column < count; column++)
        unknowns_add(unknowns, matrix_line(&args->inverse, bundle, column_owner(bundle, camera, column), column),
                     columns[column]);
}

/* Adds `share` of left Z rightᵀ to `sum`, row after row. */
DEVICE void add_product(const CovarianceArgs *args, const Unknowns *left, const Unknowns *right, double share,
                        DVec3 *sum)
{
    TileCursor cursor = {-1, -1, NULL};
    for (int i = 0; i < left->count; i++) {
        DVec3 row = dvec3(0, 0, 0);
        for (int j = 0; j < right->count; j++) {
            int one = left->rows[i], other = right->rows[j];
            row = dvec3_add_scaled(row, right->columns[j],
                                   *tiles_entry(&args->inverse.tiles, &cursor, max_i(one, other), min_i(one, other)));
        }
        for (int axis = 0; axis < 3; axis++)
            sum[axis] = dvec3_add_scaled(sum[axis], row, share * dvec3_at(left->columns[i], axis));
    }
}

/* One observation's part of V⁻¹ Wᵀ. */
DEVICE void observation_unknowns(const CovarianceArgs *args, int64_t point, uint32_t observation, Unknowns *unknowns)
{
    const DeviceBundle *bundle = &args->bundle;
    const PointFactor *factor = &bundle->factors[point];
    uint32_t camera = bundle->tracks.cameras[observation];
    Linearization linear;
    linearize(&bundle->cameras[camera], bundle->points[point].at, bundle->tracks.pixels[observation].pixel,
              bundle->roots ? bundle->roots[observation] : 1, WIDE_COLUMNS, &linear);
    DVec3 x = solve_upper(factor, solve_lower(factor, linear.j_point[0])),
          y = solve_upper(factor, solve_lower(factor, linear.j_point[1]));
    DVec3 columns[WIDE_COLUMNS];
    for (int column = 0; column < bundle->columns; column++)
        columns[column] = dvec3_add_scaled(dvec3_scale(x, linear.j_camera[0][column]), y, linear.j_camera[1][column]);
    unknowns_of(args, camera, columns, bundle->columns, unknowns);
}

typedef struct {
    DVec3 sums[PAIR_THREADS][3];
} PairsShared;

/* The threads share the pairs of observations, and sum one half of the symmetric result. */
GROUP_KERNEL(covariance_of_points, args, group, PAIR_THREADS, PairsShared, shared)
{
    const DeviceBundle *bundle = &args->bundle;
    int64_t point = args->first_point + group;
    if (point_prior(bundle, point))
        return;
    Track track = track_of(bundle, bundle->cameras, point);
    uint32_t start = bundle->tracks.point_starts[point];
    bool is_free = point_is_free(bundle, point);
    int64_t pairs = is_free && args->inverse.rows ? (int64_t)track.count * (track.count + 1) / 2 : 0;
    int busy = (int)min_i64(pairs, PAIR_THREADS);
    FOR_EACH_THREAD (thread) {
        DVec3 *sum = shared->sums[thread];
        sum[0] = sum[1] = sum[2] = dvec3(0, 0, 0);
        for (int64_t pair = thread; pair < pairs; pair += PAIR_THREADS) {
            int64_t one = (int64_t)((sqrt(8.0 * (double)pair + 1) - 1) / 2), other = pair - one * (one + 1) / 2;
            Unknowns sides[2];
            for (int side = 0; side < 2; side++)
                observation_unknowns(args, point, start + (uint32_t)(side ? other : one), &sides[side]);
            add_product(args, &sides[0], &sides[1], one == other ? 0.5 : 1, sum);
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread)
        if (thread < 9) {
            int row = thread / 3, column = thread % 3;
            const PointFactor *factor = &bundle->factors[point];
            double sum = dvec3_dot(solve_lower(factor, unit_vector(row)), solve_lower(factor, unit_vector(column)));
            for (int other = 0; other < busy; other++)
                sum += dvec3_at(shared->sums[other][row], column) + dvec3_at(shared->sums[other][column], row);
            bool is_known = !is_free || (track.count > 1 &&
                                         track_remoteness(&track, bundle->points[point].at, bundle->reach) < 0.9);
            args->points[9 * (int64_t)bundle->tracks.point_ids[point] + thread] = is_known ? args->variance * sum : NAN;
        }
}

KERNEL(covariance_of_poses, args, index)
{
    Unknowns sides[2];
    for (int side = 0; side < 2; side++) {
        DVec3 columns[COLUMN_LENS], sum = dvec3(1, 0, 0);
        for (int column = 0; column < COLUMN_LENS; column++)
            columns[column] = dvec3_scale(sum, column == (side ? index : index / COLUMN_LENS) % COLUMN_LENS);
        unknowns_of(args, (uint32_t)(index / (COLUMN_LENS * COLUMN_LENS)), columns, COLUMN_LENS, &sides[side]);
    }
    DVec3 sum[3] = {dvec3(0, 0, 0), dvec3(0, 0, 0), dvec3(0, 0, 0)};
    add_product(args, &sides[0], &sides[1], args->variance, sum);
    args->poses[index] = sum[0].x;
}

KERNEL(covariance_set_gauge, args, index)
{
    args->bundle.gradients[index / args->bundle.columns].at[index % args->bundle.columns] = -args->bundle.sums[index];
}

KERNEL(covariance_move_points, args, point)
{
    const PointState *state = &args->bundle.points[point];
    DVec3 g = motion_at(&args->motion, state->at), y = dvec3_sub(state->work, motion_at(&args->correction, state->at));
    double *entries = args->points + 9 * (int64_t)args->bundle.tracks.point_ids[point];
    for (int row = 0; row < 3; row++)
        for (int column = 0; column <= row; column++) {
            entries[3 * row + column] -=
                args->variance * (dvec3_at(g, row) * dvec3_at(y, column) + dvec3_at(y, row) * dvec3_at(g, column));
            entries[3 * column + row] = entries[3 * row + column];
        }
}

#ifndef __CUDACC__ /* The rest runs on the host. */

#include "kernels/bundle/covariance.h"
#include "kernels/bundle/direct.h"
#include "kernels/bundle/solver.h"

enum { MOTIONS = 7, LAUNCHED_POINTS = 1 << 16 };

/* Just enough that rounding leaves S positive definite. If it does not, the next try has a hundred times as much. */
#define LEAST_DAMPING 1e-13
#define MOST_DAMPING 1e-8

/* Priors keep their own sigma whatever the pixels' noise is, down to this. */
#define LEAST_NOISE_WITH_PRIORS 0.01

typedef struct {
    Compute *compute;
    const HostCameras *host;
    CovarianceArgs args;
    Direct *direct;
    PoseCovariance *poses;

    /* Of the cameras that have observations: */
    double count, spread; /* Σ |centre - middle|² */
    DVec3 middle;
    Affine turns; /* the inverse of the block of DᵀG for rotations, before D is scaled */
} Covariances;

size_t covariance_bytes(const DeviceBundle *bundle, const Problem *problem)
{
    return solver_bytes(bundle, problem) + (bundle->block_count + 1) * sizeof(uint32_t) +
           bundle->camera_count * sizeof(PoseCovariance);
}

static void measure_cameras(Covariances *run)
{
    const HostCameras *host = run->host;
    for (int i = 0; i < host->count; i++)
        if (host->seen[i])
            run->middle =
                dvec3_add_scaled(run->middle, dvec3_sub(host->cameras[i].centre, run->middle), 1 / ++run->count);
    Affine inertia = {0};
    for (int i = 0; i < host->count; i++) {
        DVec3 arm = dvec3_scale(dvec3_sub(host->cameras[i].centre, run->middle), host->seen[i]);
        run->spread += dvec3_dot(arm, arm);
        for (int entry = 0; entry < 9; entry++)
            inertia.m[entry / 3][entry % 3] -= dvec3_at(arm, entry / 3) * dvec3_at(arm, entry % 3);
    }
    for (int entry = 0; entry < 9; entry++)
        inertia.m[entry / 3][entry % 3] = inertia.m[entry / 3][entry % 3] / run->spread + (entry % 4 == 0 ? 2 : 0);
    run->turns = affine_inverse(&inertia);
}

/* Holds the pose that is nearest to the middle, and one coordinate of the farthest from that. */
static void hold_gauge(const Covariances *run, uint32_t *free_columns)
{
    const HostCameras *host = run->host;
    int near = -1, far = -1, along = 0;
    double least = INFINITY, most = 0;
    for (int i = 0; i < host->count; i++) {
        double distance = dvec3_length(dvec3_sub(host->cameras[i].centre, run->middle));
        if (host->seen[i] && distance < least) {
            least = distance;
            near = i;
        }
    }
    if (near < 0)
        return;
    for (int i = 0; i < 3 * host->count; i++) {
        double distance = fabs(dvec3_at(dvec3_sub(host->cameras[i / 3].centre, host->cameras[near].centre), i % 3));
        if (host->seen[i / 3] && distance > most) {
            most = distance;
            far = i / 3;
            along = i % 3;
        }
    }
    free_columns[pose_block(host->mounts, near)] &= UINT32_MAX << COLUMN_LENS;
    if (far >= 0 && !rigs_hold_scale(host))
        free_columns[pose_block(host->mounts, far)] &= ~(1u << (COLUMN_CENTRE + along));
}

/* Shifts, then turns, then growth. */
static Motion motion_of(const Covariances *run, const double amounts[MOTIONS])
{
    return (Motion){dvec3(amounts[0], amounts[1], amounts[2]), dvec3(amounts[3], amounts[4], amounts[5]), run->middle,
                    amounts[6]};
}

/* A turn of the world, as a camera's first columns. */
static DVec3 turn_in_camera(const Camera *camera, DVec3 turn)
{
    return dvec3_scale(rotate(&camera->rotation, turn), -rotation_handedness(&camera->rotation));
}

static PoseStep motion_of_camera(const Motion *motion, const Camera *camera)
{
    return (PoseStep){turn_in_camera(camera, motion->turn), motion_at(motion, camera->centre)};
}

/* A camera's rows in one column of D. */
static PoseStep gauge_rule(const Covariances *run, int column, int camera)
{
    const Camera *own = &run->host->cameras[camera];
    DVec3 arm = dvec3_sub(own->centre, run->middle), zero = dvec3(0, 0, 0);
    if (!run->host->seen[camera])
        return (PoseStep){zero, zero};
    if (column < 3)
        return (PoseStep){zero, dvec3_scale(unit_vector(column), 1 / run->count)};
    if (column == 6)
        return (PoseStep){zero, dvec3_scale(arm, rigs_hold_scale(run->host) ? 0 : 1 / run->spread)};
    DVec3 axis = affine_row(&run->turns, column - 3);
    return (PoseStep){turn_in_camera(own, dvec3_scale(axis, 1 / run->count)),
                      dvec3_scale(dvec3_cross(axis, arm), 1 / run->spread)};
}

/* Leaves one column of Σ D in the bundle's steps and in `solved`, for the cameras. `sums` is scratch. */
static Status solve_rule(const Covariances *run, int column, double *sums, BlockVector *solved)
{
    const DeviceBundle *bundle = &run->args.bundle;
    for (int camera = 0; camera < bundle->camera_count; camera++) {
        PoseStep rule = gauge_rule(run, column, camera);
        for (int row = 0; row < bundle->columns; row++)
            sums[camera * bundle->columns + row] = row < COLUMN_LENS ? pose_step_at(rule, row) : 0;
    }
    TRY(compute_upload(run->compute, bundle->sums, sums,
                       (size_t)bundle->camera_count * bundle->columns * sizeof *sums));
    schur_sum_shared(run->compute, bundle);
    LAUNCH(run->compute, covariance_set_gauge, (int64_t)bundle->block_count * bundle->columns, &run->args);
    direct_solve_again(run->compute, run->direct);
    return compute_download(run->compute, solved, bundle->steps, bundle->camera_count * sizeof *solved);
}

static Status change_gauge(Covariances *run)
{
    Compute *compute = run->compute;
    CovarianceArgs *args = &run->args;
    const DeviceBundle *bundle = &args->bundle;
    int count = bundle->camera_count;
    double *sums;
    BlockVector *solved;
    uint32_t *never;
    TRY(ARENA_NEW(&compute->arena, (size_t)count * bundle->columns, &sums));
    TRY(ARENA_NEW(&compute->arena, count, &solved));
    TRY(compute_upload_new(compute, "no skipping", &(uint32_t){0}, sizeof *never, &never));
    for (int column = 0; column < MOTIONS; column++) {
        TRY(solve_rule(run, column, sums, solved));
        double unit[MOTIONS] = {0}, halves[MOTIONS] = {0};
        unit[column] = 1;
        for (int i = 0; i < count * MOTIONS; i++)
            halves[i % MOTIONS] +=
                pose_step_dot(gauge_rule(run, i % MOTIONS, i / MOTIONS), pose_step_of(solved[i / MOTIONS].at)) / 2;
        args->motion = motion_of(run, unit);
        args->correction = motion_of(run, halves);
        for (int camera = 0; camera < count; camera++) {
            PoseStep g = motion_of_camera(&args->motion, &run->host->cameras[camera]);
            PoseStep taken = motion_of_camera(&args->correction, &run->host->cameras[camera]);
            for (int i = 0; i < COLUMN_LENS; i++)
                for (int j = 0; j < COLUMN_LENS; j++) {
                    double term = args->variance * pose_step_at(g, i) * (solved[camera].at[j] - pose_step_at(taken, j));
                    run->poses[camera].at[i][j] -= term;
                    run->poses[camera].at[j][i] -= term;
                }
        }
        if (args->points) {
            SchurArgs pass = {*bundle, .direction = bundle->steps, .skip = never};
            LAUNCH_PASS(compute, bundle_product_points, bundle->point_count, &pass);
            LAUNCH(compute, covariance_move_points, bundle->point_count, args);
        }
    }
    return STATUS_OK;
}

static Status factor(const Covariances *run, Deadline *deadline)
{
    const DeviceBundle *bundle = &run->args.bundle;
    BlockVector *steps;
    TRY(ARENA_NEW(&run->compute->arena, bundle->block_count, &steps));
    for (int tries = 0; LEAST_DAMPING * pow(100, tries) < MOST_DAMPING; tries++) {
        schur_reduce(run->compute, bundle, LEAST_DAMPING * pow(100, tries));
        TRY(direct_solve(run->direct, deadline));
        TRY(compute_download(run->compute, steps, bundle->steps, bundle->block_count * sizeof *steps));
        double sum = 0;
        for (int i = 0; i < bundle->block_count * bundle->columns; i++)
            sum += steps[i / bundle->columns].at[i % bundle->columns];
        if (isfinite(sum))
            return STATUS_OK;
    }
    return FAIL(STATUS_FAILED_PRECONDITION, "the observations do not determine the cameras, so they have no "
                                            "covariance; hold more of the bundle with `refine`");
}

static Status invert(Covariances *run, const CovarianceOptions *options, Deadline *deadline)
{
    Compute *compute = run->compute;
    CovarianceArgs *args = &run->args;
    DeviceBundle *bundle = &args->bundle;
    Problem problem = *options->problem;
    size_t mask_bytes = bundle->block_count * sizeof *problem.free_columns;
    TRY(arena_alloc(&compute->arena, mask_bytes, &problem.free_columns));
    memcpy(problem.free_columns, options->problem->free_columns, mask_bytes);
    if (options->gauge_is_free)
        hold_gauge(run, problem.free_columns);
    uint32_t any_free = 0;
    for (int block = 0; block < bundle->block_count; block++)
        any_free |= problem.free_columns[block];
    if (!any_free)
        return STATUS_OK;
    TRY(compute_upload_new(compute, "free columns", problem.free_columns, mask_bytes, &bundle->free_columns));
    TRY(direct_open(compute, bundle, &problem, options->spare_bytes, DIRECT_TO_INVERT, &run->direct));
    TRY(factor(run, deadline));
    compute_stage(compute, "covariances");
    TRY(direct_invert(run->direct, deadline, &args->inverse));
    TRY(compute_alloc(compute, "pose covariances", bundle->camera_count * sizeof(PoseCovariance), &args->poses));
    LAUNCH(compute, covariance_of_poses, (int64_t)bundle->camera_count * COLUMN_LENS * COLUMN_LENS, args);
    return compute_download(compute, run->poses, args->poses, bundle->camera_count * sizeof(PoseCovariance));
}

Status covariance_run(Compute *compute, const DeviceBundle *given, const CovarianceOptions *options, double *points,
                      PoseCovariance *poses)
{
    double noise = given->priors || given->control ? fmax(options->noise, LEAST_NOISE_WITH_PRIORS) : options->noise;
    Covariances run = {
        compute, options->cameras, {*given, .variance = noise * noise, .points = points}, .poses = poses};
    DeviceBundle *bundle = &run.args.bundle;
    Deadline deadline = {compute, 1, INFINITY};
    int64_t mark = compute_mark(compute);
    bundle->prior_scale = run.args.variance;
    memset(poses, 0, bundle->camera_count * sizeof *poses);
    measure_cameras(&run);
    compute_stage(compute, "covariances");
    TRY(solver_allocate(compute, bundle));
    LAUNCH_PASS(compute, bundle_factor_points, bundle->point_count, &(SchurArgs){*bundle});
    TRY(invert(&run, options, &deadline));
    for (int64_t first = 0; points && first < bundle->point_count; first += LAUNCHED_POINTS) {
        run.args.first_point = first;
        LAUNCH(compute, covariance_of_points, min_i64(bundle->point_count - first, LAUNCHED_POINTS), &run.args);
        TRY(deadline_check(&deadline));
    }
    if (options->gauge_is_free && run.direct)
        TRY(change_gauge(&run));
    for (int camera = 0; camera < bundle->camera_count; camera++) {
        bool is_free = options->problem->free_columns[pose_block(run.host->mounts, camera)] & 1;
        for (int entry = 0; is_free && !run.host->seen[camera] && entry < COLUMN_LENS * COLUMN_LENS; entry++)
            poses[camera].at[entry / COLUMN_LENS][entry % COLUMN_LENS] = NAN;
    }
    compute_free_since(compute, mark);
    return STATUS_OK;
}

#endif
