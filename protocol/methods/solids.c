#include "protocol/methods/solids.h"

#define SOLID_FIELD(Struct)                                                                           \
    {                                                                                                 \
        FIELD(Struct, mesh, FIELD_OBJECT), "The surface. It may have holes, and need not be welded.", \
            .required = true, .kinds = MESHES                                                         \
    }
#define BETA_FIELD(Struct)                                                                                   \
    {                                                                                                        \
        FIELD(Struct, beta, FIELD_NUMBER),                                                                   \
            "How many of its radii away a cluster of faces may be approximated. Where the surface does not " \
            "overlap itself, the error is under 0.1 at 2 and under 0.005 at 8.",                             \
            .fallback = "2", .range = AT_LEAST(1)                                                            \
    }

static const Field winding_fields[] = {
    SOLID_FIELD(WindingRequest),     AT_FIELD(WindingRequest),   BETA_FIELD(WindingRequest),
    TRANSFORM_FIELD(WindingRequest), MASK_FIELD(WindingRequest), {0},
};

const Method winding_number_method = {
    .name = "winding_number",
    .summary = "Tell inside from outside, also for a mesh with holes.",
    .details = "The generalised winding number is the solid angle that the mesh covers, over 4π: 1 inside a closed "
               "surface that faces outward, 0 outside, and in between near a hole. A mesh with few boundary edges gets "
               "exact values, whatever `beta`. A site on the surface may get the value of either side.",
    .fields = winding_fields,
    .request_size = sizeof(WindingRequest),
    .computes = true,
    .has_parts = true,
    .outputs = (const Output[]){{"winding", "f32 [sites]", "The generalised winding number."}, {0}},
};

static const Field self_intersections_fields[] = {
    SOLID_FIELD(SelfIntersectionsRequest),
    BETA_FIELD(SelfIntersectionsRequest),
    {0},
};

const Method self_intersections_method = {
    .name = "self_intersections",
    .summary = "Find the faces of a solid that lie inside it.",
    .details = "A face counts when the winding number at its centroid, the face itself left out, is below 0 or above 1 "
               "by more than 0.001. On a sound closed surface that number is 0.5.",
    .fields = self_intersections_fields,
    .request_size = sizeof(SelfIntersectionsRequest),
    .computes = true,
    .outputs = (const Output[]){{"face_intersecting", "bool [faces]", "Whether the face counts."}, {0}},
    .figures = (const Output[]){{"intersecting", "integer", "How many faces count."}, {0}},
};

static const Field isosurface_fields[] = {
    {FIELD(IsosurfaceRequest, grid, FIELD_OBJECT), "A 3D grid.", .required = true, .kinds = GRIDS},
    {FIELD(IsosurfaceRequest, field, FIELD_STRING), "Which field; the default is `values`, else the only one."},
    {FIELD(IsosurfaceRequest, level, FIELD_NUMBER), "The value on the surface.", .fallback = "0"},
    {FIELD(IsosurfaceRequest, inside, FIELD_CHOICE),
     "Which values are inside: `below` the level for signed distances, `above` it for CT and masks.",
     .fallback = "\"below\"", .choices = NAMES("below", "above")},
    {0},
};

const Method isosurface_method = {
    .name = "isosurface",
    .summary = "Extract the surface of a volume as a mesh.",
    .details = "The mesh is welded, in world coordinates (f64), and faces outward whatever the handedness of the "
               "grid's axes. It is closed except at the edge of the grid and at cells that touch a NaN, which are "
               "skipped. A value equal to `level` is outside. The mesh's size is not known beforehand, so `estimate` "
               "only guesses at `result_bytes`.",
    .fields = isosurface_fields,
    .request_size = sizeof(IsosurfaceRequest),
    .computes = true,
    .figures = (const Output[]){{"vertices", "integer", "How many the mesh has."},
                                {"faces", "integer", "How many the mesh has."},
                                {0}},
};

static const Field rasterize_fields[] = {
    {FIELD(RasterizeRequest, cloud, FIELD_OBJECT), "3D points.", .required = true, .kinds = CLOUDS},
    {FIELD(RasterizeRequest, spacing, FIELD_NUMBER), "The width of a cell.", .required = true, .range = ABOVE(0)},
    {FIELD(RasterizeRequest, reduce, FIELD_CHOICE), "Whether a cell takes the highest, lowest or mean z of its points.",
     .fallback = "\"max\"", .choices = NAMES("max", "min", "mean")},
    {FIELD(RasterizeRequest, classes, FIELD_ARRAY),
     "Use only the points whose `classification` is one of these. In LAS, 2 is the ground and 6 a building.",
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
