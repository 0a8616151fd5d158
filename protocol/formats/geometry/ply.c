/* PLY (Turk, "The PLY polygon file format", 1994). */
#include "protocol/formats/attributes.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/geometry/face_groups.h"
#include "protocol/formats/geometry/polygons.h"
#include "protocol/formats/geometry/table.h"
#include "protocol/formats/input.h"
#include "protocol/formats/output.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* The names of each type, the original one first. */
static const char *const ply_type_names[DTYPE_LIMIT][2] = {
    [DTYPE_U8] = {"uchar", "uint8"},   [DTYPE_I8] = {"char", "int8"},      [DTYPE_U16] = {"ushort", "uint16"},
    [DTYPE_I16] = {"short", "int16"},  [DTYPE_U32] = {"uint", "uint32"},   [DTYPE_I32] = {"int", "int32"},
    [DTYPE_I64] = {"int64", "uint64"}, [DTYPE_F32] = {"float", "float32"}, [DTYPE_F64] = {"double", "float64"},
};

/* "comment crs …" holds a piece of that attribute. A list is joined by line feeds, which also end it. */
enum { PLY_COMMENTED_COUNT = 3 };
static const char *const ply_commented[PLY_COMMENTED_COUNT] = {"crs", "object_names", "surface_names"};

/* How MeshLab and others name a mesh's images. */
#define PLY_TEXTURE_COMMENT "comment TextureFile"

enum { MOST_ELEMENTS = 32, MOST_LISTS = 16 };

typedef struct {
    int column; /* which is passed over */
    Dtype count_type, item_type;
} List;

typedef struct {
    Cursor name;
    int64_t count;
    Table table;
    List lists[MOST_LISTS];
    int list_count;
    const List *corners; /* of faces or strips */
    const List *texcoords;
} Element;

/* A file that is being read. */
typedef struct {
    Cursor cursor;
    bool has_format, is_text;
    Element elements[MOST_ELEMENTS], *vertices, *faces, *strips;
    int element_count;
    Object *object;
    Writer *commented[PLY_COMMENTED_COUNT];
    Polygons polygons;
} Ply;

/* ---- Reading the header ---- */

/* Undoes the writer's percent-encoding. */
static void append_unescaped(Writer *out, Cursor text)
{
    while (cursor_left(&text)) {
        bool escaped = cursor_left(&text) >= 3 && *text.at == '%' && isxdigit(text.at[1]) && isxdigit(text.at[2]);
        WRITER_PUT(out, uint8_t,
                   escaped ? (uint8_t)strtol((char[]){(char)text.at[1], (char)text.at[2], 0}, NULL, 16) : *text.at);
        text.at += escaped ? 3 : 1;
    }
}

static Status parse_type(Cursor *line, Dtype *dtype)
{
    Cursor word;
    cursor_word(line, &word);
    for (*dtype = DTYPE_U8; *dtype < DTYPE_LIMIT; ++*dtype)
        if (cursor_is(&word, ply_type_names[*dtype][0]) || cursor_is(&word, ply_type_names[*dtype][1]))
            return STATUS_OK;
    return INVALID_AT_LINE(&word, "\"%s\" is not a PLY type", cursor_excerpt(&word).text);
}

static Status parse_property(Element *element, Cursor *line)
{
    Dtype dtype = DTYPE_NONE;
    Cursor word, rest = *line;
    if (cursor_word(&rest, &word) && cursor_is(&word, "list")) {
        if (element->list_count == MOST_LISTS)
            return INVALID_AT_LINE(line, "an element may have %d lists at most", MOST_LISTS);
        List *list = &element->lists[element->list_count++];
        list->column = element->table.count;
        *line = rest;
        TRY(parse_type(line, &list->count_type));
        TRY(parse_type(line, &list->item_type));
    } else {
        TRY(parse_type(line, &dtype));
    }
    cursor_trim(line);
    if (!cursor_left(line))
        return INVALID_AT_LINE(line, "the property has no name");
    Writer name = {0};
    append_unescaped(&name, *line);
    Status status = name.status ? name.status : table_add(&element->table, name.data, name.size, dtype);
    writer_discard(&name);
    return status;
}

static Status parse_format(Ply *ply, Cursor *line)
{
    Cursor word;
    cursor_word(line, &word);
    ply->has_format = true;
    ply->is_text = cursor_is(&word, "ascii");
    ply->cursor.big_endian = cursor_is(&word, "binary_big_endian");
    if (!ply->is_text && !ply->cursor.big_endian && !cursor_is(&word, "binary_little_endian"))
        return INVALID_AT_LINE(&word, "the format \"%s\" is not ascii, binary_little_endian or binary_big_endian",
                               cursor_excerpt(&word).text);
    return STATUS_OK;
}

static Status parse_element(Ply *ply, Arena *arena, Cursor *line)
{
    if (ply->element_count == MOST_ELEMENTS)
        return INVALID_AT_LINE(line, "a file may have %d elements at most", MOST_ELEMENTS);
    Element *element = &ply->elements[ply->element_count++];
    element->table.arena = arena;
    cursor_word(line, &element->name);
    return cursor_count(line, "the element's count", &element->count);
}

static Status parse_comment(Ply *ply, Cursor line)
{
    if (cursor_skip(&line, PLY_TEXTURE_COMMENT " ")) {
        if (!object_meta(ply->object, "textures"))
            TRY(object_set_meta(ply->object, "textures", json_array()));
        return list_add_text(object_meta(ply->object, "textures"), (const char *)line.at, cursor_left(&line));
    }
    for (int i = 0; i < PLY_COMMENTED_COUNT; i++) {
        Cursor rest = line;
        if (cursor_skip(&rest, "comment ") && cursor_skip(&rest, ply_commented[i]) && cursor_skip(&rest, " ")) {
            append_unescaped(ply->commented[i], rest);
            return ply->commented[i]->status;
        }
    }
    return frame_note_read(line, ply->object);
}

/* obj_info and whatever else programs put in the header are passed over. */
/* Lists the elements, and leaves the cursor at the first one's rows. */
static Status ply_parse_header(Ply *ply, Arena *arena)
{
    Cursor line, word;
    if (!cursor_word(&ply->cursor, &word) || !cursor_is(&word, "ply"))
        return INVALID_AT_LINE(&word, "this is not a PLY file, which begins with \"ply\"");
    while (cursor_line(&ply->cursor, &line)) {
        if (cursor_starts_with(line, "comment "))
            TRY(parse_comment(ply, line));
        else if (!cursor_word(&line, &word))
            continue;
        else if (cursor_is(&word, "format"))
            TRY(parse_format(ply, &line));
        else if (cursor_is(&word, "element"))
            TRY(parse_element(ply, arena, &line));
        else if (cursor_is(&word, "property") && ply->element_count)
            TRY(parse_property(&ply->elements[ply->element_count - 1], &line));
        else if (cursor_is(&word, "end_header"))
            return ply->has_format ? STATUS_OK : INVALID_AT_LINE(&word, "the header has no format line");
    }
    return INVALID_AT_LINE(&ply->cursor, "the file is cut off: its header has no end_header");
}

/* ---- Reading the rows ---- */

static Element *find_element(Ply *ply, const char *name)
{
    for (int i = 0; i < ply->element_count; i++)
        if (cursor_is(&ply->elements[i].name, name))
            return &ply->elements[i];
    return NULL;
}

/* The element, if it has any rows, with its list of vertices found. */
static Status find_polygons(Ply *ply, const char *name, Element **found)
{
    Element *element = find_element(ply, name);
    if (!element || element->count == 0)
        return STATUS_OK;
    if (element->list_count == 0)
        return INVALID_AT_LINE(&element->name, "the element %s has no list of vertex indices", name);
    element->corners = element->lists;
    for (const List *list = element->lists; list < element->lists + element->list_count; list++)
        if (strncmp(element->table.columns[list->column].name, "vertex_ind", 10) == 0)
            element->corners = list;
        else if (strcmp(element->table.columns[list->column].name, "texcoord") == 0)
            element->texcoords = list;
    *found = element;
    return STATUS_OK;
}

static Status require_rows(const Ply *ply, const Reading *reading)
{
    Cursor rest = ply->cursor;
    if (input_is_open(reading))
        rest.end = rest.start + reading->arriving->most;
    for (const Element *element = ply->elements; element < ply->elements + ply->element_count; element++) {
        size_t least =
            ply->is_text ? (size_t)element->table.count : element->table.record_size + (size_t)element->list_count;
        if (size_product((size_t)element->count, least) > cursor_left(&rest))
            return INVALID_AT_LINE(
                &element->name, "the file is cut off: its %zu bytes are too few for %" PRId64 " of the element %s",
                (size_t)(rest.end - rest.start), element->count, cursor_excerpt(&element->name).text);
        cursor_take(&rest, (size_t)element->count * least);
    }
    return STATUS_OK;
}

static Status allocate(Ply *ply, const Reading *reading, Object *object)
{
    if (!(ply->vertices = find_element(ply, "vertex")))
        return INVALID("the header has no element called vertex");
    if (find_element(ply, "chunk") && !table_names_coordinates(&ply->vertices->table))
        return INVALID("compressed Gaussian splats cannot be read; save them as plain PLY");
    TRY(find_polygons(ply, "face", &ply->faces));
    TRY(find_polygons(ply, "tristrips", &ply->strips));
    if (!reading->partly_read)
        TRY(require_rows(ply, reading));
    bool is_mesh = ply->faces || ply->strips || (find_element(ply, "face") && !(reading->wanted & CLOUDS));
    TRY(table_allocate(&ply->vertices->table, is_mesh ? ROWS_ARE_VERTICES : ROWS_ARE_POINTS, ply->vertices->count,
                       object));
    if (ply->faces && !ply->strips)
        TRY(table_allocate(&ply->faces->table, ROWS_ARE_FACES, ply->faces->count, object));
    return polygons_begin(reading->arena, &ply->polygons);
}

static inline Status read_item(const Ply *ply, Cursor *cursor, Dtype dtype, const char *what, double *value)
{
    if (ply->is_text)
        return cursor_number(cursor, what, value);
    *value = cursor_value(cursor, dtype);
    return cursor->overrun ? cursor_check(cursor, what) : STATUS_OK;
}

static inline bool is_below(double value, int64_t limit)
{
    return value >= 0 && value < (double)limit && value == (int32_t)value;
}

static Status refuse_item(const Ply *ply, const Cursor *cursor, const char *what, double value, int64_t limit)
{
    return INVALID_AT(cursor, ply->is_text, "%s is %.17g, out of range: it must be a whole number from 0 to %" PRId64,
                      what, value, limit - 1);
}

/* −1 ends a strip, and every other triangle of one is reversed. */
static void extend_strip(Polygons *polygons, int32_t recent[2], int64_t *length, int32_t vertex)
{
    if (vertex >= 0 && *length >= 2 && vertex != recent[0] && vertex != recent[1] && recent[0] != recent[1])
        polygons_add_triangle(polygons, recent[0], recent[1], vertex);
    recent[*length % 2] = vertex;
    *length = vertex < 0 ? 0 : *length + 1;
}

typedef struct {
    const Ply *ply;
    const Element *element;
} Rows;

static Status read_list(const Rows *rows, Cursor *cursor, const List *list, Polygons *polygons, int64_t *length)
{
    const Ply *ply = rows->ply;
    const Element *element = rows->element;
    double count, item;
    TRY(read_item(ply, cursor, list->count_type, "a list's length", &count));
    if (!is_below(count, INT32_MAX))
        return refuse_item(ply, cursor, "a list's length", count, INT32_MAX);
    *length = (int64_t)count;
    bool wanted = list == element->corners, is_strip = element == ply->strips;
    int32_t recent[2] = {0};
    for (int64_t i = 0, strip_length = 0; i < (int64_t)count; i++) {
        TRY(read_item(ply, cursor, list->item_type, "a list's entry", &item));
        if (list == element->texcoords && !ply->strips)
            WRITER_PUT(polygons->texcoords, double, item);
        if (!wanted)
            continue;
        if (!is_below(item, ply->vertices->count) && !(is_strip && item == -1))
            return refuse_item(ply, cursor, "a face's vertex index", item, ply->vertices->count);
        if (is_strip)
            extend_strip(polygons, recent, &strip_length, (int32_t)item);
        else
            polygons_add_corner(polygons, (int32_t)item);
    }
    if (wanted && !is_strip)
        polygons_close(polygons);
    return STATUS_OK;
}

/* A face that lists no two numbers for each corner has NaN. */
static void settle_texcoords(Writer *texcoords, size_t start, int64_t corners)
{
    if (texcoords->size - start == (size_t)corners * sizeof(double[2]))
        return;
    texcoords->size = start;
    for (int64_t i = 0; i < 2 * corners; i++)
        WRITER_PUT(texcoords, double, NAN);
}

static Status read_row(const void *context, Cursor *cursor, int64_t row, Polygons *polygons)
{
    const Rows *rows = context;
    const Ply *ply = rows->ply;
    const Element *element = rows->element;
    TRY(interruption_check());
    const List *list = element->lists;
    int64_t lengths[MOST_LISTS] = {0}, *length = lengths;
    size_t start = polygons->texcoords->size;
    for (const Column *column = element->table.columns; column < table_end(&element->table); column++)
        if (column->dtype == DTYPE_NONE)
            TRY(read_list(rows, cursor, list++, polygons, length++));
        else if (ply->is_text)
            TRY(column_parse(column, row, cursor));
        else if (column->held == column->dtype)
            cursor_read(cursor, column_at(column, row), (size_t)dtype_size(column->dtype));
        else if (column->data)
            column_set(column, row, cursor_value(cursor, column->dtype));
        else
            cursor_value(cursor, column->dtype);
    if (element->texcoords && !ply->strips)
        settle_texcoords(polygons->texcoords, start, lengths[element->corners - element->lists]);
    return ply->is_text ? table_require_row_end(cursor) : STATUS_OK;
}

/* The usual binary faces, for as long as they are sound triangles. Returns how many it took. */
static int64_t read_plain_triangles(Ply *ply, const Element *element)
{
    const List *list = element->corners;
    if (element != ply->faces || ply->is_text || ply->cursor.big_endian || element->table.count != 1 ||
        list->count_type != DTYPE_U8 || (list->item_type != DTYPE_I32 && list->item_type != DTYPE_U32))
        return 0;
    uint32_t corners[3], limit = (uint32_t)ply->vertices->count;
    writer_grow(ply->polygons.triangles, MIN((size_t)element->count * sizeof corners, cursor_left(&ply->cursor)));
    int64_t row = 0;
    for (Cursor *cursor = &ply->cursor;
         row < element->count && cursor_left(cursor) > sizeof corners && *cursor->at == 3; row++) {
        memcpy(corners, cursor->at + 1, sizeof corners);
        if (corners[0] >= limit || corners[1] >= limit || corners[2] >= limit ||
            ply->polygons.triangles->status != STATUS_OK)
            break;
        writer_bytes(ply->polygons.triangles, corners, sizeof corners);
        cursor->at += 1 + sizeof corners;
    }
    return row;
}

static Status read_element(Ply *ply, const Reading *reading, const Element *element)
{
    Excerpt name = cursor_excerpt(&element->name);
    if (element->table.count == 0)
        return STATUS_OK;
    if (!ply->is_text && element->list_count == 0) {
        TRY(cursor_require(&ply->cursor, (uint64_t)element->count, element->table.record_size, name.text));
        table_unpack(&element->table, &ply->cursor, 0, element->count);
        return STATUS_OK;
    }
    Rows rows = {ply, element};
    if (ply->is_text)
        return polygons_read_rows(reading, &ply->cursor, element->count, read_row, &rows, &ply->polygons);
    for (int64_t row = read_plain_triangles(ply, element); row < element->count; row++)
        TRY(read_row(&rows, &ply->cursor, row, &ply->polygons));
    return cursor_check(&ply->cursor, name.text);
}

/* Further rows mean that a count is wrong, and then those that were read cannot be trusted either. */
static Status check_end(Reading *reading, const Ply *ply)
{
    Cursor rest = ply->cursor;
    const Element *last = &ply->elements[ply->element_count - 1];
    size_t left = cursor_left(&rest), row = last->table.record_size;
    if (last->list_count)
        row += (size_t)(dtype_size(last->lists->count_type) + 3 * dtype_size(last->lists->item_type));
    if (!cursor_skip_blanks(&rest) || (!*rest.at && memcmp(rest.at, rest.at + 1, cursor_left(&rest) - 1) == 0))
        return STATUS_OK;
    if (ply->is_text ? isdigit(*rest.at) || *rest.at == '-' : row && left % row == 0)
        return INVALID_AT(&rest, ply->is_text, "there are more rows than the header declares; correct its counts");
    warn(reading->warnings, "%s has %zu more bytes than its header declares; they were ignored.", reading->name,
         cursor_left(&rest));
    return STATUS_OK;
}

static Status set_commented(const char *name, const Writer *text, Object *object)
{
    const char *at = (const char *)text->data;
    if (!text->size || memchr(at, 0, text->size))
        return STATUS_OK;
    if (strcmp(name, "crs") == 0)
        return object_set_attribute(object, name, text_to_json(at, text->size));
    json_t *names;
    TRY(object_add_list(object, name, &names));
    for (const char *end = at + text->size, *feed; (feed = memchr(at, '\n', (size_t)(end - at))); at = feed + 1)
        TRY(list_add_text(names, at, (size_t)(feed - at)));
    return STATUS_OK;
}

static Status ply_open(const Reading *reading, Object *object, Ply **opened)
{
    TRY(ARENA_ZEROED(reading->arena, 1, opened));
    Ply *ply = *opened;
    ply->object = object;
    for (int i = 0; i < PLY_COMMENTED_COUNT; i++)
        TRY(writer_new(reading->arena, &ply->commented[i]));
    TRY(cursor_over_text(reading->content, &ply->cursor));
    return ply_parse_header(ply, reading->arena);
}

static size_t size_of_plain_cloud(const Reading *start)
{
    Ply *ply;
    Object *unused;
    if (object_new_in(start->arena, KIND_NONE, &unused) != STATUS_OK || ply_open(start, unused, &ply) != STATUS_OK)
        return 0;
    const Element *first = ply->elements;
    bool is_plain = cursor_left(&ply->cursor) && !ply->is_text && !ply->cursor.big_endian &&
                    find_element(ply, "vertex") == first && first->list_count == 0;
    for (int i = 1; i < ply->element_count; i++)
        is_plain &= ply->elements[i].count == 0;
    return is_plain ? input_size_with(&ply->cursor, (size_t)first->count, first->table.record_size) : 0;
}

static Status ply_read(Reading *reading, Object *object)
{
    Ply *ply;
    TRY(ply_open(reading, object, &ply));
    TRY(ply->is_text ? input_follow(reading, &ply->cursor) : input_await_all(reading, &ply->cursor));
    TRY(allocate(ply, reading, object));
    Table *vertices = &ply->vertices->table;
    if (reading->partly_read)
        TRY(input_records(reading, &ply->cursor, vertices->rows, vertices->record_size, table_take, vertices));
    for (int i = 0; !reading->partly_read && i < ply->element_count; i++)
        TRY(read_element(ply, reading, &ply->elements[i]));
    TRY(input_await_all(reading, &ply->cursor));
    TRY(check_end(reading, ply));
    for (int i = 0; i < PLY_COMMENTED_COUNT; i++)
        TRY(set_commented(ply_commented[i], ply->commented[i], object));
    return object->kind == KIND_MESH ? polygons_finish(reading, &ply->polygons, object) : STATUS_OK;
}

/* ---- Writing ---- */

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

static Status declare_properties(const Writing *writing, Table *table, size_t offset)
{
    for (Column *column = table->columns; column < table_end(table); column++) {
        if (column->held == DTYPE_I64)
            TRY(output_await_all(writing));
        column->dtype = portable_type(writing, column, table->rows);
        writer_printf(writing->out, "property %s ", ply_type_names[column->dtype][0]);
        write_escaped(writing->out, column->name, strlen(column->name), "_[]()");
        writer_text(writing->out, "\n");
    }
    table_lay_out(table, offset);
    return STATUS_OK;
}

typedef struct {
    Table *table;
    const int32_t (*corners)[3];
    const Array *texcoords;
} Faces;

static void pack_faces(void *context, uint8_t *record, int64_t first, int64_t end)
{
    const Faces *all = context;
    const Array *texcoords = all->texcoords;
    table_pack(all->table, record, first, end);
    for (int64_t i = first; i < end; i++, record += all->table->record_size) {
        record[0] = 3;
        memcpy(record + 1, all->corners[i], sizeof *all->corners);
        if (!texcoords)
            continue;
        record[CORNERS_BYTES] = 6;
        for (int k = 0; k < 6; k++)
            memcpy(record + CORNERS_BYTES + 1 + k * sizeof(float), &(float){(float)array_get(texcoords, 6 * i + k)},
                   sizeof(float));
    }
}

static Status ply_write(Writing *writing, const Object *object)
{
    Writer *out = writing->out;
    Table sites = {.arena = writing->arena}, faces = sites;
    TRY(table_of_sites(&sites, object, true));
    writer_text(out, "ply\nformat binary_little_endian 1.0\n");
    TRY(write_comments(writing, object));
    const Array *texcoords = NULL;
    writer_printf(out, "element vertex %lld\n", (long long)sites.rows);
    TRY(declare_properties(writing, &sites, 0));
    if (object->kind == KIND_MESH) {
        TRY(table_of_faces(&faces, object));
        writer_printf(out, "element face %lld\nproperty list uchar int vertex_indices\n", (long long)faces.rows);
        if ((texcoords = take_texcoords(object, &faces)))
            writer_text(out, "property list uchar float texcoord\n");
        TRY(declare_properties(writing, &faces, CORNERS_BYTES + (texcoords ? TEXCOORDS_BYTES : 0)));
    }
    writer_text(out, "end_header\n");
    TRY(output_records(writing, sites.rows, sites.record_size, table_pack, &sites));
    if (object->kind != KIND_MESH)
        return STATUS_OK;
    return output_records(writing, faces.rows, faces.record_size, pack_faces,
                          &(Faces){&faces, array_data(object_find(object, "faces")), texcoords});
}

const Format ply_format = {
    .names = NAMES("ply"),
    .extensions = NAMES("ply"),
    .media_type = "application/x-ply",
    .writes = MESHES | CLOUDS | GRIDS | BUNDLES,
    .writes_from_front = true,
    .size_with_records = size_of_plain_cloud,
    .reads_from_front = true,
    .read = ply_read,
    .write = ply_write,
};
