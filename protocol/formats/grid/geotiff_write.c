/* A tiled and compressed GeoTIFF, with a band for each channel of each field. */
#include "protocol/formats/crs/geokeys.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/grid/tiff_file.h"
#include "protocol/formats/output.h"
#include "protocol/formats/vector.h"
#include "protocol/object_check.h"
#include "protocol/periods.h"

#include <geotiff.h>
#include <geovalues.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { PALETTE_SIZE = 256, HEADER_ROOM = 1 << 16 };

/* What the bands are to a viewer. */
typedef struct {
    bool colour, alpha;
    const json_t *palette;
    double nodata; /* NaN for none, or for floats */
} Looks;

static Status check_fit(const Grid *grid, const Lattice *lattice, int64_t bands)
{
    if (grid->size[2] > 1)
        return INVALID("GeoTIFF cannot hold a volume; choose nrrd, nii or mrc, or crop one slice");
    for (int axis = 0; axis < 2; axis++)
        if (fabs(lattice->steps[axis][2]) > 1e-12 * vector_length(lattice->steps[axis]))
            return INVALID("GeoTIFF cannot hold this grid's axes, which are not level; choose nrrd");
    if (bands > UINT16_MAX)
        return INVALID("GeoTIFF holds at most %d bands; choose nrrd", UINT16_MAX);
    return STATUS_OK;
}

static Status set_georeferencing(Writing *writing, const Object *object, const Lattice *lattice, TIFF *tiff)
{
    GeoKeys keys;
    TRY(geokeys_write(writing, object, &keys));
    if (keys.directory_count)
        TIFFSetField(tiff, TIFFTAG_GEOKEYDIRECTORY, (int)keys.directory_count, keys.directory);
    if (keys.double_count)
        TIFFSetField(tiff, TIFFTAG_GEODOUBLEPARAMS, (int)keys.double_count, keys.doubles);
    if (keys.ascii_length)
        TIFFSetField(tiff, TIFFTAG_GEOASCIIPARAMS, keys.ascii);

    if (json_is_false(object_meta(object, "has_spacing")))
        return STATUS_OK; /* cells of 1 would pass for its true ones */
    const double *across = lattice->steps[0], *down = lattice->steps[1];
    double centre = geokeys_code(&keys, GTRasterTypeGeoKey) == RasterPixelIsPoint ? 0 : 0.5;
    double x = lattice->origin[0] - centre * (across[0] + down[0]),
           y = lattice->origin[1] - centre * (across[1] + down[1]);
    bool upright = across[1] == 0 && down[0] == 0;
    if (upright && across[0] > 0 && down[1] < 0) {
        TIFFSetField(tiff, TIFFTAG_GEOPIXELSCALE, 3, (double[]){across[0], -down[1], geokeys_are_compound(&keys)});
        TIFFSetField(tiff, TIFFTAG_GEOTIEPOINTS, 6, (double[]){0, 0, 0, x, y, 0});
    } else if (keys.directory_count || !(upright && across[0] == 1 && down[1] == 1 && x == 0 && y == 0)) {
        TIFFSetField(tiff, TIFFTAG_GEOTRANSMATRIX, 16,
                     (double[16]){across[0], down[0], 0, x, across[1], down[1], 0, y, [15] = 1});
    }
    return STATUS_OK;
}

static void write_plainly(Writer *xml, const char *text)
{
    for (; *text; text++)
        WRITER_PUT(xml, char, (uint8_t)*text < ' ' || strchr("<>&[", *text) ? '_' : *text);
}

/* `period` is when the band's starts, or NULL. */
static void describe_band(Writer *xml, int64_t band, const char *name, int64_t channel, int64_t channels,
                          const char *period)
{
    writer_printf(xml, "<Item name=\"DESCRIPTION\" sample=\"%" PRId64 "\" role=\"description\">", band);
    write_plainly(xml, name);
    if (channels > 1)
        writer_printf(xml, "[%" PRId64 "]", channel);
    if (period) {
        writer_printf(xml, "</Item>\n<Item name=\"period\" sample=\"%" PRId64 "\">", band);
        write_plainly(xml, period);
    }
    writer_text(xml, "</Item>\n");
}

static Status set_descriptions(Writing *writing, const Object *object, TIFF *tiff)
{
    Writer *xml;
    TRY(writer_new(writing->arena, &xml));
    writer_text(xml, "<GDALMetadata>\n");
    int64_t band = 0;
    const json_t *periods = object_periods(object);
    for (const Member *member = object->members; member < object->members + object->member_count; member++) {
        int64_t channels = array_count(&member->array) / object_site_count(object);
        const json_t *own = field_has_periods(object, member, (int64_t)json_array_size(periods)) ? periods : NULL;
        for (int64_t channel = 0; object_is_field(object, member->name) && channel < channels; channel++)
            describe_band(xml, band++, member->name, channel, channels,
                          json_string_value(json_array_get(own, (size_t)channel)));
    }
    writer_text(xml, "</GDALMetadata>");
    WRITER_PUT(xml, char, '\0');
    TRY(xml->status);
    TIFFSetField(tiff, TIFFTAG_GDAL_METADATA, xml->data);
    return STATUS_OK;
}

/* A picture whose missing pixels made it floats gets its whole numbers back, if they still are that. */
static Status restore_integers(const Writing *writing, Object *gathered, Dtype dtype, double nodata)
{
    TRY(output_await_all(writing));
    const Array *values = values_of(gathered);
    for (int64_t i = 0, count = array_count(values); i < count; i++)
        if (!dtype_holds(dtype, isnan(array_get(values, i)) ? nodata : array_get(values, i)))
            return STATUS_OK;
    Array whole;
    TRY(values_allocate_like(gathered, dtype, &whole));
    for (int64_t i = 0, count = array_count(values); i < count; i++)
        dtype_store(dtype, array_data(&whole), i, isnan(array_get(values, i)) ? nodata : array_get(values, i));
    return values_set(gathered, &whole);
}

/* For a grid whose only field is `values`: as in the file that it came from, or else by its type and channels. */
static Status choose_looks(const Writing *writing, Object *gathered, int64_t bands, Looks *looks)
{
    const json_t *memory = object_meta(gathered, "tiff"), *nodata = json_object_get(memory, "nodata");
    if (json_integer_value(json_object_get(memory, "bands")) != bands) {
        bool from_png = object_meta(gathered, "png_bits");
        looks->colour = (bands == 3 || bands == 4) && (from_png || values_of(gathered)->dtype == DTYPE_U8);
        looks->alpha = (bands == 4 && looks->colour) || (bands == 2 && from_png);
        return STATUS_OK;
    }
    looks->colour = bands >= 3 && json_is_true(json_object_get(memory, "colour"));
    looks->alpha = json_is_true(json_object_get(memory, "alpha"));
    const json_t *palette = bands == 1 ? json_object_get(memory, "palette") : NULL;
    const char *name = json_string_value(json_object_get(memory, "dtype"));
    Dtype dtype = name && strcmp(name, dtype_name(DTYPE_U16)) == 0 ? DTYPE_U16 : DTYPE_U8;
    if (!(looks->colour || palette) || !name || strcmp(name, dtype_name(dtype)) != 0)
        return STATUS_OK;
    if (json_is_number(nodata) && dtype_is_float(values_of(gathered)->dtype))
        TRY(restore_integers(writing, gathered, dtype, json_number_value(nodata)));
    if (values_of(gathered)->dtype == dtype) {
        looks->palette = dtype == DTYPE_U8 ? palette : NULL;
        looks->nodata = json_is_number(nodata) ? json_number_value(nodata) : NAN;
    }
    return STATUS_OK;
}

static void set_palette(const json_t *palette, TIFF *tiff)
{
    uint16_t colours[3][PALETTE_SIZE];
    for (size_t i = 0; i < 3 * PALETTE_SIZE; i++)
        colours[i % 3][i / 3] = (uint16_t)json_integer_value(json_array_get(palette, i));
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE);
    TIFFSetField(tiff, TIFFTAG_COLORMAP, colours[0], colours[1], colours[2]);
}

static Status set_samples(Writing *writing, Dtype dtype, int bands, const Looks *looks, TIFF *tiff)
{
    bool is_unsigned = dtype == DTYPE_U8 || dtype == DTYPE_U16 || dtype == DTYPE_U32;
    int colours = looks->colour ? 3 : 1;
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, bands);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * dtype_size(dtype));
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 dtype_is_float(dtype) ? SAMPLEFORMAT_IEEEFP
                 : is_unsigned         ? SAMPLEFORMAT_UINT
                                       : SAMPLEFORMAT_INT);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, colours == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    if (looks->palette)
        set_palette(looks->palette, tiff);
    char nodata[32];
    snprintf(nodata, sizeof nodata, "%.17g", looks->nodata);
    if (dtype_is_float(dtype) || !isnan(looks->nodata))
        TIFFSetField(tiff, TIFFTAG_GDAL_NODATA, nodata);
    if (bands == colours)
        return STATUS_OK;
    uint16_t *extras;
    TRY(ARENA_ZEROED(writing->arena, (size_t)bands, &extras));
    extras[0] = looks->alpha ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED;
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, bands - colours, extras);
    return STATUS_OK;
}

static Status write_geotiff(Writing *writing, const Object *object)
{
    Object *gathered;
    int64_t bands;
    Lattice lattice = lattice_of(&object->grid);
    TRY(cells_gather(writing, object, &gathered, &bands));
    TRY(check_fit(&object->grid, &lattice, bands));
    const Array *values = values_of(gathered);
    bool only_values = values_of(object) && array_count(values_of(object)) == array_count(values);

    Looks looks = {.nodata = NAN};
    if (only_values)
        TRY(choose_looks(writing, gathered, bands, &looks));

    /* Room that is not used costs no pages, and growing would copy. Noise deflates to a little more than it was. */
    TiffFile *file;
    output_expect(writing, array_bytes(values) + array_bytes(values) / 64 + HEADER_ROOM);
    TRY(tiff_create(writing, array_bytes(values) > 3900000000u, &file));
    TRY(set_samples(writing, values->dtype, (int)bands, &looks, file->tiff));
    TRY(set_georeferencing(writing, object, &lattice, file->tiff));
    FrameNote note = frame_note(object, false);
    if (*note.text)
        TIFFSetField(file->tiff, TIFFTAG_IMAGEDESCRIPTION, note.text + 1);
    if (*note.text || !only_values)
        TIFFSetField(file->tiff, TIFFTAG_SOFTWARE, TIFF_SOFTWARE);
    if (!only_values)
        TRY(set_descriptions(writing, object, file->tiff));
    return tiff_write_tiles(writing->arena, file, &object->grid, values);
}

const Format geotiff_format = {
    .names = NAMES("tif", "tiff", "geotiff"),
    .extensions = NAMES("tif", "tiff", "geotiff", "gtiff", "btf"),
    .media_type = "image/tiff",
    .writes = GRIDS,
    .writes_from_front = true,
    .read = geotiff_read,
    .write = write_geotiff,
};
