/* STL, binary and text. Corners at the same position become one vertex. */
#include "common/interruption.h"
#include "common/numbers.h"
#include "protocol/formats/cursor.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/geometry/face_groups.h"
#include "protocol/formats/geometry/lost_fields.h"
#include "protocol/formats/geometry/polygons.h"
#include "protocol/formats/geometry/strided.h"
#include "protocol/formats/input.h"
#include "protocol/formats/output.h"
#include "protocol/formats/parallel.h"
#include "protocol/formats/stretches.h"
#include "protocol/formats/vector.h"
#include "protocol/number_text.h"
#include "protocol/writer.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

/* Numbers the distinct positions of a triangle soup, in the order that they first appear. */
typedef struct {
    size_t size; /* of a position */
    Writer *positions, *slots;
    int32_t count;
} Weld;

enum { EMPTY = -1, FIRST_SLOTS = 1024, EXPECTED_VERTICES = 24 };

/* Empties it, or makes it if it is {0}. `size` is that of three floats or three doubles. */
static Status weld_begin(Arena *arena, size_t size, Weld *weld)
{
    weld->size = size;
    weld->count = 0;
    TRY(writer_begin(arena, &weld->positions));
    if (weld->slots && weld->slots->data)
        memset(weld->slots->data, EMPTY, weld->slots->size);
    return weld->slots ? STATUS_OK : writer_new(arena, &weld->slots);
}

/* Where the search for a position begins, in an open-addressed table. */
static int32_t *first_slot(const Weld *weld, const void *position)
{
    const uint8_t *bytes = position;
    uint64_t hash = mix_bits(LOAD_UNALIGNED(uint64_t, bytes));
    if (weld->size == sizeof(double[3]))
        hash = mix_bits(hash + LOAD_UNALIGNED(uint64_t, bytes + 8));
    hash = mix_bits(hash + LOAD_UNALIGNED(uint64_t, bytes + weld->size - 8));
    size_t mask = weld->slots->size / sizeof(int32_t) - 1;
    return (int32_t *)weld->slots->data + (hash & mask);
}

static int32_t *next_slot(const Weld *weld, int32_t *slot)
{
    return ++slot == (int32_t *)(weld->slots->data + weld->slots->size) ? (int32_t *)weld->slots->data : slot;
}

static const uint8_t *position_of(const Weld *weld, int32_t vertex)
{
    return weld->positions->data + (size_t)vertex * weld->size;
}

/* The table outgrows the cache, and waiting for memory takes most of the time unless that is asked for early. */
static void weld_expect(const Weld *weld, const void *position)
{
    if (weld->count)
        __builtin_prefetch(first_slot(weld, position));
}

static Status grow(Weld *weld)
{
    if (weld->count == INT32_MAX / 2 + 1)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "it has more than %d vertices; split it", weld->count);
    if (!writer_extend(weld->slots, weld->slots->size ? weld->slots->size : FIRST_SLOTS * sizeof(int32_t)))
        return weld->slots->status;
    memset(weld->slots->data, EMPTY, weld->slots->size);
    for (int32_t vertex = 0; vertex < weld->count && !is_interrupted(interruption_watched); vertex++) {
        weld_expect(weld, position_of(weld, MIN(vertex + EXPECTED_VERTICES, weld->count - 1)));
        int32_t *slot = first_slot(weld, position_of(weld, vertex));
        while (*slot != EMPTY)
            slot = next_slot(weld, slot);
        *slot = vertex;
    }
    return interruption_check();
}

/* Positions are the same if their bytes are. */
static Status weld_add(Weld *weld, const void *position, int32_t *vertex)
{
    if ((size_t)weld->count * 2 * sizeof(int32_t) >= weld->slots->size)
        TRY(grow(weld));
    int32_t *slot = first_slot(weld, position);
    while (*slot != EMPTY && memcmp(position_of(weld, *slot), position, weld->size) != 0)
        slot = next_slot(weld, slot);
    if (*slot == EMPTY) {
        writer_bytes(weld->positions, position, weld->size);
        TRY(weld->positions->status);
        *slot = weld->count++;
    }
    *vertex = *slot;
    return STATUS_OK;
}

/* ---- The file ---- */

enum { TITLE_BYTES = 80, FACET_BYTES = 50, SNIFFED_BYTES = 512 };

typedef struct {
    const Reading *reading;
    Cursor cursor;
    Weld weld;
    Polygons polygons;
    Writer *solids; /* NULL in a stretch */
    Object *object;
    bool has_ended; /* a text, so far */
} Stl;

/* Many binary files begin with "solid" too, but none goes on without control characters. */
static bool is_text(Cursor cursor)
{
    cursor_skip(&cursor, "\xef\xbb\xbf");
    cursor_skip_blanks(&cursor);
    if (cursor_left(&cursor) < 5 || strncasecmp((const char *)cursor.at, "solid", 5) != 0)
        return false;
    for (size_t i = TITLE_BYTES; i < SNIFFED_BYTES && cursor.start + i < cursor.end; i++)
        if (cursor.start[i] < '\t')
            return false;
    return true;
}

static Status read_text_vertex(Stl *stl)
{
    double position[3];
    for (int axis = 0; axis < 3; axis++) {
        TRY(cursor_local_number(&stl->cursor, "a coordinate", &position[axis]));
        position[axis] += 0.0; /* −0 welds with 0 */
    }
    int32_t vertex;
    TRY(weld_add(&stl->weld, position, &vertex));
    polygons_add_corner(&stl->polygons, vertex);
    return STATUS_OK;
}

/* A name runs to the end of its line, unless the whole file is one line. */
static Cursor take_name(Cursor *text)
{
    Cursor near = *text, *cursor = &near, word, before = *text, name = *text;
    near.end = near.at + MIN(cursor_left(text), INPUT_PEEK_BYTES);
    size_t sniffed = MIN(cursor_left(cursor), SNIFFED_BYTES);
    bool has_lines = memchr(cursor->at, '\n', sniffed) || memchr(cursor->at, '\r', sniffed);
    while (cursor_skip_spaces(cursor) && cursor_word(cursor, &word)) {
        Cursor rest = *cursor, next;
        if (cursor_is(&word, "facet") && (!has_lines || (cursor_word(&rest, &next) && cursor_is(&next, "normal"))))
            break;
        before = *cursor;
    }
    name.end = text->at = before.at;
    return name;
}

/* A text file has no comments, so the first name may end with what others have in one. */
static Status begin_solid(Stl *stl)
{
    Cursor name = take_name(&stl->cursor);
    if (face_groups_count(stl->solids) == 0) {
        TRY(frame_note_read(name, stl->object));
        FrameNote note = frame_note(stl->object, true);
        size_t length = strlen(note.text);
        if (cursor_left(&name) >= length && memcmp(name.end - length, note.text, length) == 0)
            name.end -= length;
    }
    face_groups_start(stl->solids, name, polygons_triangle_count(&stl->polygons));
    return STATUS_OK;
}

static Status cut_off(const Stl *stl)
{
    return INVALID_AT_LINE(&stl->cursor, "the file is cut off: it does not end with endfacet and endsolid");
}

static Status read_word(Stl *stl, Cursor word)
{
    bool was_end = cursor_is(&word, "end"); /* "end solid" */
    if (was_end && !cursor_word(&stl->cursor, &word))
        return cut_off(stl);
    stl->has_ended = cursor_is(&word, was_end ? "solid" : "endsolid") || (stl->has_ended && *word.at < ' ');
    if (cursor_is(&word, "vertex"))
        return read_text_vertex(stl);
    if (!stl->solids && (stl->has_ended || cursor_is(&word, "solid")))
        return STATUS_CANCELED;
    if (stl->has_ended)
        take_name(&stl->cursor);
    else if (cursor_is(&word, "solid"))
        return begin_solid(stl);
    else if (cursor_is(&word, was_end ? "facet" : "endfacet") && stl->polygons.corners < 3)
        return INVALID_AT_LINE(&word, "the facet has %d vertices, and needs three", (int)stl->polygons.corners);
    else if (cursor_is(&word, was_end ? "facet" : "endfacet"))
        polygons_close(&stl->polygons);
    else if (cursor_is(&word, "facet") && stl->polygons.corners)
        return INVALID_AT_LINE(&word, "a facet begins before the last one's endfacet");
    return STATUS_OK;
}

static Status read_facet(Stl *stl)
{
    const uint8_t *facet = cursor_take(&stl->cursor, FACET_BYTES);
    if (!facet)
        return cursor_check(&stl->cursor, "a triangle");
    size_t ahead = EXPECTED_VERTICES / 3 * FACET_BYTES;
    for (int corner = 1; corner <= 3 && cursor_left(&stl->cursor) >= ahead; corner++)
        weld_expect(&stl->weld, facet + ahead + corner * sizeof(float[3]));
    float corners[3][3];
    memcpy(corners, facet + sizeof(float[3]), sizeof corners);
    int32_t vertices[3];
    for (int corner = 0; corner < 3; corner++) {
        for (int axis = 0; axis < 3; axis++)
            corners[corner][axis] += 0.0f;
        TRY(weld_add(&stl->weld, corners[corner], &vertices[corner]));
    }
    polygons_add_triangle(&stl->polygons, vertices[0], vertices[1], vertices[2]);
    return STATUS_OK;
}

/* Each stretch (stretches.h) is welded by itself, which leaves a fraction of its corners for the whole file's weld. */
typedef struct {
    Stl *whole, stretches[STRETCH_SLOTS];
    Writer *numbers; /* of one stretch's vertices, in the whole */
} Slots;

static Status begin_stretch(void *context, int slot)
{
    Slots *slots = context;
    Arena *arena = slots->whole->reading->arena;
    TRY(weld_begin(arena, slots->whole->weld.size, &slots->stretches[slot].weld));
    return polygons_begin(arena, &slots->stretches[slot].polygons);
}

static Status read_stretch(void *context, int slot, Cursor *text, int64_t first, int64_t end)
{
    Stl *kept = &((Slots *)context)->stretches[slot], stl = *kept;
    stl.cursor = *text;
    for (int64_t i = first; i < end; i++)
        TRY(read_facet(&stl));
    for (Cursor word; cursor_word(&stl.cursor, &word);)
        TRY(read_word(&stl, word));
    *text = stl.cursor;
    kept->weld = stl.weld;
    return stl.polygons.corners ? STATUS_CANCELED : stl.polygons.triangles->status;
}

static Status take_stretch(void *context, int slot)
{
    Slots *slots = context;
    Stl *stl = slots->whole;
    const Weld *more = &slots->stretches[slot].weld;
    TRY(writer_begin(stl->reading->arena, &slots->numbers));
    int32_t *numbers = writer_extend(slots->numbers, (size_t)more->count * sizeof *numbers);
    TRY(slots->numbers->status);
    for (int32_t vertex = 0; vertex < more->count; vertex++) {
        weld_expect(&stl->weld, position_of(more, MIN(vertex + EXPECTED_VERTICES, more->count - 1)));
        TRY(weld_add(&stl->weld, position_of(more, vertex), &numbers[vertex]));
    }
    const Polygons *polygons = &slots->stretches[slot].polygons;
    int32_t *corners = (int32_t *)polygons->triangles->data;
    for (int64_t i = 0, count = 3 * polygons_triangle_count(polygons); i < count; i++)
        corners[i] = numbers[corners[i]];
    return polygons_append(&stl->polygons, polygons);
}

static Stretches stretches_of(Slots *slots)
{
    return (Stretches){.begin = begin_stretch, .read = read_stretch, .take = take_stretch, .context = slots};
}

static Status read_text(Stl *stl)
{
    Stretches stretches = stretches_of(&(Slots){stl});
    stretches.last_word = "endfacet";
    Cursor solids = stl->cursor; /* without the padding after them */
    for (Cursor word; cursor_word(&stl->cursor, &word);) {
        solids.end = stl->has_ended && *word.at < ' ' ? solids.end : word.at;
        TRY(read_word(stl, word));
        TRY(input_follow(stl->reading, &stl->cursor));
        if (!stl->polygons.corners && !stl->has_ended)
            TRY(stretches_read(&stretches, &stl->cursor));
    }
    TRY(cursor_refuse_holes(solids));
    return stl->has_ended && !stl->polygons.corners ? STATUS_OK : cut_off(stl);
}

/* Whether every edge is also walked the other way, by a checksum. */
static bool is_closed(const Writer *triangles)
{
    const uint32_t *corners = (const uint32_t *)triangles->data;
    uint64_t balance = 0;
    for (size_t i = 0; i < triangles->size / sizeof *corners; i++) {
        uint64_t from = corners[i], to = corners[i % 3 == 2 ? i - 2 : i + 1];
        balance += mix_bits(from << 32 | to) - mix_bits(to << 32 | from);
    }
    return triangles->size > 0 && balance == 0;
}

static Status read_facets(Stl *stl, size_t count)
{
    Cursor facets = stl->cursor, hole;
    Stretches stretches = stretches_of(&(Slots){stl});
    stretches.items = ITEMS_ARE_RECORDS;
    stretches.record_bytes = FACET_BYTES;
    for (stretches.end = (int64_t)count; stretches.next < stretches.end; stretches.next++) {
        TRY(interruption_check());
        TRY(input_follow(stl->reading, &stl->cursor));
        TRY(stretches_read(&stretches, &stl->cursor));
        TRY(read_facet(stl));
    }
    TRY(stl->polygons.triangles->status);
    facets.end = stl->cursor.at;
    if (cursor_find_hole(facets, &hole) && !is_closed(stl->polygons.triangles)) /* some scripts leave spare facets */
        return INVALID_AT_BYTE(&hole, HOLE_MESSAGE, cursor_left(&hole), *hole.at);
    return STATUS_OK;
}

static bool is_padding(const uint8_t *at, const uint8_t *end)
{
    return at == end || memcmp(at, at + 1, (size_t)(end - at - 1)) == 0;
}

/* Exporters leave wrong counts. One that is too high looks like a cut-off file, unless the surface is closed. */
static Status read_binary(Stl *stl, Reading *reading)
{
    Cursor *cursor = &stl->cursor;
    cursor_take(cursor, TITLE_BYTES);
    size_t claimed = CURSOR_GET(cursor, uint32_t), present = cursor_left(cursor) / FACET_BYTES, count = claimed;
    TRY(cursor_check(cursor, "its header"));
    TRY(frame_note_read((Cursor){cursor->start, cursor->start, cursor->start + TITLE_BYTES}, stl->object));
    if (input_is_open(reading)) { /* its size is not known, so it must be just as it claims */
        TRY(read_facets(stl, claimed));
        TRY(input_await_all(reading, cursor));
        return cursor_left(cursor) ? INVALID("more follows its triangles") : STATUS_OK;
    }
    bool whole = cursor_left(cursor) % FACET_BYTES == 0;
    bool padded = claimed <= present && is_padding(cursor->at + claimed * FACET_BYTES, cursor->end);
    if (!padded && (whole || claimed == 0))
        count = present + !whole;
    TRY(cursor_require(cursor, count, FACET_BYTES, "triangles"));
    TRY(read_facets(stl, count));
    if (claimed > count && !is_closed(stl->polygons.triangles))
        return INVALID_AT_BYTE(cursor,
                               "the file is cut off, or its count is wrong: it claims %zu triangles and holds %zu, "
                               "which do not close; if they are all, set bytes 80 to 83 to 0",
                               claimed, count);
    if (claimed != count)
        warn(reading->warnings, "%s claims %zu triangles but holds %zu; all were read.", reading->name, claimed, count);
    else if (!padded)
        warn(reading->warnings, "%s has %zu bytes after its last triangle; they were ignored.", reading->name,
             cursor_left(cursor));
    return STATUS_OK;
}

static Status read_stl(Reading *reading, Object *object)
{
    Stl stl = {reading, cursor_over(reading->content), .object = object};
    TRY(writer_new(reading->arena, &stl.solids));
    bool text = is_text(stl.cursor);
    Dtype dtype = text ? DTYPE_F64 : DTYPE_F32;
    TRY(weld_begin(reading->arena, 3 * (size_t)dtype_size(dtype), &stl.weld));
    TRY(polygons_begin(reading->arena, &stl.polygons));
    if (text)
        TRY(cursor_over_text(reading->content, &stl.cursor));
    TRY(text ? read_text(&stl) : read_binary(&stl, reading));
    TRY(object_adopt(object, "vertices", ARRAY_OF(dtype, stl.weld.count, 3), stl.weld.positions));
    TRY(polygons_finish(reading, &stl.polygons, object));
    if (face_groups_count(stl.solids) < 2)
        return STATUS_OK;
    TRY(face_groups_name_objects(reading->arena, stl.solids, false, object));
    return object_set_meta(object, "stl_solids", json_true());
}

static void write_facet(uint8_t *record, const Array *vertices, const int32_t *face)
{
    double corners[3][3], normal[3];
    float numbers[4][3];
    for (int i = 0; i < 9; i++) {
        corners[i / 3][i % 3] = array_get(vertices, 3 * (int64_t)face[i / 3] + i % 3);
        numbers[1 + i / 3][i % 3] = (float)corners[i / 3][i % 3];
    }
    triangle_normal(corners[0], corners[1], corners[2], normal);
    double length = sqrt(vector_dot(normal, normal));
    for (int axis = 0; axis < 3; axis++)
        numbers[0][axis] = length > 0 ? (float)(normal[axis] / length) : 0;
    memcpy(record, numbers, sizeof numbers);
    memset(record + sizeof numbers, 0, FACET_BYTES - sizeof numbers);
}

enum { FACETS_PER_TASK = 1 << 14, MEASURED_FACES = 1024, ROUNDING_PARTS = 64 };

typedef struct {
    const Array *vertices;
    const int32_t *faces;
} Facets;

static void write_facets(void *context, uint8_t *records, int64_t first, int64_t end)
{
    const Facets *facets = context;
    for (int64_t i = first; i < end; i++)
        write_facet(records + (i - first) * FACET_BYTES, facets->vertices, facets->faces + 3 * i);
}

typedef struct {
    const Array *vertices;
    int64_t each;
    double worst[ROUNDING_PARTS], extent[ROUNDING_PARTS];
} Rounding;

static void measure_rounding(void *context, int64_t first, int64_t end)
{
    Rounding *rounding = context;
    double worst = 0, extent = 0;
    for (int axis = 0; axis < 3; axis++)
        for (int64_t i = first; i < end; i++) {
            double value = array_get(rounding->vertices, 3 * i + axis), error = fabs(value - (float)value);
            double reach = fabs(value - array_get(rounding->vertices, axis));
            worst = error > worst ? error : worst;
            extent = reach > extent ? reach : extent;
        }
    rounding->worst[first / rounding->each] = worst;
    rounding->extent[first / rounding->each] = extent;
}

/* The mean length of some of the edges; infinity if there are none. */
static double usual_edge(const Array *vertices, const Array *faces)
{
    const int32_t *corners = array_data(faces);
    double sum = 0, count = 0;
    for (int64_t face = 0; face < faces->shape[0]; face += 1 + faces->shape[0] / MEASURED_FACES)
        for (int corner = 0; corner < 3; corner++, count++) {
            int64_t from = corners[3 * face + corner], to = corners[3 * face + (corner + 1) % 3];
            double squared = 0;
            for (int axis = 0; axis < 3; axis++)
                squared += pow(array_get(vertices, 3 * to + axis) - array_get(vertices, 3 * from + axis), 2);
            sum += sqrt(squared);
        }
    return sum > 0 ? sum / count : INFINITY;
}

/* Any mesh moves by a few parts in 10⁸ of its size, which is not worth a warning. */
static Status check_rounding(const Writing *writing, const Array *vertices, const Array *faces)
{
    double worst = 0, extent = 0;
    Rounding rounding = {vertices, vertices->shape[0] / ROUNDING_PARTS + FACETS_PER_TASK};
    TRY(parallel_spans(vertices->shape[0], rounding.each, measure_rounding, &rounding));
    for (int part = 0; part < ROUNDING_PARTS; part++) {
        worst = fmax(worst, rounding.worst[part]);
        extent = fmax(extent, rounding.extent[part]);
    }
    if (isinf(worst))
        return INVALID("the coordinates are beyond the range of STL's float32; choose ply or obj");
    if (extent > 0 && worst > 1e-3 * extent)
        return INVALID("STL holds only float32, whose precision this far from the origin would bend the mesh by %.2g; "
                       "choose ply or obj, "
                       "or `transform` it to the origin",
                       worst);
    if (worst > fmin(1e-5 * extent, 1e-3 * usual_edge(vertices, faces)))
        warn(writing->warnings,
             "STL holds only float32, so coordinates lost precision: they moved by up to %.2g. PLY and OBJ keep them "
             "whole.",
             worst);
    return STATUS_OK;
}

/* Only text can hold several solids. Its numbers are those of the binary form. */
static void write_solids(Writer *out, const Object *mesh, const FaceGroups *solids)
{
    const Array *faces = object_find(mesh, "faces");
    const char *open = NULL;
    for (int64_t face = 0; face < faces->shape[0] && !is_interrupted(interruption_watched); face++) {
        const char *name = face_groups_starting(solids, face);
        if (name) {
            if (open)
                write_named_line(out, "endsolid", open);
            write_named_line(out, "solid", open = name);
        }
        if (face == 0 && out->status == STATUS_OK) {
            out->size--;
            writer_printf(out, "%s\n", frame_note(mesh, true).text);
        }
        float numbers[FACET_BYTES / sizeof(float) + 1];
        write_facet((uint8_t *)numbers, object_positions(mesh), (const int32_t *)array_data(faces) + 3 * face);
        for (int i = 0; i < 12; i++) {
            writer_text(out, i == 0 ? "facet normal " : i == 3 ? "\nouter loop\nvertex " : i % 3 ? " " : "\nvertex ");
            write_double(out, numbers[i]);
        }
        writer_text(out, "\nendloop\nendfacet\n");
    }
    write_named_line(out, "endsolid", open ? open : "");
}

static Status write_stl(Writing *writing, const Object *mesh)
{
    const Array *vertices = object_positions(mesh), *faces = object_find(mesh, "faces");
    TRY(check_rounding(writing, vertices, faces));
    FaceGroups solids = face_groups_of_objects(mesh);
    bool as_text = solids.index && faces->shape[0] && object_meta(mesh, "stl_solids");
    warn_of_lost_fields(writing, mesh, "STL",
                        NAMES("normals", as_text || json_array_size(solids.names) == 1 ? "face_object" : ""));
    if (as_text) {
        write_solids(writing->out, mesh, &solids);
        return STATUS_OK;
    }
    char title[TITLE_BYTES] = "";
    snprintf(title, sizeof title, "Binary STL from geomd%s", frame_note(mesh, true).text);
    writer_bytes(writing->out, title, sizeof title);
    WRITER_PUT(writing->out, uint32_t, (uint32_t)faces->shape[0]);
    return output_records(writing, faces->shape[0], FACET_BYTES, write_facets, &(Facets){vertices, array_data(faces)});
}

const Format stl_format = {
    .names = NAMES("stl"),
    .extensions = NAMES("stl"),
    .media_type = "model/stl",
    .writes = MESHES,
    .reads_from_front = true,
    .read = read_stl,
    .write = write_stl,
};
