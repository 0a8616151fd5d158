#include "protocol/methods/bundle.h"

#define SIGMA_FIELD(Struct)                                                                                        \
    {                                                                                                              \
        FIELD(Struct, sigma, FIELD_ARRAY),                                                                         \
            "The standard deviation of the positions: one number, one for each axis, or a row for each position.", \
            .required = true, .dtype = DTYPE_F64, .shapes = "[] [3] [N,3]", .range = BETWEEN(1e-30, 1e30)          \
    }

static const Field mark_fields[] = {
    {FIELD(ControlMarks, control, FIELD_ARRAY), "Which surveyed point each mark shows: a row of `position`.",
     .required = true, .dtype = DTYPE_I64, .shapes = "[N]", .range = AT_LEAST(0)},
    {FIELD(ControlMarks, image, FIELD_LABELS), "The image that each mark is in, by index or name.", .required = true},
    {FIELD(ControlMarks, pixel, FIELD_ARRAY), "Where it is in that image, measured as the observations are.",
     .required = true, .dtype = DTYPE_F64, .shapes = "[N,2]"},
    {0},
};

static const Field control_fields[] = {
    {FIELD(Control, position, FIELD_ARRAY), "The surveyed positions.", .required = true, .dtype = DTYPE_F64,
     .shapes = "[N,3]"},
    SIGMA_FIELD(Control),
    {FIELD(Control, check, FIELD_ARRAY), "True for each check point: it is measured afterwards, and exerts no pull.",
     .dtype = DTYPE_BOOL, .shapes = "[N]"},
    {FIELD(Control, marks, FIELD_GROUP), "Where the points are seen.", .required = true, .members = mark_fields},
    {0},
};

static const Field prior_fields[] = {
    {FIELD(CameraPriors, image, FIELD_LABELS), "The image of each fix, by index or name.", .required = true},
    {FIELD(CameraPriors, position, FIELD_ARRAY), "The measured centres of the cameras.", .required = true,
     .dtype = DTYPE_F64, .shapes = "[N,3]"},
    SIGMA_FIELD(CameraPriors),
    {0},
};

static const char *const refinable[] = {"poses", "points", "focal", "distortion", "principal_point", NULL};
static const char *const losses[] = {
    [BUNDLE_LOSS_NONE] = "none", [BUNDLE_LOSS_HUBER] = "huber", [BUNDLE_LOSS_CAUCHY] = "cauchy", NULL};
static const char *const solvers[] = {
    [BUNDLE_SOLVER_AUTO] = "auto", [BUNDLE_SOLVER_DIRECT] = "direct", [BUNDLE_SOLVER_ITERATIVE] = "iterative", NULL};

#define ADJUST_FIELD(member, type) FIELD(BundleAdjustRequest, member, type)

static const Field adjust_fields[] = {
    {ADJUST_FIELD(bundle, FIELD_OBJECT), "The cameras, points and observations.", .required = true, .kinds = BUNDLES},
    {ADJUST_FIELD(refine, FIELD_CHOICES), "What may change. BAL's `cameras` have no principal point.",
     .choices = refinable, .fallback = "[\"poses\", \"points\", \"focal\", \"distortion\"]"},
    {ADJUST_FIELD(fixed_cameras, FIELD_LABELS),
     "Images, by index or name, whose row of `poses` or of `cameras` comes back bit for bit."},
    {ADJUST_FIELD(fixed_points, FIELD_ARRAY), "Indices of points that come back bit for bit.", .dtype = DTYPE_I64,
     .shapes = "[N]", .range = AT_LEAST(0)},
    {ADJUST_FIELD(fixed_lenses, FIELD_ARRAY),
     "Indices of lenses that come back bit for bit. With `cameras`, each camera has its own.", .dtype = DTYPE_I64,
     .shapes = "[N]", .range = AT_LEAST(0)},
    {ADJUST_FIELD(loss, FIELD_CHOICE), "How large errors are damped, as Ceres defines it.", .choices = losses,
     .fallback = "\"none\""},
    {ADJUST_FIELD(loss_scale, FIELD_NUMBER), "The error, in pixels, at which the loss sets in.", .fallback = "1",
     .range = BETWEEN(1e-30, 1e30)},
    {ADJUST_FIELD(control, FIELD_GROUP), "Ground control and check points.", .members = control_fields},
    {ADJUST_FIELD(camera_priors, FIELD_GROUP), "GPS fixes of the cameras' centres.", .members = prior_fields},
    {ADJUST_FIELD(max_iterations, FIELD_INTEGER), "The most steps to try, rejected ones included. 0 only evaluates.",
     .fallback = "100", .range = AT_LEAST(0)},
    {ADJUST_FIELD(tolerance, FIELD_NUMBER), "Stop when a step lowers the cost by less than this share.",
     .fallback = "1e-6", .range = AT_LEAST(0)},
    {ADJUST_FIELD(time_limit, FIELD_NUMBER), "Seconds after which the best result so far is returned.",
     .range = AT_LEAST(0)},
    {ADJUST_FIELD(solver, FIELD_CHOICE),
     "`direct` factors the cameras' matrix, which suits a few hundred cameras, or long chains. `iterative` never "
     "forms it, which suits large, well-connected problems and small memory. `auto` estimates which is faster.",
     .choices = solvers, .fallback = "\"auto\""},
    {0},
};

static const Output adjust_outputs[] = {
    [BUNDLE_OUTPUT_BUNDLE] = {"bundle", "object", "The refined bundle, in the form it came in. It is always returned."},
    [BUNDLE_OUTPUT_RESIDUALS] = {"residuals", "float [observations, 2]",
                                 "Projected minus observed, in pixels; NaN where one was left out."},
    {0},
};

static const Output adjust_figures[] = {
    {"initial_cost", "number", "The cost at the start, after `transform`."},
    {"final_cost", "number", "The cost at the end. It is never higher."},
    {"initial_rms", "number", "√mean(dx² + dy²) over the bundle's observations, in pixels, before the loss."},
    {"final_rms", "number", "The same at the end."},
    {"iterations", "integer", "Steps tried."},
    {"stop_reason", "string", "`converged`, `max_iterations` or `time_limit`."},
    {"behind_camera", "integer", "Observations that start at or behind their camera's plane."},
    {"history", "list", "After each iteration, the `cost` and the `ms` since the start."},
    {"control", "[control points, 3]",
     "Each surveyed point's adjusted position minus its surveyed one; NaN where its marks do not place it."},
    {"transform", "[4, 4]", "The similarity that moved the bundle onto the control and priors, if one did."},
    {0},
};

const Method bundle_adjust_method = {
    .name = "bundle_adjust",
    .summary = "Refine cameras and points, so that the points project onto their observations.",
    .details = "The cost is half the sum of squared pixel errors, after the loss, plus ½ Σ ((x − position) / sigma)² "
               "for control points and priors. With `poses`, an observation that starts at or behind its camera's "
               "plane is left out, and no step may move another there; with BAL's `cameras` it counts.\n\n"
               "Unless poses or points are fixed, the bundle is first moved onto the control and the priors by a "
               "similarity. Without them it stays in its own frame and scale.",
    .fields = adjust_fields,
    .request_size = sizeof(BundleAdjustRequest),
    .computes = true,
    .outputs = adjust_outputs,
    .figures = adjust_figures,
};
