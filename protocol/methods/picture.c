#include "protocol/methods/picture.h"

static const Field view_fields[] = {
    {FIELD(PictureView, azimuth, FIELD_NUMBER), "Where the viewer stands, in degrees clockwise from +y.",
     .fallback = "150", .range = BETWEEN(-360, 360)},
    {FIELD(PictureView, elevation, FIELD_NUMBER), "In degrees above the horizontal.", .fallback = "35",
     .range = BETWEEN(-90, 90)},
    {0},
};

static const Field picture_fields[] = {
    {FIELD(PictureRequest, object, FIELD_OBJECT), "What to draw.", .required = true,
     .kinds = KINDS_WITH_SITES | WEATHERS},
    {FIELD(PictureRequest, field, FIELD_STRING),
     "What gives the colours: a field, or `z`. The default is `values`, else a method's output, else `colors`, else "
     "the only field. A vector is shown by its length."},
    {FIELD(PictureRequest, colormap, FIELD_CHOICE),
     "The default is `coolwarm`, centred on zero, for a field with both signs other than a height; else `viridis`. "
     "They resemble Matplotlib's maps of these names.",
     .choices = NAMES("viridis", "magma", "inferno", "plasma", "gray", "coolwarm")},
    {FIELD(PictureRequest, range, FIELD_ARRAY),
     "The low and the high end of the scale. By default it spans the values shown, less any far outliers. An end with "
     "values beyond it is drawn as an arrow.",
     .dtype = DTYPE_F64, .shapes = "[2]"},
    {FIELD(PictureRequest, view, FIELD_GROUP),
     "From where to look; `front` looks north, which is +y, or −z where `up` is y, and `top` has north up. The default "
     "is `oblique`, or `top` "
     "for what is flat. A volume is cut through its middle, across the view. A bundle's up is that of its cameras.",
     .choices = NAMES("oblique", "top", "bottom", "front", "back", "left", "right"), .members = view_fields},
    {FIELD(PictureRequest, mesh, FIELD_OBJECT),
     "The surface that a cloud's points were spread over. It is drawn solid, in the colour of the nearest point.",
     .kinds = MESHES},
    {FIELD(PictureRequest, width, FIELD_INTEGER), "In pixels. The height follows from the object.", .fallback = "900",
     .range = BETWEEN(16, 4096)},
    {FIELD(PictureRequest, legend, FIELD_BOOL), "Whether the colour scale is drawn.", .fallback = "true"},
    {0},
};

const Method picture_method = {
    .name = "picture",
    .summary = "Draw an object as a PNG, with a colour scale.",
    .details =
        "A raster is drawn as a map, a volume as a slice, a mesh or a cloud shaded, a polyline as lines, a bundle "
        "as points and cameras, and a weather as days by hours. Where there is no answer, it is hatched in grey. "
        "With `keep` or another `format`, the picture is a grid of RGB `values`.",
    .fields = picture_fields,
    .request_size = sizeof(PictureRequest),
    .computes = true,
    .measure = MEASURE_UPRIGHT,
};

static const Field preview_fields[] = {
    {FIELD(PreviewRequest, object, FIELD_OBJECT), "What to show.", .required = true,
     .kinds = MESHES | CLOUDS | POLYLINES | BUNDLES},
    {FIELD(PreviewRequest, size, FIELD_INTEGER), "The most points, faces or segments in the result.",
     .fallback = "1000000", .range = BETWEEN(100, 10000000)},
    {0},
};

static const Output preview_figures[] = {
    {"shown", "integer", "How many points, faces or segments the result has."},
    {"total", "integer", "How many the object has."},
    {"display", "object", "How the 3D view stands the object up and colours it. Its layout may change."},
    {0},
};

const Method preview_method = {
    .name = "preview",
    .summary = "Make a light copy of a large object, for looking at.",
    .details =
        "The 3D view of the console and of notebooks shows this. A cloud keeps an even share of its points, and "
        "so does a bundle, which becomes a cloud. A mesh or a polyline keeps one vertex in each small cube. What "
        "is kept has its exact coordinates and values. Fields of more than 16 channels are left out.",
    .fields = preview_fields,
    .request_size = sizeof(PreviewRequest),
    .computes = true,
    .figures = preview_figures,
};
