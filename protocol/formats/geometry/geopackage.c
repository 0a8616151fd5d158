/* OGC GeoPackage: an SQLite database whose tables of features each have a column of well-known binary (WKB). SQLite
 * reads it in memory. The file's schema is not trusted: its views, triggers and virtual tables never run. */
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/geometry/features.h"
#include "protocol/json_tree.h"

#include <math.h>
#include <sqlite3.h>

enum { POINT = 1, LINE_STRING, POLYGON, MULTI_POINT, COLLECTION = 7, POLYHEDRAL_SURFACE = 15, TIN, TRIANGLE };
enum { MOST_NESTING = 16, HEADER_BYTES = 100, WRITE_VERSION = 18, READ_VERSION = 19, STEPS_BETWEEN_LOOKS = 1000 };

typedef struct {
    Reading *reading;
    sqlite3 *database;
    Features features;
} Package;

static Status read_position(Features *features, Cursor *wkb, bool has_z, bool has_m, bool may_be_empty)
{
    double x = CURSOR_GET(wkb, double), y = CURSOR_GET(wkb, double), z = has_z ? CURSOR_GET(wkb, double) : NAN;
    cursor_take(wkb, has_m ? sizeof(double) : 0);
    TRY(cursor_check(wkb, "a geometry"));
    return may_be_empty && isnan(x) && isnan(y) ? STATUS_OK : features_add_position(features, x, y, z);
}

/* A type's thousands say whether it has z (1), m (2) or both (3). Older writers use the top two bits for that. */
static Status read_wkb(Features *features, Cursor *wkb, int depth)
{
    wkb->big_endian = CURSOR_GET(wkb, uint8_t) == 0;
    uint32_t code = CURSOR_GET(wkb, uint32_t), thousands = (code & 0xffff) / 1000, type = (code & 0xffff) % 1000;
    bool has_z = thousands & 1 || code >> 31, has_m = thousands & 2 || code >> 30 & 1;
    if (type == POINT) {
        TRY(read_position(features, wkb, has_z, has_m, true));
        return features_end_geometry(features, GEOMETRY_POINTS);
    }
    uint32_t parts = type == LINE_STRING ? 1 : CURSOR_GET(wkb, uint32_t);
    TRY(cursor_require(wkb, parts, sizeof(uint32_t), "parts of a geometry"));
    if (type == LINE_STRING || type == POLYGON || type == TRIANGLE) {
        for (; parts > 0; parts--) {
            for (uint32_t count = CURSOR_GET(wkb, uint32_t); count > 0; count--)
                TRY(read_position(features, wkb, has_z, has_m, false));
            TRY(cursor_check(wkb, "a geometry"));
            TRY(features_end_path(features));
        }
        return features_end_geometry(features, type == LINE_STRING ? GEOMETRY_LINES : GEOMETRY_POLYGON);
    }
    if (type > COLLECTION && type < POLYHEDRAL_SURFACE)
        return INVALID("it has curves; make lines of them, as `ogr2ogr -nlt CONVERT_TO_LINEAR` does");
    if (type < MULTI_POINT || type > TIN || depth == MOST_NESTING)
        return INVALID("its geometry is damaged");
    for (; parts > 0; parts--)
        TRY(read_wkb(features, wkb, depth + 1));
    return STATUS_OK;
}

/* Before the WKB come "GP", a version, flags, the crs's id and an envelope. */
static Status read_geometry(Features *features, const uint8_t *blob, int size)
{
    static const uint8_t envelope_bytes[8] = {0, 32, 48, 48, 64};
    Cursor cursor = {blob, blob, blob + size};
    if (size < 8 || !cursor_skip(&cursor, "GP"))
        return INVALID("its geometry is damaged");
    cursor_take(&cursor, 6 + (size_t)envelope_bytes[blob[3] >> 1 & 7]);
    return read_wkb(features, &cursor, 0);
}

static Status check(const Package *package, int outcome)
{
    TRY(interruption_check());
    if (outcome == SQLITE_NOMEM)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for SQLite");
    if (outcome != SQLITE_OK && outcome != SQLITE_ROW && outcome != SQLITE_DONE)
        return INVALID("it is no GeoPackage of features, or is cut off or damaged: %s",
                       sqlite3_errmsg(package->database));
    return STATUS_OK;
}

static void close_database(void *database)
{
    sqlite3_close_v2(database);
}

static void finalize_statement(void *statement)
{
    sqlite3_finalize(statement);
}

static int should_stop(void *flag)
{
    return is_interrupted(flag);
}

static Status open_database(Package *package)
{
    Arena *arena = package->reading->arena;
    uint8_t *bytes = package->reading->content->data;
    size_t size = package->reading->content->size;
    if (size < HEADER_BYTES)
        return INVALID("it is no GeoPackage, or is cut off");
    if (bytes[READ_VERSION] == 2) { /* QGIS leaves files in write-ahead mode, which a database in memory cannot have */
        TRY(ARENA_NEW(arena, size, &bytes));
        memcpy(bytes, package->reading->content->data, size);
        bytes[WRITE_VERSION] = bytes[READ_VERSION] = 1;
    }
    int outcome = sqlite3_open_v2(":memory:", &package->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    sqlite3 *database = package->database;
    TRY(arena_defer(arena, close_database, database));
    TRY(check(package, outcome));
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_drop_modules(database, NULL);
    sqlite3_limit(database, SQLITE_LIMIT_LENGTH, size < INT32_MAX ? (int)size : INT32_MAX);
    sqlite3_progress_handler(database, STEPS_BETWEEN_LOOKS, should_stop, (void *)interruption_watched);
    TRY(check(package, sqlite3_deserialize(database, "main", bytes, (sqlite3_int64)size, (sqlite3_int64)size,
                                           SQLITE_DESERIALIZE_READONLY)));
    return check(package,
                 sqlite3_exec(database, "PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY", NULL, NULL, NULL));
}

static Status prepare(const Package *package, const char *sql, sqlite3_stmt **statement)
{
    TRY(check(package, sql ? sqlite3_prepare_v2(package->database, sql, -1, statement, NULL) : SQLITE_NOMEM));
    return arena_defer(package->reading->arena, finalize_statement, *statement);
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

static json_t *string_of(const char *text)
{
    return text_to_json(text, strlen(text));
}

static json_t *value_at(sqlite3_stmt *row, int column)
{
    const char *declared = sqlite3_column_decltype(row, column);
    switch (sqlite3_column_type(row, column)) {
    case SQLITE_INTEGER:
        return declared && strcasecmp(declared, "BOOLEAN") == 0 ? json_boolean(sqlite3_column_int64(row, column))
                                                                : json_integer(sqlite3_column_int64(row, column));
    case SQLITE_FLOAT:
        return json_number_or_null(sqlite3_column_double(row, column));
    case SQLITE_TEXT:
        return string_of(text_at(row, column));
    default:
        return json_null();
    }
}

static Status read_feature(Package *package, sqlite3_stmt *row, const char *geometry, json_t *properties)
{
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        const char *name = sqlite3_column_name(row, i);
        if (name && strcasecmp(name, geometry) != 0)
            json_object_set_new(properties, name, value_at(row, i));
        else if (name && sqlite3_column_blob(row, i))
            TRY(read_geometry(&package->features, sqlite3_column_blob(row, i), sqlite3_column_bytes(row, i)));
    }
    return features_end_feature(&package->features, properties);
}

static Status read_layer(Package *package, const char *table, const char *geometry, bool is_one_of_many)
{
    sqlite3_stmt *rows = NULL;
    char *sql = sqlite3_mprintf("SELECT * FROM \"%w\"", table);
    Status status = prepare(package, sql, &rows);
    sqlite3_free(sql);
    TRY(status);
    int outcome;
    for (size_t number = 1; (outcome = sqlite3_step(rows)) == SQLITE_ROW; number++) {
        json_t *properties = is_one_of_many ? json_pack("{so}", "layer", string_of(table)) : json_object();
        status = read_feature(package, rows, geometry, properties);
        json_decref(properties);
        if (status != STATUS_OK) {
            error_prefix("feature %zu of %s", number, table);
            return status;
        }
    }
    return check(package, outcome);
}

enum { TABLE, GEOMETRY, CRS_ID, ORGANIZATION, CODE, DEFINITION };
static const char layers_query[] =
    "SELECT table_name, column_name, srs_id, organization, organization_coordsys_id, definition "
    "FROM gpkg_geometry_columns LEFT JOIN gpkg_spatial_ref_sys USING (srs_id) "
    "WHERE lower(table_name) IN (SELECT lower(name) FROM sqlite_master WHERE type = 'table')";

static Status read_crs(sqlite3_stmt *layer, Object *object)
{
    enum { GDAL_UNDEFINED = 99999 };
    int id = sqlite3_column_int(layer, CRS_ID), code = sqlite3_column_int(layer, CODE);
    const char *definition = text_at(layer, DEFINITION);
    if (id <= 0 || id == GDAL_UNDEFINED)
        return STATUS_OK;
    if (strcasecmp(text_at(layer, ORGANIZATION), "EPSG") == 0 && code > 0)
        return crs_set_epsg(object, code);
    return strchr(definition, '[') ? crs_read_wkt(definition, strlen(definition), object) : STATUS_OK;
}

static Status read_geopackage(Reading *reading, Object *object)
{
    Package package = {reading};
    sqlite3_stmt *layers;
    TRY(open_database(&package));
    TRY(features_begin(reading, &package.features));
    TRY(prepare(&package, layers_query, &layers));
    int count = 0, crs_id = 0, outcome;
    for (; (outcome = sqlite3_step(layers)) == SQLITE_ROW; count++) {
        if (count == 0)
            TRY(read_crs(layers, object));
        else if (sqlite3_column_int(layers, CRS_ID) != crs_id)
            return INVALID(
                "its layers are in different coordinate systems; save the one that you need as a file of its own");
        crs_id = sqlite3_column_int(layers, CRS_ID);
    }
    TRY(check(&package, outcome));
    if (count == 0)
        return INVALID("it has no table of features; save a raster as GeoTIFF");
    if (count > 1)
        warn(reading->warnings, "%s has %d layers; all were read, and the field `layer` names them.", reading->name,
             count);
    for (sqlite3_reset(layers); (outcome = sqlite3_step(layers)) == SQLITE_ROW;)
        TRY(read_layer(&package, text_at(layers, TABLE), text_at(layers, GEOMETRY), count > 1));
    TRY(check(&package, outcome));
    return features_finish(&package.features, object);
}

const Format geopackage_format = {
    .extensions = NAMES("gpkg"),
    .read = read_geopackage,
};
