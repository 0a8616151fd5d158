#include "protocol/methods/clouds.h"

static const char *const sign_names[] = {"none", "winding", "normal", NULL};

static const Field project_fields[] = {
    {FIELD(ProjectRequest, target, FIELD_OBJECT), "The mesh, cloud or polyline to measure to.", .required = true,
     .kinds = MESHES | CLOUDS | POLYLINES},
    AT_FIELD(ProjectRequest),
    {FIELD(ProjectRequest, sign, FIELD_CHOICE),
     "`winding` makes `distance` negative inside a solid, holes and all, or inside closed 2D rings. `normal` makes it "
     "negative behind the nearest surface, for sheets, scans and clouds with normals; a mesh need not be welded.",
     .fallback = "\"none\"", .choices = sign_names},
    {FIELD(ProjectRequest, threshold, FIELD_NUMBER),
     "With `sign: \"winding\"`, a site is inside where the size of its winding number exceeds this.", .fallback = "0.5",
     .range = AT_LEAST(0)},
    {FIELD(ProjectRequest, max_distance, FIELD_NUMBER), "There is no answer beyond this, which also saves time.",
     .range = AT_LEAST(0)},
    {FIELD(ProjectRequest, min_distance, FIELD_NUMBER), "Any point nearer than this will do.", .fallback = "0",
     .range = AT_LEAST(0)},
    TRANSFORM_FIELD(ProjectRequest),
    {FIELD(ProjectRequest, target_transform, FIELD_ARRAY), "An affine matrix, rows first, that moves the target.",
     .dtype = DTYPE_F64, .shapes = "[4,4]", .role = ROLE_MOVES_TARGET},
    {FIELD(ProjectRequest, skip_same_index, FIELD_BOOL),
     "For a cloud against itself: no site matches the point of its own index.", .fallback = "false"},
    {FIELD(ProjectRequest, offsets, FIELD_ARRAY),
     "One for each segment of a polyline, subtracted from its distance before the nearest is chosen. With `sign` it is "
     "subtracted from the signed distance, so that zero lies on the grown outline.",
     .dtype = DTYPE_F32, .shapes = "[S]"},
    MASK_FIELD(ProjectRequest),
    {0},
};

static const Output project_outputs[] = {
    [PROJECT_OUTPUT_DISTANCE] = {"distance", "f32 [sites]", "To the closest point."},
    [PROJECT_OUTPUT_CLOSEST] =
        {"closest", "f32 or f64 [sites, 2 or 3]",
         "That point. It is f32 only if the target and the sites are, and there is no `target_transform`.",
         .role = ROLE_POSITION},
    [PROJECT_OUTPUT_INDEX] = {"index", "i32 [sites]",
                              "The face, point or segment that it lies on. A tie goes to the lowest."},
    [PROJECT_OUTPUT_WEIGHTS] = {"weights", "f32 [sites, 3 or 2]",
                                "The weights of that face's or segment's vertices that give the closest point."},
    [PROJECT_OUTPUT_NORMAL] =
        {"normal", "f32 [sites, 3 or 2]",
         "The unit normal of that face, of that point of a cloud with `normals`, or to the right of that 2D segment.",
         .role = ROLE_DIRECTION},
    {0},
};

const Method project_points_method = {
    .name = "project_points",
    .summary = "Find the closest point on a mesh, cloud or polyline.",
    .details =
        "With a grid as `at`, this gives the signed distance volume of a mesh, or the distance map of contours. A "
        "distance is right to 1e-6 × (the target's diagonal + that distance). The target and the sites must both "
        "be 2D or both be 3D.",
    .fields = project_fields,
    .request_size = sizeof(ProjectRequest),
    .computes = true,
    .has_parts = true,
    .outputs = project_outputs,
    .measure = MEASURE_LENGTHS,
};

static const Field normals_fields[] = {
    {FIELD(NormalsRequest, cloud, FIELD_OBJECT), "The points, 2D or 3D.", .required = true, .kinds = CLOUDS},
    {FIELD(NormalsRequest, neighbors, FIELD_INTEGER),
     "How many of the nearest points, itself among them, a plane is fitted to. More smooth out noise, and corners.",
     .fallback = "16", .range = BETWEEN(3, 1024)},
    {FIELD(NormalsRequest, viewpoint, FIELD_ARRAY), "Where the scanner stood: every normal faces it.",
     .dtype = DTYPE_F64, .shapes = "[3] [2]", .role = ROLE_POSITION},
    {0},
};

static const Output normals_outputs[] = {
    {"normals", "f32 [points, 2 or 3]", "Of unit length. NaN for a NaN point, or one whose neighbours all coincide."},
    {0},
};

const Method estimate_normals_method = {
    .name = "estimate_normals",
    .summary = "Estimate a cloud's normals from each point's neighbours.",
    .details = "Without a `viewpoint`, normals agree with their neighbours, and each connected piece faces outward. A "
               "piece that is too flat to have an outside faces up. For airborne LiDAR, give a `viewpoint` high above.",
    .fields = normals_fields,
    .request_size = sizeof(NormalsRequest),
    .computes = true,
    .has_parts = true,
    .outputs = normals_outputs,
    .measure = MEASURE_LENGTHS,
};

static const Field align_fields[] = {
    {FIELD(AlignRequest, target, FIELD_OBJECT),
     "The mesh or cloud that stays in place. A cloud's normals are estimated if it has none.", .required = true,
     .kinds = MESHES | CLOUDS},
    {FIELD(AlignRequest, at, FIELD_OBJECT), "The cloud, mesh or polyline to move.", .required = true,
     .kinds = CLOUDS | MESHES | POLYLINES, .role = ROLE_LOOSE_SITES},
    {FIELD(AlignRequest, transform, FIELD_ARRAY), "A first guess: an affine matrix, rows first, that moves `at`.",
     .dtype = DTYPE_F64, .shapes = "[4,4]", .role = ROLE_MOVES_SITES},
    {FIELD(AlignRequest, max_distance, FIELD_NUMBER), "Sites farther than this from the target are ignored.",
     .range = ABOVE(0)},
    {FIELD(AlignRequest, max_iterations, FIELD_INTEGER), "The most steps to take; 0 only measures the fit.",
     .fallback = "50", .range = BETWEEN(0, 100000)},
    {0},
};

static const Output align_figures[] = {
    {"transform", "[4, 4]", "The whole move from `at` as it was given, the first guess included.",
     .role = ROLE_MOVES_SITES},
    {"rms", "number", "The root mean square of the inliers' distances to the target."},
    {"inlier_share", "number",
     "The share of the sites within `max_distance`; without it, within about four times the noise."},
    {"iterations", "integer", "The steps taken."},
    {"converged", "bool", "Whether the steps died down. It does not prove that this is the best fit: look at `rms`."},
    {0},
};

const Method align_method = {
    .name = "align",
    .summary = "Move a scan rigidly onto a mesh or another scan.",
    .details =
        "The result is `at`, moved. This is point-to-plane ICP with weights that discount outliers and parts that "
        "do not overlap. It finds the nearest fit, so give a `transform` if the two are more than about 30° "
        "apart. Of more than 131,072 sites, an even sample is fitted and measured.",
    .fields = align_fields,
    .request_size = sizeof(AlignRequest),
    .computes = true,
    .figures = align_figures,
    .measure = MEASURE_LENGTHS,
};

static const Field cloud_volume_fields[] = {
    {FIELD(CloudVolumeRequest, cloud, FIELD_OBJECT), "Points with `normals`, of which only the directions count.",
     .required = true, .kinds = CLOUDS},
    AT_FIELD(CloudVolumeRequest),
    {FIELD(CloudVolumeRequest, sigma, FIELD_NUMBER),
     "How far a point's influence spreads. The larger of a cell and the gap between points is a good start.",
     .required = true, .range = ABOVE(0)},
    {FIELD(CloudVolumeRequest, min_weight, FIELD_NUMBER), "There is no answer where the weights sum to less.",
     .fallback = "1", .range = AT_LEAST(0)},
    {0},
};

static const Output cloud_volume_outputs[] = {
    {"distance", "f32 [sites]", "The signed distance, near the points."},
    {0},
};

const Method cloud_to_volume_method = {
    .name = "cloud_to_volume",
    .summary = "Turn a cloud with normals into signed distances, ready for `isosurface`.",
    .details =
        "At a site c, the distance is Σ w n·(c − p) / Σ w over the points p, with normals n, within 3σ of c, where "
        "w = exp(−|c − p|² / 2σ²).",
    .fields = cloud_volume_fields,
    .request_size = sizeof(CloudVolumeRequest),
    .computes = true,
    .has_parts = true,
    .outputs = cloud_volume_outputs,
    .measure = MEASURE_LENGTHS,
};

static const Field rasterize_fields[] = {
    {FIELD(RasterizeRequest, cloud, FIELD_OBJECT), "3D points.", .required = true, .kinds = CLOUDS},
    {FIELD(RasterizeRequest, spacing, FIELD_NUMBER), "The width of a cell; in metres for a cloud in degrees.",
     .required = true, .range = ABOVE(0)},
    {FIELD(RasterizeRequest, reduce, FIELD_CHOICE), "Whether a cell takes the highest, lowest or mean z of its points.",
     .fallback = "\"max\"", .choices = NAMES("max", "min", "mean")},
    {FIELD(RasterizeRequest, classes, FIELD_ARRAY),
     "Use only the points whose `classification` is one of these. In LAS, 2 is the ground and 6 a building. "
     "The default is all but noise, which is 7 and 18.",
     .dtype = DTYPE_I32, .shapes = "[] [N]"},
    {0},
};

const Method rasterize_method = {
    .name = "rasterize",
    .summary = "Turn a cloud into a north-up grid of heights.",
    .details =
        "The grid covers the whole cloud, whatever `classes`, and its cells' edges are multiples of `spacing`, so "
        "grids of neighbouring tiles line up. As in GDAL, a cell holds its west and north edges.",
    .fields = rasterize_fields,
    .request_size = sizeof(RasterizeRequest),
    .computes = true,
    .outputs =
        (const Output[]){
            {"values", "f32 or f64 [ny, nx]", "Heights, of the points' type; NaN in a cell without points."}, {0}},
};

static const Field transform_fields[] = {
    {FIELD(TransformRequest, object, FIELD_OBJECT), "What to move.", .required = true,
     .kinds = MESHES | CLOUDS | POLYLINES},
    {FIELD(TransformRequest, transform, FIELD_ARRAY), "An affine matrix, rows first, that acts on column vectors.",
     .required = true, .dtype = DTYPE_F64, .shapes = "[4,4]"},
    {0},
};

const Method transform_method = {
    .name = "transform",
    .summary = "Move a mesh, cloud or polyline.",
    .details = "Normals turn with it, and other fields stay as they are. A mirror reverses the faces, so that the "
               "inside stays inside.",
    .fields = transform_fields,
    .request_size = sizeof(TransformRequest),
    .computes = true,
};

static const Field statistics_fields[] = {
    {FIELD(StatisticsRequest, object, FIELD_OBJECT), "Any object that has fields.", .required = true,
     .kinds = KINDS_WITH_SITES},
    {FIELD(StatisticsRequest, field, FIELD_STRING), "Which field; the default is `values`, else the only one."},
    {FIELD(StatisticsRequest, percentiles, FIELD_ARRAY), "Which percentiles to find.",
     .fallback = "[5, 25, 50, 75, 95]", .range = BETWEEN(0, 100), .dtype = DTYPE_F64, .shapes = "[] [N]"},
    {FIELD(StatisticsRequest, bins, FIELD_ARRAY),
     "The histogram's number of equal bins from `min` to `max`, or its rising edges.", .fallback = "10",
     .dtype = DTYPE_F64, .shapes = "[] [N]"},
    {FIELD(StatisticsRequest, tolerance, FIELD_ARRAY), "The values that pass: t for [-t, t], or [low, high].",
     .dtype = DTYPE_F64, .shapes = "[] [2]"},
    {0},
};

static const Output statistics_figures[] = {
    {"FIELD.count", "integer", "Values with an answer; `missing`, `min`, `max`, `mean` and `rms` stand beside it."},
    {"FIELD.std", "number", "The standard deviation, as `numpy.std`."},
    {"FIELD.percentiles", "[N]", "In the order asked. They are exact, and interpolated as by `numpy.percentile`."},
    {"FIELD.histogram", "object", "`edges` and `counts`, as `numpy.histogram`."},
    {"FIELD.within", "number",
     "With `tolerance`: the share of all values that pass. With `below`, `above` and `unanswered` it sums to 1."},
    {0},
};

const Method statistics_method = {
    .name = "statistics",
    .summary = "Summarise a field: percentiles, a histogram, and the share within a tolerance.",
    .details = "The figures stand in `summary` under the field's name. NaN and infinity count as no answer. The "
               "channels of a field such as `colors` are taken together.",
    .fields = statistics_fields,
    .request_size = sizeof(StatisticsRequest),
    .computes = true,
    .figures = statistics_figures,
};
