#include "protocol/formats/placing.h"

#include "protocol/formats/attributes.h"
#include "protocol/formats/aux_xml.h"
#include "protocol/formats/crs/arcinfo.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/grid/lattice.h"

#include <math.h>
#include <stdlib.h>

static bool is_world_file(const char *name)
{
    for (const char *const *extension = NAMES("tfw", "tifw", "tiffw", "pgw", "pngw", "wld"); *extension; extension++)
        if (has_extension(name, *extension))
            return true;
    return false;
}

static bool is_projection_file(const char *name)
{
    return has_extension(name, "prj");
}

static bool is_aux_file(const char *name)
{
    return has_extension(name, "aux.xml");
}

bool is_sidecar(const char *name)
{
    return is_world_file(name) || is_projection_file(name) || is_aux_file(name);
}

/* Points `name` at the file, so that an error names it. */
static bool open_sidecar(Reading *reading, bool (*fits)(const char *name), Cursor *text)
{
    for (const File *file = reading->files; file < reading->files + reading->file_count; file++)
        if (fits(file->name) && cursor_over_text(file->content, text) == STATUS_OK && cursor_skip_blanks(text)) {
            reading->name = file->name;
            return true;
        }
    return false;
}

static Status read_world_file(Cursor *text, Grid *grid)
{
    double pairs[3][2];
    for (int i = 0; i < 6; i++)
        TRY(cursor_local_number(text, "one of a world file's six numbers", &pairs[i / 2][i % 2]));
    return lattice_place_raster(pairs, grid);
}

static Status read_projection_file(Cursor *text, Object *object)
{
    if (!memchr(text->at, '[', cursor_left(text)))
        return crs_read_arcinfo(*text, object);
    cursor_trim(text);
    return crs_read_wkt((const char *)text->at, cursor_left(text), object);
}

/* A raster keeps its first corner and its directions. An image that had no place is north-up, from 0, 0. */
static Status set_spacing(const Reading *reading, const FileOptions *options, Object *object)
{
    Grid *grid = &object->grid;
    if (object->kind != KIND_GRID && object->kind != KIND_NONE)
        return INVALID_FIELD("spacing", "is for rasters and volumes, and this is a %s", kind_name(object->kind));
    if (options->spacing_count == 2 && grid->rank == 3)
        return INVALID_FIELD("spacing", "must be one number or three, since this is a volume");
    for (int axis = 0; axis < 3; axis++) {
        double given = options->spacing[axis < options->spacing_count ? axis : 0], old = grid->spacing[axis];
        grid->spacing[axis] = old < 0 ? -fabs(given) : given;
        for (int world = 0; world < 2 && grid->rank == 2 && axis < 2; world++)
            grid->origin[world] += grid->axes[world][axis] * (grid->spacing[axis] - old) / 2;
    }
    if (reading->lacks_spacing && grid->rank == 2) {
        grid->spacing[1] = -fabs(grid->spacing[1]);
        grid->origin[0] = grid->spacing[0] / 2;
        grid->origin[1] = -grid->spacing[1] * ((double)grid->size[1] - 0.5);
    }
    object->kind = KIND_GRID;
    return STATUS_OK;
}

static Status set_crs(const char *crs, Object *object)
{
    size_t digits = strspn(crs, "0123456789");
    return digits && digits < 8 && !crs[digits] ? crs_set_epsg(object, (int)strtol(crs, NULL, 10))
                                                : crs_set_text(object, crs);
}

Status place_object(Reading *reading, const FileOptions *options, Object *object)
{
    const char *name = reading->name;
    Cursor text;
    if (object->kind == KIND_GRID && object->grid.rank == 2 && open_sidecar(reading, is_aux_file, &text))
        TRY(aux_xml_apply(reading, text, object));
    if (reading->lacks_spacing && object->kind == KIND_GRID && open_sidecar(reading, is_world_file, &text)) {
        TRY(read_world_file(&text, &object->grid));
        reading->lacks_spacing = false;
    }
    if (!options->crs && !object_text(object, "crs") && open_sidecar(reading, is_projection_file, &text))
        TRY(read_projection_file(&text, object));
    reading->name = name;

    if (options->spacing_count)
        TRY(set_spacing(reading, options, object));
    else if (reading->lacks_spacing)
        TRY(object_set_meta(object, "has_spacing", json_false()));
    if (options->crs)
        TRY(set_crs(options->crs, object));
    else if (reading->hides_crs && !object_text(object, "crs"))
        return INVALID_FIELD("crs", "its GeoTIFF keys are damaged, or define a system that is not known, so its "
                                    "lengths cannot be told; give its `crs`");
    if (options->units)
        TRY(object_set_attribute(object, "units", json_string(options->units)));
    return options->up ? object_set_attribute(object, "up", json_string(options->up)) : STATUS_OK;
}
