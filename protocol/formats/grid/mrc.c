/* MRC2014 and CCP4 maps (Cheng et al. 2015). The file's columns, rows and sections may run along any of X, Y and Z;
 * they are rearranged on reading, so that x varies fastest. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/output.h"
#include "protocol/formats/vector.h"
#include "protocol/object_check.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    int32_t counts[3], mode, starts[3]; /* by column, row and section */
    int32_t intervals[3];               /* by X, Y and Z, as are the cell and the origin */
    float cell[3], angles[3];
    int32_t axis_of[3]; /* 1 to 3 */
    float least, most, mean;
    int32_t space_group, extension_bytes, spare[3], version, more_spare[10], imod_stamp, imod_flags, last_spare[9];
    float origin[3];
    char magic[4];
    uint8_t byte_order[4];
    float deviation;
    int32_t label_count;
    char labels[10][80];
} Header;
_Static_assert(sizeof(Header) == 1024, "the header is 256 words");

enum { MODE_I8, MODE_I16, MODE_F32, MODE_U16 = 6, MODE_F16 = 12, MODE_RGB = 16, MODE_NIBBLES = 101 };
enum { IMOD_STAMP = 1146047817, IMOD_SIGNED_BYTES = 1, NUMERIC_WORDS = 56, LAST_SPACE_GROUP = 230 };

#define OUR_LABEL "geomd"
#define RADIANS_PER_DEGREE (M_PI / 180)

static Status read_header(Cursor *file, Header *header)
{
    *header = CURSOR_GET(file, Header);
    TRY(cursor_check(file, "the header"));
    /* Old files have no stamp and some a wrong one, but small numbers show their byte order. */
    uint32_t small = (uint32_t)header->mode | (uint32_t)header->axis_of[0];
    file->big_endian = small ? small > UINT16_MAX : (uint32_t)header->counts[0] > UINT16_MAX;
    Cursor words = {file->start, file->start, file->at, file->big_endian};
    TRY(cursor_read_values(&words, DTYPE_U32, NUMERIC_WORDS, header, "the header"));
    int32_t *axis_of = header->axis_of;
    if (!axis_of[0] && !axis_of[1] && !axis_of[2])
        memcpy(axis_of, (int32_t[]){1, 2, 3}, sizeof header->axis_of);
    unsigned seen = 0;
    for (int axis = 0; axis < 3; axis++)
        seen |= axis_of[axis] >= 1 && axis_of[axis] <= 3 ? 1u << axis_of[axis] : 0;
    if (seen != (2 | 4 | 8))
        return INVALID("byte 64: this is no MRC header: its axes are %d, %d and %d", axis_of[0], axis_of[1],
                       axis_of[2]);
    cursor_take(file, (uint32_t)header->extension_bytes);
    return cursor_check(file, "the extended header");
}

static Dtype stored_dtype(const Header *header)
{
    switch (header->mode) {
    case MODE_I8:
        return header->imod_stamp == IMOD_STAMP && !(header->imod_flags & IMOD_SIGNED_BYTES) ? DTYPE_U8 : DTYPE_I8;
    case MODE_I16:
        return DTYPE_I16;
    case MODE_F32:
        return DTYPE_F32;
    case MODE_U16:
    case MODE_F16:
        return DTYPE_U16;
    case MODE_RGB:
    case MODE_NIBBLES:
        return DTYPE_U8;
    default:
        return DTYPE_NONE;
    }
}

/* Two values a byte, the first in the low half; each row starts on a new byte. */
static Status read_nibbles(Cursor *file, Array layout, Object *object)
{
    size_t columns = (size_t)layout.shape[2], rows = (size_t)(layout.shape[0] * layout.shape[1]);
    uint8_t *values;
    TRY(cells_check_size(&layout));
    TRY(cursor_require(file, rows, (columns + 1) / 2, "rows"));
    TRY(object_add(object, "values", layout, &values));
    for (size_t row = 0; row < rows; row++) {
        const uint8_t *bytes = cursor_take(file, (columns + 1) / 2);
        for (size_t column = 0; column < columns; column++)
            *values++ = bytes[column / 2] >> (column % 2 * 4) & 15;
    }
    return STATUS_OK;
}

static Status read_values(Reading *reading, Cursor *file, const Header *header, Object *object)
{
    const int32_t *counts = header->counts;
    Array layout = ARRAY_OF(stored_dtype(header), counts[2], counts[1], counts[0], header->mode == MODE_RGB ? 3 : 1);
    if (layout.dtype == DTYPE_NONE)
        return INVALID("byte 12: mode %d (complex or unknown) is not supported; save it as float32", header->mode);
    TRY(header->mode == MODE_NIBBLES ? read_nibbles(file, layout, object)
                                     : cells_load(reading->content, file, layout, object));
    if (header->mode == MODE_F16)
        TRY(values_from_half(object));
    int order[] = {0, 0, 0, 3};
    for (int stored = 0; stored < 3; stored++)
        order[3 - header->axis_of[stored]] = 2 - stored;
    TRY(values_transpose(object, order));
    const Array *values = values_of(object);
    int rank = values->shape[0] == 1 && header->space_group == 0 ? 2 : 3;
    object->kind = KIND_GRID;
    grid_set_shape(&object->grid, rank, values->shape + 3 - rank);
    values_reshape(object, object_field_layout(object, values->dtype, header->mode == MODE_RGB ? 3 : 0));
    return STATUS_OK;
}

static double cosine(float degrees)
{
    return degrees == 90 || degrees == 0 ? 0 : cos(degrees * RADIANS_PER_DEGREE); /* 0 is an angle left unset */
}

/* As in crystallography, X lies along x, and Y in the plane of x and y. */
static Lattice read_lattice(Reading *reading, const Header *header, int rank)
{
    double alpha = cosine(header->angles[0]), beta = cosine(header->angles[1]), gamma = cosine(header->angles[2]);
    double rise = sqrt(1 - gamma * gamma), lean = (alpha - beta * gamma) / rise;
    Lattice lattice = {.steps = {{1}, {gamma, rise}, {beta, lean, sqrt(1 - beta * beta - lean * lean)}}};
    bool has_origin = header->origin[0] || header->origin[1] || header->origin[2];
    for (int stored = 0; stored < 3; stored++) {
        int axis = header->axis_of[stored] - 1;
        int32_t intervals = header->intervals[axis] > 0 ? header->intervals[axis] : header->counts[stored];
        double size = header->cell[axis] ? (double)header->cell[axis] / intervals : 1;
        if (!header->cell[axis] && axis < rank)
            warn(reading->warnings, "%s states no voxel size, so it is taken as 1.", reading->name);
        for (int world = 0; world < 3; world++) {
            lattice.steps[axis][world] *= size;
            lattice.origin[world] += header->starts[stored] * lattice.steps[axis][world];
        }
    }
    for (int world = 0; has_origin && world < 3; world++)
        lattice.origin[world] = header->origin[world];
    return lattice;
}

static Status read_mrc(Reading *reading, Object *object)
{
    Cursor file = cursor_over(reading->content);
    Header header;
    TRY(read_header(&file, &header));
    TRY(read_values(reading, &file, &header, object));
    Lattice lattice = read_lattice(reading, &header, object->grid.rank);
    lattice_apply(&lattice, &object->grid);
    if (header.cell[0] == 0 || !isfinite(header.cell[0] + header.cell[1] + header.cell[2]))
        return STATUS_OK;
    TRY(object_set_attribute(object, "units", json_string("angstrom")));
    Cursor label = {file.start, file.start + offsetof(Header, labels), file.start + offsetof(Header, labels[1])};
    if (cursor_skip(&label, OUR_LABEL))
        TRY(frame_note_read(label, object));
    return object_set_meta(object, "mrc",
                           json_pack("{s:i, s:[fff]}", "space_group", header.space_group, "cell", header.cell[0],
                                     header.cell[1], header.cell[2]));
}

/* 0 for a step along +x, 1 for one in the plane of x and y towards +y, 2 for one towards +z, or -1. */
static int cell_axis_of(const double step[3])
{
    int world = 2;
    while (world > 0 && fabs(step[world]) <= 1e-7 * vector_length(step))
        world--;
    return step[world] > 0 ? world : -1;
}

static Status set_cell(const Grid *grid, const Lattice *lattice, Header *header)
{
    const double *edges[3] = {0};
    for (int stored = 0; stored < 3; stored++) {
        int axis = cell_axis_of(lattice->steps[stored]);
        if (axis < 0 || edges[axis])
            return INVALID("MRC cannot hold this grid's axes, which are rotated or run backwards; choose nrrd or nii, "
                           "or resample it");
        edges[axis] = lattice->steps[stored];
        header->axis_of[stored] = axis + 1;
        header->counts[stored] = header->intervals[axis] = (int32_t)grid->size[stored];
        header->cell[axis] = (float)(vector_length(edges[axis]) * (double)grid->size[stored]);
    }
    for (int axis = 0; axis < 3; axis++) {
        const double *a = edges[(axis + 1) % 3], *b = edges[(axis + 2) % 3];
        header->angles[axis] =
            (float)(acos(vector_dot(a, b) / vector_length(a) / vector_length(b)) / RADIANS_PER_DEGREE);
    }
    return STATUS_OK;
}

/* A crystal's map may cover more or less than its unit cell, which holds for as long as whole voxels fill it. */
static void recall_cell(const Object *object, Header *header)
{
    const json_t *memory = object_meta(object, "mrc");
    float cell[3];
    int32_t intervals[3];
    for (int axis = 0; axis < 3; axis++) {
        cell[axis] = (float)json_number_value(json_array_get(json_object_get(memory, "cell"), (size_t)axis));
        double count = (double)cell[axis] / header->cell[axis] * header->intervals[axis];
        if (!(count > 0.5 && count < INT32_MAX && fabs(count / round(count) - 1) < 1e-6))
            return;
        intervals[axis] = (int32_t)round(count);
    }
    int32_t group = (int32_t)json_integer_value(json_object_get(memory, "space_group"));
    if (group == 0 ? header->counts[2] == 1 && object->grid.rank == 3
                   : object->grid.rank == 2 || (group > LAST_SPACE_GROUP && header->counts[2] % intervals[2] != 0))
        return;
    memcpy(header->cell, cell, sizeof cell);
    memcpy(header->intervals, intervals, sizeof intervals);
    header->space_group = group;
}

/* Crystallographic programs read only the starts, so those are set too where they say the same as the origin. */
static Status set_origin(Writing *writing, const Lattice *lattice, Header *header)
{
    double rest[3] = {lattice->origin[0], lattice->origin[1], lattice->origin[2]}, error = 0, size = INFINITY;
    bool whole = true;
    for (int axis = 2; axis >= 0; axis--) { /* the cell's edges form a triangular matrix */
        int stored = header->axis_of[0] == axis + 1 ? 0 : header->axis_of[1] == axis + 1 ? 1 : 2;
        const double *step = lattice->steps[stored];
        double start = rest[axis] / step[axis];
        whole &= fabs(start - round(start)) < 1e-4 && fabs(start) < INT32_MAX;
        header->starts[stored] = whole ? (int32_t)round(start) : 0;
        for (int world = 0; world < axis; world++)
            rest[world] -= start * step[world];
        header->origin[axis] = (float)lattice->origin[axis];
        error = fmax(error, fabs(header->origin[axis] - lattice->origin[axis]));
        size = fmin(size, step[axis]);
    }
    if (!whole)
        memset(header->starts, 0, sizeof header->starts);
    if (whole && (header->space_group > 1 || !lattice_is_aligned(lattice)))
        memset(header->origin, 0, sizeof header->origin);
    else if (error > size / 2)
        return INVALID("MRC holds the origin as float32, which would move the grid by %.2g; choose nrrd or nii", error);
    else if (error > 1e-3 * fmin(size, 1))
        warn(writing->warnings, "MRC has no doubles, so the origin was rounded to float32.");
    return STATUS_OK;
}

/* MRC measures in ångströms. A microscope's units are converted; larger ones stay, and the label names them. */
static Status set_label(Object *gathered, Lattice *lattice, Header *header)
{
    double metres = metres_per_unit(object_text(gathered, "units"));
    if (metres > 0 && metres <= metres_per_unit("um")) {
        lattice_scale(lattice, metres / metres_per_unit("angstrom"));
        TRY(object_set_attribute(gathered, "units", json_string("angstrom")));
    }
    snprintf(header->labels[0], sizeof header->labels[0], OUR_LABEL "%s", frame_note(gathered, true).text);
    header->label_count = 1;
    return STATUS_OK;
}

static void set_statistics(const Array *values, Header *header)
{
    double least = INFINITY, most = -INFINITY, shift = 0, sum = 0, squares = 0, known = 0;
    for (int64_t i = 0, count = array_count(values); i < count; i++) {
        double value = array_get(values, i);
        if (!isfinite(value))
            continue;
        shift = known++ == 0 ? value : shift;
        least = value < least ? value : least;
        most = value > most ? value : most;
        sum += value - shift;
        squares += (value - shift) * (value - shift);
    }
    header->least = known ? (float)least : 0; /* these four values mean "not determined" */
    header->most = known ? (float)most : -1;
    header->mean = known ? (float)(shift + sum / known) : -2;
    header->deviation = known ? (float)sqrt(fmax(squares / known - sum * sum / (known * known), 0)) : -1;
}

static Status write_mrc(Writing *writing, const Object *object)
{
    Lattice lattice = lattice_of(&object->grid);
    Header header = {.space_group = object->grid.rank == 3,
                     .version = 20140,
                     .magic = {'M', 'A', 'P', ' '},
                     .byte_order = {0x44, 0x44}};
    Object *gathered;
    int64_t channels;
    TRY(cells_gather(writing, object, &gathered, &channels));
    TRY(set_label(gathered, &lattice, &header));
    TRY(set_cell(&object->grid, &lattice, &header));
    recall_cell(object, &header);
    if (channels > 1)
        return INVALID("MRC holds one value a voxel; choose one output, or nrrd or nii");
    Array *values = values_of(gathered);
    if (values->dtype == DTYPE_U8) /* readers disagree on whether bytes have a sign */
        TRY(array_convert(values, DTYPE_U16));
    header.mode = values->dtype == DTYPE_I8    ? MODE_I8
                  : values->dtype == DTYPE_I16 ? MODE_I16
                  : values->dtype == DTYPE_U16 ? MODE_U16
                                               : MODE_F32;
    if (header.mode == MODE_F32)
        TRY(cells_to_float(writing, gathered, "MRC"));
    TRY(set_origin(writing, &lattice, &header));
    set_statistics(values, &header);
    writer_bytes(writing->out, &header, sizeof header);
    return output_bytes(writing, array_data(values), array_bytes(values));
}

const Format mrc_format = {
    .names = NAMES("mrc", "map", "ccp4"),
    .extensions = NAMES("mrc", "map", "ccp4", "mrcs", "rec", "st"),
    .media_type = "application/octet-stream",
    .writes = GRIDS,
    .read = read_mrc,
    .write = write_mrc,
};
