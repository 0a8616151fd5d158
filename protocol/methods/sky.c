#include "protocol/methods/sky.h"

#define TEXT_OF(number) #number
#define DEFAULT_OF(macro) TEXT_OF(macro)

/* Both requests begin with a SkyScene. */
/* clang-format off */
#define SKY_SCENE_FIELDS                                                                                               \
    {FIELD(SkyScene, scene, FIELD_OBJECT),                                                                             \
     "A mesh, or a raster of heights. Distances are true lengths on the ground, in the unit of its x and y, or in "    \
     "metres if those are degrees.", .required = true, .kinds = MESHES | GRIDS},                                    \
    {SITES_FIELD(SkyScene, at, FIELD_SITES),                                                                           \
     "Where to ask: any object that has sites. On a raster the default is its cells, sites without a height stand on " \
     "its surface, and `{\"spacing\": s}` is a raster of the same extent. On a mesh it is required, and "              \
     "`{\"spacing\": s}` spreads points over the faces."},                                                             \
    MASK_FIELD(SkyScene),                                                                                              \
    {FIELD(SkyScene, orientation, FIELD_CHOICE),                                                                       \
     "Which way the observers face. `surface` follows the sites' `normals`, or their `tilt` and `azimuth` in degrees " \
     "from true north, or else a raster's slope. `auto` is that for sites that have those fields, and in `sunlight` "  \
     "for a raster's own cells with no `lift`; all others are `horizontal`.",                                          \
     .fallback = "\"auto\"", .choices = NAMES("horizontal", "surface", "auto")},                                       \
    {FIELD(SkyScene, lift, FIELD_NUMBER),                                                                              \
     "How far off the surface the observers are. The default is 0 on a raster, and on a mesh just enough not to hit "  \
     "it, even from 2 cm behind the face that a site looks out of.", .range = BETWEEN(0, 1e15)},                                                                                \
    {FIELD(SkyScene, max_distance, FIELD_NUMBER),                                                                      \
     "Nothing farther away casts shade. On a raster it is measured on the level. The default is no limit.",              \
     .range = ABOVE(0)},                                                                                               \
    {FIELD(SkyScene, z_scale, FIELD_NUMBER),                                                                           \
     "Multiplies a raster's heights, its canopy's and its sites', in place of the vertical unit that it declares.", \
     .range = ABOVE(0), .role = ROLE_Z_SCALE},                  \
    {FIELD(SkyScene, terrain, FIELD_OBJECT),                                                                           \
     "A raster of the bare ground around a mesh scene, which adds the ground and the far horizon.", .kinds = GRIDS},   \
    {FIELD(SkyScene, canopy, FIELD_OBJECT),                                                                            \
     "Heights of trees above the ground, on the cells of a raster scene or `terrain` that has none; 0 or nodata "      \
     "where there is no tree. Less than 0.001 counts as 0.", .kinds = GRIDS},                                                                       \
    {FIELD(SkyScene, canopy_base, FIELD_OBJECT),                                                                       \
     "The ground that the trees stand on, on the same cells. Without it they stand on the scene, and a crown that "    \
     "reaches up to 10 m over a wall stands on the lower side.", .kinds = GRIDS},                                      \
    {FIELD(SkyScene, trunk_share, FIELD_NUMBER),                                                                       \
     "The lowest share of a tree's height, which is clear.", .fallback = "0.25", .range = BETWEEN(0, 1)},              \
    {FIELD(SkyScene, transmissivity, FIELD_NUMBER),                                                                    \
     "The share of the light that passes the canopy, however many trees a ray meets.",                                 \
     .fallback = "0.03", .range = BETWEEN(0, 1)}
/* clang-format on */

static const Output sky_view_figures[] = {
    {"buried", "integer", "How many sites lie too far below a raster's surface to be answered."},
    {0},
};

static const Output sunlight_figures[] = {
    {"buried", "integer", "As for `sky_view`."},
    {"periods", "list", "With `every`: when each period starts, in ISO 8601."},
    {0},
};

static const Field patch_fields[] = {
    {FIELD(Patches, directions, FIELD_ARRAY), "Towards each patch, of any length: x is east, y north and z up.",
     .required = true, .dtype = DTYPE_F64, .shapes = "[P,3]"},
    {FIELD(Patches, radiation, FIELD_ARRAY), "Each patch's weight.", .required = true, .dtype = DTYPE_F64,
     .shapes = "[P]", .range = AT_LEAST(0)},
    {0},
};

static const Field sky_view_fields[] = {
    SKY_SCENE_FIELDS,
    {FIELD(SkyViewRequest, weighting, FIELD_CHOICE),
     "`cosine` gives the view factor, as in UMEP; `solid_angle` the visible share of the dome, as in RVT and GRASS. "
     "`overcast` is the CIE standard overcast sky, so a wall's value is its vertical sky component.",
     .fallback = "\"cosine\"", .choices = NAMES("cosine", "solid_angle", "overcast")},
    {FIELD(SkyViewRequest, azimuths, FIELD_INTEGER),
     "On a raster, in how many directions the horizon is found. The kth of n is 360k/n degrees clockwise from +y.",
     .fallback = DEFAULT_OF(DEFAULT_AZIMUTHS), .range = BETWEEN(1, 36000)},
    {FIELD(SkyViewRequest, rays, FIELD_INTEGER),
     "On a mesh, how many rays each site casts; four times as many under the `overcast` sky.",
     .fallback = DEFAULT_OF(DEFAULT_SKY_RAYS), .range = BETWEEN(1, 1000000)},
    {FIELD(SkyViewRequest, patches, FIELD_GROUP),
     "Cast one ray to each patch of sky instead, and answer with the visible share of their radiation. `tregenza` (145 "
     "patches) and `reinhart` (577) follow `weighting`; their rings run from the horizon up, each clockwise from +y.",
     .choices = NAMES("tregenza", "reinhart"), .members = patch_fields},
    {0},
};

static const Output sky_view_outputs[] = {
    {"sky_view", "f32 [sites]", "1 on an open plain, 0.5 on an open wall and 0 under a roof."},
    {"horizon", "f32 [sites, azimuths]",
     "On a raster: the ground's elevation angle, negative where it falls away, and -90 where there is none."},
    {"visible", "u8 [sites, ⌈patches / 8⌉]",
     "With `patches`: bit p, lowest first, is set where that ray reaches the sky, through a canopy or not."},
    {"hit_distance", "f32 [sites, patches]", "With `patches`: how far each ray gets."},
    {"hit_index", "i32 [sites, patches]", "With `patches`: the face that it meets, or the cell, counted row by row."},
    {0},
};

const Method sky_view_method = {
    .name = "sky_view",
    .summary = "Measure how much of the sky each site sees.",
    .details = "Only sky above the horizontal counts, and a tilted surface is measured against an open horizontal one. "
               "A raster's heights stand at its cell centres, and a ray is tested wherever it crosses a row or column "
               "of them. Nodata blocks nothing, and the sky is open past the edge. With a `crs`, far ground falls away "
               "with the Earth. A site below a raster's surface is moved out by the shortest way, unless it is lower "
               "than all 3 × 3 cells around it by more than half a cell and more than 0.25 m. Then it has no answer.",
    .fields = sky_view_fields,
    .request_size = sizeof(SkyViewRequest),
    .computes = true,
    .has_parts = true,
    .outputs = sky_view_outputs,
    .figures = sky_view_figures,
    .measure = MEASURE_GROUND,
};

static const Field sunlight_fields[] = {
    SKY_SCENE_FIELDS,
    {FIELD(SunlightRequest, weather, FIELD_OBJECT),
     "Hourly irradiance, such as an EPW file. It is matched by month, day and hour, whatever its year.",
     .kinds = WEATHERS},
    {FIELD(SunlightRequest, start, FIELD_STRING),
     "When the period begins, in ISO 8601: `2025-06-21` or `2025-06-21T08:00+02:00`. With `weather`, the default is "
     "the start of its year, or of the year of `end`. Without either, weather of less than a year gives its own span."},
    {FIELD(SunlightRequest, end, FIELD_STRING),
     "The period runs up to this; a date means the start of that day. With `weather`, the default is the end of the "
     "year."},
    {FIELD(SunlightRequest, every, FIELD_CHOICE),
     "Gives each output a last axis, with an entry for each month, day or hour of local time. A GeoTIFF then has a "
     "band "
     "for each, and a CSV a row for each site and period.",
     .choices = NAMES("month", "day", "hour")},
    {FIELD(SunlightRequest, time, FIELD_STRING), "An instant in place of a period, for the output `lit`."},
    {FIELD(SunlightRequest, min_elevation, FIELD_NUMBER),
     "A sun below so many degrees gives no hours and no light of its own, as EN 17037 asks.", .fallback = "0",
     .range = BETWEEN(0, 90)},
    {FIELD(SunlightRequest, step, FIELD_NUMBER),
     "Minutes between the sun's positions; each is the middle of its step. At most 60 are taken, and with `weather` "
     "10.",
     .fallback = "10", .range = ABOVE(0)},
    {FIELD(SunlightRequest, utc_offset, FIELD_NUMBER),
     "Hours ahead of UTC, for a time that has no offset. The default is the weather's.", .range = BETWEEN(-24, 24)},
    {FIELD(SunlightRequest, latitude, FIELD_NUMBER),
     "Degrees north. The default is the scene's centre, by its `crs`, else the weather's. Without it, weather from "
     "over 500 km away is refused.",
     .range = BETWEEN(-90, 90)},
    {FIELD(SunlightRequest, longitude, FIELD_NUMBER), "Degrees east, with the same default.",
     .range = BETWEEN(-180, 360)},
    {FIELD(SunlightRequest, north, FIELD_NUMBER),
     "Degrees clockwise from +y to true north. The default is what the scene's `crs` says, else 0.",
     .range = BETWEEN(-360, 360)},
    {FIELD(SunlightRequest, albedo, FIELD_NUMBER), "The share of the light that the surroundings reflect.",
     .fallback = "0.2", .range = BETWEEN(0, 1)},
    {0},
};

static const Output sunlight_outputs[] = {
    {"sun_hours", "f32 [sites]", "Hours with the sun in view, clouds aside. Under a canopy they count by its share."},
    {"irradiation", "f32 [sites]", "With `weather`: the sum of the next three, in kWh/m²."},
    {"direct", "f32 [sites]", "From the sun's disc."},
    {"diffuse", "f32 [sites]",
     "From the part in view of the all-weather sky of Perez (1993). An open plane gets what his model of 1990 gives."},
    {"reflected", "f32 [sites]",
     "From the surroundings, lit as they are, over one diffuse bounce or more. Below the horizon, what a ray does not "
     "hit is open, lit ground. Crowns reflect nothing."},
    {"lit", "f32 [sites]", "With `time`, whose default output it is: 1 in the sun and 0 in shade."},
    {0},
};

const Method sunlight_method = {
    .name = "sunlight",
    .summary = "Add up the hours of sun, and with weather the energy, that each site gets over a period.",
    .details = "The sun's position is right to 0.02°, without refraction. Over more than 720 steps, positions within "
               "1.5° of each other share one ray, so a long period costs no more than a year.",
    .fields = sunlight_fields,
    .request_size = sizeof(SunlightRequest),
    .computes = true,
    .has_parts = true,
    .outputs = sunlight_outputs,
    .figures = sunlight_figures,
    .measure = MEASURE_GROUND,
};

static const Field summarize_fields[] = {
    {FIELD(SummarizeRequest, object, FIELD_OBJECT),
     "A raster, a cloud such as a mesh's samples, or a mesh, whose faces then count.", .required = true,
     .kinds = GRIDS | CLOUDS | MESHES},
    {"zones", offsetof(SummarizeRequest, zones), FIELD_OBJECT,
     "Polygons, or the name of a field of whole numbers or text, such as `face_object`.", .required = true,
     .choices = NAMES("face_object", "face_surface"), .kinds = POLYLINES},
    {FIELD(SummarizeRequest, fields, FIELD_NAMES), "Which fields to add up. The default is all that hold measures."},
    {FIELD(SummarizeRequest, scene, FIELD_OBJECT),
     "For a raster: the heights that give its cells their slopes. Without it, areas are in plan.", .kinds = GRIDS},
    {0},
};

static const Output summarize_figures[] = {
    {"zones", "integer", "How many there are."},
    {"empty", "integer", "How many of them hold no site that has a value."},
    {0},
};

const Method summarize_method = {
    .name = "summarize",
    .summary = "Make a table of each zone's area, tilt and values, such as the energy on each roof.",
    .details =
        "There is a row for each zone, and for each `period` if the fields have them. It has the polygons' "
        "properties or the zone's value and `name`; `count`, of the sites that have a value; their `area` in true "
        "m², along the slope; their mean `tilt`; the `azimuth` of their mean normal, from true north; and for "
        "each field `NAME_mean` by area, `NAME_min`, `NAME_max` and `NAME_total`, the sum of value × area. A "
        "cell is in a polygon if its centre is. Points need a field `area`, as `sample` gives; without it they "
        "weigh alike and have no totals. The table is written as CSV, or with polygons as GeoJSON.",
    .fields = summarize_fields,
    .request_size = sizeof(SummarizeRequest),
    .computes = true,
    .figures = summarize_figures,
};
