/* A GeoTIFF as GDAL understands it, or several pages as a volume. */
#include "protocol/formats/crs/geokeys.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/grid/tiff_file.h"
#include "protocol/formats/number.h"
#include "protocol/json_tree.h"
#include "protocol/periods.h"

#include <geotiff.h>
#include <geovalues.h>
#include <math.h>

typedef struct {
    Scaling *scalings;
    Cursor *descriptions;
    int count;
    bool are_fields, has_alpha, are_colour;
    const char *units; /* of the first */
    json_t *periods;   /* the starts of those of one field */
} Bands;

/* Where the file's images are. Overviews are passed over, but must be whole. */
typedef struct {
    Writer *pages;
    int64_t page_count;
    uint64_t mask; /* of the first page, or 0 */
} Contents;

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
        matrix[0] = given[0];
        matrix[3] = tie[3] - tie[0] * given[0];
        matrix[5] = -fabs(given[1]); /* GDAL takes a negative one for a mistake */
        matrix[7] = tie[4] + tie[1] * fabs(given[1]);
        return true;
    }
    if (list_tag(tiff, TIFFTAG_GEOTRANSMATRIX, &given) == 16)
        return memcpy(matrix, given, 8 * sizeof *given);
    reading->lacks_spacing = true;
    return false;
}

/* With a vertical system, GDAL keeps a lone band's scale and offset as those of z. */
static void read_height_scaling(TIFF *tiff, const GeoKeys *keys, Bands *bands)
{
    const double *scale, *tie;
    if (geokeys_are_compound(keys) && bands->count == 1 && bands->scalings->scale == 1 &&
        bands->scalings->offset == 0 && list_tag(tiff, TIFFTAG_GEOPIXELSCALE, &scale) >= 3 &&
        list_tag(tiff, TIFFTAG_GEOTIEPOINTS, &tie) >= 6 && isnormal(scale[2]))
        *bands->scalings = (Scaling){scale[2], tie[5] - tie[2] * scale[2]};
}

static Status read_georeferencing(Reading *reading, TIFF *tiff, Bands *bands, Object *object)
{
    GeoKeys keys = {.ascii = tiff_text(tiff, TIFFTAG_GEOASCIIPARAMS), .height_units = bands->units};
    keys.ascii_length = strlen(keys.ascii);
    keys.directory_count = list_tag(tiff, TIFFTAG_GEOKEYDIRECTORY, &keys.directory);
    keys.double_count = list_tag(tiff, TIFFTAG_GEODOUBLEPARAMS, &keys.doubles);
    read_height_scaling(tiff, &keys, bands);
    double m[8] = {[0] = 1, [5] = 1};
    bool placed = read_model_matrix(reading, tiff, m);
    double centre = placed && geokeys_code(&keys, GTRasterTypeGeoKey) == RasterPixelIsPoint ? 0 : 0.5;
    Lattice lattice = {{m[3] + centre * (m[0] + m[1]), m[7] + centre * (m[4] + m[5])},
                       {{m[0], m[4]}, {m[1], m[5]}, {0, 0, 1}}};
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

/* The next field's bands begin again at an earlier time. */
static void add_period(Cursor text, json_t *periods)
{
    const char *last = json_string_value(json_array_get(periods, json_array_size(periods) - 1));
    if (!last || strncmp((const char *)text.at, last, cursor_left(&text)) > 0)
        json_array_append_new(periods, text_to_json((const char *)text.at, cursor_left(&text)));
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
        if (find_in(item, content, "name=\"period\""))
            add_period(text, bands->periods);
        if (band == 0 && find_in(item, content, "role=\"unittype\""))
            bands->units = units_from_name(text);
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
    uint16_t extra_count = 0, *extras, photometric = PHOTOMETRIC_MINISBLACK;
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric);
    TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    *bands = (Bands){.count = count,
                     .are_fields = strcmp(tiff_text(tiff, TIFFTAG_SOFTWARE), TIFF_SOFTWARE) == 0,
                     .has_alpha = extra_count == 1 && extras[0] != EXTRASAMPLE_UNSPECIFIED,
                     .are_colour = count >= 3 && (photometric == PHOTOMETRIC_RGB || photometric == PHOTOMETRIC_YCBCR)};
    TRY(ARENA_NEW(arena, (size_t)count, &bands->scalings));
    TRY(ARENA_ZEROED(arena, (size_t)count, &bands->descriptions));
    for (int band = 0; band < count; band++)
        bands->scalings[band] = (Scaling){.scale = 1};
    TRY(json_defer(arena, bands->periods = json_array()));
    TRY(read_band_items(tiff_text(tiff, TIFFTAG_GDAL_METADATA), bands));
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
    for (int64_t cell = object_site_count(object); cell > 0; cell--, from += (size_t)all->shape[3] * size)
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

/* A pixel of a colour image is missing only if all its bands are: pure red has two that are 0. */
static Status mask_missing_colours(Arena *arena, const Object *image, Coding *coding)
{
    const Array *values = values_of(image);
    uint8_t *valid;
    TRY(ARENA_ZEROED(arena, (size_t)object_site_count(image), &valid));
    for (int64_t cell = 0, count = object_site_count(image); cell < count; cell++)
        for (int64_t band = 0; band < coding->channels && !valid[cell] && (!coding->valid || coding->valid[cell]);
             band++)
            valid[cell] = array_get(values, cell * coding->channels + band) != coding->nodata;
    coding->valid = valid;
    coding->has_nodata = false;
    return STATUS_OK;
}

static bool lie_apart(TIFF *a, TIFF *b)
{
    for (const uint32_t *tag =
             (const uint32_t[]){TIFFTAG_GEOTIEPOINTS, TIFFTAG_GEOPIXELSCALE, TIFFTAG_GEOTRANSMATRIX, 0};
         *tag; tag++) {
        const double *first, *second;
        size_t count = list_tag(b, *tag, &second);
        if (count && (list_tag(a, *tag, &first) != count || memcmp(first, second, count * sizeof *first) != 0))
            return true;
    }
    return false;
}

static uint64_t pixel_count(TIFF *tiff)
{
    uint32_t width = 0, height = 0;
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
    return (uint64_t)width * height;
}

static Status list_contents(Reading *reading, TIFF *first, Contents *contents)
{
    TiffFile *file;
    TRY(tiff_open(reading->arena, reading->content, &file));
    TRY(writer_new(reading->arena, &contents->pages));
    WRITER_PUT(contents->pages, uint64_t, TIFFCurrentDirOffset(first));
    for (contents->page_count = 1; !TIFFLastDirectory(file->tiff);) {
        TRY(interruption_check());
        TRY(tiff_check(file, TIFFReadDirectory(file->tiff)));
        TRY(tiff_check_blocks(file));
        uint32_t type = 0;
        TIFFGetField(file->tiff, TIFFTAG_SUBFILETYPE, &type);
        if (type == FILETYPE_MASK && !contents->mask)
            contents->mask = TIFFCurrentDirOffset(file->tiff);
        /* Not every program marks its previews. */
        if (type & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK) || pixel_count(file->tiff) <= pixel_count(first) / 3)
            continue;
        if (lie_apart(first, file->tiff))
            return INVALID(
                "its pages lie in different places, so they are no volume; save the page that you want by itself");
        WRITER_PUT(contents->pages, uint64_t, TIFFCurrentDirOffset(file->tiff));
        contents->page_count++;
    }
    TRY(contents->pages->status);
    return tiff_check_page_count(first, contents->page_count);
}

static Status read_mask(Reading *reading, uint64_t directory, const Grid *grid, Coding *coding)
{
    Object *mask;
    TRY(object_new_in(reading->arena, KIND_GRID, &mask));
    TRY(tiff_read_pixels(reading->arena, reading->content, &directory, 1, 0, mask));
    const Array *valid = values_of(mask);
    if (valid->dtype == DTYPE_U8 && valid->shape[1] == grid->size[1] &&
        array_count(valid) == grid->size[0] * grid->size[1])
        coding->valid = array_data(valid);
    return STATUS_OK;
}

/* What the writer needs so that a picture stays one. */
static Status remember_colours(TIFF *tiff, const Bands *bands, const Coding *coding, Dtype dtype, Object *object)
{
    uint16_t *colours[3], bits = 0;
    TIFFGetField(tiff, TIFFTAG_BITSPERSAMPLE, &bits);
    bool has_palette = bits <= 8 && TIFFGetField(tiff, TIFFTAG_COLORMAP, &colours[0], &colours[1], &colours[2]);
    if (bands->count == 1 && !has_palette)
        return STATUS_OK;
    json_t *palette = has_palette ? json_array() : NULL;
    for (int i = 0; has_palette && i < 3 << bits; i++)
        json_array_append_new(palette, json_integer(colours[i % 3][i / 3]));
    return object_set_meta(object, "tiff",
                           json_pack("{s:i, s:b, s:b, s:s, s:o*, s:o*}", "bands", bands->count, "colour",
                                     bands->are_colour, "alpha", bands->has_alpha, "dtype", dtype_name(dtype), "nodata",
                                     coding->has_nodata ? json_real(coding->nodata) : NULL, "palette", palette));
}

/* Several outputs that were written as bands become fields again, as does one with periods. Anything else is `values`.
 */
static Status add_fields(const Bands *bands, Object *image, int64_t channels, Object *object)
{
    Array *all = values_of(image);
    const Cursor *names = bands->descriptions;
    if (!bands->are_fields || channels == 1 ||
        (cursor_equals(&names[0], &names[bands->count - 1]) && !json_array_size(bands->periods))) {
        values_reshape(image, object_field_layout(object, all->dtype, channels > 1 ? channels : 0));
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
    const char *nodata = tiff_text(file->tiff, TIFFTAG_GDAL_NODATA);
    Cursor nodata_text = over_string(nodata, nodata + strlen(nodata));
    Coding coding = {0};
    coding.has_nodata = cursor_local_number(&nodata_text, "", &coding.nodata) == STATUS_OK;
    Contents contents = {0};
    TRY(list_contents(reading, file->tiff, &contents));
    TRY(tiff_read_pixels(reading->arena, reading->content, (const uint64_t *)contents.pages->data, contents.page_count,
                         coding.has_nodata ? coding.nodata : 0, image));
    object->kind = KIND_GRID;
    if (contents.page_count > 1)
        TRY(tiff_arrange_stack(file->tiff, image, object));
    else
        grid_set_shape(&object->grid, 2, values_of(image)->shape + 1);
    Bands bands;
    TRY(read_bands(reading->arena, file->tiff, (int)values_of(image)->shape[3], &bands));
    const double *unused;
    if (contents.page_count == 1 || list_tag(file->tiff, TIFFTAG_GEOPIXELSCALE, &unused) ||
        list_tag(file->tiff, TIFFTAG_GEOTRANSMATRIX, &unused))
        TRY(read_georeferencing(reading, file->tiff, &bands, object));
    const char *note = tiff_text(file->tiff, TIFFTAG_IMAGEDESCRIPTION);
    if (strcmp(tiff_text(file->tiff, TIFFTAG_SOFTWARE), TIFF_SOFTWARE) == 0)
        TRY(frame_note_read(over_string(note, note + strlen(note)), object));
    image->grid = object->grid;

    coding.scalings = bands.scalings;
    coding.channels = bands.count;
    Dtype stored = values_of(image)->dtype;
    TRY(remember_colours(file->tiff, &bands, &coding, stored, object));
    if (bands.count == 2 && bands.has_alpha && stored != DTYPE_U8)
        TRY(split_off_alpha(reading->arena, image, &coding));
    if (contents.mask && contents.page_count == 1 && !coding.valid)
        TRY(read_mask(reading, contents.mask, &object->grid, &coding));
    if (bands.are_colour && coding.has_nodata && !dtype_is_float(stored))
        TRY(mask_missing_colours(reading->arena, image, &coding));
    TRY(cells_decode(image, &coding));
    if (bands.are_fields && json_array_size(bands.periods))
        TRY(object_set_meta(object, META_PERIODS, json_incref(bands.periods)));
    return add_fields(&bands, image, coding.channels, object);
}
