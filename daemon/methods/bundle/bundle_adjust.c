/* Bundle adjustment: sorts the observations, runs the solver, and puts the bundle together again. */
#include "daemon/engine/cache.h"
#include "daemon/engine/job.h"
#include "daemon/engine/sink.h"
#include "daemon/methods/bundle/adjustment.h"
#include "kernels/bundle/frame.h"
#include "kernels/bundle/result_kernels.h"
#include "kernels/bundle/solver.h"
#include "kernels/bundle/tracks.h"
#include "protocol/formats/bundle/conventions.h"
#include "protocol/json_tree.h"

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
    run->tracks.scene = problem_scene(job->tuning, &adjustment->problem);
    *source = (TrackSource){.moved = adjustment->ground.moved, .move = adjustment->ground.move};
    TRY(problem_upload(job->compute, &adjustment->problem, &run->tracks.scene, source));
    TRY(hold_observations(job, run->request->bundle, &source->own));
    TRY(hold_positions(job, object_find(run->request->bundle, "points"), &source->points));
    if (adjustment->wants_residuals)
        TRY(DEVICE_NEW(job->compute, "left out", source->own.count, &source->left_out));
    TRY(tracks_sort_by_point(job->compute, &run->tracks));
    TRY(cache_let_go(job, source->own.pixels.data));
    TRY(cache_let_go(job, source->own.cameras));
    TRY(cache_let_go(job, source->own.points));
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
    if (counts->own_left_out)
        JOB_WARN(run->job, "%u of the observations started at or behind their camera's plane, and were left out.",
                 counts->own_left_out);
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
    static const char *const reasons[] = {"converged", "max_iterations", "time_limit"};
    double counted = (double)(run->adjustment->problem.observation_count - run->counts.own_left_out);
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
    TRY(solver_run(job->compute, &run->tracks.scene, &options, &report));
    summarize(run, &report);
    if (!run->adjustment->ground.frame_is_free || report.final.cost == report.initial.cost)
        return STATUS_OK;
    compute_stage(job->compute, "restore the frame");
    return frame_restore(job->compute, &run->tracks.scene, run->adjustment->cameras.given_views,
                         object_find(request->bundle, "points"));
}

static Status deliver_residuals(const Run *run, const ExportArgs *exported, Object *result)
{
    Job *job = run->job;
    ResidualArgs args = {.left_out = run->tracks.source.left_out,
                         .views = run->tracks.scene.views,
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
    View *views;
    DVec3 *control_points;
    TRY(ARENA_NEW(&job->compute->arena, problem->camera_count, &views));
    TRY(ARENA_NEW(&job->compute->arena, problem->control_count, &control_points));
    TRY(compute_download(job->compute, views, run->tracks.scene.views, problem->camera_count * sizeof *views));
    TRY(compute_download(job->compute, control_points, exported->control_points,
                         problem->control_count * sizeof *control_points));
    ground_summarize(&run->adjustment->ground, views, control_points, job->summary, job->request.warnings);
    return cameras_write(&run->adjustment->cameras, views, run->adjustment->dtype, result);
}

static Status deliver(const Run *run, Object *result)
{
    Job *job = run->job;
    const Adjustment *adjustment = run->adjustment;
    const Scene *scene = &run->tracks.scene;
    compute_stage(job->compute, "result");
    Array points = ARRAY_OF(adjustment->dtype, scene->own_points, 3);
    ExportArgs exported = {*scene, adjustment->dtype == DTYPE_F64};
    TRY(compute_alloc(job->compute, "adjusted points", array_bytes(&points), &exported.points));
    TRY(DEVICE_NEW(job->compute, "adjusted control", adjustment->problem.control_count, &exported.control_points));
    if (adjustment->wants_errors)
        TRY(DEVICE_NEW(job->compute, "point errors", scene->own_points, &exported.errors));
    LAUNCH(job->compute, bundle_export_points, scene->point_count, &exported);
    tracks_free(job->compute, scene);

    TRY(object_copy(result, run->request->bundle));
    TRY(deliver_cameras(run, &exported, result));
    if (adjustment->wants_residuals)
        TRY(deliver_residuals(run, &exported, result));
    if (adjustment->wants_errors)
        TRY(deliver_array(job, result, POINT_ERROR, ARRAY_OF(DTYPE_F64, scene->own_points), exported.errors));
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
