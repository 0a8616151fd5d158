#include "protocol/formats/attributes.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/grid/nrrd.h"
#include "protocol/formats/number.h"
#include "protocol/formats/vector.h"
#include "protocol/object_check.h"

#include <ctype.h>
#include <math.h>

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

Status nrrd_read(Reading *reading, Object *object)
{
    Cursor file;
    Header header = {0};
    const NrrdType *type;
    NrrdEncoding encoding;
    TRY(cursor_over_text(reading->content, &file));
    TRY(read_fields(&file, &header));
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
