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
    {FIELD(ProjectRequest, max_angle, FIELD_NUMBER),
     "Only surfaces whose normal is within so many degrees of the site's own count, as for a thin wall. Give "
     "`max_distance` too: a site that no surface faces searches that far.",
     .range = BETWEEN(0, 180)},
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
    [PROJECT_OUTPUT_PLANE_DISTANCE] =
        {"plane_distance", "f32 [sites]",
         "From the closest point to the site, along that normal. Against a cloud, it does "
         "not depend on the gaps between the points."},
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

static const Field neighbors_fields[] = {
    {FIELD(NeighborsRequest, target, FIELD_OBJECT), "The cloud to search. Of a mesh or a polyline, the vertices.",
     .required = true, .kinds = CLOUDS | MESHES | POLYLINES},
    AT_FIELD(NeighborsRequest),
    {FIELD(NeighborsRequest, k, FIELD_INTEGER), "How many points to find for each site.", .fallback = "1",
     .range = BETWEEN(1, 1024)},
    {FIELD(NeighborsRequest, max_distance, FIELD_NUMBER), "No point beyond this is found.", .range = AT_LEAST(0)},
    TRANSFORM_FIELD(NeighborsRequest),
    MASK_FIELD(NeighborsRequest),
    {0},
};

static const Output neighbors_outputs[] = {
    {"index", "i32 [sites, k]",
     "The points, nearest first. A tie goes to the lowest. -1 where there are fewer than k."},
    {"distance", "f32 [sites, k]", "To each of them. NaN where there are fewer than k."},
    {0},
};

const Method neighbors_method = {
    .name = "neighbors",
    .summary = "Find the k nearest points of a cloud.",
    .details = "Both outputs come by default. Points are ranked by their distances in float64. In a cloud against "
               "itself, each point finds itself too.",
    .fields = neighbors_fields,
    .request_size = sizeof(NeighborsRequest),
    .computes = true,
    .has_parts = true,
    .outputs = neighbors_outputs,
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
    .details = "Without a `viewpoint`, normals agree with their neighbours, and each connected piece faces outward. In "
               "a scan from one side, shallow pieces face as the largest does. A "
               "height field, such as a survey from the air or a scan from above, faces up whatever its shape. Where "
               "a point's neighbours lie on one scan line, as many again are taken from the lines beside it.",
    .fields = normals_fields,
    .request_size = sizeof(NormalsRequest),
    .computes = true,
    .has_parts = true,
    .outputs = normals_outputs,
    .measure = MEASURE_LENGTHS,
};

static const Field pairs_fields[] = {
    {FIELD(AlignPairs, target, FIELD_ARRAY), "Points picked on the target.", .required = true, .dtype = DTYPE_F64,
     .shapes = "[N,3] [N,2]"},
    {FIELD(AlignPairs, at, FIELD_ARRAY), "The same places on `at`, in the same order.", .required = true,
     .dtype = DTYPE_F64, .shapes = "[N,3] [N,2]"},
    {0},
};

static const Field align_fields[] = {
    {FIELD(AlignRequest, target, FIELD_OBJECT),
     "The mesh, cloud or 2D polyline that stays in place. A cloud's normals are estimated if it has none.",
     .required = true, .kinds = MESHES | CLOUDS | POLYLINES},
    {FIELD(AlignRequest, at, FIELD_OBJECT), "The cloud, mesh or polyline to move.", .required = true,
     .kinds = CLOUDS | MESHES | POLYLINES, .role = ROLE_LOOSE_SITES},
    {FIELD(AlignRequest, start, FIELD_CHOICE),
     "`given` only refines the pose that it is given. `auto` also searches everywhere, and takes another pose if that "
     "fits clearly better.",
     .fallback = "\"auto\"", .choices = NAMES("auto", "given")},
    {FIELD(AlignRequest, transform, FIELD_ARRAY), "A first guess: an affine matrix, rows first, that moves `at`.",
     .dtype = DTYPE_F64, .shapes = "[4,4]", .role = ROLE_MOVES_SITES},
    {FIELD(AlignRequest, pairs, FIELD_GROUP), "A first guess from three or more pairs of picked points.",
     .members = pairs_fields},
    {FIELD(AlignRequest, max_distance, FIELD_NUMBER), "Sites farther than this from the target are ignored.",
     .range = ABOVE(0)},
    {FIELD(AlignRequest, min_overlap, FIELD_NUMBER),
     "The call fails unless this share of the sites fits. With 0, the best pose is given however poor it is.",
     .fallback = "0.1", .range = BETWEEN(0, 1)},
    {FIELD(AlignRequest, max_iterations, FIELD_INTEGER),
     "The most steps of the last refinement; 0 moves nothing, and only measures the fit.", .fallback = "50",
     .range = BETWEEN(0, 100000)},
    {0},
};

static const Output align_figures[] = {
    {"transform", "[4, 4]", "The whole move from `at` as it was given, the first guess included.",
     .role = ROLE_MOVES_SITES},
    {"rms", "number", "The root mean square of the inliers' distances to the target."},
    {"inlier_share", "number", "The share of the sites within `inlier_distance` of the target's surface."},
    {"inlier_distance", "number",
     "Three times the noise plus half the spacing of the points, both measured before aligning; at most "
     "`max_distance`."},
    {"unconstrained", "integer",
     "How many motions the shapes leave free: 3 for a plane or a sphere, 2 for a cylinder, 0 for most parts."},
    {"iterations", "integer", "The steps of the last refinement."},
    {"converged", "bool", "Whether those steps died down."},
    {0},
};

const Method align_method = {
    .name = "align",
    .summary = "Move a scan rigidly onto a mesh or another scan, from any pose.",
    .details =
        "The result is `at`, moved, with the target's `crs`. The two may overlap only partly, and the scan may show a "
        "table or a clamp. Matches on the target's boundary, or whose normals oppose, are left out. Of more than "
        "32,768 sites, an even sample is fitted and measured. A pose counts as a fit only if the sites lie on the "
        "target more closely than surfaces that cross by chance, and a mesh explains the scanned object around it. The "
        "call is `failed_precondition` if no pose fits, or if two fit the same sites equally that are not nearly "
        "symmetric.",
    .fields = align_fields,
    .request_size = sizeof(AlignRequest),
    .computes = true,
    .figures = align_figures,
    .measure = MEASURE_LENGTHS,
};

static const Field m3c2_fields[] = {
    {FIELD(M3c2Request, before, FIELD_OBJECT), "The earlier survey.", .required = true, .kinds = CLOUDS},
    {FIELD(M3c2Request, after, FIELD_OBJECT), "The later one, already aligned with it.", .required = true,
     .kinds = CLOUDS},
    {SITES_FIELD(M3c2Request, at, FIELD_SITES),
     "The core points, where change is measured: any object that has sites, such as a raster of the ground, or "
     "`{\"spacing\": s}` for `before` thinned to that. The default is `before`."},
    {FIELD(M3c2Request, normal_radius, FIELD_NUMBER),
     "A site's normal is fitted to the points of `before` within this, and faces up. On a wall, within 15° of "
     "vertical, it faces outward as from `estimate_normals`. It is required unless the sites "
     "have `normals`, which are then used as they are.",
     .range = ABOVE(0)},
    {FIELD(M3c2Request, radius, FIELD_NUMBER), "Of the cylinder along the normal, whose points are averaged.",
     .required = true, .range = ABOVE(0)},
    {FIELD(M3c2Request, depth, FIELD_NUMBER),
     "How far the cylinder reaches to each side of the site, and so the largest change that is found.",
     .required = true, .range = ABOVE(0)},
    {FIELD(M3c2Request, registration_error, FIELD_NUMBER), "How well the surveys are aligned, as a standard deviation.",
     .fallback = "0", .range = AT_LEAST(0)},
    MASK_FIELD(M3c2Request),
    {0},
};

static const Output m3c2_outputs[] = {
    {"distance", "f32 [sites]",
     "From `before` to `after`, along the normal. NaN without a normal, or if either has no point in the cylinder."},
    {"uncertainty", "f32 [sites]",
     "The level of detection at 95%: 1.96 × (√(σ₁²/n₁ + σ₂²/n₂) + `registration_error`). NaN unless each survey has "
     "two "
     "points in the cylinder."},
    {"significant", "bool [sites]", "Whether the size of `distance` exceeds `uncertainty`."},
    {"normals", "f32 [sites, 3]", "Of unit length. NaN where the points within `normal_radius` span no plane.",
     .role = ROLE_DIRECTION},
    {0},
};

const Method m3c2_method = {
    .name = "m3c2",
    .summary = "Measure the change between two surveys, and whether it is significant.",
    .details = "This is M3C2 (Lague, Brodu and Leroux 2013), as in py4dgeo. CloudCompare's scales are diameters: halve "
               "them. All outputs come by default. Lengths are in the unit of x and y, or in metres for degrees.",
    .fields = m3c2_fields,
    .request_size = sizeof(M3c2Request),
    .computes = true,
    .has_parts = true,
    .outputs = m3c2_outputs,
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
    {FIELD(RasterizeRequest, cloud, FIELD_OBJECT), "3D points. With `up: \"y\"`, they are first stood upright.",
     .required = true, .kinds = CLOUDS, .role = ROLE_SEEN_FROM_ABOVE},
    {FIELD(RasterizeRequest, spacing, FIELD_NUMBER), "The width of a cell; in metres for a cloud in degrees.",
     .required = true, .range = ABOVE(0)},
    {FIELD(RasterizeRequest, reduce, FIELD_CHOICE), "Whether a cell takes the highest, lowest or mean z of its points.",
     .fallback = "\"max\"", .choices = NAMES("max", "min", "mean")},
    {FIELD(RasterizeRequest, classes, FIELD_ARRAY),
     "Use only the points whose `classification` is one of these. In LAS, 2 is the ground and 6 a building. "
     "The default is all but noise, which is 7 and 18.",
     .dtype = DTYPE_I32, .shapes = "[] [N]"},
    {FIELD(RasterizeRequest, fill, FIELD_NUMBER),
     "The widest hole to interpolate across, in the unit of `spacing`. Wider ones stay empty.", .fallback = "0",
     .range = AT_LEAST(0)},
    {FIELD(RasterizeRequest, canopy_classes, FIELD_ARRAY), "The classes of the trees, for the output `canopy`.",
     .fallback = "[3, 4, 5]", .dtype = DTYPE_I32, .shapes = "[] [N]"},
    {0},
};

static const Output rasterize_outputs[] = {
    {"values", "f32 or f64 [ny, nx]",
     "Heights, of the points' type; NaN in a cell without points, unless it is filled."},
    {"ground", "f32 or f64 [ny, nx]", "The mean height of class 2, whatever `classes` is. Every hole is filled."},
    {"canopy", "f32 or f64 [ny, nx]",
     "The highest point of `canopy_classes` above `ground`, and 0 where there is none. `fill` closes the gaps that "
     "have "
     "no points at all."},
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
    .outputs = rasterize_outputs,
};

static const Field merge_fields[] = {
    {FIELD(MergeRequest, objects, FIELD_OBJECT), "Several files, handles or objects of one kind.", .required = true,
     .kinds = CLOUDS | MESHES | POLYLINES | GRIDS},
    {0},
};

const Method merge_method = {
    .name = "merge",
    .summary = "Join clouds, meshes, polylines or aligned raster tiles into one.",
    .details =
        "Any other field that takes only such objects joins several in the same way, so this is needed only to keep or "
        "save the whole. The order stays, and so does every field: an input that lacks one gets NaN, null, or 0 for "
        "whole numbers. All are brought into the coordinate system of the first that has one. Where tiles overlap, the "
        "last that has a value wins; between them there is NaN.",
    .fields = merge_fields,
    .request_size = sizeof(MergeRequest),
    .computes = true,
};

static const Field outliers_fields[] = {
    {FIELD(Outliers, neighbors, FIELD_INTEGER), "How many other points the mean distance is taken to.",
     .fallback = "16", .range = BETWEEN(1, 1024)},
    {FIELD(Outliers, sigma, FIELD_NUMBER), "How many standard deviations above the cloud's mean it may be.",
     .fallback = "2", .range = AT_LEAST(0)},
    {0},
};

static const Field select_fields[] = {
    {FIELD(SelectRequest, object, FIELD_OBJECT), "What to choose from.", .required = true,
     .kinds = CLOUDS | MESHES | POLYLINES | GRIDS},
    {FIELD(SelectRequest, box, FIELD_ARRAY),
     "The low corner, then the high one, with or without z. Its sides count as inside; null leaves one open.",
     .dtype = DTYPE_F64, .shapes = "[4] [6] [2,2] [2,3]", .allows_nan = true},
    {FIELD(SelectRequest, zones, FIELD_OBJECT), "Polygons, inside which a site must lie in plan.", .kinds = POLYLINES},
    {FIELD(SelectRequest, field, FIELD_STRING),
     "The field that `range` tests; the default is `values`, else the only one. Alone, it must be true or not 0."},
    {FIELD(SelectRequest, range, FIELD_ARRAY), "The lowest and the highest value that pass; null leaves an end open.",
     .dtype = DTYPE_F64, .shapes = "[2]", .allows_nan = true},
    {FIELD(SelectRequest, classes, FIELD_ARRAY),
     "The values of `classification` that pass. In LAS, 2 is the ground and 6 a building.", .dtype = DTYPE_I32,
     .shapes = "[] [N]"},
    {FIELD(SelectRequest, surfaces, FIELD_NAMES), "The kinds of `face_surface` that pass, such as `RoofSurface`."},
    {FIELD(SelectRequest, outliers, FIELD_GROUP),
     "Drops the points of a cloud that are unusually far from their neighbours. `{}` takes the defaults.",
     .members = outliers_fields},
    {FIELD(SelectRequest, invert, FIELD_BOOL), "Keep what fails instead.", .fallback = "false"},
    {0},
};

#define SUBSET_FIGURES                                                          \
    {"kept", "integer", "The points, faces, segments or cells that are left."}, \
    {                                                                           \
        "dropped", "integer", "The others."                                     \
    }

static const Output select_figures[] = {
    SUBSET_FIGURES,
    {"outlier_distance", "number", "With `outliers`: the largest mean distance that passes."},
    {0},
};

const Method select_method = {
    .name = "select",
    .summary = "Keep the sites that pass every test given, with their fields.",
    .details = "Each test is made on the whole object, and the order stays. NaN points, such as LAS's withheld ones, "
               "are always dropped. A face or a segment passes if all its vertices do. A grid's other cells become "
               "NaN, and `box` or `zones` crops it.",
    .fields = select_fields,
    .request_size = sizeof(SelectRequest),
    .computes = true,
    .figures = select_figures,
};

static const Field thin_fields[] = {
    {FIELD(ThinRequest, cloud, FIELD_OBJECT), "The points, 2D or 3D.", .required = true, .kinds = CLOUDS},
    {FIELD(ThinRequest, spacing, FIELD_NUMBER),
     "The width of a cell, in the unit of x and y, or in metres for degrees.", .required = true, .range = ABOVE(0)},
    {0},
};

const Method thin_method = {
    .name = "thin",
    .summary = "Keep one point of each cubic cell: the one nearest its centre.",
    .details = "The points keep their coordinates, fields and order. A tie goes to the first. The cells' edges are "
               "multiples of `spacing`, so neighbouring tiles have the same cells.",
    .fields = thin_fields,
    .request_size = sizeof(ThinRequest),
    .computes = true,
    .figures = (const Output[]){SUBSET_FIGURES, {0}},
};

static const Field transform_fields[] = {
    {FIELD(TransformRequest, object, FIELD_OBJECT), "What to move.", .required = true,
     .kinds = MESHES | CLOUDS | POLYLINES | BUNDLES},
    {FIELD(TransformRequest, transform, FIELD_ARRAY), "An affine matrix, rows first, that acts on column vectors.",
     .required = true, .dtype = DTYPE_F64, .shapes = "[4,4]"},
    {0},
};

const Method transform_method = {
    .name = "transform",
    .summary = "Move a mesh, cloud, polyline or bundle.",
    .details = "Normals turn with it, and other fields stay as they are. A mirror reverses the faces, so that the "
               "inside stays inside. A matrix that turns `up` from y to z or back, converts `units`, or is exactly the "
               "flip between RAS and LPS, changes that attribute too.",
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
