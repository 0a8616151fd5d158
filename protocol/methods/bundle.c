#include "protocol/methods/bundle.h"

static const char *const lookings[] = {[LOOKING_DOWN] = "down", [LOOKING_LEVEL] = "level", [LOOKING_UP] = "up", NULL};

#define SIGMA_FIELD(Struct, in_file)                                                                                 \
    {                                                                                                                \
        FIELD(Struct, sigma, FIELD_ARRAY),                                                                           \
            "The standard deviation of the positions, in their unit, or in metres for degrees: one number, one for " \
            "each axis, or a row for each position. It is required, but for a file: " in_file,                       \
            .dtype = DTYPE_F64, .shapes = "[] [3] [N,3]", .range = BETWEEN(1e-30, 1e30)                              \
    }
#define CRS_FIELD(Struct)                                                                                              \
    {                                                                                                                  \
        FIELD(Struct, crs, FIELD_STRING),                                                                              \
            "The positions' system, with the longitude or the easting first. By default it is the file's, WGS 84 for " \
            "positions that can only be degrees, or else that of the other inputs."                                    \
    }
#define LOOKING_FIELD(Struct)                                                                                         \
    {                                                                                                                 \
        FIELD(Struct, looking, FIELD_CHOICE),                                                                         \
            "Which way the cameras look, which settles the turn about positions that lie on one line. By default it " \
            "is told from the bundle. `up` also allows the ground to be above the cameras.",                          \
            .choices = lookings                                                                                       \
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
    {FIELD(Control, file, FIELD_FILE), "OpenDroneMap's `gcp_list.txt`, in place of `position` and `marks`."},
    {FIELD(Control, position, FIELD_ARRAY), "The surveyed positions.", .dtype = DTYPE_F64, .shapes = "[N,3]"},
    SIGMA_FIELD(Control, "0.01 m across and 0.1 m in height."),
    {FIELD(Control, check, FIELD_LABELS),
     "The check points, which are measured afterwards and exert no pull: true or false for each position, or a file's "
     "names for them. Names that begin with `CHK-` are check points too."},
    {FIELD(Control, marks, FIELD_GROUP), "Where the points are seen.", .members = mark_fields},
    CRS_FIELD(Control),
    LOOKING_FIELD(Control),
    {0},
};

static const Field prior_fields[] = {
    {FIELD(CameraPriors, file, FIELD_FILE), "OpenDroneMap's `geo.txt`, in place of `image` and `position`."},
    {FIELD(CameraPriors, image, FIELD_LABELS), "The image of each fix, by index or name."},
    {FIELD(CameraPriors, position, FIELD_ARRAY), "The measured positions of the cameras' antennas.", .dtype = DTYPE_F64,
     .shapes = "[N,3]"},
    SIGMA_FIELD(CameraPriors, "its own accuracies, or else 3 m."),
    {FIELD(CameraPriors, lever_arm, FIELD_ARRAY),
     "The antenna's place in the camera's frame, in the unit of `sigma`. With `poses` that is right, down and ahead; "
     "with `cameras` right, up and behind.",
     .dtype = DTYPE_F64, .shapes = "[3]"},
    CRS_FIELD(CameraPriors),
    LOOKING_FIELD(CameraPriors),
    {0},
};

static const char *const refinable[] = {"poses", "points", "focal", "distortion", "principal_point", "rig", NULL};
static const char *const losses[] = {
    [BUNDLE_LOSS_NONE] = "none", [BUNDLE_LOSS_HUBER] = "huber", [BUNDLE_LOSS_CAUCHY] = "cauchy", NULL};
static const char *const solvers[] = {
    [BUNDLE_SOLVER_AUTO] = "auto", [BUNDLE_SOLVER_DIRECT] = "direct", [BUNDLE_SOLVER_ITERATIVE] = "iterative", NULL};

#define ADJUST_FIELD(member, type) FIELD(BundleAdjustRequest, member, type)

static const Field adjust_fields[] = {
    {ADJUST_FIELD(bundle, FIELD_OBJECT), "The cameras, points and observations.", .required = true, .kinds = BUNDLES},
    {ADJUST_FIELD(refine, FIELD_CHOICES),
     "What may change. `rig` is where a rig's cameras sit in it. BAL's `cameras` have no principal point.",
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
    {ADJUST_FIELD(weights, FIELD_ARRAY),
     "What multiplies each observation's cost: 1 / sigma² in pixels. 0 leaves it out.", .dtype = DTYPE_F64,
     .shapes = "[N]", .range = BETWEEN(0, 1e30)},
    {ADJUST_FIELD(max_error, FIELD_NUMBER),
     "Cleans the bundle: observations with a greater error, in pixels, are removed.", .range = ABOVE(0)},
    {ADJUST_FIELD(min_angle, FIELD_NUMBER),
     "Cleans the bundle: points whose rays meet at less than this, in degrees, are removed.", .range = BETWEEN(0, 180)},
    {ADJUST_FIELD(control, FIELD_GROUP), "Ground control and check points, or a file of them.",
     .members = control_fields},
    {ADJUST_FIELD(camera_priors, FIELD_GROUP), "GPS fixes of the cameras, or a file of them.", .members = prior_fields},
    {ADJUST_FIELD(max_iterations, FIELD_INTEGER),
     "The most steps to try in one adjustment, rejected ones included. 0 only evaluates.", .fallback = "100",
     .range = AT_LEAST(0)},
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
                                 "Projected minus observed, in pixels; NaN where one forms no image."},
    [BUNDLE_OUTPUT_POINT_COVARIANCE] = {"point_covariance", "f64 [points, 3, 3]",
                                        "Of each point; NaN where its rays do not meet."},
    [BUNDLE_OUTPUT_POSE_COVARIANCE] =
        {"pose_covariance", "f64 [cameras, 6, 6]",
         "Of the rotation vector and the translation in each row of `poses` or `cameras`."},
    [BUNDLE_OUTPUT_CENTRE_COVARIANCE] = {"centre_covariance", "f64 [cameras, 3, 3]", "Of each camera's centre."},
    {0},
};

static const Output adjust_figures[] = {
    {"initial_cost", "number", "The cost at the start, after `transform`."},
    {"final_cost", "number", "The cost at the end, without what was removed or rejected."},
    {"initial_rms", "number", "√mean(dx² + dy²) over the bundle's observations, in pixels, before the loss."},
    {"final_rms", "number", "The same at the end."},
    {"sigma0", "number", "The estimated noise of one coordinate of an observation of weight 1, in pixels."},
    {"iterations", "integer", "Steps tried, in the adjustments that led to the result."},
    {"stop_reason", "string", "`converged`, `max_iterations` or `time_limit`."},
    {"behind_camera", "integer", "Observations that start at or behind their camera's plane."},
    {"history", "list", "After each iteration, the `cost` and the `ms` since the start."},
    {"removed", "object", "How many `observations` and `points` cleaning removed."},
    {"control", "[control points, 3]",
     "Where each surveyed point's marks alone put it, minus where it was surveyed; NaN where they do not place it."},
    {"control_names", "list", "The names of those points, if they came from a file."},
    {"check_rms", "[3]", "The RMS of the check points' rows, for each axis."},
    {"priors", "[fixes, 3]", "Each antenna's adjusted position plus `prior_shift`, minus its fix."},
    {"prior_shift", "[3]", "What all fixes read more than the control implies, if there are both."},
    {"rejected", "object",
     "The `control` points and the `priors` that did not fit and were left out: by name if they were given by name, "
     "else by row."},
    {"crs", "string", "The system of the result, if the control or the priors have one."},
    {"reprojected", "object", "The `input` that was reprojected, the `operation` and its `accuracy` in metres."},
    {"transform", "[4, 4]", "The similarity that moved the bundle onto the control and priors, if one did."},
    {0},
};

const Method bundle_adjust_method = {
    .name = "bundle_adjust",
    .summary = "Refine cameras and points, so that the points project onto their observations.",
    .details =
        "The cost is half the sum of squared pixel errors, after the loss, plus ½ Σ ((x − position) / sigma)² for the "
        "control points and priors that fit. A point that starts behind its cameras is triangulated first. With "
        "`poses`, an observation that is still behind is left out; with BAL's `cameras` it counts.\n\n"
        "Unless poses or points are fixed, the bundle is first moved onto the control and the priors by a similarity. "
        "Without them it is put back onto its own cameras in the end.",
    .fields = adjust_fields,
    .request_size = sizeof(BundleAdjustRequest),
    .computes = true,
    .outputs = adjust_outputs,
    .figures = adjust_figures,
};
