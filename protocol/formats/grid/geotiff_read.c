/* A GeoTIFF's first image, as GDAL understands it. */
#include "protocol/formats/crs/geokeys.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/grid/tiff_file.h"
#include "protocol/formats/number.h"

#include <geotiff.h>
#include <geovalues.h>
#include <math.h>

typedef struct {
    Scaling *scalings;
    Cursor *descriptions;
    int count;
    bool are_fields, has_alpha;
} Bands;

static const char *text_tag(TIFF *tiff, uint32_t tag)
{
    const char *text = NULL;
    return TIFFGetField(tiff, tag, &text) && text ? text : "";
}

static size_t list_tag(TIFF *tiff, uint32_t tag, void *values_pointer)
{
    uint16_t count;
    return TIFFGetField(tiff, tag, &count, values_pointer) ? count : 0;
}

static Cursor over_string(const char *start, const char *end)
{
    return (Cursor){.start = (const uint8_t *)start, .at = (const uint8_t *)start, .end = (const uint8_t *)end};
}

/* x = m[0] column + m[1] row + m[3], and y likewise from m[4]. False if the file does not say. */
static bool read_model_matrix(Reading *reading, TIFF *tiff, double matrix[8])
{
    const double *given, *tie;
    size_t tie_count = list_tag(tiff, TIFFTAG_GEOTIEPOINTS, &tie);
    if (list_tag(tiff, TIFFTAG_GEOPIXELSCALE, &given) >= 2 && tie_count >= 6) {
        if (given[1] < 0)
            warn(reading->warnings,
                 "%s has a negative y scale, and was read south-up as the standard says; GDAL reads it north-up.",
                 reading->name);
        matrix[0] = given[0];
        matrix[3] = tie[3] - tie[0] * given[0];
        matrix[5] = -given[1];
        matrix[7] = tie[4] + tie[1] * given[1];
        return true;
    }
    if (list_tag(tiff, TIFFTAG_GEOTRANSMATRIX, &given) == 16)
        return memcpy(matrix, given, 8 * sizeof *given);
    reading->lacks_spacing = true;
    return false;
}

static Status read_georeferencing(Reading *reading, TIFF *tiff, Object *object)
{
    GeoKeys keys = {.ascii = text_tag(tiff, TIFFTAG_GEOASCIIPARAMS)};
    keys.ascii_length = strlen(keys.ascii);
    keys.directory_count = list_tag(tiff, TIFFTAG_GEOKEYDIRECTORY, &keys.directory);
    keys.double_count = list_tag(tiff, TIFFTAG_GEODOUBLEPARAMS, &keys.doubles);
    double m[8] = {[0] = 1, [5] = 1};
    bool placed = read_model_matrix(reading, tiff, m);
    double centre = placed && geokeys_code(&keys, GTRasterTypeGeoKey) == RasterPixelIsPoint ? 0 : 0.5;
    Lattice lattice = {{m[3] + centre * (m[0] + m[1]), m[7] + centre * (m[4] + m[5])}, {{m[0], m[4]}, {m[1], m[5]}}};
    if (!isnormal(m[0] * m[5] - m[1] * m[4]))
        return INVALID("its georeferencing gives no usable cell size: the steps are (%g, %g) and (%g, %g)", m[0], m[4],
                       m[1], m[5]);
    Grid *grid = &object->grid;
    lattice_apply(&lattice, grid);
    /* A raster's direction is in the signs of its spacing, so that only a rotated one has axes. */
    for (int axis = 0; axis < 2; axis++)
        if (grid->axes[axis][axis] < 0) {
            grid->spacing[axis] = -grid->spacing[axis];
            for (int world = 0; world < 2; world++)
                grid->axes[world][axis] = 0 - grid->axes[world][axis];
        }
    return placed ? geokeys_read(reading, &keys, object) : STATUS_OK;
}

static const char *find_in(const char *start, const char *end, const char *text)
{
    const char *found = memmem(start, (size_t)(end - start), text, strlen(text));
    return found ? found + strlen(text) : NULL;
}

/* GDAL's tag lists <Item name="SCALE" sample="0" role="scale">0.01</Item> and the like. */
static Status read_band_items(const char *xml, Bands *bands)
{
    for (const char *item = xml, *content, *end;
         (item = strstr(item, "<Item")) && (content = strchr(item, '>')) && (end = strchr(content, '<')); item = end) {
        const char *sample = find_in(item, content, "sample=\"");
        int64_t band;
        if (!sample || !parse_integer((const uint8_t *)sample, (const uint8_t *)content, &band) || band < 0 ||
            band >= bands->count)
            continue;
        Cursor text = over_string(content + 1, end);
        if (find_in(item, content, "role=\"description\""))
            bands->descriptions[band] = text;
        double *number = find_in(item, content, "role=\"scale\"")    ? &bands->scalings[band].scale
                         : find_in(item, content, "role=\"offset\"") ? &bands->scalings[band].offset
                                                                     : NULL;
        if (number && cursor_local_number(&text, "", number) != STATUS_OK)
            return INVALID("a band's scale or offset is \"%s\", which is no number", cursor_excerpt(&text).text);
    }
    return STATUS_OK;
}

static Status read_bands(Arena *arena, TIFF *tiff, int count, Bands *bands)
{
    uint16_t extra_count = 0, *extras;
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    *bands = (Bands){.count = count,
                     .are_fields = strcmp(text_tag(tiff, TIFFTAG_SOFTWARE), TIFF_SOFTWARE) == 0,
                     .has_alpha = extra_count == 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED};
    TRY(ARENA_NEW(arena, (size_t)count, &bands->scalings));
    TRY(ARENA_ZEROED(arena, (size_t)count, &bands->descriptions));
    for (int band = 0; band < count; band++)
        bands->scalings[band] = (Scaling){.scale = 1};
    const char *items = text_tag(tiff, TIFFTAG_GDAL_METADATA);
    char *lasting; /* libtiff frees its own on moving to the next image */
    TRY(ARENA_NEW(arena, strlen(items) + 1, &lasting));
    TRY(read_band_items(memcpy(lasting, items, strlen(items) + 1), bands));
    for (int band = 0; band < count; band++) { /* "horizon[3]" belongs to `horizon` */
        Cursor *name = &bands->descriptions[band];
        const uint8_t *bracket = name->at ? memchr(name->at, '[', cursor_left(name)) : NULL;
        name->end = bracket ? bracket : name->end;
        bands->are_fields &= cursor_left(name) > 0 && cursor_left(name) < MEMBER_NAME_LIMIT;
    }
    return STATUS_OK;
}

static Status copy_bands(const Array *all, int first, int count, const char *name, Object *object)
{
    size_t size = (size_t)dtype_size(all->dtype), width = (size_t)count * size;
    const uint8_t *from = (const uint8_t *)array_data(all) + (size_t)first * size;
    uint8_t *to;
    TRY(object_add(object, name, object_field_layout(object, all->dtype, count > 1 ? count : 0), &to));
    for (int64_t cell = object_site_count(object); cell > 0; cell--, from += (size_t)all->shape[2] * size)
        to = mempcpy(to, from, width);
    return STATUS_OK;
}

/* Heights with an alpha band, as gdalwarp writes them: the alpha is a mask, and no channel. */
static Status split_off_alpha(Arena *arena, Object *image, Coding *coding)
{
    Array both = array_share(values_of(image));
    TRY(buffer_defer(arena, both.buffer));
    uint8_t *valid;
    TRY(ARENA_NEW(arena, (size_t)object_site_count(image), &valid));
    for (int64_t cell = 0, count = object_site_count(image); cell < count; cell++)
        valid[cell] = array_get(&both, 2 * cell + 1) != 0;
    coding->valid = valid;
    coding->channels = 1;
    return copy_bands(&both, 0, 1, "values", image);
}

/* Looks through the other images for the first one's mask. Overviews are skipped, but must be whole. */
static Status read_other_images(Reading *reading, TiffFile *file, const Grid *grid, Coding *coding)
{
    while (!TIFFLastDirectory(file->tiff)) {
        TRY(tiff_check(file, TIFFReadDirectory(file->tiff)));
        TRY(tiff_check_blocks(file));
        uint32_t type = 0;
        TIFFGetField(file->tiff, TIFFTAG_SUBFILETYPE, &type);
        if (!(type & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)))
            warn(reading->warnings, "%s holds more than one image; only the first was read.", reading->name);
        if (type != FILETYPE_MASK || coding->valid)
            continue;
        Object *mask;
        TRY(object_new_in(reading->arena, KIND_GRID, &mask));
        TRY(tiff_read_pixels(reading->arena, file, 0, mask));
        const Array *valid = values_of(mask);
        if (valid->dtype == DTYPE_U8 && valid->shape[0] == grid->size[1] && array_width(valid) == grid->size[0])
            coding->valid = array_data(valid);
    }
    return STATUS_OK;
}

/* Several outputs that were written as bands become fields again. Anything else is `values`. */
static Status add_fields(const Bands *bands, const Object *image, int64_t channels, Object *object)
{
    Array *all = values_of(image);
    const Cursor *names = bands->descriptions;
    if (!bands->are_fields || channels == 1 || cursor_equals(&names[0], &names[bands->count - 1])) {
        all->rank = channels == 1 ? 2 : 3;
        return object_put(object, "values", all);
    }
    for (int first = 0, end = 0; first < bands->count; first = end) {
        while (end < bands->count && cursor_equals(&names[first], &names[end]))
            end++;
        char name[MEMBER_NAME_LIMIT] = "";
        memcpy(name, names[first].at, cursor_left(&names[first]));
        TRY(copy_bands(all, first, end - first, name, object));
    }
    return STATUS_OK;
}

Status geotiff_read(Reading *reading, Object *object)
{
    TiffFile *file;
    Object *image;
    TRY(tiff_open(reading->arena, reading->content, &file));
    TRY(object_new_in(reading->arena, KIND_GRID, &image));
    const char *nodata = text_tag(file->tiff, TIFFTAG_GDAL_NODATA);
    Cursor nodata_text = over_string(nodata, nodata + strlen(nodata));
    Coding coding = {0};
    coding.has_nodata = cursor_local_number(&nodata_text, "", &coding.nodata) == STATUS_OK;
    TRY(tiff_read_pixels(reading->arena, file, coding.has_nodata ? coding.nodata : 0, image));
    object->kind = KIND_GRID;
    grid_set_shape(&object->grid, 2, values_of(image)->shape);
    TRY(read_georeferencing(reading, file->tiff, object));
    image->grid = object->grid;

    Bands bands;
    TRY(read_bands(reading->arena, file->tiff, (int)values_of(image)->shape[2], &bands));
    coding.scalings = bands.scalings;
    coding.channels = bands.count;
    if (bands.count == 2 && bands.has_alpha && values_of(image)->dtype != DTYPE_U8)
        TRY(split_off_alpha(reading->arena, image, &coding));
    TRY(read_other_images(reading, file, &object->grid, &coding));
    TRY(cells_decode(image, &coding));
    return add_fields(&bands, image, coding.channels, object);
}
