/* Levenberg-Marquardt. Each iteration
 *
 *   1. eliminates the points, which leaves the reduced camera system (schur.h);
 *   2. solves that for the cameras' step, by PCG or directly;
 *   3. moves cameras and points to trial positions, and sums the cost there;
 *   4. accepts the trial if the cost fell, and sets the damping by how well the fall was predicted.
 *
 * A few points can spoil a step that is good for the rest, and no step leads a point out of a local minimum. So where a
 * trial disappoints, and before the loop ends, the points that fit worst are triangulated again.
 *
 * The bundle's `cameras` and points' `at` always hold the best state so far, so the loop can stop at any time. The host
 * reads only the Totals of each trial. */
#include "kernels/bundle/schur.h"

KERNEL_DECLARE(bundle_move_cameras, DeviceBundle); /* each POINT_GROUP blocks: trial cameras, and their totals */
KERNEL_DECLARE(bundle_add_totals, DeviceBundle);   /* one group */
KERNEL_DECLARE(bundle_accept, DeviceBundle);       /* each point, then each camera: the trial becomes the state */
KERNEL_DECLARE(bundle_sum_noise, DeviceBundle);    /* each POINT_GROUP points */

PORTABLE int64_t point_group_count(const DeviceBundle *bundle)
{
    return divide_up(bundle->point_count, POINT_GROUP);
}

PORTABLE int64_t block_group_count(const DeviceBundle *bundle)
{
    return divide_up(bundle->block_count, POINT_GROUP);
}

DEVICE bool focal_turns_negative(const Lens *before, const Lens *after, int term)
{
    return before->terms[term] >= 0 && after->terms[term] < 0;
}

/* A camera in a rig follows its frame and its mount. If both are held, it keeps its bits. */
DEVICE void move_mounted(const DeviceBundle *bundle, int64_t block, Camera *moved)
{
    const Camera *camera = &bundle->cameras[block];
    Mount mount = bundle->mounts[block];
    if (mount.frame >= 0 && (bundle->free_columns[mount.frame] || mount.sensor >= 0)) {
        Camera frame = camera_unmounted(camera, &mount);
        frame = camera_moved(&frame, bundle->steps[mount.frame].at, COLUMN_LENS);
        if (mount.sensor >= 0) {
            PoseStep step = pose_step_of(bundle->steps[mount.sensor].at);
            Rotation turn = rotation_from_angle_axis(step.turn);
            mount.rotation = rotation_product(&turn, &mount.rotation);
            mount.offset = dvec3_add(mount.offset, step.shift);
        }
        frame = camera_mounted(&frame, &mount);
        moved->rotation = frame.rotation;
        moved->centre = frame.centre;
    }
    bundle->trial_mounts[block] = mount;
}

/* A camera that fits badly may ask for a wild step, which damping could tame only by slowing all the others too. So one
 * with its own pose and lens goes no further than changes its focal length by this share. */
#define MOST_FOCAL_CHANGE 0.3

DEVICE void shorten_step(const DeviceBundle *bundle, int64_t block)
{
    if (block >= bundle->camera_count || bundle->lens_blocks[block] != block || mount_of(bundle, block))
        return;
    double *step = bundle->steps[block].at, change = fabs(step[(int)COLUMN_LENS + TERM_FOCAL]);
    double most = MOST_FOCAL_CHANGE * fabs(bundle->cameras[block].lens.terms[TERM_FOCAL]);
    for (int column = 0; column < bundle->columns && change > most && most > 0; column++)
        step[column] *= most / change;
}

DEVICE Totals move_block(const DeviceBundle *bundle, int64_t block)
{
    shorten_step(bundle, block);
    const double *step = bundle->steps[block].at;
    Totals totals = {0};
    for (int column = 0; column < bundle->columns; column++) {
        double scale = bundle->scales[block].at[column], scaled = scale > 0 ? step[column] / scale : 0;
        totals.predicted -= step[column] * bundle->gradients[block].at[column] / 2;
        totals.stiffness += scaled * scaled;
    }
    if (block >= bundle->camera_count)
        return totals;
    const Camera *camera = &bundle->cameras[block];
    Camera moved = camera_moved(camera, step, bundle->columns);
    if (bundle->mounts)
        move_mounted(bundle, block, &moved);
    bundle->trial_cameras[block] = moved;
    for (int i = first_prior(bundle, block); i >= 0; i = bundle->priors[i].next)
        totals.cost += prior_cost(
            &bundle->priors[i],
            antenna_position(&moved, bundle->lever_arm, dvec3_add(*bundle->shift, shift_in(bundle, bundle->steps))));
    if (focal_turns_negative(&camera->lens, &moved.lens, TERM_FOCAL) ||
        focal_turns_negative(&camera->lens, &moved.lens, TERM_FOCAL_Y))
        totals.cost = INFINITY;
    return totals;
}

GROUP_KERNEL(bundle_move_cameras, bundle, group, POINT_GROUP, GroupTotals, shared)
{
    FOR_EACH_THREAD (thread) {
        int64_t block = group * POINT_GROUP + thread;
        Totals none = {0};
        shared->of[thread] = block < bundle->block_count ? move_block(bundle, block) : none;
    }
    group_totals_store(shared, &bundle->totals[1 + point_group_count(bundle) + group], POINT_GROUP);
}

GROUP_KERNEL(bundle_add_totals, bundle, group, POINT_GROUP, GroupTotals, shared)
{
    int64_t parts = point_group_count(bundle) + block_group_count(bundle);
    FOR_EACH_THREAD (thread) {
        Totals sum = {0};
        for (int64_t part = thread; part < parts; part += POINT_GROUP)
            totals_add(&sum, bundle->totals[1 + part]);
        shared->of[thread] = sum;
    }
    group_totals_store(shared, bundle->totals, POINT_GROUP);
}

KERNEL(bundle_accept, bundle, index)
{
    int64_t camera = index - bundle->point_count;
    if (camera < 0) {
        bundle->points[index].at = bundle->points[index].work;
        return;
    }
    bundle->cameras[camera] = bundle->trial_cameras[camera];
    if (bundle->mounts)
        bundle->mounts[camera] = bundle->trial_mounts[camera];
    if (camera == 0 && bundle->shift)
        *bundle->shift = dvec3_add(*bundle->shift, shift_in(bundle, bundle->steps));
}

/* The sums of Huber's estimate of the noise, Σ ψ² / mean(ψ')², where ψ is the gradient of the loss. An outlier's part
 * in it is bounded. `cost` gets Σ ψ², `squares` Σ ψ', and `predicted` the count. */
GROUP_KERNEL(bundle_sum_noise, bundle, group, POINT_GROUP, GroupTotals, shared)
{
    FOR_EACH_THREAD (thread) {
        int64_t point = group * POINT_GROUP + thread;
        Totals sums = {0};
        Track track = {0};
        if (point < bundle->point_count && !point_prior(bundle, point))
            track = track_of(bundle, bundle->cameras, point);
        for (int i = 0; i < track.count; i++) {
            Linearization linear;
            linearize(&track.cameras[track.seen_by[i]], bundle->points[point].at, track.pixels[i].pixel, 1,
                      WIDE_COLUMNS, &linear);
            double slope = loss_slope(bundle->loss, linear.square);
            sums.cost += (track.weights ? track.weights[i] : 1) * slope * slope * linear.square;
            sums.squares += slope == 1 ? 1 : bundle->loss.kind == LOSS_HUBER ? slope / 2 : slope * slope;
            sums.predicted++;
        }
        shared->of[thread] = sums;
    }
    group_totals_store(shared, &bundle->totals[1 + group], POINT_GROUP);
}

#ifndef __CUDACC__ /* The rest runs on the host. */

#include "kernels/bundle/direct.h"
#include "kernels/bundle/pcg.h"
#include "kernels/bundle/points.h"
#include "kernels/bundle/solver.h"

/* Damping is a multiple of the diagonal. Below the least, rounding would decide how a free gauge moves. */
#define FIRST_DAMPING 1e-4
#define SLIGHT_DAMPING 1e-9 /* it holds back not even the weak pull of priors on the whole bundle */
#define LEAST_DAMPING 1e-12
#define MOST_DAMPING 1e16

/* An error this small, in pixels, is rounding. */
#define NEGLIGIBLE_ERROR 1e-7

/* A point is triangulated again if its observations cost this many times the mean. */
#define DOUBTFUL_COST 3

enum { BLOCK_VECTORS = 4 }; /* gradients, scales, added_diagonal and steps share one allocation */

typedef struct {
    DeviceBundle bundle;
    const SolverOptions *options;
    Deadline deadline;
    bool moves_cameras;
    Direct *direct; /* if NULL, `pcg` solves */
    Pcg *pcg;
    double damping, growth;
    bool has_overshot; /* until a step is rejected, the damping falls faster */
} Solver;

static int64_t totals_count(const DeviceBundle *bundle)
{
    return 1 + point_group_count(bundle) + block_group_count(bundle);
}

size_t solver_bytes(const DeviceBundle *bundle, const Problem *problem)
{
    bool has_roots = problem->has_weights || problem->loss.kind != LOSS_NONE;
    size_t roots = has_roots ? 2 * (problem->observation_count + problem->marks.count) * sizeof(float) : 0;
    size_t sums =
        ((size_t)bundle->camera_count * bundle->splits + bundle->block_count) * block_sum_count(bundle->columns);
    return roots + bundle->camera_count * (sizeof(Camera) + (problem->mounts ? sizeof(Mount) : 0)) +
           bundle->point_count * sizeof(PointFactor) + sums * sizeof(double) +
           (size_t)BLOCK_VECTORS * bundle->block_count * sizeof(BlockVector) + totals_count(bundle) * sizeof(Totals);
}

Status solver_allocate(Compute *compute, DeviceBundle *bundle)
{
    size_t sums = block_sum_count(bundle->columns), blocks = bundle->block_count;
    TRY(DEVICE_NEW(compute, "trial cameras", bundle->camera_count, &bundle->trial_cameras));
    if (bundle->mounts)
        TRY(DEVICE_NEW(compute, "trial mounts", bundle->camera_count, &bundle->trial_mounts));
    if (bundle->tracks.weights || bundle->loss.kind != LOSS_NONE) {
        TRY(DEVICE_NEW(compute, "roots by point", bundle->tracks.count, &bundle->roots));
        TRY(DEVICE_NEW(compute, "roots by camera", bundle->tracks.count, &bundle->roots_by_camera));
    }
    TRY(DEVICE_NEW(compute, "point factors", bundle->point_count, &bundle->factors));
    TRY(DEVICE_NEW(compute, "partial sums", sums * bundle->camera_count * bundle->splits, &bundle->partial_sums));
    TRY(DEVICE_NEW(compute, "camera sums", sums * blocks, &bundle->sums));
    TRY(DEVICE_NEW(compute, "camera vectors", BLOCK_VECTORS * blocks, &bundle->gradients));
    bundle->scales = bundle->gradients + blocks;
    bundle->added_diagonal = bundle->scales + blocks;
    bundle->steps = bundle->added_diagonal + blocks;
    compute_fill(compute, bundle->gradients, 0, BLOCK_VECTORS * blocks * sizeof(BlockVector));
    compute_fill(compute, bundle->factors, 0, bundle->point_count * sizeof(PointFactor));
    return DEVICE_NEW(compute, "totals", totals_count(bundle), &bundle->totals);
}

static Status choose_solver(Solver *solver)
{
    const SolverOptions *options = solver->options;
    for (int block = 0; block < solver->bundle.block_count; block++)
        solver->moves_cameras |= options->problem->free_columns[block] != 0;
    if (!solver->moves_cameras)
        return STATUS_OK;
    compute_stage(solver->deadline.compute, "choose solver");
    if (options->kind != SOLVER_ITERATIVE)
        TRY(direct_open(solver->deadline.compute, &solver->bundle, options->problem, options->spare_bytes,
                        options->kind == SOLVER_DIRECT ? DIRECT_REQUIRED : DIRECT_IF_FASTER, &solver->direct));
    return solver->direct ? STATUS_OK : pcg_open(solver->deadline.compute, &solver->bundle, &solver->pcg);
}

/* The totals after the bundle's steps. At the start these are zero, and so are the points' factors: nothing moves. */
static Status evaluate_trial(Solver *solver, Totals *totals)
{
    Compute *compute = solver->deadline.compute;
    const DeviceBundle *bundle = &solver->bundle;
    SchurArgs pass = {.bundle = *bundle, .damping = solver->damping};
    compute_stage(compute, "try the step");
    LAUNCH(compute, bundle_move_cameras, block_group_count(bundle), bundle);
    LAUNCH_PASS(compute, bundle_move_points, point_group_count(bundle), &pass);
    LAUNCH(compute, bundle_add_totals, 1, bundle);
    return compute_download(compute, totals, bundle->totals, sizeof *totals);
}

static Status find_step(Solver *solver)
{
    Compute *compute = solver->deadline.compute;
    const DeviceBundle *bundle = &solver->bundle;
    SchurArgs pass = {.bundle = *bundle, .damping = solver->damping};
    compute_stage(compute, "eliminate points");
    LAUNCH_PASS(compute, bundle_factor_points, bundle->point_count, &pass);
    if (!solver->moves_cameras)
        return STATUS_OK;
    TRY(deadline_check(&solver->deadline));
    compute_stage(compute, "camera blocks");
    schur_reduce(compute, bundle, solver->damping);
    TRY(deadline_check(&solver->deadline));
    return solver->direct ? direct_solve(solver->direct, &solver->deadline) : pcg_solve(solver->pcg, &solver->deadline);
}

/* The fall in cost that counts as none. */
static double small_fall(const Solver *solver, double cost)
{
    return solver->options->tolerance * cost +
           (double)solver->bundle.tracks.count * NEGLIGIBLE_ERROR * NEGLIGIBLE_ERROR;
}

static Status retriangulate(Solver *solver, double doubtful_cost, bool only_spoiled, Totals *trial)
{
    Compute *compute = solver->deadline.compute;
    const DeviceBundle *bundle = &solver->bundle;
    double predicted = trial->predicted;
    compute_stage(compute, "triangulate");
    LAUNCH(compute, bundle_retriangulate, point_group_count(bundle),
           &(RetriangulateArgs){*bundle, doubtful_cost, only_spoiled});
    LAUNCH(compute, bundle_add_totals, 1, bundle);
    TRY(compute_download(compute, trial, bundle->totals, sizeof *trial));
    trial->predicted = predicted;
    return STATUS_OK;
}

static Status mend_trial(Solver *solver, double cost, Totals *trial)
{
    double fall = cost - trial->cost, small = small_fall(solver, cost);
    bool would_end = fall > 0 ? fall <= small : fabs(trial->predicted) <= small;
    if (solver->bundle.tie_points_fixed || trial->predicted == 0 || (!would_end && fall > trial->predicted / 2))
        return STATUS_OK;
    double doubtful_cost = DOUBTFUL_COST * cost / (double)solver->bundle.tracks.count;
    return retriangulate(solver, would_end ? doubtful_cost : fmin(doubtful_cost, fabs(trial->predicted) / 20),
                         !would_end, trial);
}

static void accept(const Solver *solver, Totals trial, Totals *best)
{
    const DeviceBundle *bundle = &solver->bundle;
    LAUNCH(solver->deadline.compute, bundle_accept, bundle->point_count + bundle->camera_count, bundle);
    *best = trial;
}

/* Takes the trial if it lowers the cost, and sets the damping as Nielsen 1999 does. Returns whether the cost has
 * converged. */
static bool accept_or_reject(Solver *solver, Totals trial, Totals *best)
{
    const DeviceBundle *bundle = &solver->bundle;
    double fall = best->cost - trial.cost;
    double small = small_fall(solver, best->cost);
    if (!(fall > 0)) {
        /* Less than `halving` would only give the same step again. */
        double halving = trial.stiffness > 0 ? fmin(2 * trial.predicted / trial.stiffness, 1) : 0;
        solver->damping = fmax(solver->damping * solver->growth, halving);
        solver->growth *= 2;
        solver->has_overshot = true;
        return fabs(trial.predicted) <= small || solver->damping > MOST_DAMPING;
    }
    accept(solver, trial, best);
    double shrink = fmax(solver->has_overshot ? 1. / 3 : 0.1, 1 - pow(2 * fall / trial.predicted - 1, 3));
    solver->damping = fmax(LEAST_DAMPING, solver->damping * fmin(shrink, 2));
    solver->growth = 2;
    if (fall > small || !(bundle->priors || bundle->control) || solver->has_overshot ||
        solver->damping <= SLIGHT_DAMPING)
        return fall <= small;
    solver->damping = SLIGHT_DAMPING;
    return false;
}

static Status iterate(Solver *solver, SolverReport *report)
{
    const SolverOptions *options = solver->options;
    while (report->iterations < options->max_iterations) {
        solver->deadline.progress = (double)report->iterations / (double)options->max_iterations;
        TRY(deadline_check(&solver->deadline));
        if (!solver->deadline.passed)
            TRY(find_step(solver));
        if (solver->deadline.passed) {
            report->reason = STOP_TIME_LIMIT;
            return STATUS_OK;
        }
        Totals trial;
        TRY(evaluate_trial(solver, &trial));
        TRY(mend_trial(solver, report->final.cost, &trial));
        bool converged = accept_or_reject(solver, trial, &report->final);
        report->iterations++;
        options->on_iteration(options->context, report->final.cost);
        if (converged) {
            report->reason = STOP_CONVERGED;
            return STATUS_OK;
        }
    }
    return STATUS_OK;
}

static Status measure_noise(const Solver *solver, SolverReport *report)
{
    Compute *compute = solver->deadline.compute;
    const DeviceBundle *bundle = &solver->bundle;
    report->noise_squares = report->final.squares;
    if (!bundle->tracks.weights && bundle->loss.kind == LOSS_NONE)
        return STATUS_OK;
    Totals sums;
    compute_fill(compute, bundle->totals, 0, totals_count(bundle) * sizeof(Totals));
    LAUNCH(compute, bundle_sum_noise, point_group_count(bundle), bundle);
    LAUNCH(compute, bundle_add_totals, 1, bundle);
    TRY(compute_download(compute, &sums, bundle->totals, sizeof sums));
    report->noise_squares = sums.cost * pow(sums.predicted / sums.squares, 2);
    return STATUS_OK;
}

Status solver_run(Compute *compute, const DeviceBundle *bundle, const SolverOptions *options, SolverReport *report)
{
    Solver solver = {*bundle,
                     options,
                     {compute, 0, options->deadline_ms},
                     .damping = options->starts_near ? SLIGHT_DAMPING : FIRST_DAMPING,
                     .growth = 2};
    *report = (SolverReport){.reason = STOP_MAX_ITERATIONS};
    int64_t mark = compute_mark(compute);
    TRY(solver_allocate(compute, &solver.bundle));
    TRY(evaluate_trial(&solver, &report->initial));
    if (!isfinite(report->initial.cost))
        return INVALID("the cost at the start is too large for float64; look for absurd numbers among the cameras, "
                       "points and observations");
    report->final = report->initial;
    if (options->max_iterations > 0)
        TRY(choose_solver(&solver));
    if (options->max_iterations > 0 && options->has_misplaced_points) {
        Totals placed = report->initial;
        TRY(retriangulate(&solver, INFINITY, false, &placed));
        accept(&solver, placed, &report->final);
    }
    TRY(iterate(&solver, report));
    TRY(measure_noise(&solver, report));
    compute_free_since(compute, mark);
    return STATUS_OK;
}

#endif
