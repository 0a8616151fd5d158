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
    .measure = MEASURE_LENGTHS,
};

static const Field self_intersections_fields[] = {
    SOLID_FIELD(SelfIntersectionsRequest),
    BETA_FIELD(SelfIntersectionsRequest),
    {0},
};

const Method self_intersections_method = {
    .name = "self_intersections",
    .summary = "Find the faces of a solid that cross others, or lie inside it.",
    .details =
        "A face counts when it passes through another by more than a millionth of the mesh's size, or when it is "
        "buried: the winding number at its centroid, the face itself left out, is below 0 or above 1 by more "
        "than 0.001. On a sound closed surface that number is 0.5. Faces that only touch do not count.",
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
     "Which values are inside: those `below` the level, or `above` it. `auto` takes `below` at level 0 and for a field "
     "named `distance`; `above` for other medical, MRC and integer volumes; and otherwise the side that has less of "
     "the grid's border.",
     .fallback = "\"auto\"", .choices = NAMES("below", "above", "auto")},
    {0},
};

const Method isosurface_method = {
    .name = "isosurface",
    .summary = "Extract the surface of a volume as a mesh.",
    .details = "The mesh is welded, in world coordinates (f64), and faces outward whatever the handedness of the "
               "grid's axes. It is closed except at the edge of the grid and at cells that touch a NaN, which are "
               "skipped. A value equal to `level` is outside. The mesh is manifold, also when rounded to float32, "
               "unless it lies over 100,000 cells from the origin. Its size is not known beforehand, so `estimate` "
               "only guesses at `result_bytes`.",
    .fields = isosurface_fields,
    .request_size = sizeof(IsosurfaceRequest),
    .computes = true,
    .figures = (const Output[]){{"vertices", "integer", "How many the mesh has."},
                                {"faces", "integer", "How many the mesh has."},
                                {0}},
};

static const Field offset_fields[] = {
    SOLID_FIELD(OffsetRequest),
    {FIELD(OffsetRequest, distance, FIELD_NUMBER), "How far to grow it. Below 0 it shrinks, and 0 only repairs it.",
     .required = true},
    {FIELD(OffsetRequest, spacing, FIELD_NUMBER),
     "The size of the grid's cells, and so of the smallest detail that survives. The default is a quarter of "
     "`distance`, as far as that gives between 2 and 32 million cells.",
     .range = ABOVE(0)},
    {0},
};

const Method offset_method = {
    .name = "offset",
    .summary = "Grow or shrink a solid, into a closed mesh.",
    .details = "Holes are spanned, bodies that overlap become one, and faces buried inside do not count. The result is "
               "right to a fraction of a cell, and sharp edges are rounded by that much.",
    .fields = offset_fields,
    .request_size = sizeof(OffsetRequest),
    .computes = true,
    .figures = (const Output[]){{"vertices", "integer", "How many the mesh has."},
                                {"faces", "integer", "How many the mesh has."},
                                {"spacing", "number", "The size of the cells that were used."},
                                {0}},
    .measure = MEASURE_LENGTHS,
};

static const Field thickness_fields[] = {
    SOLID_FIELD(ThicknessRequest),
    {SITES_FIELD(ThicknessRequest, at, FIELD_SITES),
     "Where to ask: any object that has sites, or `{\"spacing\": s}` for points that far apart on the faces. The "
     "default is about 100,000 such points."},
    {0},
};

const Method thickness_method = {
    .name = "thickness",
    .summary = "Measure how thick a solid's walls are.",
    .details = "From the point of the surface that is closest to each site, a ray goes inward along the face's normal "
               "until it leaves the solid. Bodies that touch or overlap count as one.",
    .fields = thickness_fields,
    .request_size = sizeof(ThicknessRequest),
    .computes = true,
    .has_parts = true,
    .outputs = (const Output[]){{"thickness", "f32 [sites]",
                                 "The ray's length; NaN if it leaves through a hole, or starts on a buried face."},
                                {0}},
    .measure = MEASURE_LENGTHS,
};

static const Field inspect_fields[] = {
    {FIELD(InspectRequest, part, FIELD_OBJECT), "The design.", .required = true, .kinds = MESHES},
    {FIELD(InspectRequest, scan, FIELD_OBJECT),
     "The scan of the real part, in any pose. It may be partial, and may show a table or a clamp.", .required = true,
     .kinds = CLOUDS | MESHES, .role = ROLE_LOOSE_SITES},
    {FIELD(InspectRequest, tolerance, FIELD_NUMBER),
     "How far a point may be from the design, either way, in its units.", .required = true, .range = ABOVE(0)},
    {FIELD(InspectRequest, align, FIELD_BOOL),
     "Whether to find the best fit first. Turn it off for a scan that is in place.", .fallback = "true"},
    {FIELD(InspectRequest, max_distance, FIELD_NUMBER),
     "Points farther than this from the part get no answer, unless they are a deep defect. The default is 20 times "
     "`tolerance`.",
     .range = ABOVE(0)},
    {FIELD(InspectRequest, min_within, FIELD_NUMBER),
     "The share of the answered points that must be within `tolerance` for the part to pass.", .fallback = "0.99",
     .range = BETWEEN(0, 1)},
    {0},
};

static const Output inspect_figures[] = {
    {"passed", "bool", "Whether `min_within` of the answered points are within `tolerance`."},
    {"within", "number", "The share of all points that are within it. With the next three it sums to 1."},
    {"above", "number", "The share with too much material."},
    {"below", "number", "The share with too little."},
    {"unanswered", "number", "The share that is no part of the part, such as the table."},
    {"coverage", "number",
     "The share of the part's surface that the scan has seen. The verdict says nothing of the rest."},
    {"transform", "[4, 4]", "The move of the scan.", .role = ROLE_MOVES_SITES},
    {"unconstrained", "integer", "How many motions the shapes leave free, as the method `align` counts them."},
    {"max_distance", "number", "The one that was used."},
    {0},
};

const Method inspect_method = {
    .name = "inspect",
    .summary = "Compare a scan with its design, and say whether the part passes.",
    .details =
        "The scan is placed by the method `align`, and each point is measured to the nearest surface that faces the "
        "same "
        "way. Its normals are estimated if it has no sound ones. A point beyond `max_distance` is still measured "
        "if it lies straight over or under a parallel face that the scan does not show there: that is a deep "
        "pit or a tall bump. So is a surface that goes on from the part where the design has none, as over a hole that "
        "was not drilled. The result is the moved scan. With `format: \"html\"` it is a report in one file.",
    .fields = inspect_fields,
    .request_size = sizeof(InspectRequest),
    .computes = true,
    .outputs = (const Output[]){{"deviation", "f32 [sites]", "Positive where there is too much material."}, {0}},
    .figures = inspect_figures,
    .measure = MEASURE_LENGTHS,
};
