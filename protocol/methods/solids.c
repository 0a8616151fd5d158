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
