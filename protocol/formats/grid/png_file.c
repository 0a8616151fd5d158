/* PNG through libpng. A text chunk keeps the grid's place in the world, for which the format has no room. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/gzip.h"
#include "protocol/json_text.h"

#include <math.h>
#include <png.h>

#define PLACEMENT_KEY "geomd:grid"

/* Deflate shrinks nothing by more than this. */
enum { BEST_COMPRESSION_RATIO = 1032 };

enum { CHUNK_BYTES = 1 << 20 };

typedef struct {
    png_structp png;
    png_infop info;
    Cursor cursor;   /* when reading */
    char *placement; /* when writing */
    int transparent; /* the grey that stands for a missing cell, or -1 */
    Writer *packed;  /* when writing: the rows, filtered and deflated */
} Codec;

static void fail_reading(png_structp png, const char *message)
{
    const Codec *codec = png_get_error_ptr(png);
    (void)INVALID_AT_BYTE(&codec->cursor, "the PNG cannot be read: %s", message);
    png_longjmp(png, 1);
}

static void fail_writing(png_structp png, const char *message)
{
    (void)INVALID("the PNG cannot be written: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message)
{
}

static void read_bytes(png_structp png, uint8_t *bytes, size_t size)
{
    const uint8_t *taken = cursor_take(png_get_io_ptr(png), size);
    if (!taken)
        png_error(png, "the file is cut off");
    memcpy(bytes, taken, size);
}

static void write_bytes(png_structp png, uint8_t *bytes, size_t size)
{
    writer_bytes(png_get_io_ptr(png), bytes, size);
}

static void flush_nothing(png_structp png)
{
}

static Status no_memory(void)
{
    return FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for libpng");
}

/* The chunk is JSON: the origin, the spacing and the axes as one list, and those of these attributes that it has. */
enum { PLACEMENT_NUMBERS = 15 };
static const char *const placement_attributes[] = {"crs", "space", "units", "up"};

static double *placement_number(Grid *grid, int i)
{
    return i < 3 ? &grid->origin[i] : i < 6 ? &grid->spacing[i - 3] : &grid->axes[i / 3 - 2][i % 3];
}

static Status read_placement(const char *text, Object *object)
{
    json_t *placement = json_loads(text, 0, NULL), *numbers = json_object_get(placement, "numbers");
    for (int i = 0; json_array_size(numbers) == PLACEMENT_NUMBERS && i < PLACEMENT_NUMBERS; i++)
        *placement_number(&object->grid, i) = json_number_value(json_array_get(numbers, (size_t)i));
    Status status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && i < COUNT_OF(placement_attributes); i++) {
        json_t *value = json_object_get(placement, placement_attributes[i]);
        if (value)
            status = object_set_attribute(object, placement_attributes[i], json_incref(value));
    }
    json_decref(placement);
    return status;
}

/* A transparent grey marks missing cells, as it does to GDAL. Call this before the expansions. */
static int transparent_grey(const Codec *codec)
{
    png_color_16p colour;
    int bits = png_get_bit_depth(codec->png, codec->info);
    if (png_get_color_type(codec->png, codec->info) != PNG_COLOR_TYPE_GRAY ||
        !png_get_tRNS(codec->png, codec->info, NULL, NULL, &colour))
        return -1;
    return bits < 8 ? colour->gray * (UINT8_MAX / ((1 << bits) - 1)) : colour->gray;
}

/* Palettes become colours, a transparent colour becomes alpha, and grey of under 8 bits fills a byte. */
static int choose_expansions(const Codec *codec)
{
    if (png_get_color_type(codec->png, codec->info) & PNG_COLOR_MASK_COLOR)
        png_set_expand(codec->png);
    else
        png_set_expand_gray_1_2_4_to_8(codec->png);
    png_set_swap(codec->png);
    int passes = png_set_interlace_handling(codec->png);
    png_read_update_info(codec->png, codec->info);
    return passes;
}

static Status decode(Codec *codec, Object *object)
{
    png_structp png = codec->png;
    png_set_read_fn(png, &codec->cursor, read_bytes);
    png_set_user_limits(png, INT32_MAX, INT32_MAX);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, (const uint8_t *)"zTXt\0iTXt\0iCCP",
                                3); /* never unpacked */
    png_read_info(png, codec->info);
    int64_t shape[] = {png_get_image_height(png, codec->info), png_get_image_width(png, codec->info)};
    TRY(cells_check_size(&ARRAY_OF(DTYPE_U8, shape[0], shape[1])));
    if (png_get_rowbytes(png, codec->info) * (size_t)shape[0] / BEST_COMPRESSION_RATIO > cursor_left(&codec->cursor))
        png_error(png, "the file is cut off, and far too short for its size");
    codec->transparent = transparent_grey(codec);
    int passes = choose_expansions(codec), bits = png_get_bit_depth(png, codec->info);
    int channels = png_get_channels(png, codec->info);
    object->kind = KIND_GRID;
    grid_set_shape(&object->grid, 2, shape);
    uint8_t *values;
    TRY(object_add(object, "values",
                   object_field_layout(object, bits == 16 ? DTYPE_U16 : DTYPE_U8, channels > 1 ? channels : 0),
                   &values));
    for (int pass = 0; pass < passes; pass++)
        for (int64_t row = 0; row < shape[0] && !is_interrupted(interruption_watched); row++)
            png_read_row(png, values + (size_t)row * png_get_rowbytes(png, codec->info), NULL);
    TRY(interruption_check());
    png_read_end(png, codec->info);

    png_textp texts;
    for (int i = png_get_text(png, codec->info, &texts, NULL) - 1; i >= 0; i--)
        if (strcmp(texts[i].key, PLACEMENT_KEY) == 0)
            TRY(read_placement(texts[i].text, object));
    if (codec->transparent >= 0) {
        TRY(cells_decode(object, &(Coding){.has_nodata = true, .nodata = codec->transparent, .channels = 1}));
        TRY(object_set_meta(object, "png_transparent", json_integer(codec->transparent)));
    }
    return object_set_meta(object, "png_bits", json_integer(bits));
}

/* Catches libpng's errors, which leave by longjmp. */
static Status guard(Status (*work)(Codec *, Object *), Codec *codec, Object *object)
{
    if (!codec->info)
        return no_memory();
    if (setjmp(png_jmpbuf(codec->png)))
        return STATUS_INVALID_ARGUMENT;
    return work(codec, object);
}

static Status read_png(Reading *reading, Object *object)
{
    Codec codec = {.cursor = cursor_over(reading->content)};
    codec.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &codec, fail_reading, ignore_warning);
    codec.info = png_create_info_struct(codec.png);
    Status status = guard(decode, &codec, object);
    png_destroy_read_struct(&codec.png, &codec.info, NULL);
    const Grid *grid = &object->grid;
    reading->lacks_spacing = grid->spacing[0] == 1 && grid->spacing[1] == 1 && grid->origin[0] == 0 &&
                             grid->origin[1] == 0 && !grid_has_axes(grid);
    return status;
}

/* Leaves `text` empty for a plain image. */
static Status write_placement(const Object *object, Writer *text)
{
    Grid grid = object->grid, plain = {.spacing = {1, 1, 1}, .axes = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    json_t *numbers = json_array(), *placement = json_pack("{s:o}", "numbers", numbers);
    if (!placement)
        return no_memory();
    bool needed = false;
    int failed = 0;
    for (int i = 0; i < PLACEMENT_NUMBERS; i++) {
        needed |= *placement_number(&grid, i) != *placement_number(&plain, i);
        failed |= json_array_append_new(numbers, json_real(*placement_number(&grid, i)));
    }
    for (int i = 0; i < COUNT_OF(placement_attributes); i++) {
        json_t *value = json_object_get(object->attributes, placement_attributes[i]);
        needed |= value != NULL;
        failed |= value && json_object_set(placement, placement_attributes[i], value);
    }
    if (needed)
        json_text_write(text, NULL, placement, JSON_TEXT_ASCII);
    json_decref(placement);
    WRITER_PUT(text, char, '\0');
    return failed ? no_memory() : text->status;
}

/* Whole numbers keep their values. Others are rounded only if they come from an image, whose range is then known. */
static Status to_pixels(Writing *writing, Object *object)
{
    Array *values = values_of(object);
    if (values->dtype == DTYPE_U8 || values->dtype == DTYPE_U16)
        return STATUS_OK;
    json_int_t bits = json_integer_value(object_meta(object, "png_bits"));
    bool exact = true, small = true;
    for (int64_t i = 0, count = array_count(values); exact && i < count; i++) {
        exact = dtype_holds(DTYPE_U16, array_get(values, i));
        small &= array_get(values, i) <= UINT8_MAX;
    }
    if (exact)
        return array_convert(values, small && bits != 16 ? DTYPE_U8 : DTYPE_U16);
    if (!bits)
        return INVALID(
            "PNG holds only whole numbers from 0 to 65535; choose tif or nrrd, or call `picture` to see the values");
    Array source = array_share(values);
    TRY(buffer_defer(writing->arena, source.buffer));
    Array layout = source;
    layout.dtype = bits == 16 ? DTYPE_U16 : DTYPE_U8;
    double most = bits == 16 ? UINT16_MAX : UINT8_MAX;
    void *pixels;
    TRY(object_add(object, "values", layout, &pixels));
    for (int64_t i = 0, count = array_count(&source); i < count; i++)
        dtype_store(layout.dtype, pixels, i, fmin(fmax(rint(array_get(&source, i)), 0), most));
    warn(writing->warnings, "PNG holds whole numbers, so the values were rounded and clipped to 0 to %g.", most);
    return STATUS_OK;
}

/* Gives missing cells the grey that was transparent in the file that they came from. */
static Status fill_missing(Object *image, int *transparent)
{
    const json_t *grey = object_meta(image, "png_transparent");
    const Array *values = values_of(image);
    *transparent = -1;
    if (!json_is_integer(grey) || !dtype_is_float(values->dtype) || values->rank > image->grid.rank)
        return STATUS_OK;
    Array filled;
    TRY(values_allocate_like(image, values->dtype, &filled));
    for (int64_t i = 0, count = array_count(values); i < count; i++) {
        bool missing = isnan(array_get(values, i));
        *transparent = missing ? (uint16_t)json_integer_value(grey) : *transparent;
        dtype_store(filled.dtype, array_data(&filled), i, missing ? *transparent : array_get(values, i));
    }
    return values_set(image, &filled);
}

/* Each row is stored as its difference from the one above, with the high bytes first. To try all five filters would
 * take longer than deflating, and libpng's deflate takes several times as long as ISA-L's. */
static Status pack_rows(Arena *arena, Object *image, Writer **packed)
{
    const Array *values = values_of(image);
    size_t rows = (size_t)image->grid.size[1], row_bytes = array_bytes(values) / rows;
    const uint8_t *row = array_data(values), *above;
    uint8_t *filtered;
    TRY(ARENA_ZEROED(arena, row_bytes, (uint8_t **)&above));
    TRY(ARENA_NEW(arena, rows * (row_bytes + 1), &filtered));
    for (uint8_t *to = filtered; to < filtered + rows * (row_bytes + 1);
         to += row_bytes, above = row, row += row_bytes) {
        TRY(interruption_check());
        *to++ = PNG_FILTER_VALUE_UP;
        if (values->dtype == DTYPE_U8)
            for (size_t i = 0; i < row_bytes; i++)
                to[i] = row[i] - above[i];
        else
            for (size_t i = 0; i < row_bytes; i++)
                to[i] = row[i ^ 1] - above[i ^ 1];
    }
    TRY(writer_new(arena, packed));
    return zlib_pack(filtered, rows * (row_bytes + 1), *packed);
}

static Status encode(Codec *codec, Object *object)
{
    static const int color_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    png_structp png = codec->png;
    const Array *values = values_of(object);
    const int64_t *size = object->grid.size;
    png_set_user_limits(png, INT32_MAX, INT32_MAX);
    png_set_IHDR(png, codec->info, (uint32_t)size[0], (uint32_t)size[1], 8 * dtype_size(values->dtype),
                 color_types[array_count(values) / object_site_count(object) - 1], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (codec->transparent >= 0)
        png_set_tRNS(png, codec->info, NULL, 1, &(png_color_16){.gray = (uint16_t)codec->transparent});
    if (*codec->placement)
        png_set_text(png, codec->info, &(png_text){PNG_TEXT_COMPRESSION_NONE, PLACEMENT_KEY, codec->placement}, 1);
    png_write_info(png, codec->info);
    for (size_t at = 0; at < codec->packed->size; at += CHUNK_BYTES)
        png_write_chunk(png, (const uint8_t *)"IDAT", codec->packed->data + at,
                        codec->packed->size - at < CHUNK_BYTES ? codec->packed->size - at : CHUNK_BYTES);
    png_write_chunk(png, (const uint8_t *)"IEND", NULL, 0);
    return STATUS_OK;
}

static Status write_png(Writing *writing, const Object *object)
{
    Object *image;
    int64_t channels;
    TRY(cells_require_image(object, "PNG"));
    TRY(cells_gather(writing, object, &image, &channels));
    if (channels > 4)
        return INVALID("PNG holds at most 4 channels; choose tif or nrrd");
    int transparent;
    TRY(fill_missing(image, &transparent));
    TRY(to_pixels(writing, image));
    Writer *placement;
    TRY(writer_new(writing->arena, &placement));
    TRY(write_placement(object, placement));

    Codec codec = {.placement = (char *)placement->data, .transparent = transparent};
    TRY(pack_rows(writing->arena, image, &codec.packed));
    codec.png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, fail_writing, ignore_warning);
    codec.info = png_create_info_struct(codec.png);
    png_set_write_fn(codec.png, writing->out, write_bytes, flush_nothing);
    Status status = guard(encode, &codec, image);
    png_destroy_write_struct(&codec.png, &codec.info);
    return status;
}

const Format png_format = {
    .names = NAMES("png"),
    .extensions = NAMES("png"),
    .media_type = "image/png",
    .writes = GRIDS,
    .read = read_png,
    .write = write_png,
};
