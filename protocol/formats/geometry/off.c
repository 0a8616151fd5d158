/* Geomview's Object File Format: [ST][C][N]OFF, as text. */
#include "protocol/formats/colors.h"
#include "protocol/formats/geometry/polygons.h"
#include "protocol/formats/geometry/table.h"
#include "protocol/formats/stretches.h"

#include <ctype.h>
#include <inttypes.h>

typedef struct {
    Cursor text;
    bool has_texture, has_colors, has_normals;
    int64_t vertex_count, face_count;
} Off;

/* The next line that has more than a comment, without the comment. */
static Status next_line(Cursor *text, const char *what, Cursor *line)
{
    while (cursor_line(text, line)) {
        const uint8_t *comment = memchr(line->at, '#', cursor_left(line));
        line->end = comment ? comment : line->end;
        if (cursor_skip_blanks(line))
            return STATUS_OK;
    }
    return INVALID_AT_LINE(text, "the file is cut off in its %s", what);
}

/* The keyword is optional, and ModelNet's files run it into the counts. */
static Status read_header(Off *off)
{
    Cursor line;
    TRY(next_line(&off->text, "header", &line));
    if (!isdigit(*line.at) || cursor_starts_with(line, "4OFF")) {
        Cursor whole = line;
        off->has_texture = cursor_skip(&line, "ST");
        off->has_normals = cursor_skip(&line, "N");
        off->has_colors = cursor_skip(&line, "C");
        off->has_normals |= cursor_skip(&line, "N");
        if (!cursor_skip(&line, "OFF") && !cursor_skip(&line, "off"))
            return INVALID_AT_LINE(&whole, "expected OFF, COFF or NOFF, found \"%s\"; 4OFF and nOFF cannot be read",
                                   cursor_excerpt(&whole).text);
        if (!cursor_skip_blanks(&line))
            TRY(next_line(&off->text, "header", &line));
        if (cursor_skip(&line, "BINARY"))
            return INVALID_AT_LINE(&line, "binary OFF cannot be read; save it as text");
    }
    TRY(cursor_count(&line, "the number of vertices", &off->vertex_count));
    return cursor_count(&line, "the number of faces", &off->face_count);
}

/* Whether a colour has an alpha shows in the first vertex. */
static Status declare_columns(Off off, Table *table)
{
    static const char *const names[] = {"x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "alpha"};
    int64_t spare = -3 - 3 * off.has_normals - 2 * off.has_texture;
    Cursor line;
    if (off.has_colors && off.vertex_count) {
        TRY(next_line(&off.text, "vertices", &line));
        spare += cursor_count_words(line);
    }
    for (int i = 0; i < COUNT_OF(names); i++)
        if (i < 3 || (i < 6 ? off.has_normals : spare >= 3 && i - 6 < spare))
            TRY(table_add_named(table, names[i], DTYPE_F64));
    for (int i = 0; off.has_texture && (spare == 0 || spare == 3 || spare == 4 || !off.has_colors) && i < 2; i++)
        TRY(table_add_named(table, i ? "t" : "s", DTYPE_F64));
    return STATUS_OK;
}

static Status read_vertex(void *context, Cursor *text, int64_t row)
{
    const Table *table = context;
    Cursor line;
    TRY(next_line(text, "vertices", &line));
    for (int i = 0; i < table->count; i++)
        TRY(column_parse(&table->columns[i], row, &line));
    return STATUS_OK;
}

static Status read_face(const void *context, Cursor *text, int64_t row, Polygons *polygons)
{
    const Off *off = context;
    Cursor line;
    int64_t corners, vertex;
    TRY(next_line(text, "faces", &line));
    TRY(cursor_count(&line, "a face's number of corners", &corners));
    for (int64_t i = 0; i < corners; i++) {
        TRY(cursor_count(&line, "a vertex index", &vertex));
        if (vertex >= off->vertex_count)
            return INVALID_AT_LINE(&line, "vertex %" PRId64 " is out of range: there are %" PRId64 ", numbered from 0",
                                   vertex, off->vertex_count);
        polygons_add_corner(polygons, (int32_t)vertex);
    }
    polygons_close(polygons);
    return STATUS_OK;
}

/* Only edges, as pairs of vertices, may follow the faces. */
static Status require_end(Off *off)
{
    for (Cursor line; cursor_skip_blanks(&off->text) && next_line(&off->text, "", &line) == STATUS_OK;)
        if (cursor_count_words(line) > 2)
            return INVALID_AT_LINE(
                &line, "found \"%s\" after the %" PRId64 " vertices and %" PRId64 " faces that the header counts",
                cursor_excerpt(&line).text, off->vertex_count, off->face_count);
    return STATUS_OK;
}

static Status read_off(Reading *reading, Object *object)
{
    Off off = {0};
    Table table = {.arena = reading->arena};
    TRY(cursor_over_text(reading->content, &off.text));
    TRY(read_header(&off));
    TRY(declare_columns(off, &table));
    TRY(cursor_require(&off.text, (uint64_t)off.vertex_count, (size_t)table.count, "vertices"));
    bool is_mesh = off.face_count > 0 || !(reading->wanted & CLOUDS);
    TRY(table_allocate(&table, is_mesh ? ROWS_ARE_VERTICES : ROWS_ARE_POINTS, off.vertex_count, object));
    TRY(stretches_read_items(&off.text, ITEMS_ARE_LINES, off.vertex_count, read_vertex, &table));
    TRY(colors_settle_type(object, "colors"));
    Polygons polygons = {0};
    TRY(polygons_begin(reading->arena, &polygons));
    TRY(polygons_read_rows(reading, &off.text, off.face_count, read_face, &off, &polygons));
    TRY(require_end(&off));
    return is_mesh ? polygons_finish(reading, &polygons, object) : STATUS_OK;
}

const Format off_format = {
    .extensions = NAMES("off"),
    .read = read_off,
};
