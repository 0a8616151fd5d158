/* Wavefront OBJ: the polygons of every object and group in the file, as one mesh. */
#include "protocol/formats/colors.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/geometry/face_groups.h"
#include "protocol/formats/geometry/lost_fields.h"
#include "protocol/formats/geometry/polygons.h"
#include "protocol/formats/input.h"
#include "protocol/formats/number.h"
#include "protocol/formats/output.h"
#include "protocol/formats/stretches.h"
#include "protocol/number_text.h"

#include <inttypes.h>
#include <math.h>

#define FACE_MATERIALS META_ARRAYS "face_material"

enum { COUNTED_BYTES = 256 }; /* a fixed count and narrow sums vectorise */

typedef struct {
    Cursor cursor;
    Object *object;
    Writer *vertices, *colors, *normals, *texcoords, *objects, *groups, *materials;
    Writer *corner_texcoords; /* an index into `texcoords` for each corner, up to the last that has one; -1 for none */
    Cursor material_library;
    int64_t vertex_count, normal_count, corner_count;
    Polygons polygons;
    int64_t highest; /* a face may name a vertex that comes later, so indices are checked at the end */
    Cursor highest_at;
    bool has_faces, normals_are_per_corner, has_surfaces, has_lines;

    /* A stretch (stretches.h) is read into an Obj of its own. Its `vertex_count` starts at that of the round's front,
     * so it cannot tell what an index from the end means. It leaves the statements that name things for later. */
    Writer *deferred; /* NULL for the whole file */
    bool counts_from_end;
} Obj;

typedef struct {
    Cursor keyword;
    int64_t next_face;
} Deferred;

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

/* For numbers whose errors are dropped: each error would otherwise count the lines from the top of the file. */
static Cursor without_line_numbers(const Cursor *cursor)
{
    return (Cursor){cursor->at, cursor->at, cursor->end};
}

static Status read_normal(Obj *obj)
{
    double numbers[3];
    int count;
    Cursor line = without_line_numbers(&obj->cursor);
    if (read_numbers(&line, numbers, 3, &count) == STATUS_OK) /* "-1.#IND" costs the normals, not the mesh */
        writer_bytes(obj->normals, numbers, sizeof numbers);
    obj->cursor.at = line.at;
    obj->normal_count++;
    return STATUS_OK;
}

static void read_texcoord(Obj *obj)
{
    double numbers[2] = {NAN, 0};
    Cursor line = without_line_numbers(&obj->cursor);
    for (int i = 0; i < 2 && more_words(&line); i++)
        if (cursor_local_number(&line, "", &numbers[i]) != STATUS_OK)
            numbers[i] = NAN;
    obj->cursor.at = line.at;
    writer_bytes(obj->texcoords, numbers, sizeof numbers);
}

static inline void fill_corner_texcoords(Obj *obj)
{
    Writer *out = obj->corner_texcoords;
    while (out->size < (size_t)obj->corner_count * sizeof(int64_t) && out->status == STATUS_OK)
        WRITER_PUT(out, int64_t, -1);
}

static inline void count_corner(Obj *obj, int64_t texcoord)
{
    if (texcoord) {
        fill_corner_texcoords(obj);
        WRITER_PUT(obj->corner_texcoords, int64_t,
                   texcoord < 0 ? texcoord + (int64_t)(obj->texcoords->size / sizeof(double[2])) : texcoord - 1);
        obj->counts_from_end |= texcoord < 0;
    }
    obj->corner_count++;
}

/* v, v/vt, v//vn or v/vt/vn, counted from 1, or from the end if negative. */
ALWAYS_INLINE const uint8_t *parse_corner(const uint8_t *at, const uint8_t *end, int64_t *vertex, int64_t *texcoord,
                                          int64_t *normal)
{
    at = parse_integer(at, end, vertex);
    for (int i = 0; at && i < 2 && at < end && *at == '/'; i++) {
        int64_t index = 0;
        const uint8_t *after = parse_integer(++at, end, &index);
        at = after ? after : at;
        *(i ? normal : texcoord) = index;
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
        int64_t vertex, texcoord = 0, normal = 0;
        after = parse_corner(at + 1, end, &vertex, &texcoord, &normal);
        if (!cursor_ends_word(&obj->cursor, after) || vertex < 1 || vertex > known || normal < 0)
            break;
        corners[count++] = (int32_t)(vertex - 1);
        count_corner(obj, texcoord);
        if (normal && normal != vertex)
            obj->normals_are_per_corner = true;
    }
    obj->cursor.at = at;
    return count;
}

static Status read_corner(Obj *obj)
{
    Cursor *cursor = &obj->cursor;
    int64_t written, texcoord = 0, normal = 0;
    const uint8_t *at = parse_corner(cursor->at, cursor->end, &written, &texcoord, &normal);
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
    obj->counts_from_end |= written < 0 || normal < 0;
    polygons_add_corner(&obj->polygons, (int32_t)vertex);
    count_corner(obj, texcoord);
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

static Status read_other(Obj *obj, Cursor word, int64_t next_face)
{
    Cursor after = {word.start, word.end, obj->cursor.end}, rest;
    cursor_line(&after, &rest);
    Writer *runs = cursor_is(&word, "o")        ? obj->objects
                   : cursor_is(&word, "g")      ? obj->groups
                   : cursor_is(&word, "usemtl") ? obj->materials
                                                : NULL;
    if (runs)
        face_groups_start(runs, rest, next_face);
    if (cursor_is(&word, "mtllib"))
        obj->material_library = rest;
    if (*word.at == '#' && obj->vertex_count == 0)
        return frame_note_read((Cursor){word.start, word.at + 1, rest.end}, obj->object);
    obj->has_surfaces |= cursor_is(&word, "surf");
    obj->has_lines |= cursor_is(&word, "l") || cursor_is(&word, "curv");
    return STATUS_OK;
}

static Status read_keyword(Obj *obj)
{
    Cursor *cursor = &obj->cursor;
    if (*cursor->at == 0xef && cursor_skip(cursor, "\ufeff") && !cursor_skip_spaces(cursor)) /* joined files */
        return STATUS_OK;
    Cursor word = *cursor;
    while (cursor->at < cursor->end && !is_blank(*cursor->at))
        cursor->at++;
    word.end = cursor->at;
    if (cursor_is(&word, "v"))
        return read_vertex(obj);
    if (cursor_is(&word, "f") || cursor_is(&word, "fo"))
        return read_face(obj);
    if (cursor_is(&word, "vn"))
        return read_normal(obj);
    if (cursor_is(&word, "vt")) {
        read_texcoord(obj);
        return STATUS_OK;
    }
    if (*word.at >= 0x80 || *word.at == '<') {
        TRY(cursor_refuse_holes(word));
        return INVALID_AT_LINE(&word,
                               "expected a statement such as v or f, found \"%s\"; if it is a remark, put # before it",
                               cursor_excerpt(&word).text);
    }
    Deferred other = {word, polygons_triangle_count(&obj->polygons)};
    if (!obj->deferred)
        return read_other(obj, word, other.next_face);
    writer_bytes(obj->deferred, &other, sizeof other);
    return STATUS_OK;
}

static inline Status read_statement(Obj *obj)
{
    Cursor rest;
    TRY(interruption_check());
    TRY(read_keyword(obj));
    if (cursor_skip_spaces(&obj->cursor))
        cursor_line(&obj->cursor, &rest);
    return STATUS_OK;
}

static Status begin_arrays(Arena *arena, Obj *obj)
{
    Writer **writers[] = {&obj->vertices, &obj->colors, &obj->normals, &obj->texcoords, &obj->corner_texcoords};
    for (int i = 0; i < COUNT_OF(writers); i++)
        TRY(writer_begin(arena, writers[i]));
    return polygons_begin(arena, &obj->polygons);
}

/* ---- On all cores ---- */

typedef struct {
    Arena *arena;
    Obj *whole, begun[STRETCH_SLOTS], read[STRETCH_SLOTS];
} Slots;

static Status begin_stretch(void *context, int slot)
{
    Slots *slots = context;
    slots->begun[slot].vertex_count = slots->whole->vertex_count;
    TRY(writer_begin(slots->arena, &slots->begun[slot].deferred));
    return begin_arrays(slots->arena, &slots->begun[slot]);
}

static Status read_stretch(void *context, int slot, Cursor *text, int64_t first, int64_t end)
{
    Slots *slots = context;
    Obj obj = slots->begun[slot];
    obj.cursor = *text;
    const uint8_t *last_line = memrchr(text->at, '\n', cursor_left(text) - 1);
    if (!last_line || memchr(last_line, '\\', (size_t)(text->end - last_line))) /* it may go on in the next stretch */
        return STATUS_CANCELED;
    while (!obj.counts_from_end && cursor_skip_blanks(&obj.cursor))
        TRY(read_statement(&obj));
    *text = obj.cursor;
    slots->read[slot] = obj;
    return obj.counts_from_end ? STATUS_CANCELED : obj.deferred->status;
}

static Status take_stretch(void *context, int slot)
{
    Obj *obj = ((Slots *)context)->whole;
    const Obj *more = &((Slots *)context)->read[slot];
    for (size_t i = 0; i < more->deferred->size / sizeof(Deferred); i++) {
        Deferred other = ((const Deferred *)more->deferred->data)[i];
        other.keyword.start = obj->cursor.start;
        TRY(read_other(obj, other.keyword, polygons_triangle_count(&obj->polygons) + other.next_face));
    }
    if (more->highest > obj->highest) {
        obj->highest = more->highest;
        obj->highest_at = (Cursor){obj->cursor.start, more->highest_at.at, obj->cursor.end};
    }
    if (more->corner_texcoords->size)
        fill_corner_texcoords(obj);
    obj->vertex_count += (int64_t)(more->vertices->size / sizeof(double[3]));
    obj->normal_count += more->normal_count;
    obj->corner_count += more->corner_count;
    obj->has_faces |= more->has_faces;
    obj->normals_are_per_corner |= more->normals_are_per_corner;
    TRY(writer_append(obj->vertices, more->vertices));
    TRY(writer_append(obj->colors, more->colors));
    TRY(writer_append(obj->normals, more->normals));
    TRY(writer_append(obj->texcoords, more->texcoords));
    TRY(writer_append(obj->corner_texcoords, more->corner_texcoords));
    return polygons_append(&obj->polygons, &more->polygons);
}

/* ---- The whole file ---- */

static Status keep_per_vertex(const Obj *obj, Writer *values, const char *name, Object *object)
{
    TRY(values->status);
    if (values->size != (size_t)obj->vertex_count * sizeof(double[3]))
        return STATUS_OK;
    return object_adopt(object, name, ARRAY_OF(DTYPE_F64, obj->vertex_count, 3), values);
}

static Status look_up_texcoords(Obj *obj)
{
    TRY(obj->texcoords->status);
    TRY(obj->corner_texcoords->status);
    const int64_t *indices = (const int64_t *)obj->corner_texcoords->data;
    size_t count = obj->texcoords->size / sizeof(double[2]), listed = obj->corner_texcoords->size / sizeof *indices;
    for (size_t i = 0; count && listed && i < (size_t)obj->corner_count; i++)
        writer_bytes(obj->polygons.texcoords,
                     i < listed && (size_t)indices[i] < count ? (const double *)obj->texcoords->data + 2 * indices[i]
                                                              : (const double[]){NAN, NAN},
                     sizeof(double[2]));
    return STATUS_OK;
}

/* Objects are what `o` names, unless only `g` divides the file. Materials are kept for the writer alone. */
static Status keep_names(Arena *arena, Obj *obj, Object *mesh)
{
    int64_t objects = face_groups_count(obj->objects), groups = face_groups_count(obj->groups);
    if (objects || groups)
        TRY(face_groups_name_objects(arena, objects > 1 || (objects && groups <= 1) ? obj->objects : obj->groups, true,
                                     mesh));
    if (!obj->material_library.at || !face_groups_count(obj->materials))
        return STATUS_OK;
    Cursor *library = &obj->material_library;
    cursor_trim(library);
    TRY(object_set_meta(mesh, "obj",
                        json_pack("{s:o, s:[]}", "library",
                                  text_to_json((const char *)library->at, cursor_left(library)), "materials")));
    return face_groups_finish(arena, obj->materials, true, FACE_MATERIALS,
                              json_object_get(object_meta(mesh, "obj"), "materials"), mesh);
}

static Status finish(Reading *reading, Obj *obj, Object *object)
{
    if (obj->highest > obj->vertex_count)
        return INVALID_AT_LINE(&obj->highest_at, "vertex %" PRId64 " is out of range: the file has %" PRId64,
                               obj->highest, obj->vertex_count);
    if (obj->vertex_count == 0)
        return INVALID("it has no vertices: no line begins with \"v\"");
    if (obj->has_surfaces)
        return INVALID("it has surfaces that are NURBS or other free-form patches; export them as polygons");
    if (obj->has_lines)
        warn(reading->warnings, "%s: lines and curves were left out.", reading->name);
    object->kind = KIND_CLOUD;
    TRY(keep_per_vertex(obj, obj->vertices, obj->has_faces ? "vertices" : "points", object));
    if (!obj->normals_are_per_corner && obj->normal_count == obj->vertex_count)
        TRY(keep_per_vertex(obj, obj->normals, "normals", object));
    TRY(keep_per_vertex(obj, obj->colors, "colors", object));
    TRY(colors_settle_type(object, "colors"));
    if (!obj->has_faces)
        return STATUS_OK;
    TRY(look_up_texcoords(obj));
    TRY(polygons_finish(reading, &obj->polygons, object));
    return keep_names(reading->arena, obj, object);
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
    Obj obj = {.object = object};
    TRY(cursor_over_text(reading->content, &obj.cursor));
    TRY(begin_arrays(reading->arena, &obj));
    TRY(writer_new(reading->arena, &obj.objects));
    TRY(writer_new(reading->arena, &obj.groups));
    TRY(writer_new(reading->arena, &obj.materials));
    reserve_arrays(&obj);
    Slots slots = {reading->arena, &obj};
    Stretches stretches = {.begin = begin_stretch, .read = read_stretch, .take = take_stretch, .context = &slots};
    while (cursor_skip_blanks(&obj.cursor)) {
        TRY(read_statement(&obj));
        TRY(input_follow(reading, &obj.cursor));
        if (obj.vertex_count) /* comments before that may say what the coordinates are */
            TRY(stretches_read(&stretches, &obj.cursor));
    }
    TRY(cursor_refuse_holes((Cursor){obj.cursor.start, obj.cursor.start, obj.cursor.end}));
    return finish(reading, &obj, object);
}

/* ---- Writing ---- */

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

/* For each corner, or else for each vertex, under one of the pairs of names that PLY files use. */
typedef struct {
    const Array *of_corners, *of_vertices[2];
    const char *names[2];
} Texcoords;

static Texcoords find_texcoords(const Object *mesh)
{
    static const char *const pairs[][2] = {{"s", "t"}, {"texture_u", "texture_v"}, {"u", "v"}};
    const Array *corners = object_find(mesh, "face_texcoord");
    if (corners && array_width(corners) == 6)
        return (Texcoords){corners, .names = {"face_texcoord", ""}};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        const Array *s = object_find(mesh, pairs[i][0]), *t = object_find(mesh, pairs[i][1]);
        if (s && t && s->rank == 1 && t->rank == 1)
            return (Texcoords){NULL, {s, t}, {pairs[i][0], pairs[i][1]}};
    }
    return (Texcoords){.names = {"", ""}};
}

static void write_texcoord(Writer *out, const Array *s, int64_t s_index, const Array *t, int64_t t_index)
{
    writer_text(out, "vt ");
    write_element(out, s->dtype, array_data(s), s_index);
    writer_text(out, " ");
    write_element(out, t->dtype, array_data(t), t_index);
    writer_text(out, "\n");
}

static bool is_textured(const Array *of_corners, int64_t face)
{
    bool known = of_corners;
    for (int i = 0; known && i < 6; i++)
        known = !isnan(array_get(of_corners, 6 * face + i));
    return known;
}

static void write_faces(Writer *out, const Object *mesh, const Texcoords *texcoords, bool with_normals)
{
    const Array *faces = object_find(mesh, "faces"), *of_corners = texcoords->of_corners;
    for (int64_t i = 0; texcoords->of_vertices[0] && i < texcoords->of_vertices[0]->shape[0]; i++)
        write_texcoord(out, texcoords->of_vertices[0], i, texcoords->of_vertices[1], i);
    for (int64_t i = 0; of_corners && i < 3 * faces->shape[0]; i++)
        if (is_textured(of_corners, i / 3))
            write_texcoord(out, of_corners, 2 * i, of_corners, 2 * i + 1);
    FaceGroups objects = face_groups_of_objects(mesh);
    FaceGroups materials = face_groups_of(mesh, FACE_MATERIALS, json_object_get(object_meta(mesh, "obj"), "materials"));
    const int32_t *corners = array_data(faces);
    for (int64_t face = 0, texcoord = 0; face < faces->shape[0] && out->status == STATUS_OK; face++) {
        const char *name;
        if ((name = face_groups_starting(&objects, face)))
            write_named_line(out, "o", name);
        if ((name = face_groups_starting(&materials, face)) && (*name || face > 0))
            write_named_line(out, "usemtl", name);
        bool textured = texcoords->of_vertices[0] || is_textured(of_corners, face);
        for (int i = 0; i < 3; i++) {
            int64_t vertex = (int64_t)*corners++ + 1;
            writer_text(out, i ? " " : "f ");
            write_integer(out, vertex);
            writer_text(out, textured || with_normals ? "/" : "");
            if (textured)
                write_integer(out, of_corners ? ++texcoord : vertex);
            if (with_normals) {
                writer_text(out, "/");
                write_integer(out, vertex);
            }
        }
        writer_text(out, "\n");
    }
}

static void write_head(Writer *out, const Object *mesh)
{
    FrameNote note = frame_note(mesh, true);
    const char *crs = object_text(mesh, "crs");
    const char *library = json_string_value(json_object_get(object_meta(mesh, "obj"), "library"));
    if (*note.text)
        writer_printf(out, "#%s\n", note.text);
    if (crs && strchr(crs, '[')) {
        writer_text(out, "# CRS=");
        for (; *crs; crs++)
            WRITER_PUT(out, char, (uint8_t)*crs < ' ' || *crs == '\\' ? ' ' : *crs);
        writer_text(out, "\n");
    }
    if (library)
        write_named_line(out, "mtllib", library);
}

typedef struct {
    const char *keyword;
    const Array *vectors, *colors;
    double full_scale;
} VectorLines;

static void write_vectors(void *context, Writer *out, int64_t first, int64_t end)
{
    const VectorLines *lines = context;
    for (int64_t i = first; i < end; i++) {
        writer_text(out, lines->keyword);
        write_three(out, lines->vectors, i, 1);
        if (lines->colors)
            write_three(out, lines->colors, i, lines->full_scale);
        writer_text(out, "\n");
    }
}

static Status write_obj(Writing *writing, const Object *mesh)
{
    Writer *out = writing->out;
    const Array *vertices = object_positions(mesh);
    const Array *normals = object_find(mesh, "normals"), *colors = object_find(mesh, "colors");
    colors = colors && colors->rank == 2 && colors->shape[1] >= 3 ? colors : NULL;
    Texcoords texcoords = find_texcoords(mesh);
    warn_of_lost_fields(writing, mesh, "OBJ",
                        NAMES("normals", colors ? "colors" : "", texcoords.names[0], texcoords.names[1],
                              face_groups_of_objects(mesh).index ? "face_object" : ""));
    write_head(out, mesh);
    enum { LINES_PER_TASK = 1 << 11 };
    VectorLines lines = {"v", vertices, colors, colors ? colors_full_scale(colors) : 1};
    TRY(output_items(writing, vertices->shape[0], LINES_PER_TASK, write_vectors, &lines));
    if (normals)
        TRY(output_items(writing, normals->shape[0], LINES_PER_TASK, write_vectors, &(VectorLines){"vn", normals}));
    write_faces(out, mesh, &texcoords, normals);
    return STATUS_OK;
}

const Format obj_format = {
    .names = NAMES("obj"),
    .extensions = NAMES("obj"),
    .media_type = "model/obj",
    .writes = MESHES,
    .reads_from_front = true,
    .read = read_obj,
    .write = write_obj,
};
