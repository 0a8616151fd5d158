/* A GeoTIFF of plain strips, with a band for each channel of each field. */
#include "protocol/formats/crs/geokeys.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/grid/tiff_file.h"
#include "protocol/formats/vector.h"
#include "protocol/object_check.h"

#include <geotiff.h>
#include <geovalues.h>
#include <inttypes.h>
#include <math.h>

enum { STRIP_BYTES = 1 << 16 };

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

    const double *across = lattice->steps[0], *down = lattice->steps[1];
    double centre = geokeys_code(&keys, GTRasterTypeGeoKey) == RasterPixelIsPoint ? 0 : 0.5;
    double x = lattice->origin[0] - centre * (across[0] + down[0]),
           y = lattice->origin[1] - centre * (across[1] + down[1]);
    bool upright = across[1] == 0 && down[0] == 0;
    if (upright && across[0] > 0 && down[1] < 0) {
        TIFFSetField(tiff, TIFFTAG_GEOPIXELSCALE, 3, (double[]){across[0], -down[1], 0});
        TIFFSetField(tiff, TIFFTAG_GEOTIEPOINTS, 6, (double[]){0, 0, 0, x, y, 0});
    } else if (keys.directory_count || !(upright && across[0] == 1 && down[1] == 1 && x == 0 && y == 0)) {
        TIFFSetField(tiff, TIFFTAG_GEOTRANSMATRIX, 16,
                     (double[16]){across[0], down[0], 0, x, across[1], down[1], 0, y, [15] = 1});
    }
    return STATUS_OK;
}

static void describe_band(Writer *xml, int64_t band, const char *name, int64_t channel, int64_t channels)
{
    writer_printf(xml, "<Item name=\"DESCRIPTION\" sample=\"%" PRId64 "\" role=\"description\">", band);
    for (const char *at = name; *at; at++)
        WRITER_PUT(xml, char, (uint8_t)*at < ' ' || strchr("<>&[", *at) ? '_' : *at);
    if (channels > 1)
        writer_printf(xml, "[%" PRId64 "]", channel);
    writer_text(xml, "</Item>\n");
}

static Status set_descriptions(Writing *writing, const Object *object, TIFF *tiff)
{
    Writer *xml;
    TRY(writer_new(writing->arena, &xml));
    writer_text(xml, "<GDALMetadata>\n");
    int64_t band = 0;
    for (const Member *member = object->members; member < object->members + object->member_count; member++) {
        int64_t channels = array_count(&member->array) / object_site_count(object);
        for (int64_t channel = 0; object_is_field(object, member->name) && channel < channels; channel++)
            describe_band(xml, band++, member->name, channel, channels);
    }
    writer_text(xml, "</GDALMetadata>");
    WRITER_PUT(xml, char, '\0');
    TRY(xml->status);
    TIFFSetField(tiff, TIFFTAG_GDAL_METADATA, xml->data);
    TIFFSetField(tiff, TIFFTAG_SOFTWARE, TIFF_SOFTWARE);
    return STATUS_OK;
}

static Status set_samples(Writing *writing, Dtype dtype, int bands, bool is_image, TIFF *tiff)
{
    bool is_unsigned = dtype == DTYPE_U8 || dtype == DTYPE_U16 || dtype == DTYPE_U32;
    int colours = is_image && bands >= 3 ? 3 : 1;
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, bands);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * dtype_size(dtype));
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 dtype_is_float(dtype) ? SAMPLEFORMAT_IEEEFP
                 : is_unsigned         ? SAMPLEFORMAT_UINT
                                       : SAMPLEFORMAT_INT);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, colours == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    if (dtype_is_float(dtype))
        TIFFSetField(tiff, TIFFTAG_GDAL_NODATA, "nan");
    if (bands == colours)
        return STATUS_OK;
    uint16_t *extras;
    TRY(ARENA_ZEROED(writing->arena, (size_t)bands, &extras));
    extras[0] = is_image ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED;
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, bands - colours, extras);
    return STATUS_OK;
}

static Status write_strips(TiffFile *file, const Grid *grid, const Array *values)
{
    size_t size = array_bytes(values), row_bytes = size / (size_t)grid->size[1];
    size_t rows = (STRIP_BYTES + row_bytes - 1) / row_bytes, strip_bytes = rows * row_bytes;
    TIFFSetField(file->tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)grid->size[0]);
    TIFFSetField(file->tiff, TIFFTAG_IMAGELENGTH, (uint32_t)grid->size[1]);
    TIFFSetField(file->tiff, TIFFTAG_ROWSPERSTRIP,
                 (uint32_t)(rows < (size_t)grid->size[1] ? rows : (size_t)grid->size[1]));
    for (size_t at = 0; at < size; at += strip_bytes) {
        tmsize_t length = (tmsize_t)(size - at < strip_bytes ? size - at : strip_bytes);
        TRY(tiff_check(file, TIFFWriteRawStrip(file->tiff, (uint32_t)(at / strip_bytes),
                                               (uint8_t *)array_data(values) + at, length) == length));
    }
    return tiff_check(file, TIFFFlush(file->tiff));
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

    bool is_image = only_values && values->dtype == DTYPE_U8 &&
                    (bands == 3 || bands == 4 || (bands == 2 && object_meta(object, "png_bits")));

    TiffFile *file;
    writer_grow(writing->out, array_bytes(values) + array_bytes(values) / 1024 + STRIP_BYTES);
    TRY(tiff_create(writing->arena, writing->out, array_bytes(values) > 4000000000u, &file));
    TRY(set_samples(writing, values->dtype, (int)bands, is_image, file->tiff));
    TRY(set_georeferencing(writing, object, &lattice, file->tiff));
    if (!only_values)
        TRY(set_descriptions(writing, object, file->tiff));
    return write_strips(file, &object->grid, values);
}

const Format geotiff_format = {
    .names = NAMES("tif", "tiff", "geotiff"),
    .extensions = NAMES("tif", "tiff", "geotiff", "gtiff", "btf"),
    .media_type = "image/tiff",
    .writes = GRIDS,
    .read = geotiff_read,
    .write = write_geotiff,
};
