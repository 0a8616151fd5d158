#include "daemon/methods/bundle/adjustment.h"

#include "daemon/engine/cache.h"
#include "daemon/engine/sink.h"
#include "daemon/engine/step.h"
#include "kernels/bundle/direct.h"
#include "kernels/bundle/pcg.h"
#include "kernels/bundle/points.h"
#include "protocol/formats/bundle/conventions.h"
#include "protocol/json_tree.h"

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

/* With `copies` of the matrix. */
static Status plan_direct(const Adjustment *adjustment, const DeviceBundle *device, int copies, ByteRange *bytes)
{
    const Problem *problem = &adjustment->problem;
    int64_t pairs;
    TRY(count_pairs(adjustment->request->bundle, problem, &pairs));
    if (problem->camera_count > DIRECT_MOST_CAMERAS || pairs > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "%s at most %d cameras, and %d pairs of observations of one point%s",
                    copies > 1 ? "covariances take" : "\"direct\" takes", DIRECT_MOST_CAMERAS, INT32_MAX,
                    copies > 1 ? "" : "; use \"iterative\"");
    size_t lists = direct_pair_bytes(device, pairs), dense = copies * direct_dense_bytes(device, problem->free_columns);
    *bytes = (ByteRange){lists + min_size(dense, MOST_REQUIRED_MATRIX_BYTES), lists + dense};
    return STATUS_OK;
}

static Status plan_linear_solver(const Adjustment *adjustment, const DeviceBundle *device, ByteRange *bytes)
{
    const BundleAdjustRequest *request = adjustment->request;
    const Problem *problem = &adjustment->problem;
    int64_t count = problem->observation_count + problem->marks.count;
    if (adjustment->max_iterations == 0)
        return STATUS_OK;
    if (request->solver == SOLVER_DIRECT)
        return plan_direct(adjustment, device, 1, bytes);
    *bytes = (ByteRange){pcg_bytes(device), pcg_bytes(device)};
    if (request->solver == SOLVER_AUTO && problem->camera_count <= DIRECT_MOST_CAMERAS) {
        size_t matrix = min_size(direct_dense_bytes(device, problem->free_columns),
                                 max_size(SMALL_MATRIX_BYTES, count * USUAL_MATRIX_BYTES));
        size_t lists = direct_pair_bytes(device, count * min_i(USUAL_PAIRS, (problem->camera_count + 1) / 2));
        bytes->most = max_size(bytes->most, min_size(matrix + lists, MOST_SET_ASIDE));
    }
    return STATUS_OK;
}

/* What is held while the linear solver is open, besides its own: for the iterations, and for the covariances. */
typedef struct {
    size_t solving, inverting;
} HeldBytes;

static size_t always_bytes(const Adjustment *adjustment)
{
    return problem_bytes(&adjustment->problem) +
           (adjustment->wants_residuals ? adjustment->problem.observation_count : 0);
}

static size_t point_covariance_bytes(const Adjustment *adjustment)
{
    return adjustment->wants_point_covariance ? 9 * sizeof(double) * adjustment->problem.point_count : 0;
}

static HeldBytes held_bytes(const Adjustment *adjustment, const DeviceBundle *device)
{
    const Problem *problem = &adjustment->problem;
    size_t both = always_bytes(adjustment) + tracks_bytes(device, problem).kept;
    return (HeldBytes){both + solver_bytes(device, problem),
                       both + covariance_bytes(device, problem) + point_covariance_bytes(adjustment)};
}

Status adjustment_plan(Job *job, const Adjustment *adjustment)
{
    const Problem *problem = &adjustment->problem;
    const Object *bundle = adjustment->request->bundle;
    DeviceBundle device = problem_device_bundle(job->tuning, problem);
    ByteRange linear = {0}, inverse = {0};
    HeldBytes held = held_bytes(adjustment, &device);
    TRY_FIELD("solver", plan_linear_solver(adjustment, &device, &linear));
    if (adjustment->wants_covariances)
        TRY_FIELD("outputs", plan_direct(adjustment, &device, 2, &inverse));
    else
        held.inverting = 0;

    size_t count = problem->observation_count, real = dtype_size(adjustment->dtype), points = problem->point_count;
    size_t observations = array_bytes(object_find(bundle, "observations")) +
                          count * (2 * sizeof(int32_t) + (problem->has_weights ? sizeof(double) : 0) +
                                   (adjustment->dropped || adjustment->screening));
    size_t residuals = adjustment->wants_residuals ? 2 * count * real : 0;
    size_t screened = adjustment->screening ? count + sizeof(uint32_t) : 0,
           limits = adjustment->screening ? points * sizeof(double) : 0;
    size_t exported = 3 * points * real + (adjustment->wants_errors ? points * sizeof(double) : 0) +
                      point_covariance_bytes(adjustment);
    TrackBytes tracks = tracks_bytes(&device, problem);

    size_t start = problem->forbids_behind ? points * sizeof(DVec3) : array_bytes(adjustment->points);
    size_t sorting = start + max_size(observations + tracks.by_point, tracks.by_camera);
    size_t delivering = exported + limits + sink_overhead_bytes(problem->point_count) +
                        max_size(tracks.kept, residuals + screened ? observations + residuals + screened : 0);
    size_t otherwise = always_bytes(adjustment) + max_size(sorting, delivering);
    job->plan = (Plan){
        .min_bytes = max_size(otherwise, max_size(held.solving + linear.least, held.inverting + inverse.least)),
        .full_bytes = max_size(otherwise, max_size(held.solving + linear.most, held.inverting + inverse.most)),
        .result_bytes = object_bytes(bundle) + exported + residuals +
                        (adjustment->wants_covariances ? 2 * sizeof(PoseCovariance) * problem->camera_count : 0),
        .gpu_ms = (1 + (double)min_i64(adjustment->request->max_iterations, 100)) * (0.3 + 3e-6 * (double)count),
    };
    return STATUS_OK;
}

typedef struct {
    Job *job;
    const Adjustment *adjustment;
    Outcome *outcome;
    TrackArgs tracks;
} Run;

static Status hold_positions(Job *job, const Array *array, Positions *positions)
{
    *positions = (Positions){NULL, array->dtype == DTYPE_F64, (int)array->shape[1]};
    return cache_array(job, array, &positions->data);
}

static Status hold_observations(const Run *run, TrackSource *source)
{
    const Adjustment *adjustment = run->adjustment;
    const Object *bundle = adjustment->request->bundle;
    source->ties.count = adjustment->problem.observation_count;
    TRY(hold_positions(run->job, object_find(bundle, "observations"), &source->ties.pixels));
    if (adjustment->problem.has_weights)
        TRY(cache_array(run->job, &adjustment->request->weights, &source->weights));
    if (adjustment->dropped)
        TRY(cache_array(run->job, adjustment->dropped, &source->dropped));
    TRY(cache_array(run->job, object_find(bundle, "camera_index"), &source->ties.cameras));
    return cache_array(run->job, object_find(bundle, "point_index"), &source->ties.points);
}

/* Each input is let go as soon as its sorted copy exists. */
static Status sort_tracks(Run *run)
{
    Job *job = run->job;
    TrackSource *source = &run->tracks.source;
    TRY(hold_observations(run, source));
    TRY(tracks_sort_by_point(job->compute, &run->tracks));
    const void *held[] = {source->ties.pixels.data, source->ties.cameras, source->ties.points, source->weights,
                          source->dropped};
    for (int i = 0; i < COUNT_OF(held); i++)
        if (held[i])
            TRY(cache_let_go(job, held[i]));
    return tracks_sort_by_camera(job->compute, &run->tracks, &run->outcome->counts);
}

/* Where an observation behind its camera must be left out, its point is first triangulated from all of its
 * observations. Then they are sorted again, without those that are still behind. */
static Status sort_observations(Run *run)
{
    Job *job = run->job;
    const Adjustment *adjustment = run->adjustment;
    const Problem *problem = &adjustment->problem;
    DeviceBundle *device = &run->tracks.bundle;
    TrackSource *source = &run->tracks.source;
    const TrackCounts *counts = &run->outcome->counts;
    compute_stage(job->compute, "sort");
    *device = problem_device_bundle(job->tuning, problem);
    *source = (TrackSource){.moved = adjustment->move != NULL,
                            .move = adjustment->move ? *adjustment->move : affine_identity(),
                            .keeps_behind =
                                problem->forbids_behind && !problem->points_fixed && adjustment->max_iterations > 0};
    TRY(problem_upload(job->compute, problem, device, source));
    TRY(hold_positions(job, adjustment->points, &source->points));
    if (adjustment->wants_residuals)
        TRY(DEVICE_NEW(job->compute, "left out", problem->observation_count, &source->left_out));
    TRY(sort_tracks(run));
    TRY(cache_let_go(job, source->points.data));
    run->outcome->behind = counts->behind;
    if (!source->keeps_behind || counts->behind + counts->marks_behind == 0)
        return STATUS_OK;

    ExportArgs exported = {*device, true};
    TRY(compute_alloc(job->compute, "triangulated points", problem->point_count * sizeof(DVec3), &exported.points));
    RetriangulateArgs misplaced = {*device, INFINITY};
    misplaced.bundle.trial_cameras = device->cameras;
    LAUNCH(job->compute, bundle_retriangulate, divide_up(device->point_count, POINT_GROUP), &misplaced);
    LAUNCH(job->compute, bundle_export_points, device->point_count, &exported);
    tracks_free(job->compute, device);
    source->points = (Positions){exported.points, true, 3};
    source->moved = source->keeps_behind = false;
    TRY(sort_tracks(run));
    compute_free(job->compute, exported.points);
    return STATUS_OK;
}

static void record_iteration(void *context, double cost)
{
    const Adjustment *adjustment = ((const Run *)context)->adjustment;
    json_array_append_new(adjustment->history,
                          json_pack("{sfsf}", "cost", cost, "ms", clock_ms() - adjustment->began_ms));
}

/* Divides by the number of equations beyond the unknowns. Those of a similarity are none: no pixel depends on them. */
static double estimate_noise(const Run *run)
{
    const Problem *problem = &run->adjustment->problem;
    const Outcome *outcome = run->outcome;
    int64_t spare =
        2 * outcome->used - (problem->points_fixed ? 0 : 3 * problem->point_count - outcome->counts.idle_coordinates);
    int held_poses = 0;
    for (int block = 0; block < problem_block_count(problem) - problem->has_shift; block++) {
        bool is_camera = block < problem->camera_count;
        spare -= !is_camera || outcome->cameras.seen[block] ? count_ones_u32(problem->free_columns[block]) : 0;
        held_poses += is_camera && !(problem->free_columns[pose_block(problem->mounts, block)] >> COLUMN_CENTRE & 1);
    }
    if (!problem->points_fixed && !problem->fixed_points && held_poses < 2)
        spare += (held_poses ? 1 : 7) - rigs_hold_scale(&outcome->cameras);
    return spare > 0 ? sqrt(outcome->report.noise_squares / (double)spare) : NAN;
}

static Status solve(Run *run)
{
    Job *job = run->job;
    const Adjustment *adjustment = run->adjustment;
    const DeviceBundle *device = &run->tracks.bundle;
    Outcome *outcome = run->outcome;
    double time_limit = adjustment->request->time_limit;
    SolverOptions options = {
        .kind = (SolverKind)adjustment->request->solver,
        .problem = &adjustment->problem,
        .has_misplaced_points = outcome->counts.misplaced > 0,
        .starts_near = adjustment->starts_near,
        .spare_bytes = job->granted_bytes - held_bytes(adjustment, device).solving,
        .max_iterations = adjustment->max_iterations,
        .tolerance = adjustment->tolerance,
        .deadline_ms = isnan(time_limit) ? INFINITY : adjustment->began_ms + 1e3 * time_limit,
        .on_iteration = record_iteration,
        .context = run,
    };
    TRY(solver_run(job->compute, device, &options, &outcome->report));
    TRY(cameras_download(job->compute, &job->arena, device, &outcome->cameras));
    if (device->shift)
        TRY(compute_download(job->compute, &outcome->shift, device->shift, sizeof outcome->shift));
    outcome->used = device->tracks.count - adjustment->problem.marks.count +
                    (device->forbids_behind ? outcome->counts.marks_behind : 0);
    outcome->noise = estimate_noise(run);
    if (!adjustment->gauge || outcome->report.final.cost == outcome->report.initial.cost)
        return STATUS_OK;
    compute_stage(job->compute, "restore the gauge");
    return gauge_restore(job->compute, device, adjustment->gauge, &outcome->cameras);
}

static Status deliver_covariances(const Run *run, Object *result)
{
    Job *job = run->job;
    const Adjustment *adjustment = run->adjustment;
    const DeviceBundle *device = &run->tracks.bundle;
    Outcome *outcome = run->outcome;
    if (isnan(outcome->noise))
        return FAIL(STATUS_FAILED_PRECONDITION, "the bundle has no more equations than unknowns, so its noise and its "
                                                "covariances are unknown; hold more of it with `refine`");
    CovarianceOptions options = {&adjustment->problem, &outcome->cameras, adjustment->gauge != NULL, outcome->noise,
                                 job->granted_bytes - held_bytes(adjustment, device).inverting};
    double *points = NULL;
    TRY(ARENA_NEW(&job->arena, device->camera_count, &outcome->covariances));
    if (adjustment->wants_point_covariance)
        TRY(DEVICE_NEW(job->compute, "point covariances", 9 * device->tie_point_count, &points));
    TRY(covariance_run(job->compute, device, &options, points, outcome->covariances));
    return points ? deliver_array(job, result, POINT_COVARIANCE, ARRAY_OF(DTYPE_F64, device->tie_point_count, 3, 3),
                                  points)
                  : STATUS_OK;
}

static Status deliver_residuals(const Run *run, const TrackSource *source, Object *result)
{
    ResidualArgs args = {source->ties, run->tracks.source.left_out, run->tracks.bundle.cameras, source->points};
    Array layout = ARRAY_OF(run->adjustment->dtype, args.observations.count, 2);
    TRY(compute_alloc(run->job->compute, "residuals", array_bytes(&layout), &args.residuals));
    LAUNCH(run->job->compute, bundle_residuals, args.observations.count, &args);
    return deliver_array(run->job, result, "residuals", layout, args.residuals);
}

static Status screen_points(const Run *run, ScreenArgs *args)
{
    const BundleAdjustRequest *request = run->adjustment->request;
    *args = (ScreenArgs){run->tracks.bundle, isnan(request->max_error) ? INFINITY : request->max_error,
                         request->min_angle > 0 ? cos(request->min_angle * RADIANS_PER_DEGREE) : 2,
                         run->adjustment->screening == SCREEN_ANEW};
    compute_stage(run->job->compute, "screen");
    TRY(DEVICE_NEW(run->job->compute, "error limits", args->bundle.tie_point_count, &args->limits));
    LAUNCH(run->job->compute, bundle_screen_points, args->bundle.point_count, args);
    return STATUS_OK;
}

static Status deliver_dropped(const Run *run, const TrackSource *source, ScreenArgs *args, Object *result)
{
    Compute *compute = run->job->compute;
    uint32_t count = 0;
    args->observations = source->ties;
    args->points = source->points;
    args->weights = source->weights;
    args->dropped_before = source->dropped;
    TRY(DEVICE_NEW(compute, "dropped", source->ties.count, &args->dropped));
    TRY(compute_upload_new(compute, "dropped count", &count, sizeof count, &args->dropped_count));
    LAUNCH(compute, bundle_screen_observations, source->ties.count, args);
    TRY(compute_download(compute, &count, args->dropped_count, sizeof count));
    run->outcome->dropped = count;
    return deliver_array(run->job, result, DROPPED, ARRAY_OF(DTYPE_U8, source->ties.count), args->dropped);
}

static Status deliver(const Run *run, Object *result)
{
    Job *job = run->job;
    const Adjustment *adjustment = run->adjustment;
    const DeviceBundle *device = &run->tracks.bundle;
    ScreenArgs screen = {0};
    if (adjustment->screening)
        TRY(screen_points(run, &screen));
    compute_stage(job->compute, "result");
    Array points = ARRAY_OF(adjustment->dtype, device->tie_point_count, 3);
    ExportArgs exported = {*device, adjustment->dtype == DTYPE_F64};
    TRY(compute_alloc(job->compute, "adjusted points", array_bytes(&points), &exported.points));
    if (adjustment->wants_errors)
        TRY(DEVICE_NEW(job->compute, "point errors", device->tie_point_count, &exported.errors));
    LAUNCH(job->compute, bundle_export_points, device->point_count, &exported);
    tracks_free(job->compute, device);

    TrackSource source = {.points = {exported.points, exported.is_double, 3}};
    if (adjustment->wants_residuals || adjustment->screening)
        TRY(hold_observations(run, &source));
    if (adjustment->wants_residuals)
        TRY(deliver_residuals(run, &source, result));
    if (adjustment->screening)
        TRY(deliver_dropped(run, &source, &screen, result));
    else if (adjustment->dropped)
        TRY(object_put(result, DROPPED, adjustment->dropped));
    if (adjustment->wants_errors)
        TRY(deliver_array(job, result, POINT_ERROR, ARRAY_OF(DTYPE_F64, device->tie_point_count), exported.errors));
    return deliver_array(job, result, "points", points, exported.points);
}

Status adjustment_run(Job *job, const Adjustment *adjustment, Object *result)
{
    Run run = {job, adjustment, adjustment->outcome};
    *run.outcome = (Outcome){0};
    TRY(sort_observations(&run));
    TRY(solve(&run));
    if (adjustment->wants_covariances)
        TRY(deliver_covariances(&run, result));
    return deliver(&run, result);
}

static const Field no_fields[] = {{0}};
static const Method adjustment_method = {
    .name = "adjustment", .fields = no_fields, .request_size = sizeof(Adjustment), .computes = true};
COMPUTE_HANDLER(adjustment, Adjustment, INPUTS_ANYWHERE);

Status adjustment_step(Job *job, const Adjustment *adjustment, bool keeps, double share, Job **step)
{
    Adjustment *request;
    TRY(STEP_NEW(job, adjustment, step, &request));
    *request = *adjustment;
    (*step)->request.options.keep = keeps;
    return step_run(*step, share);
}
