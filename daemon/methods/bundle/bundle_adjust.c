/* Bundle adjustment. The plan reads the request into a Problem and works out the memory of each stage. The run sorts
 * the observations, calls the solver, and puts the bundle together again. */
#include "daemon/engine/cache.h"
#include "daemon/engine/job.h"
#include "daemon/engine/sink.h"
#include "daemon/methods/bundle/ground.h"
#include "daemon/methods/bundle/labels.h"
#include "kernels/bundle/direct.h"
#include "kernels/bundle/gauge.h"
#include "kernels/bundle/pcg.h"
#include "kernels/bundle/solver.h"
#include "protocol/formats/bundle/conventions.h"
#include "protocol/json_tree.h"

#include <assert.h>

static_assert((int)BUNDLE_LOSS_NONE == LOSS_NONE && (int)BUNDLE_LOSS_HUBER == LOSS_HUBER &&
                  (int)BUNDLE_LOSS_CAUCHY == LOSS_CAUCHY,
              "a request's loss is cast to a LossKind");
static_assert((int)BUNDLE_SOLVER_AUTO == SOLVER_AUTO && (int)BUNDLE_SOLVER_DIRECT == SOLVER_DIRECT &&
                  (int)BUNDLE_SOLVER_ITERATIVE == SOLVER_ITERATIVE,
              "a request's solver is cast to a SolverKind");

/* What the plan leaves for the run. */
typedef struct {
    Problem problem;
    Cameras cameras;
    Ground ground;
    Dtype dtype; /* of the coordinates that come back */
    bool wants_residuals, wants_errors;
    size_t solving_bytes; /* held during the iterations, besides the linear solver's own */
    double planning_ms;
} Adjustment;

/* How the cameras are connected is known only once the observations are sorted. So `auto` sets aside what the direct
 * solver needs for tracks and bands of usual lengths, and goes without it if they turn out longer. */
enum { USUAL_PAIRS = 16, USUAL_MATRIX_BYTES = 256 }; /* for each observation */
#define SMALL_MATRIX_BYTES ((size_t)64 << 20)
#define MOST_SET_ASIDE ((size_t)4 << 30)

/* `direct` insists on room for a dense matrix up to this size. Beyond it, it takes what the budget has. */
#define MOST_REQUIRED_MATRIX_BYTES ((size_t)1 << 30)

static Status count_pairs(const Object *bundle, const Problem *problem, int64_t *pairs)
{
    const int32_t *points = array_data(object_find(bundle, "point_index"));
    uint32_t *lengths;
    TRY(host_alloc_zeroed((problem->point_count + problem->control_count) * sizeof *lengths, &lengths));
    *pairs = 0;
    for (int64_t i = 0; i < problem->observation_count && !problem->points_fixed; i++)
        *pairs += lengths[points[i]]++;
    for (int64_t i = 0; i < problem->marks.count; i++)
        *pairs += lengths[problem->point_count + problem->marks.points[i]]++;
    host_free(lengths);
    return STATUS_OK;
}

typedef struct {
    size_t least, most;
} ByteRange;

static Status plan_direct(const BundleAdjustRequest *request, const Problem *problem, const DeviceBundle *device,
                          ByteRange *bytes)
{
    int64_t pairs;
    TRY(count_pairs(request->bundle, problem, &pairs));
    if (problem->camera_count > DIRECT_MOST_CAMERAS || pairs > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "\"direct\" takes at most %d cameras, and %d pairs of observations of one point; use \"iterative\"",
                    DIRECT_MOST_CAMERAS, INT32_MAX);
    size_t lists = direct_pair_bytes(device, pairs), dense = direct_dense_bytes(device, problem->free_columns);
    *bytes = (ByteRange){lists + min_size(dense, MOST_REQUIRED_MATRIX_BYTES), lists + dense};
    return STATUS_OK;
}

static Status plan_linear_solver(const BundleAdjustRequest *request, const Problem *problem, const DeviceBundle *device,
                                 ByteRange *bytes)
{
    int64_t count = problem->observation_count + problem->marks.count;
    if (request->max_iterations == 0)
        return STATUS_OK;
    if (request->solver == SOLVER_DIRECT)
        return plan_direct(request, problem, device, bytes);
    *bytes = (ByteRange){pcg_bytes(device), pcg_bytes(device)};
    if (request->solver == SOLVER_AUTO && problem->camera_count <= DIRECT_MOST_CAMERAS) {
        size_t matrix = min_size(direct_dense_bytes(device, problem->free_columns),
                                 max_size(SMALL_MATRIX_BYTES, count * USUAL_MATRIX_BYTES));
        size_t lists = direct_pair_bytes(device, count * min_i(USUAL_PAIRS, (problem->camera_count + 1) / 2));
        bytes->most = max_size(bytes->most, min_size(matrix + lists, MOST_SET_ASIDE));
    }
    return STATUS_OK;
}

static size_t member_bytes(const Object *bundle, const char *name)
{
    return array_bytes(object_find(bundle, name));
}

static Status plan_memory(Job *job, const BundleAdjustRequest *request, Adjustment *adjustment)
{
    const Problem *problem = &adjustment->problem;
    const Object *bundle = request->bundle;
    DeviceBundle device = problem_device_bundle(job->tuning, problem);
    ByteRange linear = {0};
    TRY_FIELD("solver", plan_linear_solver(request, problem, &device, &linear));

    size_t count = problem->observation_count, real = dtype_size(adjustment->dtype);
    size_t observations = member_bytes(bundle, "observations") + 2 * count * sizeof(int32_t);
    size_t residuals = adjustment->wants_residuals ? 2 * count * real : 0;
    size_t errors = adjustment->wants_errors ? problem->point_count * sizeof(double) : 0;
    size_t exported = 3 * problem->point_count * real + errors + problem->control_count * sizeof(DVec3);
    size_t always = problem_bytes(problem) + (adjustment->wants_residuals ? count : 0);
    TrackBytes tracks = tracks_bytes(&device, problem->observation_count + problem->marks.count);

    size_t sorting = member_bytes(bundle, "points") + max_size(observations + tracks.by_point, tracks.by_camera);
    size_t delivering = exported + sink_overhead_bytes(problem->point_count) +
                        max_size(tracks.kept, residuals ? observations + residuals : 0);
    size_t otherwise = always + max_size(sorting, delivering);
    adjustment->solving_bytes = always + tracks.kept + solver_bytes(&device);
    job->plan = (Plan){
        .min_bytes = max_size(otherwise, adjustment->solving_bytes + linear.least),
        .full_bytes = max_size(otherwise, adjustment->solving_bytes + linear.most),
        .result_bytes = object_bytes(bundle) + exported + residuals,
        .gpu_ms = (1 + (double)min_i64(request->max_iterations, 100)) * (0.3 + 3e-6 * (double)count),
    };
    return STATUS_OK;
}

static Dtype result_dtype(const BundleAdjustRequest *request, const Cameras *cameras)
{
    const Array *inputs[] = {object_find(request->bundle, "points"), object_find(request->bundle, "observations"),
                             cameras->poses, cameras->lenses};
    bool all_single = !request->control.group.given && !request->camera_priors.group.given;
    for (int i = 0; i < COUNT_OF(inputs); i++)
        all_single &= inputs[i]->dtype == DTYPE_F32;
    return all_single ? DTYPE_F32 : DTYPE_F64;
}

static Status bundle_adjust_plan(Job *job, const BundleAdjustRequest *request)
{
    double began = clock_ms();
    const Object *bundle = request->bundle;
    Adjustment *adjustment;
    TRY(ARENA_ZEROED(&job->arena, 1, &adjustment));
    job->prepared = adjustment;
    Problem *problem = &adjustment->problem;
    problem->point_count = object_site_count(bundle);
    problem->observation_count = object_find(bundle, "observations")->shape[0];
    if (problem->observation_count == 0)
        return INVALID_FIELD("bundle.observations", "is empty: there are no observations to adjust the bundle to");
    problem->loss = (Loss){(LossKind)request->loss, request->loss_scale};
    problem->points_fixed = !(request->refine & REFINE_POINTS);
    TRY_FIELD("fixed_points", flags_from_indices(&job->arena, &request->fixed_points, problem->point_count, "points",
                                                 &problem->fixed_points));
    TRY(cameras_read(&job->arena, request, &adjustment->cameras, problem));
    TRY(ground_read(&job->arena, request, &adjustment->cameras, job->request.warnings, &adjustment->ground, problem));

    adjustment->dtype = result_dtype(request, &adjustment->cameras);
    adjustment->wants_residuals = job_wants(job, BUNDLE_OUTPUT_RESIDUALS) || object_find(bundle, "residuals");
    adjustment->wants_errors = job_wants_whole_object(job) || object_find(bundle, POINT_ERROR);
    TRY(plan_memory(job, request, adjustment));
    adjustment->planning_ms = clock_ms() - began;
    return STATUS_OK;
}

typedef struct {
    Job *job;
    const BundleAdjustRequest *request;
    const Adjustment *adjustment;
    double began_ms;
    TrackArgs tracks;
    TrackCounts counts;
    json_t *history;
} Run;

static Status hold_positions(Job *job, const Array *array, Positions *positions)
{
    *positions = (Positions){NULL, array->dtype == DTYPE_F64, (int)array->shape[1]};
    return cache_array(job, array, &positions->data);
}

static Status hold_observations(Job *job, const Object *bundle, Observations *observations)
{
    const Array *pixels = object_find(bundle, "observations");
    observations->count = pixels->shape[0];
    TRY(hold_positions(job, pixels, &observations->pixels));
    TRY(cache_array(job, object_find(bundle, "camera_index"), &observations->cameras));
    return cache_array(job, object_find(bundle, "point_index"), &observations->points);
}

/* Each input is let go as soon as its sorted copy exists. */
static Status sort_observations(Run *run)
{
    Job *job = run->job;
    const Adjustment *adjustment = run->adjustment;
    TrackSource *source = &run->tracks.source;
    compute_stage(job->compute, "sort");
    run->tracks.bundle = problem_device_bundle(job->tuning, &adjustment->problem);
    *source = (TrackSource){.moved = adjustment->ground.moved, .move = adjustment->ground.move};
    TRY(problem_upload(job->compute, &adjustment->problem, &run->tracks.bundle, source));
    TRY(hold_observations(job, run->request->bundle, &source->ties));
    TRY(hold_positions(job, object_find(run->request->bundle, "points"), &source->points));
    if (adjustment->wants_residuals)
        TRY(DEVICE_NEW(job->compute, "left out", source->ties.count, &source->left_out));
    TRY(tracks_sort_by_point(job->compute, &run->tracks));
    TRY(cache_let_go(job, source->ties.pixels.data));
    TRY(cache_let_go(job, source->ties.cameras));
    TRY(cache_let_go(job, source->ties.points));
    TRY(tracks_sort_by_camera(job->compute, &run->tracks, &run->counts));
    return cache_let_go(job, source->points.data);
}

static void warn_of_counts(const Run *run)
{
    const TrackCounts *counts = &run->counts;
    if (counts->unseen_cameras)
        JOB_WARN(run->job, "%u of the cameras had no observations, and could not be refined.", counts->unseen_cameras);
    if (counts->unseen_points)
        JOB_WARN(run->job, "%u of the points had no observations, and could not be refined.", counts->unseen_points);
    if (counts->left_out)
        JOB_WARN(run->job, "%u of the observations started at or behind their camera's plane, and were left out.",
                 counts->left_out);
    if (counts->marks_behind)
        JOB_WARN(run->job, "%u of the marks have their control point behind the camera; check their images.",
                 counts->marks_behind);
}

static void record_iteration(void *context, double cost)
{
    const Run *run = context;
    json_array_append_new(run->history, json_pack("{sfsf}", "cost", cost, "ms", clock_ms() - run->began_ms));
}

static void summarize(const Run *run, const SolverReport *report)
{
    static const char *const reasons[] = {
        [STOP_CONVERGED] = "converged", [STOP_MAX_ITERATIONS] = "max_iterations", [STOP_TIME_LIMIT] = "time_limit"};
    double counted = (double)(run->adjustment->problem.observation_count - run->counts.left_out);
    json_object_update_new(run->job->summary,
                           json_pack("{sf sf so so sI ss sI sO}", "initial_cost", report->initial.cost, "final_cost",
                                     report->final.cost, "initial_rms",
                                     json_number_or_null(sqrt(report->initial.squares / counted)), "final_rms",
                                     json_number_or_null(sqrt(report->final.squares / counted)), "iterations",
                                     (json_int_t)report->iterations, "stop_reason", reasons[report->reason],
                                     "behind_camera", (json_int_t)run->counts.behind, "history", run->history));
}

static Status solve(Run *run)
{
    Job *job = run->job;
    const BundleAdjustRequest *request = run->request;
    run->history = json_array();
    TRY(json_defer(&job->compute->arena, run->history));
    SolverOptions options = {
        .kind = (SolverKind)request->solver,
        .free_columns = run->adjustment->problem.free_columns,
        .spare_bytes = job->granted_bytes - run->adjustment->solving_bytes,
        .max_iterations = request->max_iterations,
        .tolerance = request->tolerance,
        .deadline_ms = isnan(request->time_limit) ? INFINITY : run->began_ms + 1e3 * request->time_limit,
        .on_iteration = record_iteration,
        .context = run,
    };
    SolverReport report;
    TRY(solver_run(job->compute, &run->tracks.bundle, &options, &report));
    summarize(run, &report);
    if (!run->adjustment->ground.gauge_is_free || report.final.cost == report.initial.cost)
        return STATUS_OK;
    compute_stage(job->compute, "restore the frame");
    return gauge_restore(job->compute, &run->tracks.bundle, run->adjustment->cameras.given_cameras,
                         object_find(request->bundle, "points"));
}

static Status deliver_residuals(const Run *run, const ExportArgs *exported, Object *result)
{
    Job *job = run->job;
    ResidualArgs args = {.left_out = run->tracks.source.left_out,
                         .cameras = run->tracks.bundle.cameras,
                         .points = {exported->points, exported->is_double, 3}};
    TRY(hold_observations(job, run->request->bundle, &args.observations));
    Array layout = ARRAY_OF(run->adjustment->dtype, args.observations.count, 2);
    TRY(compute_alloc(job->compute, "residuals", array_bytes(&layout), &args.residuals));
    LAUNCH(job->compute, bundle_residuals, args.observations.count, &args);
    return deliver_array(job, result, "residuals", layout, args.residuals);
}

static Status deliver_cameras(const Run *run, const ExportArgs *exported, Object *result)
{
    Job *job = run->job;
    const Problem *problem = &run->adjustment->problem;
    Camera *cameras;
    DVec3 *control_points;
    TRY(ARENA_NEW(&job->compute->arena, problem->camera_count, &cameras));
    TRY(ARENA_NEW(&job->compute->arena, problem->control_count, &control_points));
    TRY(compute_download(job->compute, cameras, run->tracks.bundle.cameras, problem->camera_count * sizeof *cameras));
    TRY(compute_download(job->compute, control_points, exported->control_points,
                         problem->control_count * sizeof *control_points));
    ground_summarize(&run->adjustment->ground, cameras, control_points, job->summary, job->request.warnings);
    return cameras_write(&run->adjustment->cameras, cameras, run->adjustment->dtype, result);
}

static Status deliver(const Run *run, Object *result)
{
    Job *job = run->job;
    const Adjustment *adjustment = run->adjustment;
    const DeviceBundle *device = &run->tracks.bundle;
    compute_stage(job->compute, "result");
    Array points = ARRAY_OF(adjustment->dtype, device->tie_point_count, 3);
    ExportArgs exported = {*device, adjustment->dtype == DTYPE_F64};
    TRY(compute_alloc(job->compute, "adjusted points", array_bytes(&points), &exported.points));
    TRY(DEVICE_NEW(job->compute, "adjusted control", adjustment->problem.control_count, &exported.control_points));
    if (adjustment->wants_errors)
        TRY(DEVICE_NEW(job->compute, "point errors", device->tie_point_count, &exported.errors));
    LAUNCH(job->compute, bundle_export_points, device->point_count, &exported);
    tracks_free(job->compute, device);

    TRY(object_copy(result, run->request->bundle));
    TRY(deliver_cameras(run, &exported, result));
    if (adjustment->wants_residuals)
        TRY(deliver_residuals(run, &exported, result));
    if (adjustment->wants_errors)
        TRY(deliver_array(job, result, POINT_ERROR, ARRAY_OF(DTYPE_F64, device->tie_point_count), exported.errors));
    return deliver_array(job, result, "points", points, exported.points);
}

static Status bundle_adjust_run(Job *job, const BundleAdjustRequest *request, Object *result)
{
    const Adjustment *adjustment = job->prepared;
    Run run = {job, request, adjustment, clock_ms() - adjustment->planning_ms};
    TRY(sort_observations(&run));
    warn_of_counts(&run);
    TRY(solve(&run));
    return deliver(&run, result);
}

COMPUTE_HANDLER(bundle_adjust, BundleAdjustRequest, INPUTS_ON_HOST);
