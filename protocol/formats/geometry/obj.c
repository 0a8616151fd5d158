/* Wavefront OBJ: the polygons of every object and group in the file, as one mesh. */
#include "protocol/formats/colors.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/geometry/lost_fields.h"
#include "protocol/formats/geometry/polygons.h"
#include "protocol/formats/number.h"
#include "protocol/number_text.h"

#include <inttypes.h>

enum { COUNTED_BYTES = 256 }; /* a fixed count and narrow sums vectorise */

typedef struct {
    Cursor cursor;
    Writer *vertices, *colors, *normals;
    int64_t vertex_count, normal_count;
    Polygons polygons;
    int64_t highest; /* a face may name a vertex that comes later, so indices are checked at the end */
    Cursor highest_at;
    bool has_faces, normals_are_per_corner, has_surfaces, has_lines;
} Obj;

/* Moves to the statement's next word, which after a backslash is on the next line. False if it has no more. */
static inline bool more_words(Cursor *cursor)
{
    while (cursor_skip_spaces(cursor)) {
        if (*cursor->at != '\\')
            return *cursor->at != '#';
        Cursor rest;
        cursor_line(cursor, &rest);
    }
    return false;
}

static Status read_numbers(Cursor *cursor, double *numbers, int most, int *count)
{
    int taken = 0;
    const uint8_t *at = cursor->at, *end = cursor->end, *after;
    for (; taken < most && at < end && *at == ' '; taken++, at = after) /* as nearly all are written */
        if (!cursor_ends_word(cursor, after = parse_number(at + 1, end, '.', &numbers[taken])))
            break;
    cursor->at = at;
    for (*count = taken; *count < most && more_words(cursor); ++*count)
        TRY(cursor_local_number(cursor, "a number", &numbers[*count]));
    return *count < 3 ? INVALID_AT_LINE(cursor, "the line is cut off: it needs three numbers, and has %d", *count)
                      : STATUS_OK;
}

/* x y z, then a weight that only curves use, or red, green and blue. */
static Status read_vertex(Obj *obj)
{
    double numbers[6];
    int count;
    TRY(read_numbers(&obj->cursor, numbers, 6, &count));
    writer_bytes(obj->vertices, numbers, sizeof(double[3]));
    if (count == 6)
        writer_bytes(obj->colors, numbers + 3, sizeof(double[3]));
    obj->vertex_count++;
    return STATUS_OK;
}

static Status read_normal(Obj *obj)
{
    double numbers[3];
    int count;
    Cursor line = obj->cursor;
    if (read_numbers(&line, numbers, 3, &count) == STATUS_OK) /* "-1.#IND" costs the normals, not the mesh */
        writer_bytes(obj->normals, numbers, sizeof numbers);
    obj->normal_count++;
    return STATUS_OK;
}

/* v, v/vt, v//vn or v/vt/vn, counted from 1, or from the end if negative. */
ALWAYS_INLINE const uint8_t *parse_corner(const uint8_t *at, const uint8_t *end, int64_t *vertex, int64_t *normal)
{
    at = parse_integer(at, end, vertex);
    for (int i = 0; at && i < 2 && at < end && *at == '/'; i++) {
        int64_t index = 0;
        const uint8_t *after = parse_integer(++at, end, &index);
        at = after ? after : at;
        *normal = i ? index : 0;
    }
    return at;
}

/* Takes up to three corners as nearly all are written: after one space, and of a vertex above them. */
static int read_plain_corners(Obj *obj, int32_t corners[3])
{
    const uint8_t *at = obj->cursor.at, *end = obj->cursor.end, *after;
    int64_t known = obj->vertex_count < INT32_MAX ? obj->vertex_count : INT32_MAX;
    int count = 0;
    for (; count < 3 && at < end && *at == ' '; at = after) {
        int64_t vertex, normal = 0;
        after = parse_corner(at + 1, end, &vertex, &normal);
        if (!cursor_ends_word(&obj->cursor, after) || vertex < 1 || vertex > known || normal < 0)
            break;
        corners[count++] = (int32_t)(vertex - 1);
        if (normal && normal != vertex)
            obj->normals_are_per_corner = true;
    }
    obj->cursor.at = at;
    return count;
}

static Status read_corner(Obj *obj)
{
    Cursor *cursor = &obj->cursor;
    int64_t written, normal = 0;
    const uint8_t *at = parse_corner(cursor->at, cursor->end, &written, &normal);
    if (!at || (at < cursor->end && !is_blank(*at) && *at != '#' && *at != '\\')) {
        Cursor word;
        cursor_word(cursor, &word);
        return INVALID_AT_LINE(&word, "expected a vertex number, found \"%s\"", cursor_excerpt(&word).text);
    }
    int64_t vertex = written < 0 ? obj->vertex_count + written : written - 1;
    if (vertex < 0 || vertex >= INT32_MAX)
        return INVALID_AT_LINE(cursor,
                               "vertex %" PRId64 " is out of range: there are %" PRId64 " so far, numbered from 1",
                               written, obj->vertex_count);
    if (vertex >= obj->vertex_count && vertex >= obj->highest) {
        obj->highest = vertex + 1;
        obj->highest_at = *cursor;
    }
    obj->normals_are_per_corner |= normal && vertex != (normal < 0 ? obj->normal_count + normal : normal - 1);
    polygons_add_corner(&obj->polygons, (int32_t)vertex);
    cursor->at = at;
    return STATUS_OK;
}

static Status read_face(Obj *obj)
{
    obj->has_faces = true;
    int32_t corners[3];
    int count = read_plain_corners(obj, corners);
    if (count == 3 && !more_words(&obj->cursor)) {
        polygons_add_triangle(&obj->polygons, corners[0], corners[1], corners[2]);
        return STATUS_OK;
    }
    for (int i = 0; i < count; i++)
        polygons_add_corner(&obj->polygons, corners[i]);
    while (more_words(&obj->cursor))
        TRY(read_corner(obj));
    if (obj->polygons.corners < 3 && cursor_left(&obj->cursor) == 0)
        return INVALID_AT_LINE(&obj->cursor, "the file is cut off in a face");
    polygons_close(&obj->polygons);
    return STATUS_OK;
}

static Status read_statement(Obj *obj)
{
    Cursor *cursor = &obj->cursor, word = *cursor;
    while (cursor->at < cursor->end && !is_blank(*cursor->at))
        cursor->at++;
    word.end = cursor->at;
    if (cursor_is(&word, "v"))
        return read_vertex(obj);
    if (cursor_is(&word, "f") || cursor_is(&word, "fo"))
        return read_face(obj);
    if (cursor_is(&word, "vn"))
        return read_normal(obj);
    obj->has_surfaces |= cursor_is(&word, "surf");
    obj->has_lines |= cursor_is(&word, "l") || cursor_is(&word, "curv");
    return STATUS_OK;
}

static Status keep_per_vertex(const Obj *obj, Writer *values, const char *name, Object *object)
{
    TRY(values->status);
    if (values->size != (size_t)obj->vertex_count * sizeof(double[3]))
        return STATUS_OK;
    return object_adopt(object, name, ARRAY_OF(DTYPE_F64, obj->vertex_count, 3), values);
}

static Status finish(Reading *reading, Obj *obj, Object *object)
{
    if (obj->highest > obj->vertex_count)
        return INVALID_AT_LINE(&obj->highest_at, "vertex %" PRId64 " is out of range: the file has %" PRId64,
                               obj->highest, obj->vertex_count);
    if (obj->vertex_count == 0)
        return INVALID("it has no vertices: no line begins with \"v\"");
    if (obj->has_surfaces && !obj->has_faces)
        return INVALID("its surfaces are NURBS or other free-form patches; export them as polygons");
    if (obj->has_surfaces || obj->has_lines)
        warn(reading->warnings, "%s: lines, curves and free-form surfaces were left out.", reading->name);
    object->kind = KIND_CLOUD;
    TRY(keep_per_vertex(obj, obj->vertices, obj->has_faces ? "vertices" : "points", object));
    if (!obj->normals_are_per_corner && obj->normal_count == obj->vertex_count)
        TRY(keep_per_vertex(obj, obj->normals, "normals", object));
    TRY(keep_per_vertex(obj, obj->colors, "colors", object));
    TRY(colors_settle_type(object, "colors"));
    return obj->has_faces ? polygons_finish(reading, &obj->polygons, object) : STATUS_OK;
}

/* Arrays that grow take fresh pages, which cost more than counting the lines first. The counts need not be right. */
static void reserve_arrays(Obj *obj)
{
    size_t vertices = 0, faces = 0;
    for (const uint8_t *at = obj->cursor.at; obj->cursor.end - at >= COUNTED_BYTES + 2; at += COUNTED_BYTES) {
        uint8_t more_vertices = 0, more_faces = 0;
        for (int i = 0; i < COUNTED_BYTES; i++) {
            uint8_t keyword = at[i + 1] & (uint8_t) - ((at[i] == '\n') & (at[i + 2] == ' '));
            more_vertices += keyword == 'v';
            more_faces += keyword == 'f';
        }
        vertices += more_vertices;
        faces += more_faces;
    }
    writer_grow(obj->vertices, (vertices + COUNTED_BYTES) * sizeof(double[3]));
    writer_grow(obj->polygons.triangles, (faces + COUNTED_BYTES) * sizeof(int32_t[3]));
}

static Status read_obj(Reading *reading, Object *object)
{
    Obj obj = {0};
    TRY(cursor_over_text(reading->content, &obj.cursor));
    TRY(writer_new(reading->arena, &obj.vertices));
    TRY(writer_new(reading->arena, &obj.colors));
    TRY(writer_new(reading->arena, &obj.normals));
    TRY(polygons_begin(reading->arena, &obj.polygons));
    reserve_arrays(&obj);
    while (cursor_skip_blanks(&obj.cursor)) {
        TRY(read_statement(&obj));
        Cursor rest;
        if (cursor_skip_spaces(&obj.cursor))
            cursor_line(&obj.cursor, &rest);
    }
    return finish(reading, &obj, object);
}

static void write_three(Writer *out, const Array *array, int64_t row, double divisor)
{
    for (int64_t i = 0, first = row * array->shape[1]; i < 3; i++) {
        writer_text(out, " ");
        if (divisor == 1)
            write_double(out, array_get(array, first + i));
        else
            write_float(out, (float)(array_get(array, first + i) / divisor));
    }
}

static void write_faces(Writer *out, const Array *faces, bool with_normals)
{
    const int32_t *corners = array_data(faces);
    for (int64_t i = 0; i < 3 * faces->shape[0]; i++) {
        writer_text(out, i % 3 ? " " : "f ");
        write_integer(out, (int64_t)corners[i] + 1);
        if (with_normals) {
            writer_text(out, "//");
            write_integer(out, (int64_t)corners[i] + 1);
        }
        if (i % 3 == 2)
            writer_text(out, "\n");
    }
}

static Status write_obj(Writing *writing, const Object *mesh)
{
    Writer *out = writing->out;
    const Array *vertices = object_positions(mesh), *faces = object_find(mesh, "faces");
    const Array *normals = object_find(mesh, "normals"), *colors = object_find(mesh, "colors");
    colors = colors && colors->rank == 2 && colors->shape[1] >= 3 ? colors : NULL;
    warn_of_lost_fields(writing, mesh, "OBJ", colors ? NAMES("normals", "colors") : NAMES("normals"));
    double full_scale = colors ? colors_full_scale(colors) : 1;
    for (int64_t i = 0; i < vertices->shape[0]; i++) {
        writer_text(out, "v");
        write_three(out, vertices, i, 1);
        if (colors)
            write_three(out, colors, i, full_scale);
        writer_text(out, "\n");
    }
    for (int64_t i = 0; normals && i < normals->shape[0]; i++) {
        writer_text(out, "vn");
        write_three(out, normals, i, 1);
        writer_text(out, "\n");
    }
    write_faces(out, faces, normals);
    return STATUS_OK;
}

const Format obj_format = {
    .names = NAMES("obj"),
    .extensions = NAMES("obj"),
    .media_type = "model/obj",
    .writes = MESHES,
    .read = read_obj,
    .write = write_obj,
};
