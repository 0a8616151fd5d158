#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"
#include "protocol/formats/grid/nrrd.h"
#include "protocol/number_text.h"
#include "protocol/object_check.h"

#include <ctype.h>
#include <inttypes.h>

const NrrdType nrrd_types[NRRD_TYPE_COUNT] = {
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
    write_space(out, object, channels > 1);
    writer_printf(out, "\nkinds:%s domain domain%s\nendian: little\nencoding: raw\n\n", channel_kind(object, channels),
                  object->grid.rank == 3 ? " domain" : "");
    writer_bytes(out, array_data(values), array_bytes(values));
    return STATUS_OK;
}

const Format nrrd_format = {
    .names = NAMES("nrrd"),
    .extensions = NAMES("nrrd", "nhdr"),
    .media_type = "application/octet-stream",
    .writes = GRIDS,
    .read = nrrd_read,
    .write = write_nrrd,
};
