#include "protocol/formats/grid/nifti_header.h"

#include <stddef.h>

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

Status nifti_read_header(Cursor *file, NiftiHeader *header)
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

void nifti_write_header(Writer *out, const NiftiHeader *given, bool version_2)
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
