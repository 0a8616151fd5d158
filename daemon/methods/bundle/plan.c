/* Checks the request, and works out the memory of each stage. */
#include "daemon/methods/bundle/adjustment.h"

#include "daemon/engine/sink.h"
#include "daemon/methods/bundle/labels.h"
#include "kernels/bundle/iterative.h"
#include "kernels/bundle/solver.h"
#include "kernels/bundle/tracks.h"
#include "protocol/formats/bundle/conventions.h"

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
} Span;

static Status plan_direct(const BundleAdjustRequest *request, const Problem *problem, const Scene *scene, Span *bytes)
{
    int64_t pairs;
    TRY(count_pairs(request->bundle, problem, &pairs));
    if (problem->camera_count > DIRECT_MOST_CAMERAS || pairs > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "\"direct\" takes at most %d cameras, and %d pairs of observations of one point; use \"iterative\"",
                    DIRECT_MOST_CAMERAS, INT32_MAX);
    size_t lists = direct_pair_bytes(scene, pairs), dense = direct_dense_bytes(scene, problem->free_columns);
    *bytes = (Span){lists + min_size(dense, MOST_REQUIRED_MATRIX_BYTES), lists + dense};
    return STATUS_OK;
}

static Status plan_linear_solver(const BundleAdjustRequest *request, const Problem *problem, const Scene *scene,
                                 Span *bytes)
{
    int64_t count = problem->observation_count + problem->marks.count;
    *bytes = (Span){0, 0};
    if (request->max_iterations == 0)
        return STATUS_OK;
    if (request->solver == SOLVER_DIRECT)
        return plan_direct(request, problem, scene, bytes);
    *bytes = (Span){iterative_bytes(scene), iterative_bytes(scene) + solver_pixel_copy_bytes(count)};
    if (request->solver == SOLVER_AUTO && problem->camera_count <= DIRECT_MOST_CAMERAS) {
        size_t matrix = min_size(direct_dense_bytes(scene, problem->free_columns),
                                 max_size(SMALL_MATRIX_BYTES, count * USUAL_MATRIX_BYTES));
        size_t lists = direct_pair_bytes(scene, count * min_i(USUAL_PAIRS, (problem->camera_count + 1) / 2));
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
    Scene scene = problem_scene(job->tuning, problem);
    Span linear;
    TRY_FIELD("solver", plan_linear_solver(request, problem, &scene, &linear));

    size_t count = problem->observation_count, real = dtype_size(adjustment->dtype);
    size_t observations = member_bytes(bundle, "observations") + 2 * count * sizeof(int32_t);
    size_t residuals = adjustment->wants_residuals ? 2 * count * real : 0;
    size_t errors = adjustment->wants_errors ? problem->point_count * sizeof(double) : 0;
    size_t exported = 3 * problem->point_count * real + errors + problem->control_count * sizeof(DVec3);
    size_t always = problem_bytes(problem) + (adjustment->wants_residuals ? count : 0);
    TrackBytes tracks = tracks_bytes(&scene, problem->observation_count + problem->marks.count);

    size_t sorting = member_bytes(bundle, "points") + max_size(observations + tracks.by_point, tracks.by_camera);
    size_t delivering = exported + sink_overhead_bytes(problem->point_count) +
                        max_size(tracks.kept, residuals ? observations + residuals : 0);
    size_t otherwise = always + max_size(sorting, delivering);
    adjustment->solving_bytes = always + tracks.kept + solver_bytes(&scene);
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

Status bundle_adjust_plan(Job *job, const BundleAdjustRequest *request)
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
