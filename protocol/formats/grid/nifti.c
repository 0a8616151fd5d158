/* NIfTI-1 and NIfTI-2 volumes in one file. Their world is RAS; time points and vector components become channels. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/output.h"
#include "protocol/formats/rotation.h"
#include "protocol/formats/vector.h"
#include "protocol/object_check.h"
#include "protocol/writer.h"

#include <math.h>
#include <stddef.h>

/* The headers of NIfTI-1 and NIfTI-2 hold the same things at other offsets and in other types. Members have the
 * standard's names. */
typedef struct {
    double dim[8], datatype, bitpix, pixdim[8], vox_offset, scl_slope, scl_inter, xyzt_units;
    double qform_code, sform_code, quatern[3], qoffset[3], srow[3][4], intent_code, intent_p[3];
    char descrip[80];
} NiftiHeader;

enum { SIZE_1 = 348, SIZE_2 = 540, EXTENSION_FLAG_SIZE = 4 };

static const struct {
    size_t size, magic_offset, descrip_offset;
    const char *magic;
} versions[2] = {{SIZE_1, 344, 148, "n+1"}, {SIZE_2, 4, 240, "n+2\0\r\n\032\n"}};

/* Room for the longest entry, in any of the types. */
enum { LONGEST_ENTRY = 12 };
typedef union {
    int16_t i16[LONGEST_ENTRY];
    int32_t i32[LONGEST_ENTRY];
    int64_t i64[LONGEST_ENTRY];
    float f32[LONGEST_ENTRY];
    double f64[LONGEST_ENTRY];
} Stored;

#define ENTRY(member) offsetof(NiftiHeader, member), sizeof((NiftiHeader *)0)->member / sizeof(double)

static const struct {
    size_t member, count;
    struct {
        size_t offset;
        Dtype dtype;
    } in_version[2];
} entries[] = {
    {ENTRY(dim), {{40, DTYPE_I16}, {16, DTYPE_I64}}},
    {ENTRY(intent_p), {{56, DTYPE_F32}, {80, DTYPE_F64}}},
    {ENTRY(intent_code), {{68, DTYPE_I16}, {504, DTYPE_I32}}},
    {ENTRY(datatype), {{70, DTYPE_I16}, {12, DTYPE_I16}}},
    {ENTRY(bitpix), {{72, DTYPE_I16}, {14, DTYPE_I16}}},
    {ENTRY(pixdim), {{76, DTYPE_F32}, {104, DTYPE_F64}}},
    {ENTRY(vox_offset), {{108, DTYPE_F32}, {168, DTYPE_I64}}},
    {ENTRY(scl_slope), {{112, DTYPE_F32}, {176, DTYPE_F64}}},
    {ENTRY(scl_inter), {{116, DTYPE_F32}, {184, DTYPE_F64}}},
    {ENTRY(xyzt_units), {{123, DTYPE_U8}, {500, DTYPE_I32}}},
    {ENTRY(qform_code), {{252, DTYPE_I16}, {344, DTYPE_I32}}},
    {ENTRY(sform_code), {{254, DTYPE_I16}, {348, DTYPE_I32}}},
    {ENTRY(quatern), {{256, DTYPE_F32}, {352, DTYPE_F64}}},
    {ENTRY(qoffset), {{268, DTYPE_F32}, {376, DTYPE_F64}}},
    {ENTRY(srow), {{280, DTYPE_F32}, {400, DTYPE_F64}}},
};

/* Leaves the cursor at the data, in the file's byte order. */
static Status nifti_read_header(Cursor *file, NiftiHeader *header)
{
    uint32_t size;
    TRY(cursor_read_values(file, DTYPE_U32, 1, &size, "the header"));
    file->big_endian = size != SIZE_1 && size != SIZE_2;
    size = file->big_endian ? __builtin_bswap32(size) : size;
    if (size != SIZE_1 && size != SIZE_2)
        return INVALID("byte 0: this is no NIfTI header");
    cursor_take(file, size - sizeof size);
    TRY(cursor_check(file, "the header"));
    int version = size == SIZE_2;
    if (memcmp(file->start + versions[version].magic_offset, versions[version].magic, 4) != 0)
        return INVALID("byte %zu: this header belongs to a .hdr and .img pair; save both as one .nii",
                       versions[version].magic_offset);
    for (int i = 0; i < COUNT_OF(entries); i++) {
        Cursor entry = *file;
        entry.at = file->start + entries[i].in_version[version].offset;
        Dtype dtype = entries[i].in_version[version].dtype;
        Stored stored;
        TRY(cursor_read_values(&entry, dtype, entries[i].count, &stored, "the header"));
        for (size_t k = 0; k < entries[i].count; k++)
            ((double *)((char *)header + entries[i].member))[k] = dtype_load(dtype, &stored, (int64_t)k);
    }
    memcpy(header->descrip, file->start + versions[version].descrip_offset, sizeof header->descrip);
    double offset = header->vox_offset >= size ? header->vox_offset : size + EXTENSION_FLAG_SIZE;
    cursor_take(file, offset < 1e18 ? (size_t)offset - size : SIZE_MAX);
    return cursor_check(file, "the header's extensions");
}

/* Sets `vox_offset` itself. The data comes next. */
static void nifti_write_header(Writer *out, const NiftiHeader *given, bool version_2)
{
    uint8_t bytes[SIZE_2 + EXTENSION_FLAG_SIZE] = {0};
    size_t size = versions[version_2].size;
    NiftiHeader header = *given;
    header.vox_offset = (double)(size + EXTENSION_FLAG_SIZE);
    memcpy(bytes, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    memcpy(bytes + versions[version_2].magic_offset, versions[version_2].magic, version_2 ? 8 : 4);
    for (int i = 0; i < COUNT_OF(entries); i++) {
        Dtype dtype = entries[i].in_version[version_2].dtype;
        Stored stored = {0};
        for (size_t k = 0; k < entries[i].count; k++)
            dtype_store(dtype, &stored, (int64_t)k, ((const double *)((const char *)&header + entries[i].member))[k]);
        memcpy(bytes + entries[i].in_version[version_2].offset, &stored, entries[i].count * (size_t)dtype_size(dtype));
    }
    memcpy(bytes + versions[version_2].descrip_offset, header.descrip, sizeof header.descrip);
    writer_bytes(out, bytes, size + EXTENSION_FLAG_SIZE);
}

/* ---- The volume ---- */

enum { UINT64_TYPE = 1280, SCANNER_FRAME = 1, LAST_FRAME = 5, MILLIMETRES = 2, LENGTH_BITS = 7, VECTOR_INTENT = 1007 };

static const char *const unit_codes[] = {"m", "mm", "um", NULL}; /* from 1 on */

static const struct Type {
    int code;
    Dtype dtype;
    int colours;
} types[] = {{2, DTYPE_U8, 1},     {4, DTYPE_I16, 1},           {8, DTYPE_I32, 1},   {16, DTYPE_F32, 1},
             {64, DTYPE_F64, 1},   {256, DTYPE_I8, 1},          {512, DTYPE_U16, 1}, {768, DTYPE_U32, 1},
             {1024, DTYPE_I64, 1}, {UINT64_TYPE, DTYPE_I64, 1}, {128, DTYPE_U8, 3},  {2304, DTYPE_U8, 4}};

static Status read_values(Reading *reading, Cursor *file, const NiftiHeader *header, const struct Type *type,
                          Object *object)
{
    if (!(header->dim[0] >= 2 && header->dim[0] <= 7))
        return INVALID("dim[0] is %g, and a grid needs 2 to 7 dimensions", header->dim[0]);
    Array dims = ARRAY_OF(type->dtype, 1, 1, 1, 1, type->colours); /* volumes, z, y, x, colours */
    for (int axis = 1; axis <= header->dim[0]; axis++) {
        int64_t *extent = &dims.shape[axis <= 3 ? 4 - axis : 0];
        *extent = (int64_t)fmin(fmax((double)*extent * header->dim[axis], 0), 1e18);
    }
    TRY(cells_load(reading->content, file, dims, object));
    TRY(values_transpose(object, (int[]){1, 2, 3, 0, 4}));
    int rank = header->dim[0] == 2 ? 2 : 3;
    int64_t channels = dims.shape[0] * type->colours;
    object->kind = KIND_GRID;
    grid_set_shape(&object->grid, rank, dims.shape + 4 - rank);
    values_reshape(object, object_field_layout(object, type->dtype, channels > 1 ? channels : 0));
    if (type->code == UINT64_TYPE)
        TRY(values_from_unsigned(object));
    if (type->colours > 1 || header->scl_slope == 0 || !isfinite(header->scl_slope))
        return STATUS_OK;
    Scaling scaling = {header->scl_slope, isfinite(header->scl_inter) ? header->scl_inter : 0};
    return cells_decode(object, &(Coding){.scalings = &scaling, .channels = 1});
}

/* The sform if there is one, else the qform, else the voxel sizes alone. */
static Lattice read_lattice(Reading *reading, const NiftiHeader *header)
{
    Lattice lattice = {0};
    Quaternion q = {.w = 1};
    if (header->qform_code > 0) {
        const double *v = header->quatern, rest = 1 - vector_dot(v, v);
        q = (Quaternion){rest > 3e-7 ? sqrt(rest) : 0, v[0], v[1], v[2]}; /* any less is float32's rounding */
        quaternion_normalize(&q);
        memcpy(lattice.origin, header->qoffset, sizeof lattice.origin);
    } else if (header->sform_code <= 0) {
        warn(reading->warnings, "%s states no orientation, so its first voxel is at the origin.", reading->name);
    }
    for (int axis = 0; axis < 3; axis++) {
        double step[3] = {0};
        step[axis] = header->pixdim[1 + axis] ? fabs(header->pixdim[1 + axis]) : 1;
        step[2] *= header->qform_code > 0 && header->pixdim[0] < 0 ? -1 : 1;
        quaternion_rotate(q, step, lattice.steps[axis]);
    }
    for (int world = 0; header->sform_code > 0 && world < 3; world++) {
        lattice.origin[world] = header->srow[world][3];
        for (int axis = 0; axis < 3; axis++)
            lattice.steps[axis][world] = header->srow[world][axis];
    }
    return lattice;
}

static Status read_nifti(Reading *reading, Object *object)
{
    Cursor file = cursor_over(reading->content);
    NiftiHeader header;
    TRY(nifti_read_header(&file, &header));
    const struct Type *type = types;
    while (type->code != header.datatype)
        if (++type == types + COUNT_OF(types))
            return INVALID("datatype %g (complex, 128-bit or 1-bit) is not supported; save it as float32",
                           header.datatype);
    TRY(read_values(reading, &file, &header, type, object));
    Lattice lattice = read_lattice(reading, &header);
    lattice_apply(&lattice, &object->grid);
    int unit = (int)header.xyzt_units & LENGTH_BITS;
    const uint8_t *note = (const uint8_t *)header.descrip;
    TRY(frame_note_read((Cursor){note, note, note + sizeof header.descrip}, object));
    TRY(object_set_attribute(object, "space", json_string("RAS")));
    if (unit >= 1 && unit < COUNT_OF(unit_codes))
        TRY(object_set_attribute(object, "units", json_string(unit_codes[unit - 1])));
    json_int_t dims[4];
    for (int i = 0; i < 4; i++)
        dims[i] = 4 + i <= header.dim[0] ? (json_int_t)header.dim[4 + i] : 1;
    for (int i = 0; i < 3; i++)
        header.intent_p[i] = isfinite(header.intent_p[i]) ? header.intent_p[i] : 0;
    return object_set_meta(
        object, "nifti",
        json_pack("{s:i, s:i, s:f, s:b, s:s, s:[IIII], s:[ifff]}", "frame",
                  (int)(header.sform_code > 0 ? header.sform_code : header.qform_code), "units", (int)header.xyzt_units,
                  "time_step", isfinite(header.pixdim[4]) ? header.pixdim[4] : 1, "colour", type->colours > 1, "dtype",
                  dtype_name(values_of(object)->dtype), "dims", dims[0], dims[1], dims[2], dims[3], "intent",
                  (int)header.intent_code, header.intent_p[0], header.intent_p[1], header.intent_p[2]));
}

/* A remembered number, or `otherwise` if there is none in range. */
static double recall(const json_t *memory, const char *key, double least, double most, double otherwise)
{
    const json_t *value = json_object_get(memory, key);
    double number = json_number_value(value);
    return json_is_number(value) && number >= least && number <= most ? number : otherwise;
}

/* The qform holds no shear. Where there is any, it stays unset and readers take the sform. */
static void set_qform(const Lattice *lattice, NiftiHeader *header)
{
    double normal[3], matrix[9];
    vector_cross(lattice->steps[0], lattice->steps[1], normal);
    header->pixdim[0] = vector_dot(normal, lattice->steps[2]) < 0 ? -1 : 1;
    for (int axis = 0; axis < 3; axis++) {
        double length = header->pixdim[1 + axis] = vector_length(lattice->steps[axis]);
        for (int world = 0; world < 3; world++)
            matrix[3 * world + axis] = lattice->steps[axis][world] / length * (axis == 2 ? header->pixdim[0] : 1);
    }
    Quaternion q;
    if (!quaternion_from_matrix(matrix, 1e-5, &q))
        return;
    double sign = q.w < 0 ? -1 : 1;
    memcpy(header->quatern, (double[]){sign * q.x, sign * q.y, sign * q.z}, sizeof header->quatern);
    memcpy(header->qoffset, lattice->origin, sizeof header->qoffset);
    header->qform_code = header->sform_code;
}

/* Other lengths become millimetres. Ångströms stay, as they do when ITK or ChimeraX converts a map. */
static void set_units(const Object *object, Lattice *lattice, NiftiHeader *header)
{
    const char *units = object_text(object, "units");
    int remembered = (int)recall(object_meta(object, "nifti"), "units", 0, UINT8_MAX,
                                 object_text(object, "space") ? MILLIMETRES : 0);
    int code = units ? names_find(unit_codes, units) + 1 : remembered & LENGTH_BITS;
    if (units && strcmp(units, "angstrom") == 0) {
        strcpy(header->descrip, "UNITS=angstrom");
    } else if (units && code == 0) {
        lattice_scale(lattice, metres_per_unit(units) / metres_per_unit("mm"));
        code = MILLIMETRES;
    }
    header->xyzt_units = (remembered & ~LENGTH_BITS) | code;
}

/* Channels are time points, unless they are those of a file that said otherwise. */
static void set_meaning(const Object *object, int64_t volumes, NiftiHeader *header)
{
    const json_t *memory = object_meta(object, "nifti"), *intent = json_object_get(memory, "intent");
    const char *dtype = json_string_value(json_object_get(memory, "dtype"));
    const char *kind = json_string_value(object_meta(object, "nrrd_kind"));
    double dims[4], product = 1;
    for (size_t i = 0; i < 4; i++)
        product *= dims[i] = fmax((double)json_integer_value(json_array_get(json_object_get(memory, "dims"), i)), 1);
    if (!values_of(object))
        return;
    if (dtype && product == (double)volumes &&
        (volumes > 1 || strcmp(dtype, dtype_name(values_of(object)->dtype)) == 0)) {
        memcpy(header->dim + 4, dims, sizeof dims);
        header->intent_code = (int16_t)json_integer_value(json_array_get(intent, 0));
        for (size_t i = 0; i < 3; i++)
            header->intent_p[i] = json_number_value(json_array_get(intent, 1 + i));
    } else if (volumes > 1 && kind && strstr(kind, "vector")) {
        memcpy(header->dim + 4, (double[]){1, (double)volumes}, 2 * sizeof(double));
        header->intent_code = VECTOR_INTENT;
    }
    for (int axis = 5; axis < COUNT_OF(header->dim); axis++) {
        header->dim[0] = header->dim[axis] > 1 ? axis : header->dim[0];
        header->pixdim[axis] = 1;
    }
}

static void set_placement(const Object *object, NiftiHeader *header)
{
    Lattice lattice = lattice_of(&object->grid);
    const char *space = object_text(object, "space");
    if (space && strcmp(space, "LPS") == 0)
        lattice_swap_space(&lattice);
    const json_t *memory = object_meta(object, "nifti");
    header->sform_code = recall(memory, "frame", SCANNER_FRAME, LAST_FRAME, SCANNER_FRAME);
    set_units(object, &lattice, header);
    header->pixdim[4] = recall(memory, "time_step", 0, 1e30, 1);
    for (int world = 0; world < 3; world++) {
        header->srow[world][3] = lattice.origin[world];
        for (int axis = 0; axis < 3; axis++)
            header->srow[world][axis] = lattice.steps[axis][world];
    }
    set_qform(&lattice, header);
}

/* NIfTI-1 counts in 16 bits and places in float32, which must not move a voxel by a noticeable part of its size, nor
 * survey coordinates at all. ITK cannot open NIfTI-2, so a scan gets the benefit of the doubt. */
static bool needs_version_2(const NiftiHeader *header, bool is_scan)
{
    bool needed = false;
    for (int axis = 1; axis < COUNT_OF(header->dim); axis++)
        needed |= header->dim[axis] > INT16_MAX;
    double least = fmin(fmin(header->pixdim[1], header->pixdim[2]), header->dim[0] > 2 ? header->pixdim[3] : INFINITY);
    for (int world = 0; world < 3; world++)
        needed |= fabs((float)header->srow[world][3] - header->srow[world][3]) >
                  (is_scan || fabs(header->srow[world][3]) < 1e4 ? 0.02 * least : fmin(1e-3 * least, 1e-4));
    return needed;
}

static Status write_nifti(Writing *writing, const Object *object)
{
    Object *gathered;
    int64_t channels;
    TRY(cells_gather(writing, object, &gathered, &channels));
    const Grid *grid = &object->grid;
    Dtype dtype = values_of(gathered)->dtype;
    const char *kind = json_string_value(object_meta(object, "nrrd_kind"));
    bool colour = dtype == DTYPE_U8 && (channels == 3 || channels == 4) &&
                  (grid->rank == 2 || (kind && strstr(kind, "RGB")) ||
                   json_is_true(json_object_get(object_meta(object, "nifti"), "colour")));
    const struct Type *type = types;
    while (type->dtype != dtype || type->colours != (colour ? channels : 1))
        type++;
    int64_t volumes = channels / type->colours;
    NiftiHeader header = {.dim = {volumes > 1 ? 4 : grid->rank, (double)grid->size[0], (double)grid->size[1],
                                  (double)grid->size[2], (double)volumes, 1, 1, 1},
                          .datatype = type->code,
                          .bitpix = 8 * dtype_size(dtype) * type->colours,
                          .scl_slope = 1};
    set_meaning(object, volumes, &header);
    set_placement(object, &header);
    nifti_write_header(writing->out, &header, needs_version_2(&header, object_text(object, "space")));
    if (volumes > 1)
        TRY(output_await_all(writing));
    values_reshape(gathered, ARRAY_OF(dtype, object_site_count(object), volumes, type->colours));
    TRY(values_transpose(gathered, (int[]){1, 0, 2}));
    return output_array(writing, values_of(gathered));
}

const Format nifti_format = {
    .names = NAMES("nii", "nifti"),
    .extensions = NAMES("nii"),
    .media_type = "application/octet-stream",
    .writes = GRIDS,
    .writes_from_front = true,
    .read = read_nifti,
    .write = write_nifti,
};
