/* Simple features (points, lines and polygons, each with its properties), as GeoJSON and GeoPackage have them.
 * They become a polyline, or a cloud if there are only points. A property is a field: each vertex has its feature's
 * value. */
#pragma once

#include "protocol/formats/format.h"

/* This entry of `meta` has a letter for each line that was read, so that polygons are written back as polygons. It is a
 * capital where the line belongs to the same feature as the one before. */
#define GEOJSON_ROLES "geojson_roles"
enum { ROLE_LINE = 'l', ROLE_OUTLINE = 'o', ROLE_HOLE = 'h' };

/* This one has {"name": the property's, "type": "json" or "boolean"} for each field that does not show these itself. */
#define GEOJSON_PROPERTIES "geojson_properties"

/* A table that was made from polygons keeps them, with those two entries. */
#define ZONE_VERTICES META_ARRAYS "zone_vertices"
#define ZONE_SEGMENTS META_ARRAYS "zone_segments"

typedef struct {
    Reading *reading;
    Writer *vertices, *owners; /* three doubles, and the feature's number, for each vertex */
    Writer *segments, *roles;
    Writer *positions, *path_ends; /* of the geometry in hand */
    json_t *properties;            /* a JSON object for each finished feature */
    bool has_heights, lacks_heights, has_points, feature_has_line;
} Features;

typedef enum { GEOMETRY_POINTS, GEOMETRY_LINES, GEOMETRY_POLYGON } GeometryType;

Status features_begin(Reading *reading, Features *features);

/* Positions make a path, paths a geometry, and geometries a feature. A height of NaN is none. */
Status features_add_position(Features *features, double x, double y, double z);
Status features_end_path(Features *features);
Status features_end_geometry(Features *features, GeometryType type);
Status features_end_feature(Features *features, json_t *properties); /* shares them; NULL if there are none */

Status features_finish(Features *features, Object *object);
