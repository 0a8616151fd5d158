#include "protocol/formats/frame_note.h"
#include "protocol/formats/geometry/face_groups.h"
#include "protocol/formats/geometry/ply.h"

#include <ctype.h>
#include <math.h>

/* RPly, which Open3D and CloudCompare read with, refuses long lines. */
enum { COMMENT_PIECE = 200 };

enum { CORNERS_BYTES = 1 + sizeof(int32_t[3]), TEXCOORDS_BYTES = 1 + sizeof(float[6]) };

/* Most readers know neither booleans nor 64-bit integers. */
static Dtype portable_type(const Writing *writing, const Column *column, int64_t rows)
{
    if (column->held != DTYPE_I64)
        return column->held == DTYPE_BOOL ? DTYPE_U8 : column->held;
    double largest = 0;
    for (int64_t row = 0; row < rows; row++)
        largest = fmax(largest, fabs(column_get(column, row)));
    if (largest >= 0x1p53)
        warn(writing->warnings, "PLY has no 64-bit integers, so %s was rounded to doubles.", column->member);
    return largest <= INT32_MAX ? DTYPE_I32 : DTYPE_F64;
}

/* Percent-encodes whatever could end a word, a line or the header, or is not ASCII. */
static void write_escaped(Writer *out, const char *text, size_t length, const char *plain)
{
    for (size_t i = 0; i < length; i++)
        if ((isalnum((uint8_t)text[i]) || strchr(plain, text[i])) && strncmp(text + i, "end_header", 10) != 0)
            writer_bytes(out, text + i, 1);
        else
            writer_printf(out, "%%%02X", (uint8_t)text[i]);
}

static Status write_comments(Writing *writing, const Object *object)
{
    Writer *out = writing->out, *text;
    TRY(writer_new(writing->arena, &text));
    if (*frame_note(object, false).text)
        writer_printf(out, "comment%s\n", frame_note(object, false).text);
    const json_t *textures = object_meta(object, "textures");
    for (size_t i = 0; i < json_array_size(textures); i++) {
        const char *name = json_string_value(json_array_get(textures, i));
        if (name && !strstr(name, "end_header"))
            write_named_line(out, PLY_TEXTURE_COMMENT, name);
    }
    for (int i = 0; i < PLY_COMMENTED_COUNT; i++, text->size = 0) {
        const json_t *value = json_object_get(object->attributes, ply_commented[i]);
        writer_text(text, json_is_string(value) ? json_string_value(value) : "");
        for (size_t k = 0; k < json_array_size(value); k++) {
            for (const char *at = json_string_value(json_array_get(value, k)); *at; at++)
                WRITER_PUT(text, char, *at == '\n' ? ' ' : *at);
            writer_text(text, "\n");
        }
        WRITER_PUT(text, char, '\0');
        TRY(text->status);
        const char *at = (const char *)text->data;
        for (size_t length; (length = strnlen(at, COMMENT_PIECE)); at += length) {
            writer_printf(out, "comment %s ", ply_commented[i]);
            write_escaped(out, at, length, "_[]().,:-/\"");
            writer_text(out, "\n");
        }
    }
    return STATUS_OK;
}

/* Texture coordinates are a list, and no columns. */
static const Array *take_texcoords(const Object *mesh, Table *faces)
{
    const Array *texcoords = object_find(mesh, "face_texcoord");
    if (!texcoords || array_width(texcoords) != 6)
        return NULL;
    int kept = 0;
    for (int i = 0; i < faces->count; i++)
        if (strcmp(faces->columns[i].member, "texcoord") != 0)
            faces->columns[kept++] = faces->columns[i];
    faces->count = kept;
    return texcoords;
}

static void declare_properties(const Writing *writing, Table *table, size_t offset)
{
    for (Column *column = table->columns; column < table_end(table); column++) {
        column->dtype = portable_type(writing, column, table->rows);
        writer_printf(writing->out, "property %s ", ply_type_names[column->dtype][0]);
        write_escaped(writing->out, column->name, strlen(column->name), "_[]()");
        writer_text(writing->out, "\n");
    }
    table_lay_out(table, offset);
}

static uint8_t *write_records(Writer *out, const Table *table)
{
    uint8_t *records = writer_extend(out, size_product((size_t)table->rows, table->record_size));
    if (records)
        table_pack(table, records);
    return records;
}

static void write_faces(Writer *out, const Table *table, const int32_t (*faces)[3], const Array *texcoords)
{
    uint8_t *record = write_records(out, table);
    for (int64_t i = 0; record && i < table->rows; i++, record += table->record_size) {
        record[0] = 3;
        memcpy(record + 1, faces[i], sizeof *faces);
        if (!texcoords)
            continue;
        record[CORNERS_BYTES] = 6;
        for (int k = 0; k < 6; k++)
            memcpy(record + CORNERS_BYTES + 1 + k * sizeof(float), &(float){(float)array_get(texcoords, 6 * i + k)},
                   sizeof(float));
    }
}

Status ply_write(Writing *writing, const Object *object)
{
    Writer *out = writing->out;
    Table sites = {.arena = writing->arena}, faces = sites;
    TRY(table_of_sites(&sites, object, true));
    writer_text(out, "ply\nformat binary_little_endian 1.0\n");
    TRY(write_comments(writing, object));
    const Array *texcoords = NULL;
    writer_printf(out, "element vertex %lld\n", (long long)sites.rows);
    declare_properties(writing, &sites, 0);
    if (object->kind == KIND_MESH) {
        TRY(table_of_faces(&faces, object));
        writer_printf(out, "element face %lld\nproperty list uchar int vertex_indices\n", (long long)faces.rows);
        if ((texcoords = take_texcoords(object, &faces)))
            writer_text(out, "property list uchar float texcoord\n");
        declare_properties(writing, &faces, CORNERS_BYTES + (texcoords ? TEXCOORDS_BYTES : 0));
    }
    writer_text(out, "end_header\n");
    write_records(out, &sites);
    if (object->kind == KIND_MESH)
        write_faces(out, &faces, array_data(object_find(object, "faces")), texcoords);
    return STATUS_OK;
}

const Format ply_format = {
    .names = NAMES("ply"),
    .extensions = NAMES("ply"),
    .media_type = "application/x-ply",
    .writes = MESHES | CLOUDS | GRIDS | BUNDLES,
    .read = ply_read,
    .write = ply_write,
};
