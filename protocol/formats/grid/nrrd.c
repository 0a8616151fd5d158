/* NRRD files with their data attached, up to NRRD0005. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/gzip.h"
#include "protocol/formats/number.h"
#include "protocol/formats/output.h"
#include "protocol/formats/stretches.h"
#include "protocol/formats/vector.h"
#include "protocol/number_text.h"
#include "protocol/object_check.h"

#include <bzlib.h>
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>

typedef struct {
    Dtype dtype;
    bool is_unsigned_64;
    const char *const *names; /* the first is written */
} NrrdType;

enum { NRRD_TYPE_COUNT = 10 };
static const NrrdType nrrd_types[NRRD_TYPE_COUNT] = {
    {DTYPE_I8, false, NAMES("int8", "int8_t", "signed char")},
    {DTYPE_U8, false, NAMES("uint8", "uint8_t", "uchar", "unsigned char")},
    {DTYPE_I16, false, NAMES("int16", "int16_t", "short", "short int", "signed short", "signed short int")},
    {DTYPE_U16, false, NAMES("uint16", "uint16_t", "ushort", "unsigned short", "unsigned short int")},
    {DTYPE_I32, false, NAMES("int32", "int32_t", "int", "signed int")},
    {DTYPE_U32, false, NAMES("uint32", "uint32_t", "uint", "unsigned int")},
    {DTYPE_I64, false,
     NAMES("int64", "int64_t", "long long", "long long int", "signed long long", "signed long long int")},
    {DTYPE_I64, true, NAMES("uint64", "uint64_t", "ulonglong", "unsigned long long", "unsigned long long int")},
    {DTYPE_F32, false, NAMES("float")},
    {DTYPE_F64, false, NAMES("double")},
};

typedef struct {
    Cursor name; /* of the encoding */
    bool big_endian;
    int64_t line_skip, byte_skip;
} NrrdEncoding;

/* ---- The data's encodings ---- */

static Status read_value(void *context, Cursor *text, int64_t i)
{
    const Array *values = context;
    if (values->dtype == DTYPE_I64)
        return cursor_integer(text, "a value", (int64_t *)values->buffer->data + i);
    double value;
    TRY(cursor_number(text, "a value", &value));
    if (!dtype_holds(values->dtype, value))
        return INVALID_AT_LINE(text, "%g does not fit the type, %s", value, dtype_name(values->dtype));
    dtype_store(values->dtype, values->buffer->data, i, value);
    return STATUS_OK;
}

static Status read_text(Cursor *text, Array layout, Object *object)
{
    void *values;
    TRY(cursor_require_words(text, array_count(&layout), 1, "values"));
    TRY(object_add(object, "values", layout, &values));
    layout.buffer = object_find(object, "values")->buffer;
    TRY(stretches_read_items(text, ITEMS_ARE_WORDS, array_count(&layout), read_value, &layout));
    return cursor_require_end(text, "the last value that `sizes` counts");
}

static Status unpack_hex(Cursor *text, Writer *out)
{
    for (int digits = 0, byte = 0; cursor_skip_blanks(text); text->at++) {
        if (!isxdigit(*text->at))
            return INVALID_AT_LINE(text, "expected hexadecimal digits, found \"%s\"", cursor_excerpt(text).text);
        byte = (byte & 15) << 4 | (isdigit(*text->at) ? *text->at - '0' : tolower(*text->at) - 'a' + 10);
        digits ^= 1;
        if (digits == 0)
            WRITER_PUT(out, uint8_t, byte);
    }
    return STATUS_OK;
}

static Status unpack_bzip2(Cursor *data, Writer *out)
{
    enum { STEP_BYTES = 1 << 16 };
    bz_stream stream = {0};
    int outcome = BZ2_bzDecompressInit(&stream, 0, false);
    while (outcome == BZ_OK && (stream.next_out = writer_extend(out, STEP_BYTES))) {
        stream.avail_out = STEP_BYTES;
        stream.next_in = (char *)data->at;
        stream.avail_in = cursor_left(data) < UINT_MAX ? (unsigned)cursor_left(data) : UINT_MAX;
        outcome = BZ2_bzDecompress(&stream);
        data->at = (const uint8_t *)stream.next_in;
        out->size -= stream.avail_out;
        if (outcome == BZ_OK && stream.avail_out > 0 && cursor_left(data) == 0)
            outcome = BZ_UNEXPECTED_EOF;
    }
    BZ2_bzDecompressEnd(&stream);
    TRY(out->status);
    return outcome == BZ_STREAM_END ? STATUS_OK : INVALID_AT_BYTE(data, "the bzip2 data is damaged or cut off");
}

static Status unpack(Arena *arena, Cursor *data, const Cursor *encoding, Buffer **bytes)
{
    if (cursor_is(encoding, "gzip") || cursor_is(encoding, "gz"))
        return gzip_unpack(data->at, cursor_left(data), bytes);
    Writer *out;
    TRY(writer_new(arena, &out));
    if (cursor_is(encoding, "hex"))
        TRY(unpack_hex(data, out));
    else if (cursor_is(encoding, "bzip2") || cursor_is(encoding, "bz2"))
        TRY(unpack_bzip2(data, out));
    else
        return INVALID_AT_LINE(encoding, "the encoding \"%s\" is not supported; save it as raw or gzip",
                               cursor_excerpt(encoding).text);
    return writer_finish(out, bytes);
}

/* Sets `values` from what follows the header. */
static Status nrrd_read_data(Reading *reading, Cursor data, const NrrdEncoding *encoding, Array layout, Object *object)
{
    const Cursor *name = &encoding->name;
    Cursor line;
    for (int64_t i = 0; i < encoding->line_skip && cursor_line(&data, &line);)
        i++;
    Buffer *bytes = reading->content;
    bool is_text = cursor_is(name, "ascii") || cursor_is(name, "text") || cursor_is(name, "txt");
    if (!is_text && !cursor_is(name, "raw")) {
        TRY(unpack(reading->arena, &data, name, &bytes));
        TRY(buffer_defer(reading->arena, bytes));
        data = cursor_over(bytes);
    }
    if (encoding->byte_skip >= 0)
        cursor_take(&data, (size_t)encoding->byte_skip);
    else if (cursor_left(&data) > array_bytes(&layout)) /* -1: the data ends the file */
        data.at = data.end - array_bytes(&layout);
    data.big_endian = encoding->big_endian;
    return is_text ? read_text(&data, layout, object) : cells_load(bytes, &data, layout, object);
}

/* ---- Reading ---- */

typedef enum {
    TYPE,
    DIMENSION,
    SIZES,
    ENCODING,
    ENDIAN,
    SPACE,
    DIRECTIONS,
    ORIGIN,
    SPACINGS,
    AXIS_MINS,
    AXIS_MAXS,
    CENTERS,
    CENTERINGS,
    KINDS,
    LINE_SKIP,
    BYTE_SKIP,
    DATA_FILE,
    SPACE_UNITS,
    UNITS,
    CRS,
    UP,
    FIELD_COUNT
} Field;

/* The first four are required. `crs` and `up` are keys and values, and no fields of the standard's. */
static const char *const field_names[FIELD_COUNT] = {
    "type",         "dimension", "sizes",     "encoding",    "endian",  "space",      "space directions",
    "space origin", "spacings",  "axis mins", "axis maxs",   "centers", "centerings", "kinds",
    "line skip",    "byte skip", "data file", "space units", "units",   "crs",        "up"};

typedef struct {
    int64_t size;
    bool is_spatial;
    double step[3], start;
} Axis;

/* Axes are in the file's order, fastest first. */
typedef struct {
    Cursor fields[FIELD_COUNT]; /* `at` is NULL for one that is absent */
    int64_t dimension;
    Axis axes[ARRAY_MAX_RANK];
} Header;

/* Letter case and spaces are free: "DataFile" is "data file". */
static bool is_named(Cursor text, const char *name)
{
    for (; *name; name++)
        if (*name != ' ' && (!cursor_skip_blanks(&text) || tolower(*text.at++) != *name))
            return false;
    return !cursor_skip_blanks(&text);
}

static void keep_field(Header *header, Cursor line)
{
    Cursor name = line;
    name.end = memchr(line.at, ':', cursor_left(&line));
    if (!name.end)
        return;
    line.at = name.end + 1;
    bool is_pair = cursor_skip(&line, "=");
    cursor_trim(&line);
    for (int field = 0; field < FIELD_COUNT; field++)
        if (is_pair == (field >= CRS) && is_named(name, field_names[field]))
            header->fields[field] = line;
}

static Status read_fields(Cursor *file, Header *header)
{
    Cursor line;
    if (!cursor_line(file, &line) || !cursor_skip(&line, "NRRD000"))
        return INVALID_AT_LINE(&line, "expected NRRD0001 to NRRD0005, found \"%s\"", cursor_excerpt(&line).text);
    bool ended = false;
    while (!ended && cursor_line(file, &line)) {
        ended = cursor_left(&line) == 0;
        keep_field(header, line);
    }
    if (header->fields[DATA_FILE].at)
        return INVALID_AT_LINE(&header->fields[DATA_FILE], "the data is in another file; save both as one .nrrd");
    if (!ended)
        return INVALID_AT_LINE(file, "the file is cut off in its header");
    for (int field = TYPE; field <= ENCODING; field++)
        if (!header->fields[field].at)
            return INVALID_AT_LINE(&line, "the header lacks \"%s\"", field_names[field]);
    return STATUS_OK;
}

static Status find_type(const Cursor *name, const NrrdType **type)
{
    for (*type = nrrd_types; *type < nrrd_types + NRRD_TYPE_COUNT; ++*type)
        for (const char *const *known = (*type)->names; *known; known++)
            if (is_named(*name, *known))
                return STATUS_OK;
    return INVALID_AT_LINE(name, "the type \"%s\" is not supported", cursor_excerpt(name).text);
}

/* "(1, 0, 0)" or "none". A fourth number is time, and is dropped. */
static Status read_vector(Cursor *text, double vector[3])
{
    cursor_skip_blanks(text);
    if (cursor_skip(text, "none"))
        return STATUS_OK;
    for (int i = 0; cursor_skip(text, i == 0 ? "(" : ","); i++) {
        double value;
        cursor_skip_blanks(text);
        const uint8_t *after = parse_number(text->at, text->end, '.', &value);
        if (!after)
            break;
        if (i < 3)
            vector[i] = isnan(value) ? 0 : value;
        text->at = after;
        if (cursor_skip_blanks(text) && cursor_skip(text, ")"))
            return STATUS_OK;
    }
    return INVALID_AT_LINE(text, "expected a vector such as (1,0,0), found \"%s\"", cursor_excerpt(text).text);
}

static Status next_number(Header *header, Field field, double *value)
{
    *value = NAN;
    return header->fields[field].at ? cursor_number(&header->fields[field], field_names[field], value) : STATUS_OK;
}

/* A header without `space` may place each axis by itself. The step is left in step[0]. */
static Status read_plain_axis(Header *header, Axis *axis)
{
    double spacing, least, most;
    Cursor kind, center;
    TRY(next_number(header, SPACINGS, &spacing));
    TRY(next_number(header, AXIS_MINS, &least));
    TRY(next_number(header, AXIS_MAXS, &most));
    cursor_word(&header->fields[header->fields[CENTERS].at ? CENTERS : CENTERINGS], &center);
    bool on_nodes = cursor_left(&center) && cursor_is(&center, "node");
    axis->is_spatial = !cursor_word(&header->fields[KINDS], &kind) || cursor_is(&kind, "domain") ||
                       cursor_is(&kind, "space") || cursor_is(&kind, "???") || cursor_is(&kind, "none");
    if (header->dimension > 3 && header->fields[SPACINGS].at && isnan(spacing))
        axis->is_spatial = false;
    if (isnan(spacing))
        spacing = (most - least) / (double)(axis->size - on_nodes);
    axis->step[0] = isfinite(spacing) ? spacing : 1;
    axis->start = isnan(least) ? 0 : on_nodes ? least : least + axis->step[0] / 2;
    return STATUS_OK;
}

static Status read_axes(Header *header)
{
    TRY(cursor_bounded_integer(&header->fields[DIMENSION], "the dimension", 1, ARRAY_MAX_RANK, &header->dimension));
    int spatial_count = 0;
    for (Axis *axis = header->axes; axis < header->axes + header->dimension; axis++) {
        TRY(cursor_bounded_integer(&header->fields[SIZES], "a size", 1, INT64_MAX, &axis->size));
        if (header->fields[DIRECTIONS].at) {
            TRY(read_vector(&header->fields[DIRECTIONS], axis->step));
            axis->is_spatial = vector_length(axis->step) > 0;
        } else {
            TRY(read_plain_axis(header, axis));
        }
        axis->is_spatial &= spatial_count < 3;
        spatial_count += axis->is_spatial;
    }
    if (spatial_count < 2)
        return INVALID_AT_LINE(&header->fields[SIZES], "a grid needs two or three axes in space, and this has %d",
                               spatial_count);
    return STATUS_OK;
}

/* Puts the spatial axes first, and joins the others into channels. */
static Status arrange_values(const Header *header, Object *object)
{
    int order[ARRAY_MAX_RANK] = {0}, count = 0, rank = 0, last = (int)header->dimension - 1;
    for (int spatial = 1; spatial >= 0; spatial--) {
        rank = count;
        for (int axis = 0; axis <= last; axis++)
            if (header->axes[last - axis].is_spatial == spatial)
                order[count++] = axis;
    }
    TRY(values_transpose(object, order));
    const Array *values = values_of(object);
    object->kind = KIND_GRID;
    grid_set_shape(&object->grid, rank, values->shape);
    int64_t channels = array_count(values) / object_site_count(object);
    values_reshape(object, object_field_layout(object, values->dtype, channels > 1 ? channels : 0));
    return STATUS_OK;
}

static bool is_space(Cursor name, const char *letters, const char *words)
{
    return name.at && (cursor_skip(&name, letters) || cursor_skip(&name, words));
}

/* Each axis of the world has a unit in quotes. All are brought to the first. */
static Status read_units(Cursor text, Lattice *lattice, Object *object)
{
    const char *first = NULL;
    for (int world = 0; world < 3 && cursor_skip_blanks(&text);) {
        Cursor name;
        if (cursor_skip(&text, "\"")) {
            const uint8_t *quote = memchr(text.at, '"', cursor_left(&text));
            name = (Cursor){text.start, text.at, quote ? quote : text.end};
            text.at = quote ? quote + 1 : text.end;
        } else {
            cursor_word(&text, &name);
        }
        const char *units = units_from_name(name);
        if (!units)
            continue;
        first = first ? first : units;
        for (int i = 0; i < 4; i++)
            (i < 3 ? lattice->steps[i] : lattice->origin)[world] *= metres_per_unit(units) / metres_per_unit(first);
        world++;
    }
    return first ? object_set_attribute(object, "units", json_string(first)) : STATUS_OK;
}

/* What the channels are, such as "vector" or "RGB-color", if one axis holds them all. */
static Status remember_kind(const Header *header, Cursor kinds, Object *object)
{
    Cursor kind;
    for (int axis = 0; header->dimension == object->grid.rank + 1 && cursor_word(&kinds, &kind); axis++)
        for (const char *const *known =
                 NAMES("list", "vector", "covariant-vector", "3-vector", "RGB-color", "RGBA-color");
             *known; known++)
            if (axis < header->dimension && !header->axes[axis].is_spatial && cursor_is(&kind, *known))
                return object_set_meta(object, "nrrd_kind", json_string(*known));
    return STATUS_OK;
}

static Status place(Header *header, Object *object)
{
    Lattice lattice = {0};
    int count = 0;
    for (const Axis *axis = header->axes; axis < header->axes + header->dimension; axis++) {
        if (!axis->is_spatial)
            continue;
        if (header->fields[DIRECTIONS].at)
            memcpy(lattice.steps[count], axis->step, sizeof axis->step);
        else
            lattice.steps[count][count] = axis->step[0];
        lattice.origin[count++] = axis->start;
    }
    if (header->fields[ORIGIN].at)
        TRY(read_vector(&header->fields[ORIGIN], lattice.origin));
    Cursor space = header->fields[SPACE], crs = header->fields[CRS];
    bool las = is_space(space, "LAS", "left-anterior-superior"),
         lps = is_space(space, "LPS", "left-posterior-superior");
    for (int i = 0; las && i < 4; i++) /* to RAS */
        *(i < 3 ? lattice.steps[i] : lattice.origin) *= -1;
    TRY(read_units(header->fields[header->fields[SPACE_UNITS].at ? SPACE_UNITS : UNITS], &lattice, object));
    lattice_apply(&lattice, &object->grid);
    if (cursor_is(&header->fields[UP], "y"))
        TRY(object_set_attribute(object, "up", json_string("y")));
    if (las || lps || is_space(space, "RAS", "right-anterior-superior"))
        TRY(object_set_attribute(object, "space", json_string(lps ? "LPS" : "RAS")));
    return crs.at ? object_set_attribute(object, "crs", text_to_json((const char *)crs.at, cursor_left(&crs)))
                  : STATUS_OK;
}

static Status read_encoding(Header *header, NrrdEncoding *encoding)
{
    Cursor *fields = header->fields;
    *encoding = (NrrdEncoding){.name = fields[ENCODING], .big_endian = cursor_is(&fields[ENDIAN], "big")};
    if (fields[LINE_SKIP].at)
        TRY(cursor_bounded_integer(&fields[LINE_SKIP], "line skip", 0, INT64_MAX, &encoding->line_skip));
    if (fields[BYTE_SKIP].at)
        TRY(cursor_bounded_integer(&fields[BYTE_SKIP], "byte skip", -1, INT64_MAX, &encoding->byte_skip));
    return STATUS_OK;
}

static Status nrrd_read(Reading *reading, Object *object)
{
    Cursor file;
    Header header = {0};
    const NrrdType *type;
    NrrdEncoding encoding;
    TRY(cursor_over_text(reading->content, &file));
    TRY(read_fields(&file, &header));
    reading->lacks_spacing =
        !header.fields[DIRECTIONS].at && !header.fields[SPACINGS].at && !header.fields[AXIS_MAXS].at;
    TRY(find_type(&header.fields[TYPE], &type));
    Cursor kinds = header.fields[KINDS];
    TRY(read_axes(&header));
    TRY(read_encoding(&header, &encoding));
    Array layout = {.dtype = type->dtype, .rank = (int)header.dimension};
    for (int axis = 0; axis < layout.rank; axis++)
        layout.shape[axis] = header.axes[layout.rank - 1 - axis].size;
    TRY(cells_check_size(&layout));
    TRY(nrrd_read_data(reading, file, &encoding, layout, object));
    if (type->is_unsigned_64)
        TRY(values_from_unsigned(object));
    TRY(arrange_values(&header, object));
    TRY(remember_kind(&header, kinds, object));
    return place(&header, object);
}

/* ---- Writing ---- */

static void write_vector(Writer *out, const double vector[3], int length)
{
    for (int i = 0; i < length; i++) {
        writer_text(out, i == 0 ? " (" : ",");
        write_double(out, vector[i]);
    }
    writer_text(out, ")");
}

static void write_space(Writer *out, const Object *object, bool has_channels)
{
    Lattice lattice = lattice_of(&object->grid);
    const char *space = object_text(object, "space"), *crs = object_text(object, "crs");
    const char *units = object_text(object, "units"), *up = object_text(object, "up");
    if (units && object_meta(object, "nifti") && strcmp(units, "angstrom") != 0) {
        /* ITK and 3D Slicer convert a NIfTI's units, but take any NRRD's for millimetres. */
        lattice_scale(&lattice, metres_per_unit(units) / metres_per_unit("mm"));
        units = "mm";
    }
    bool flat = object->grid.rank == 2 && !space && !lattice.origin[2] && !lattice.steps[0][2] && !lattice.steps[1][2];
    int length = flat ? 2 : 3;
    if (space)
        writer_printf(out, "\nspace: %s-superior", strcmp(space, "LPS") == 0 ? "left-posterior" : "right-anterior");
    else
        writer_printf(out, "\nspace dimension: %d", length);
    writer_text(out, has_channels ? "\nspace directions: none" : "\nspace directions:");
    for (int axis = 0; axis < object->grid.rank; axis++)
        write_vector(out, lattice.steps[axis], length);
    writer_text(out, "\nspace origin:");
    write_vector(out, lattice.origin, length);
    for (int i = 0; units && i < length; i++)
        writer_printf(out, "%s \"%s\"", i ? "" : "\nspace units:", units);
    if (up)
        writer_printf(out, "\nup:=%s", up);
    if (crs)
        writer_text(out, "\ncrs:=");
    for (; crs && *crs; crs++) /* on one line, and in ASCII as the header must be */
        WRITER_PUT(out, char, isprint((uint8_t)*crs) ? *crs : ' ');
}

static const char *channel_kind(const Object *object, int64_t channels)
{
    const char *kind = json_string_value(object_meta(object, "nrrd_kind"));
    bool colour =
        (kind && strstr(kind, "RGB")) || json_is_true(json_object_get(object_meta(object, "nifti"), "colour"));
    if (colour && values_of(object) && (channels == 3 || channels == 4))
        return channels == 3 ? " RGB-color" : " RGBA-color";
    return channels == 1 ? "" : kind && strcmp(kind, "list") == 0 ? " list" : " vector";
}

static Status write_nrrd(Writing *writing, const Object *object)
{
    Object *gathered;
    int64_t channels;
    TRY(cells_gather(writing, object, &gathered, &channels));
    const Array *values = values_of(gathered);
    const NrrdType *type = nrrd_types;
    while (type->dtype != values->dtype)
        type++;
    Writer *out = writing->out;
    writer_printf(out, "NRRD0004\ntype: %s\ndimension: %d\nsizes:", type->names[0], values->rank);
    for (int axis = values->rank - 1; axis >= 0; axis--)
        writer_printf(out, " %" PRId64, values->shape[axis]);
    if (!json_is_false(object_meta(object, "has_spacing"))) /* cells of 1 would pass for its true ones */
        write_space(out, object, channels > 1);
    writer_printf(out, "\nkinds:%s domain domain%s\nendian: little\nencoding: raw\n\n", channel_kind(object, channels),
                  object->grid.rank == 3 ? " domain" : "");
    return output_array(writing, values);
}

const Format nrrd_format = {
    .names = NAMES("nrrd"),
    .extensions = NAMES("nrrd", "nhdr"),
    .media_type = "application/octet-stream",
    .writes = GRIDS,
    .writes_from_front = true,
    .read = nrrd_read,
    .write = write_nrrd,
};
