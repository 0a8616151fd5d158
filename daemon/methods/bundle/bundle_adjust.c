/* Bundle adjustment. A plain call is one adjustment (adjustment.h). Cleaning and a survey make it a recipe of several:
 *
 *     evaluate                    the initial cost
 *     adjust                      with cleaning: under a robust loss, screening all observations each time
 *     hold the lenses             if they have moved far for no gain; a plain call may need this too
 *     judge the survey, adjust    until every position that is left fits; all over again if its sigma proves too small
 *     adjust, screen the worst    until nothing is dropped
 *     evaluate                    residuals and covariances
 *
 * Each starts from the cameras and points of the one before. Until the end, what is dropped is only flagged, so an
 * observation that an outlier made look bad can come back. */
#include "daemon/methods/bundle/adjustment.h"
#include "daemon/methods/bundle/ground.h"
#include "daemon/methods/bundle/labels.h"
#include "daemon/methods/bundle/removal.h"
#include "protocol/formats/attributes.h"
#include "protocol/json_tree.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

static_assert((int)BUNDLE_LOSS_NONE == LOSS_NONE && (int)BUNDLE_LOSS_HUBER == LOSS_HUBER &&
                  (int)BUNDLE_LOSS_CAUCHY == LOSS_CAUCHY,
              "a request's loss is cast to a LossKind");
static_assert((int)BUNDLE_SOLVER_AUTO == SOLVER_AUTO && (int)BUNDLE_SOLVER_DIRECT == SOLVER_DIRECT &&
                  (int)BUNDLE_SOLVER_ITERATIVE == SOLVER_ITERATIVE,
              "a request's solver is cast to a SolverKind");

enum { MOST_READMISSIONS = 3, MOST_ROUNDS = 100, MOST_SUSPECTS = 3, MOST_WIDENINGS = 6, SLACK_ITERATIONS = 5 };

/* Enough to tell outliers by. */
#define ROUGH_TOLERANCE 1e-3

/* Focal lengths that change by a greater share than this must earn it. */
#define FAR_FOCAL_CHANGE 0.02

/* Cameras look one way if the RMS angle from their mean axis is under this. */
#define ONE_WAY (4 * RADIANS_PER_DEGREE)

/* A survey that multiplies the observations' squares by more than this has bent the bundle. An error of the lens
 * model, which the survey is there to correct, costs them far less. */
#define MOST_STRAIN 1.5

/* In pixels. With less, rounding would decide which of two adjustments is better. */
#define LEAST_NOISE 1e-4

enum {
    FOCAL_COLUMNS = 1 << (COLUMN_LENS + TERM_FOCAL) | 1 << (COLUMN_LENS + TERM_FOCAL_Y),
    LENS_COLUMNS = (1 << WIDE_COLUMNS) - (1 << COLUMN_LENS),
};

/* What the plan leaves for the run. */
typedef struct {
    Adjustment whole; /* from the input to all that is asked for */
    Cameras cameras;
    Ground ground;
    Affine move;
    bool cleans;
    double planning_ms;
} Prepared;

static Dtype result_dtype(const BundleAdjustRequest *request, const Cameras *cameras)
{
    const Array *inputs[] = {object_find(request->bundle, "points"), object_find(request->bundle, "observations"),
                             cameras->poses, cameras->lenses};
    bool all_single = !request->control.group.given && !request->camera_priors.group.given;
    for (int i = 0; i < COUNT_OF(inputs); i++)
        all_single &= inputs[i]->dtype == DTYPE_F32;
    return all_single ? DTYPE_F32 : DTYPE_F64;
}

static Status read_problem(Job *job, const BundleAdjustRequest *request, Prepared *prepared)
{
    Problem *problem = &prepared->whole.problem;
    problem->point_count = object_site_count(request->bundle);
    problem->observation_count = object_find(request->bundle, "observations")->shape[0];
    if (problem->observation_count == 0)
        return INVALID_FIELD("bundle.observations", "is empty: there are no observations to adjust the bundle to");
    problem->has_weights = array_given(&request->weights);
    if (problem->has_weights && list_length(&request->weights) != problem->observation_count)
        return INVALID_FIELD("weights", "has %" PRId64 " entries for %" PRId64 " observations",
                             list_length(&request->weights), problem->observation_count);
    problem->loss = (Loss){(LossKind)request->loss, request->loss_scale};
    problem->points_fixed = !(request->refine & REFINE_POINTS);
    TRY_FIELD("fixed_points", flags_from_indices(&job->arena, &request->fixed_points, problem->point_count, "points",
                                                 &problem->fixed_points));
    TRY(cameras_read(&job->arena, request, &prepared->cameras, problem));
    return ground_read(&job->arena, request, &prepared->cameras, job->request.warnings, &prepared->ground, problem);
}

/* The loss under which outliers are looked for. */
static Loss screening_loss(const BundleAdjustRequest *request)
{
    if (request->loss != BUNDLE_LOSS_NONE || isnan(request->max_error))
        return (Loss){(LossKind)request->loss, request->loss_scale};
    return (Loss){LOSS_HUBER, request->max_error / 2};
}

/* The summary has a line for each iteration and each surveyed position, and a background job needs disk for those. */
static Status bound_with_summary(const Job *job, size_t *bytes)
{
    enum { ITERATION_BYTES = 64, POSITION_BYTES = 256, LONGEST_HISTORY = 100000, USUAL_STEPS = 16 };
    const Prepared *prepared = job->prepared;
    int64_t steps = prepared->cleans || prepared->ground.is_given ? USUAL_STEPS : 1;
    *bytes += ITERATION_BYTES * (size_t)(steps * min_i64(prepared->whole.max_iterations, LONGEST_HISTORY / steps));
    for (int group = 0; group < SURVEY_GROUPS; group++)
        *bytes += POSITION_BYTES * (size_t)prepared->ground.survey.groups[group].count;
    return STATUS_OK;
}

static Status bundle_adjust_plan(Job *job, const BundleAdjustRequest *request)
{
    double began = clock_ms();
    const Object *bundle = request->bundle;
    Prepared *prepared;
    TRY(ARENA_ZEROED(&job->arena, 1, &prepared));
    job->prepared = prepared;
    TRY(read_problem(job, request, prepared));
    const Ground *ground = &prepared->ground;
    prepared->cleans = !isnan(request->max_error) || !isnan(request->min_angle);
    prepared->move = similarity_affine(&ground->start.similarity);
    Adjustment *whole = &prepared->whole;
    *whole = (Adjustment){
        request,
        whole->problem,
        object_find(bundle, "points"),
        .move = ground->start.moves ? &prepared->move : NULL,
        .gauge = ground->gauge_is_free ? prepared->cameras.given_cameras : NULL,
        .max_iterations = request->max_iterations,
        .tolerance = request->tolerance,
        .dtype = result_dtype(request, &prepared->cameras),
        .wants_residuals = job_wants(job, BUNDLE_OUTPUT_RESIDUALS) || object_find(bundle, "residuals"),
        .wants_errors = job_wants_whole_object(job) || object_find(bundle, POINT_ERROR),
        .wants_covariances = job->request.outputs >> BUNDLE_OUTPUT_POINT_COVARIANCE != 0,
        .wants_point_covariance = job_wants(job, BUNDLE_OUTPUT_POINT_COVARIANCE),
    };
    if (whole->wants_covariances && !ground->gauge_is_free && !ground->gauge_is_fixed)
        return INVALID_FIELD("outputs", "what is held or surveyed leaves the bundle free to turn or to grow, so its "
                                        "covariances are unbounded; hold two cameras in `fixed_cameras`, or nothing");

    Adjustment largest = *whole; /* no step needs more */
    if (prepared->cleans) {
        largest.screening = SCREEN_WORST;
        largest.problem.loss = screening_loss(request);
        largest.dtype = DTYPE_F64;
    }
    TRY(adjustment_plan(job, &largest));
    job->plan.bound_result = bound_with_summary;
    prepared->planning_ms = clock_ms() - began;
    return STATUS_OK;
}

/* The bundle after some step. */
typedef struct {
    Job *step; /* its result has the points, and what is dropped; NULL at the start */
    Problem problem;
    Outcome outcome;
} State;

typedef struct {
    Job *job;
    const Prepared *prepared;
    Adjustment whole;
    Ground ground;
    State now;
    Outcome first, last; /* of the first step, and of the last that could move anything */
    Misses misses;
    uint32_t held_columns; /* of the lenses, because nothing determines them */
    double progress;
} Recipe;

static void discard(const State *state)
{
    if (state->step) {
        object_release(state->step->result);
        state->step->result = NULL;
    }
}

/* An adjustment from where the recipe stands, which delivers only points. */
static Adjustment next_adjustment(const Recipe *recipe)
{
    Adjustment next = recipe->whole;
    next.dtype = DTYPE_F64;
    next.wants_residuals = next.wants_errors = next.wants_covariances = next.wants_point_covariance = false;
    if (recipe->now.step) {
        next.problem = recipe->now.problem;
        next.problem.loss = recipe->whole.problem.loss;
        next.points = object_find(recipe->now.step->result, "points");
        next.dropped = object_find(recipe->now.step->result, DROPPED);
        next.move = NULL;
        next.starts_near = true;
    }
    return next;
}

/* The same from the input again, without the observations that are dropped by now. */
static Adjustment adjustment_from_input(const Recipe *recipe)
{
    Adjustment anew = next_adjustment(recipe);
    anew.problem = recipe->whole.problem;
    anew.points = recipe->whole.points;
    anew.move = recipe->whole.move;
    anew.starts_near = false;
    return anew;
}

static Status try_step(Recipe *recipe, Adjustment *adjustment, bool keeps, State *state)
{
    double share = adjustment->max_iterations ? (1 - recipe->progress) / 3 : 0;
    recipe->progress += share;
    TRY(ground_fill(&recipe->job->arena, &recipe->ground, &adjustment->problem));
    adjustment->outcome = &state->outcome;
    TRY(adjustment_step(recipe->job, adjustment, keeps, share, &state->step));
    state->problem = adjustment->problem;
    state->problem.cameras = state->outcome.cameras.cameras;
    state->problem.mounts = state->outcome.cameras.mounts;
    state->problem.shift = state->outcome.shift;
    return STATUS_OK;
}

static void move_on(Recipe *recipe, const State *state)
{
    discard(&recipe->now);
    recipe->now = *state;
    recipe->last = state->outcome;
}

static Status advance(Recipe *recipe, Adjustment adjustment)
{
    State state;
    TRY(try_step(recipe, &adjustment, true, &state));
    move_on(recipe, &state);
    return STATUS_OK;
}

static Status evaluate_input(Recipe *recipe)
{
    Adjustment input = next_adjustment(recipe);
    State state;
    input.max_iterations = 0;
    recipe->ground.is_robust = false;
    TRY(try_step(recipe, &input, true, &state));
    recipe->ground.is_robust = true;
    recipe->first = state.outcome;
    discard(&state);
    return STATUS_OK;
}

/* Outliers pull on everything, so all observations are judged again once most are gone. */
static Status find_outliers(Recipe *recipe)
{
    Adjustment rough = next_adjustment(recipe);
    rough.problem.loss = screening_loss(rough.request);
    rough.tolerance = fmax(rough.tolerance, ROUGH_TOLERANCE);
    rough.screening = SCREEN_ANEW;
    TRY(advance(recipe, rough));
    for (int round = 0; round < MOST_READMISSIONS; round++) {
        int64_t before = recipe->now.outcome.dropped;
        Adjustment cleaner = next_adjustment(recipe);
        cleaner.problem.loss = rough.problem.loss;
        cleaner.tolerance = rough.tolerance;
        TRY(advance(recipe, cleaner));
        Adjustment review = next_adjustment(recipe);
        review.max_iterations = 0;
        review.dropped = NULL;
        review.screening = SCREEN_ANEW;
        TRY(advance(recipe, review));
        if (llabs(before - recipe->now.outcome.dropped) <= before / 100)
            break;
    }
    return STATUS_OK;
}

static Status drop_worst(Recipe *recipe)
{
    const Problem *problem = &recipe->whole.problem;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        Adjustment next = next_adjustment(recipe);
        next.screening = SCREEN_WORST;
        TRY(advance(recipe, next));
        const Outcome *outcome = &recipe->now.outcome;
        if (outcome->dropped == problem->observation_count)
            return FAIL(STATUS_FAILED_PRECONDITION,
                        "cleaning leaves no observations; raise `max_error`, or lower `min_angle`");
        if (outcome->dropped + outcome->used == problem->observation_count)
            return STATUS_OK;
    }
    recipe->last.report.reason = STOP_MAX_ITERATIONS;
    return STATUS_OK;
}

static Status measure(Recipe *recipe, const State *state, Misses *misses)
{
    return ground_measure(&recipe->job->arena, &recipe->ground, &state->problem, state->outcome.noise, misses);
}

/* The squares of all misses, each in units of its noise. One that does not fit counts as one that barely does. */
static Status sum_squares(Recipe *recipe, const State *state, double noise, double *sum)
{
    Misses misses;
    TRY(measure(recipe, state, &misses));
    *sum = state->outcome.report.noise_squares / (noise * noise);
    for (int group = 0; group < SURVEY_GROUPS; group++)
        for (int i = 0; i < recipe->ground.survey.groups[group].count; i++)
            *sum += fmin(fmax(misses.squares[group][i], 0) / misses.factors[group], MOST_SQUARE);
    return STATUS_OK;
}

static bool look_one_way(const Camera *cameras, const HostCameras *adjusted)
{
    DVec3 sum = dvec3(0, 0, 0);
    int count = 0;
    for (int camera = 0; camera < adjusted->count; camera++)
        if (adjusted->seen[camera]) {
            DVec3 axis = cameras[camera].rotation.rows[2];
            sum = dvec3_add_scaled(sum, axis, dvec3_dot(sum, axis) < 0 ? -1 : 1);
            count++;
        }
    return dvec3_length(sum) > count * cos(ONE_WAY);
}

/* Cameras that all look one way see the same if the focal length and the ground's distance grow together. The noise
 * alone then decides both, and may put the ground kilometres away. Positions that are surveyed can also drag them. */
static bool focal_lengths_may_drift(const Recipe *recipe)
{
    const HostCameras *adjusted = &recipe->now.outcome.cameras;
    if (recipe->whole.problem.points_fixed && recipe->prepared->cameras.fixed_count == adjusted->count)
        return false;
    return recipe->ground.is_given || look_one_way(recipe->whole.problem.cameras, adjusted) ||
           look_one_way(adjusted->cameras, adjusted);
}

static bool most_focal_lengths_moved(const Recipe *recipe)
{
    const Camera *given = recipe->whole.problem.cameras;
    const HostCameras *adjusted = &recipe->now.outcome.cameras;
    int balance = 0;
    for (int camera = 0; camera < adjusted->count; camera++) {
        double before = given[camera].lens.terms[TERM_FOCAL], after = adjusted->cameras[camera].lens.terms[TERM_FOCAL];
        balance += !adjusted->seen[camera] ? 0 : fabs(after - before) > FAR_FOCAL_CHANGE * fabs(before) ? 1 : -1;
    }
    return balance >= 0;
}

/* Adjusts from the input again, with some columns of the lenses held. That stands unless its squares exceed
 * `free_squares` by more than chance would give. The history is that of the adjustment which stands. */
static Status try_holding(Recipe *recipe, uint32_t columns, double noise, double free_squares)
{
    const Adjustment *whole = &recipe->whole;
    Adjustment held = adjustment_from_input(recipe);
    int blocks = problem_block_count(&whole->problem), unknowns = 0, more = 0;
    TRY(json_defer(&recipe->job->arena, held.history = json_array()));
    TRY(ARENA_NEW(&recipe->job->arena, blocks, &held.problem.free_columns));
    for (int block = 0; block < blocks; block++) {
        held.problem.free_columns[block] = whole->problem.free_columns[block] & ~columns;
        unknowns += count_ones_u32(whole->problem.free_columns[block] & columns);
        more += count_ones_u32(whole->problem.free_columns[block] & columns & ~recipe->held_columns);
    }
    if (more == 0)
        return STATUS_OK;
    State state;
    double squares, by_chance = unknowns + 4 * sqrt(2 * unknowns) + 4; /* a χ² exceeds this once in 1,000 */
    TRY(try_step(recipe, &held, true, &state));
    TRY(sum_squares(recipe, &state, noise, &squares));
    if (state.outcome.report.reason != STOP_CONVERGED || squares - free_squares > by_chance) {
        discard(&state);
        return STATUS_OK;
    }
    json_array_clear(whole->history);
    json_array_extend(whole->history, held.history);
    recipe->held_columns = columns;
    move_on(recipe, &state);
    return STATUS_OK;
}

/* Images that leave the focal lengths free also let the distortion trade against a dome, unless a survey forbids one.
 */
static Status question_lenses(Recipe *recipe)
{
    if (!focal_lengths_may_drift(recipe) || !most_focal_lengths_moved(recipe) || isnan(recipe->now.outcome.noise) ||
        recipe->last.report.reason == STOP_TIME_LIMIT)
        return STATUS_OK;
    double noise = fmax(recipe->now.outcome.noise, LEAST_NOISE), free_squares;
    TRY(sum_squares(recipe, &recipe->now, noise, &free_squares));
    TRY(try_holding(recipe, FOCAL_COLUMNS, noise, free_squares));
    return recipe->held_columns && !recipe->ground.is_given ? try_holding(recipe, LENS_COLUMNS, noise, free_squares)
                                                            : STATUS_OK;
}

/* A bundle can bend to a control point that is a little wrong, and then its neighbours miss as much. So each suspect is
 * left out in turn. The one whose absence lowers the cost most is a blunder if the others then fit much better. */
static Status try_suspects(Recipe *recipe, bool *found)
{
    const double *squares = recipe->misses.squares[CONTROL];
    bool *rejected = recipe->ground.rejected[CONTROL];
    State best = {0};
    Misses after;
    int culprit = -1, suspect = ground_suspect(&recipe->ground, &recipe->misses, INFINITY);
    double worst = suspect < 0 ? 0 : squares[suspect];
    for (int tried = 0; tried < MOST_SUSPECTS && suspect >= 0; tried++) {
        Adjustment without = next_adjustment(recipe);
        State state;
        rejected[suspect] = true;
        TRY(try_step(recipe, &without, true, &state));
        bool is_best = culprit < 0 || state.outcome.report.final.cost < best.outcome.report.final.cost;
        discard(is_best ? &best : &state);
        if (is_best) {
            best = state;
            culprit = suspect;
            TRY(measure(recipe, &state, &after));
        }
        rejected[suspect] = false;
        suspect = ground_suspect(&recipe->ground, &recipe->misses, squares[suspect]);
    }
    *found = culprit >= 0 && worst > MOST_SQUARE * after.factors[CONTROL];
    if (*found) {
        rejected[culprit] = true;
        move_on(recipe, &best);
    } else {
        discard(&best);
    }
    return STATUS_OK;
}

static Status judge_survey(Recipe *recipe)
{
    bool changed = recipe->whole.max_iterations > 0;
    for (int round = 0; changed && round < MOST_ROUNDS && recipe->last.report.reason != STOP_TIME_LIMIT; round++) {
        TRY(measure(recipe, &recipe->now, &recipe->misses));
        TRY(ground_reject(&recipe->ground, &recipe->misses, &changed));
        /* While blunders turn up the loss stays robust, since there may be more. */
        recipe->ground.is_robust &= changed;
        changed |= recipe->misses.some_pull_weakly;
        TRY(changed ? advance(recipe, next_adjustment(recipe)) : try_suspects(recipe, &changed));
    }
    recipe->ground.is_robust = false;
    return STATUS_OK;
}

/* From the input to a bundle that fits its survey. */
static Status adjust_and_judge(Recipe *recipe)
{
    bool cleans = recipe->prepared->cleans, readmits;
    discard(&recipe->now);
    json_array_clear(recipe->whole.history);
    recipe->now = (State){0};
    recipe->held_columns = 0;
    recipe->ground.is_robust = recipe->whole.max_iterations > 0;
    TRY(cleans ? find_outliers(recipe) : advance(recipe, next_adjustment(recipe)));
    TRY(ground_readmit(&recipe->job->arena, &recipe->ground, &recipe->now.problem, &readmits));
    if (readmits || (cleans && focal_lengths_may_drift(recipe)))
        TRY(advance(recipe, next_adjustment(recipe)));
    TRY(question_lenses(recipe));
    return recipe->ground.is_given ? judge_survey(recipe) : STATUS_OK;
}

/* The last step. Lenses that were held are no better known for it, so the covariances take them as free. */
static Status evaluate_result(Recipe *recipe)
{
    Adjustment next = next_adjustment(recipe), last = recipe->whole;
    last.problem = next.problem;
    last.problem.free_columns = recipe->whole.problem.free_columns;
    last.points = next.points;
    last.dropped = next.dropped;
    last.move = NULL;
    last.max_iterations = 0;
    State state;
    TRY(try_step(recipe, &last, recipe->job->request.options.keep && !recipe->prepared->cleans, &state));
    discard(&recipe->now);
    recipe->now = state;
    return recipe->ground.is_given ? measure(recipe, &state, &recipe->misses) : STATUS_OK;
}

/* A bundle with few points can follow the very noise of a survey whose sigma is too small. The survey then seems to
 * fit, and the observations bear the misses. A few iterations with the survey slack show how well they could fit. */
static Status measure_strain(Recipe *recipe, double *strain)
{
    *strain = 0;
    double bent = recipe->now.outcome.report.noise_squares;
    if (bent <= MOST_STRAIN * (bent - ground_most_strain(&recipe->ground)))
        return STATUS_OK;
    Adjustment slack = adjustment_from_input(recipe);
    State state;
    slack.max_iterations = min_i64(slack.max_iterations, SLACK_ITERATIONS);
    slack.tolerance = fmax(slack.tolerance, ROUGH_TOLERANCE);
    TRY(json_defer(&recipe->job->arena, slack.history = json_array()));
    recipe->ground.is_slack = true;
    TRY(try_step(recipe, &slack, true, &state));
    recipe->ground.is_slack = false;
    discard(&state);
    double relaxed = state.outcome.report.noise_squares;
    if (bent > MOST_STRAIN * relaxed)
        *strain = (bent - relaxed) / pow(fmax(state.outcome.noise, LEAST_MARK_NOISE), 2);
    return STATUS_OK;
}

static Status run_recipe(Recipe *recipe)
{
    TRY(evaluate_input(recipe));
    bool again = true;
    for (int round = 0; again; round++) {
        TRY(adjust_and_judge(recipe));
        if (round == MOST_WIDENINGS || recipe->last.report.reason == STOP_TIME_LIMIT)
            break;
        double strain;
        TRY(measure_strain(recipe, &strain));
        TRY(ground_widen(&recipe->job->arena, &recipe->ground, &recipe->misses, strain, &recipe->whole.problem,
                         &again));
    }
    return recipe->prepared->cleans ? drop_worst(recipe) : STATUS_OK;
}

static void warn_of_counts(Job *job, const TrackCounts *counts, bool cleans)
{
    if (counts->unseen_cameras)
        JOB_WARN(job, "%u of the cameras had no observations, and could not be refined.", counts->unseen_cameras);
    if (counts->unseen_points && !cleans)
        JOB_WARN(job, "%u of the points had no observations, and could not be refined.", counts->unseen_points);
    if (counts->left_out)
        JOB_WARN(job, "%u of the observations were at or behind their camera's plane, and were left out.",
                 counts->left_out);
}

static json_t *rms_to_json(Totals totals, const Outcome *outcome)
{
    return json_number_or_null(sqrt(totals.squares / (double)outcome->used));
}

static void summarize(const Recipe *recipe)
{
    static const char *const reasons[] = {
        [STOP_CONVERGED] = "converged", [STOP_MAX_ITERATIONS] = "max_iterations", [STOP_TIME_LIMIT] = "time_limit"};
    Job *job = recipe->job;
    const Outcome *first = &recipe->first, *last = &recipe->last;
    json_t *history = recipe->whole.history;
    json_object_update_new(
        job->summary,
        json_pack("{sf sf so so so sI ss sI sO}", "initial_cost", first->report.initial.cost, "final_cost",
                  last->report.final.cost, "initial_rms", rms_to_json(first->report.initial, first), "final_rms",
                  rms_to_json(last->report.final, last), "sigma0", json_number_or_null(last->noise), "iterations",
                  (json_int_t)json_array_size(history), "stop_reason", reasons[last->report.reason], "behind_camera",
                  (json_int_t)first->behind, "history", history));
    if (recipe->held_columns)
        JOB_WARN(job, "The images%s do not determine the focal lengths%s, so those were held.",
                 recipe->ground.is_given ? " and the survey" : "",
                 recipe->held_columns == LENS_COLUMNS ? " or the distortion" : "");
    warn_of_counts(job, &recipe->now.outcome.counts, recipe->prepared->cleans);
    if (recipe->ground.is_given)
        ground_summarize(&recipe->ground, &recipe->now.problem, &recipe->misses, job->summary, job->request.warnings);
}

static Status remove_dropped(const Recipe *recipe, const Array *dropped, Object *result)
{
    const Problem *problem = &recipe->whole.problem;
    TRY(buffer_fetch(dropped->buffer));
    TRY(bundle_remove(&recipe->job->arena, array_data(dropped), problem->fixed_points, problem->points_fixed, result));
    json_object_set_new(
        recipe->job->summary, "removed",
        json_pack("{sI sI}", "observations",
                  (json_int_t)(problem->observation_count - object_find(result, "observations")->shape[0]), "points",
                  (json_int_t)(problem->point_count - object_site_count(result))));
    return STATUS_OK;
}

/* The input, with what the last adjustment `delivered` in place of its own. */
static Status assemble(const Recipe *recipe, const Object *delivered, Object *result)
{
    const Job *job = recipe->job;
    const Cameras *cameras = &recipe->prepared->cameras;
    const Outcome *outcome = &recipe->now.outcome;
    TRY(object_copy(result, recipe->whole.request->bundle));
    for (const char *const *stale = NAMES(POINT_COVARIANCE, POSE_COVARIANCE, CENTRE_COVARIANCE); *stale; stale++)
        object_remove(result, *stale);
    for (const Member *member = delivered->members; member < delivered->members + delivered->member_count; member++)
        if (strcmp(member->name, DROPPED) != 0)
            TRY(object_put(result, member->name, &member->array));
    TRY(cameras_write(cameras, &outcome->cameras, recipe->whole.dtype, result));
    if (outcome->covariances)
        TRY(cameras_write_covariances(cameras, outcome->covariances, job_wants(job, BUNDLE_OUTPUT_POSE_COVARIANCE),
                                      job_wants(job, BUNDLE_OUTPUT_CENTRE_COVARIANCE), result));
    const char *crs = recipe->ground.survey.crs;
    if (crs) {
        TRY(object_set_attribute(result, "crs", text_to_json(crs, strlen(crs))));
        json_object_del(result->attributes, "units");
        json_object_del(result->attributes, "up");
    }
    return recipe->prepared->cleans ? remove_dropped(recipe, object_find(delivered, DROPPED), result) : STATUS_OK;
}

static Status bundle_adjust_run(Job *job, const BundleAdjustRequest *request, Object *result)
{
    const Prepared *prepared = job->prepared;
    Recipe recipe = {job, prepared, prepared->whole, prepared->ground};
    Object *delivered = NULL;
    recipe.whole.began_ms = clock_ms() - prepared->planning_ms;
    TRY(json_defer(&job->arena, recipe.whole.history = json_array()));
    if (prepared->cleans || prepared->ground.is_given) {
        TRY(run_recipe(&recipe));
    } else {
        recipe.whole.outcome = &recipe.now.outcome;
        TRY(object_new_in(&job->arena, KIND_NONE, &delivered));
        TRY(adjustment_run(job, &recipe.whole, delivered));
        recipe.first = recipe.last = recipe.now.outcome;
        TRY(question_lenses(&recipe));
    }
    if (recipe.now.step) {
        TRY(evaluate_result(&recipe));
        delivered = recipe.now.step->result;
    }
    summarize(&recipe);
    return assemble(&recipe, delivered, result);
}

COMPUTE_HANDLER(bundle_adjust, BundleAdjustRequest, INPUTS_ON_HOST);
