#include "protocol/methods/rays.h"

#include "common/ray_outputs.h"

#define SCENE_FIELD(Struct)                                                                                      \
    {                                                                                                            \
        FIELD(Struct, scene, FIELD_OBJECT), "The mesh that the rays may hit.", .required = true, .kinds = MESHES \
    }

static const Field cast_rays_fields[] = {
    SCENE_FIELD(CastRaysRequest),
    AT_FIELD(CastRaysRequest),
    {FIELD(CastRaysRequest, directions, FIELD_ARRAY),
     "One direction for all sites, or one for each, of any length. A site whose own is zero or NaN has no answer.",
     .required = true, .shapes = "[3] [N,3]", .allows_nan = true, .role = ROLE_DIRECTION},
    {FIELD(CastRaysRequest, min_distance, FIELD_NUMBER),
     "Nearer faces are passed through. By default only those that the site lies on are; 0 hits them too."},
    {FIELD(CastRaysRequest, max_distance, FIELD_NUMBER), "Farther faces are not hit."},
    MASK_FIELD(CastRaysRequest),
    {0},
};

static const Output cast_rays_outputs[] = {
    [CAST_DISTANCE] = {"distance", "f32 [sites]", "The length of the ray up to the hit; NaN for a miss."},
    [CAST_HIT] = {"hit", "f32 or f64 [sites, 3]", "Where the hit is.", .role = ROLE_POSITION},
    [CAST_INDEX] = {"index", "i32 [sites]", "The face that is hit; -1 for a miss."},
    [CAST_WEIGHTS] = {"weights", "f32 [sites, 3]", "The weights of that face's vertices at the hit."},
    [CAST_NORMAL] = {"normal", "f32 [sites, 3]", "The face's own unit normal, whichever side is hit.",
                     .role = ROLE_DIRECTION},
    [CAST_OUTPUTS] = {0},
};

const Method cast_rays_method = {
    .name = "cast_rays",
    .summary = "Find the first face of a mesh along a ray from each site.",
    .details = "Both sides of a face count. No ray slips between faces that share an edge or a vertex; of those that "
               "are equally near, the lowest index is given.",
    .fields = cast_rays_fields,
    .request_size = sizeof(CastRaysRequest),
    .computes = true,
    .has_parts = true,
    .outputs = cast_rays_outputs,
    .measure = MEASURE_LENGTHS,
};

static const Field camera_fields[] = {
    {FIELD(CameraRequest, width, FIELD_INTEGER), "In pixels. `back_project` can take it from the grid.",
     .range = BETWEEN(1, INT32_MAX)},
    {FIELD(CameraRequest, height, FIELD_INTEGER), "In pixels. `back_project` can take it from the grid.",
     .range = BETWEEN(1, INT32_MAX)},
    {FIELD(CameraRequest, fx, FIELD_NUMBER), "The focal length along x, in pixels.", .required = true,
     .range = ABOVE(0)},
    {FIELD(CameraRequest, fy, FIELD_NUMBER), "The focal length along y, in pixels.", .required = true,
     .range = ABOVE(0)},
    {FIELD(CameraRequest, cx, FIELD_NUMBER),
     "The principal point. As in COLMAP, the first pixel's centre is (0.5, 0.5): add 0.5 to OpenCV's value.",
     .required = true},
    {FIELD(CameraRequest, cy, FIELD_NUMBER), "As `cx`, downwards.", .required = true},
    {FIELD(CameraRequest, pose, FIELD_ARRAY),
     "From the world to the camera, whose x is right, y down and z forward. The default is the identity.",
     .dtype = DTYPE_F64, .shapes = "[4,4]", .role = ROLE_POSE},
    {0},
};

static const Field distance_map_fields[] = {
    {FIELD(DistanceMapRequest, scene, FIELD_OBJECT), "The mesh that the rays may hit.", .required = true,
     .kinds = MESHES, .role = ROLE_SEEN_FROM_ABOVE},
    {FIELD(DistanceMapRequest, direction, FIELD_ARRAY),
     "Of the parallel rays, of any length. The default is straight down, `[0, 0, -1]`. Without this, `corner` and "
     "`camera`, a mesh with `up: \"y\"` is first stood upright.",
     .dtype = DTYPE_F64, .shapes = "[3]", .role = ROLE_DIRECTION},
    {FIELD(DistanceMapRequest, spacing, FIELD_ARRAY), "The size of a cell: one number, or x and y.", .dtype = DTYPE_F64,
     .shapes = "[] [1] [2]", .range = ABOVE(0)},
    {FIELD(DistanceMapRequest, shape, FIELD_ARRAY), "In place of `spacing`: the number of rows and of columns.",
     .dtype = DTYPE_I64, .shapes = "[2]", .range = AT_LEAST(1)},
    {FIELD(DistanceMapRequest, corner, FIELD_ARRAY),
     "The outer corner of the first cell of a rectangle from which the rays start. Without it they start from a plane "
     "that touches the mesh and just covers it.",
     .dtype = DTYPE_F64, .shapes = "[3]", .role = ROLE_POSITION},
    {FIELD(DistanceMapRequest, x_range, FIELD_ARRAY), "The rectangle's side along a row, as a vector from `corner`.",
     .dtype = DTYPE_F64, .shapes = "[3]", .role = ROLE_VECTOR},
    {FIELD(DistanceMapRequest, y_range, FIELD_ARRAY), "Its side along a column.", .dtype = DTYPE_F64, .shapes = "[3]",
     .role = ROLE_VECTOR},
    {FIELD(DistanceMapRequest, min_distance, FIELD_NUMBER),
     "Nearer faces are passed through. Below 0, faces behind the start count too.", .fallback = "0"},
    {FIELD(DistanceMapRequest, max_distance, FIELD_NUMBER), "Farther faces are not hit."},
    {FIELD(DistanceMapRequest, camera, FIELD_GROUP), "A pinhole camera, in place of parallel rays.",
     .members = camera_fields},
    {0},
};

static const Output distance_map_outputs[] = {
    [CAST_DISTANCE] = {"distance", "f32 [rows, columns]", "The length of the ray up to the hit; NaN for a miss."},
    [MAP_HEIGHT] = {"height", "f32 [rows, columns]", "The hit's z.", .role = ROLE_HEIGHT},
    [CAST_INDEX] = {"index", "i32 [rows, columns]", "The face that is hit; -1 for a miss."},
    [CAST_WEIGHTS] = {"weights", "f32 [rows, columns, 3]", "The weights of that face's vertices at the hit."},
    [CAST_NORMAL] = {"normal", "f32 [rows, columns, 3]", "The face's own unit normal, in the world."},
    [MAP_DEPTH] = {"depth", "f32 [rows, columns]",
                   "With `camera`, and then the default: the hit's z in the camera's frame."},
    [MAP_OUTPUTS] = {0},
};

const Method distance_map_method = {
    .name = "distance_map",
    .summary = "Render a mesh as a grid of distances, heights or depths.",
    .details = "Straight down, the grid is north-up and lies at z = 0, so `height` is a surface model. In any other "
               "direction its cell centres are where the rays start, and its rows run from the top down.",
    .fields = distance_map_fields,
    .request_size = sizeof(DistanceMapRequest),
    .computes = true,
    .has_parts = true,
    .outputs = distance_map_outputs,
    .measure = MEASURE_LENGTHS,
};

static const Field back_project_fields[] = {
    {FIELD(BackProjectRequest, grid, FIELD_OBJECT), "The depth map: each pixel's z in the camera's frame.",
     .required = true, .kinds = GRIDS},
    {FIELD(BackProjectRequest, field, FIELD_STRING), "The default is `depth`, else `values`, else the only field."},
    {FIELD(BackProjectRequest, camera, FIELD_GROUP), "The camera that took it.", .required = true,
     .members = camera_fields},
    {FIELD(BackProjectRequest, scale, FIELD_NUMBER), "Multiplies the stored depths: 0.001 for millimetres to metres.",
     .fallback = "1", .range = ABOVE(0)},
    {0},
};

const Method back_project_method = {
    .name = "back_project",
    .summary = "Turn a depth map into a cloud.",
    .details = "The cloud has one point for each pixel with a reading, row by row. A depth that is 0, negative or not "
               "finite is no reading.",
    .fields = back_project_fields,
    .request_size = sizeof(BackProjectRequest),
    .computes = true,
};

static const Field sample_fields[] = {
    {FIELD(SampleRequest, mesh, FIELD_OBJECT), "The surface.", .required = true, .kinds = MESHES},
    {FIELD(SampleRequest, spacing, FIELD_NUMBER), "There is about one point for each square of this side.",
     .required = true, .range = ABOVE(0)},
    {0},
};

static const Output sample_outputs[] = {
    [SAMPLE_POINTS] = {"points", "f32 or f64 [points, 3]", "Of the type of the vertices."},
    [SAMPLE_NORMALS] = {"normals", "f32 [points, 3]", "The unit normal of each point's face."},
    [SAMPLE_AREA] = {"area", "f32 [points]", "How much of the surface each point stands for."},
    [SAMPLE_INDEX] = {"index", "i32 [points]", "Each point's face."},
    [SAMPLE_ARRAYS] = {0},
};

const Method sample_method = {
    .name = "sample",
    .summary = "Spread points evenly over a mesh.",
    .details = "The cloud always has all four outputs. The areas add up to the mesh's, and on a face larger than a "
               "square, to the face's.",
    .fields = sample_fields,
    .request_size = sizeof(SampleRequest),
    .computes = true,
    .outputs = sample_outputs,
    .measure = MEASURE_LENGTHS,
};
