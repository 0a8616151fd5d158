#include "kernels/bundle/solver.h"

#include "kernels/bundle/iterative.h"
#include "kernels/bundle/node_sums.h"
#include "kernels/bundle/passes.h"
#include "kernels/bundle/tracks_kernels.h"

/* Damping is a multiple of the diagonal. Below the least, rounding would decide how the free frame moves. */
#define FIRST_DAMPING 1e-4
#define LEAST_DAMPING 1e-12
#define MOST_DAMPING 1e16

/* An error this small, in pixels, is rounding. */
#define NEGLIGIBLE_ERROR 1e-7

enum { NODE_VECTORS = 4 };

typedef struct {
    Scene scene;
    const SolverOptions *options;
    Pace pace;
    bool moves_cameras, is_direct;
    Direct direct;
    Iterative iterative;
    double damping, growth;
    bool has_overshot; /* until then the damping falls faster */
} Solver;

static int64_t totals_count(const Scene *scene)
{
    return 1 + point_group_count(scene) + node_group_count(scene);
}

size_t solver_bytes(const Scene *scene)
{
    size_t sums = ((size_t)scene->camera_count * scene->splits + scene->node_count) * block_sum_count(scene->columns);
    return scene->camera_count * sizeof(View) + scene->point_count * sizeof(PointFactor) + sums * sizeof(double) +
           (size_t)NODE_VECTORS * scene->node_count * sizeof(NodeVector) + totals_count(scene) * sizeof(Totals);
}

size_t solver_pixel_copy_bytes(int64_t observation_count)
{
    return observation_count * sizeof(StoredPixel);
}

static Status allocate(Compute *compute, Scene *scene)
{
    size_t sums = block_sum_count(scene->columns), nodes = scene->node_count;
    TRY(DEVICE_NEW(compute, "trial views", scene->camera_count, &scene->trial_views));
    TRY(DEVICE_NEW(compute, "point factors", scene->point_count, &scene->factors));
    TRY(DEVICE_NEW(compute, "partial sums", sums * scene->camera_count * scene->splits, &scene->partial_sums));
    TRY(DEVICE_NEW(compute, "camera sums", sums * nodes, &scene->sums));
    TRY(DEVICE_NEW(compute, "camera vectors", NODE_VECTORS * nodes, &scene->gradients));
    scene->scales = scene->gradients + nodes;
    scene->stiffness = scene->scales + nodes;
    scene->steps = scene->stiffness + nodes;
    compute_fill(compute, scene->gradients, 0, NODE_VECTORS * nodes * sizeof(NodeVector));
    compute_fill(compute, scene->factors, 0, scene->point_count * sizeof(PointFactor));
    return DEVICE_NEW(compute, "totals", totals_count(scene), &scene->totals);
}

static Status open_iterative(Solver *solver)
{
    Compute *compute = solver->pace.compute;
    Tracks *tracks = &solver->scene.tracks;
    if (iterative_bytes(&solver->scene) + solver_pixel_copy_bytes(tracks->count) <= solver->options->spare_bytes) {
        TRY(DEVICE_NEW(compute, "pixels by camera", tracks->count, &tracks->camera_pixels));
        LAUNCH(compute, bundle_copy_pixels, tracks->count, tracks);
    }
    return iterative_open(compute, &solver->scene, &solver->iterative);
}

static Status choose_solver(Solver *solver)
{
    const SolverOptions *options = solver->options;
    for (int node = 0; node < solver->scene.node_count; node++)
        solver->moves_cameras |= options->free_columns[node] != 0;
    if (!solver->moves_cameras)
        return STATUS_OK;
    compute_stage(solver->pace.compute, "choose solver");
    DirectTerms terms = {options->free_columns, options->spare_bytes, options->kind == SOLVER_DIRECT};
    if (options->kind != SOLVER_ITERATIVE)
        TRY(direct_open(solver->pace.compute, &solver->scene, terms, &solver->direct, &solver->is_direct));
    return solver->is_direct ? STATUS_OK : open_iterative(solver);
}

/* The totals after the scene's steps. At the start these are zero, and so are the points' factors: nothing moves. */
static Status measure_trial(Solver *solver, Totals *totals)
{
    Compute *compute = solver->pace.compute;
    const Scene *scene = &solver->scene;
    PassArgs pass = {.scene = *scene, .damping = solver->damping};
    compute_stage(compute, "try the step");
    LAUNCH(compute, bundle_move_cameras, node_group_count(scene), scene);
    LAUNCH_PASS(compute, bundle_move_points, point_group_count(scene), &pass);
    LAUNCH(compute, bundle_add_totals, 1, scene);
    return compute_download(compute, totals, scene->totals, sizeof *totals);
}

static Status find_step(Solver *solver)
{
    Compute *compute = solver->pace.compute;
    const Scene *scene = &solver->scene;
    PassArgs pass = {.scene = *scene, .damping = solver->damping};
    compute_stage(compute, "eliminate points");
    LAUNCH_PASS(compute, bundle_eliminate, scene->point_count, &pass);
    if (!solver->moves_cameras)
        return STATUS_OK;
    TRY(pace_check(&solver->pace));
    compute_stage(compute, "camera blocks");
    LAUNCH_PASS(compute, bundle_reduce, (int64_t)scene->camera_count * scene->splits, &pass);
    sum_over_nodes(compute, scene, block_sum_count(scene->columns));
    LAUNCH(compute, bundle_damp, (int64_t)scene->node_count * scene->columns, &(DampArgs){*scene, solver->damping});
    TRY(pace_check(&solver->pace));
    return solver->is_direct ? direct_solve(&solver->direct, &solver->pace)
                             : iterative_solve(&solver->iterative, &solver->pace);
}

/* Takes the trial if it lowers the cost, and sets the damping as Nielsen 1999 does. Returns whether the cost has
 * converged. */
static bool judge_trial(Solver *solver, Totals trial, Totals *best)
{
    const Scene *scene = &solver->scene;
    double fall = best->cost - trial.cost;
    double small =
        solver->options->tolerance * best->cost + (double)scene->tracks.count * NEGLIGIBLE_ERROR * NEGLIGIBLE_ERROR;
    if (!(fall > 0)) {
        solver->damping *= solver->growth;
        solver->growth *= 2;
        solver->has_overshot = true;
        return fabs(trial.predicted) <= small || solver->damping > MOST_DAMPING;
    }
    LAUNCH(solver->pace.compute, bundle_accept, scene->point_count + scene->camera_count, scene);
    *best = trial;
    double shrink = fmax(solver->has_overshot ? 1. / 3 : 0.1, 1 - pow(2 * fall / trial.predicted - 1, 3));
    solver->damping = fmax(LEAST_DAMPING, solver->damping * fmin(shrink, 2));
    solver->growth = 2;
    return fall <= small;
}

static Status iterate(Solver *solver, SolverReport *report)
{
    const SolverOptions *options = solver->options;
    while (report->iterations < options->max_iterations) {
        solver->pace.fraction = (double)report->iterations / (double)options->max_iterations;
        TRY(pace_check(&solver->pace));
        if (!solver->pace.late)
            TRY(find_step(solver));
        if (solver->pace.late) {
            report->reason = STOP_TIME_LIMIT;
            return STATUS_OK;
        }
        Totals trial;
        TRY(measure_trial(solver, &trial));
        bool converged = judge_trial(solver, trial, &report->final);
        report->iterations++;
        options->on_iteration(options->context, report->final.cost);
        if (converged) {
            report->reason = STOP_CONVERGED;
            return STATUS_OK;
        }
    }
    return STATUS_OK;
}

Status solver_run(Compute *compute, const Scene *scene, const SolverOptions *options, SolverReport *report)
{
    Solver solver = {*scene, options, {compute, 0, options->deadline_ms}, .damping = FIRST_DAMPING, .growth = 2};
    *report = (SolverReport){.reason = STOP_MAX_ITERATIONS};
    int64_t mark = compute_mark(compute);
    TRY(allocate(compute, &solver.scene));
    TRY(measure_trial(&solver, &report->initial));
    if (!isfinite(report->initial.cost))
        return INVALID("the cost at the start is too large for float64; look for absurd numbers among the cameras, "
                       "points and observations");
    report->final = report->initial;
    if (options->max_iterations > 0)
        TRY(choose_solver(&solver));
    TRY(iterate(&solver, report));
    compute_free_since(compute, mark);
    return STATUS_OK;
}
