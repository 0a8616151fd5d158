#include "protocol/methods/nearest.h"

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
     .dtype = DTYPE_F64, .shapes = "[4,4]"},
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
    {"distance", "f32 [sites]", "To the closest point."},
    {"closest", "f32 or f64 [sites, 2 or 3]",
     "That point. It is f32 only if the target and the sites are, and there is no `target_transform`."},
    {"index", "i32 [sites]", "The face, point or segment that it lies on. A tie goes to the lowest."},
    {"weights", "f32 [sites, 3 or 2]", "The weights of that face's or segment's vertices that give the closest point."},
    {"normal", "f32 [sites, 3 or 2]",
     "The unit normal of that face, of that point of a cloud with `normals`, or to the right of that 2D segment."},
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
};

static const Field normals_fields[] = {
    {FIELD(NormalsRequest, cloud, FIELD_OBJECT), "The points, 2D or 3D.", .required = true, .kinds = CLOUDS},
    {FIELD(NormalsRequest, neighbors, FIELD_INTEGER),
     "How many of the nearest points, itself among them, a plane is fitted to. More smooth out noise, and corners.",
     .fallback = "16", .range = BETWEEN(3, 1024)},
    {FIELD(NormalsRequest, viewpoint, FIELD_ARRAY), "Where the scanner stood: every normal faces it.",
     .dtype = DTYPE_F64, .shapes = "[3] [2]"},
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
};

static const Field align_fields[] = {
    {FIELD(AlignRequest, target, FIELD_OBJECT),
     "The mesh or cloud that stays in place. A cloud's normals are estimated if it has none.", .required = true,
     .kinds = MESHES | CLOUDS},
    {FIELD(AlignRequest, at, FIELD_OBJECT), "The cloud, mesh or polyline to move.", .required = true,
     .kinds = CLOUDS | MESHES | POLYLINES},
    {FIELD(AlignRequest, transform, FIELD_ARRAY), "A first guess: an affine matrix, rows first, that moves `at`.",
     .dtype = DTYPE_F64, .shapes = "[4,4]"},
    {FIELD(AlignRequest, max_distance, FIELD_NUMBER), "Sites farther than this from the target are ignored.",
     .range = ABOVE(0)},
    {FIELD(AlignRequest, max_iterations, FIELD_INTEGER), "The most steps to take; 0 only measures the fit.",
     .fallback = "50", .range = BETWEEN(0, 100000)},
    {0},
};

static const Output align_figures[] = {
    {"transform", "[4, 4]", "The whole move from `at` as it was given, the first guess included."},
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
};
