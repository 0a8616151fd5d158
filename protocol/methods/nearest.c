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
    .details = "With a grid as `at`, this gives the signed distance volume of a mesh, or the distance map of contours. A "
               "distance is right to 1e-6 × (the target's diagonal + that distance). The target and the sites must both "
               "be 2D or both be 3D.",
    .fields = project_fields,
    .request_size = sizeof(ProjectRequest),
    .computes = true,
    .has_parts = true,
    .outputs = project_outputs,
};
