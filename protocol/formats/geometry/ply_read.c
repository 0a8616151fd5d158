#include "protocol/formats/attributes.h"
#include "protocol/formats/geometry/ply_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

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

static Status require_rows(const Ply *ply)
{
    Cursor rest = ply->cursor;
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
    TRY(require_rows(ply));
    bool is_mesh = ply->faces || ply->strips || (find_element(ply, "face") && !(reading->wanted & CLOUDS));
    TRY(table_allocate(&ply->vertices->table, is_mesh ? ROWS_ARE_VERTICES : ROWS_ARE_POINTS, ply->vertices->count,
                       object));
    if (ply->faces && !ply->strips)
        TRY(table_allocate(&ply->faces->table, ROWS_ARE_FACES, ply->faces->count, object));
    return polygons_begin(reading->arena, &ply->polygons);
}

static inline Status read_item(Ply *ply, Dtype dtype, const char *what, double *value)
{
    if (ply->is_text)
        return cursor_number(&ply->cursor, what, value);
    *value = cursor_value(&ply->cursor, dtype);
    return ply->cursor.overrun ? cursor_check(&ply->cursor, what) : STATUS_OK;
}

static inline bool is_below(double value, int64_t limit)
{
    return value >= 0 && value < (double)limit && value == (int32_t)value;
}

static Status refuse_item(const Ply *ply, const char *what, double value, int64_t limit)
{
    return INVALID_AT(&ply->cursor, ply->is_text,
                      "%s is %.17g, out of range: it must be a whole number from 0 to %" PRId64, what, value,
                      limit - 1);
}

/* −1 ends a strip, and every other triangle of one is reversed. */
static void extend_strip(Polygons *polygons, int32_t recent[2], int64_t *length, int32_t vertex)
{
    if (vertex >= 0 && *length >= 2 && vertex != recent[0] && vertex != recent[1] && recent[0] != recent[1])
        polygons_add_triangle(polygons, recent[0], recent[1], vertex);
    recent[*length % 2] = vertex;
    *length = vertex < 0 ? 0 : *length + 1;
}

static Status read_list(Ply *ply, const Element *element, const List *list, int64_t *length)
{
    double count, item;
    TRY(read_item(ply, list->count_type, "a list's length", &count));
    if (!is_below(count, INT32_MAX))
        return refuse_item(ply, "a list's length", count, INT32_MAX);
    *length = (int64_t)count;
    bool wanted = list == element->corners, is_strip = element == ply->strips;
    int32_t recent[2] = {0};
    for (int64_t i = 0, strip_length = 0; i < (int64_t)count; i++) {
        TRY(read_item(ply, list->item_type, "a list's entry", &item));
        if (list == element->texcoords && !ply->strips)
            WRITER_PUT(ply->polygons.texcoords, double, item);
        if (!wanted)
            continue;
        if (!is_below(item, ply->vertices->count) && !(is_strip && item == -1))
            return refuse_item(ply, "a face's vertex index", item, ply->vertices->count);
        if (is_strip)
            extend_strip(&ply->polygons, recent, &strip_length, (int32_t)item);
        else
            polygons_add_corner(&ply->polygons, (int32_t)item);
    }
    if (wanted && !is_strip)
        polygons_close(&ply->polygons);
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

static Status read_row(Ply *ply, const Element *element, int64_t row)
{
    TRY(interruption_check());
    const List *list = element->lists;
    int64_t lengths[MOST_LISTS] = {0}, *length = lengths;
    size_t start = ply->polygons.texcoords->size;
    for (const Column *column = element->table.columns; column < table_end(&element->table); column++)
        if (column->dtype == DTYPE_NONE)
            TRY(read_list(ply, element, list++, length++));
        else if (ply->is_text)
            TRY(column_parse(column, row, &ply->cursor));
        else if (column->held == column->dtype)
            cursor_read(&ply->cursor, column_at(column, row), (size_t)dtype_size(column->dtype));
        else if (column->data)
            column_set(column, row, cursor_value(&ply->cursor, column->dtype));
        else
            cursor_value(&ply->cursor, column->dtype);
    if (element->texcoords && !ply->strips)
        settle_texcoords(ply->polygons.texcoords, start, lengths[element->corners - element->lists]);
    return ply->is_text ? table_require_row_end(&ply->cursor) : STATUS_OK;
}

/* The usual binary faces, for as long as they are sound triangles. Returns how many it took. */
static int64_t read_plain_triangles(Ply *ply, const Element *element)
{
    const List *list = element->corners;
    if (element != ply->faces || ply->is_text || ply->cursor.big_endian || element->table.count != 1 ||
        list->count_type != DTYPE_U8 || (list->item_type != DTYPE_I32 && list->item_type != DTYPE_U32))
        return 0;
    uint32_t corners[3], limit = (uint32_t)ply->vertices->count;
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

static Status read_element(Ply *ply, const Element *element)
{
    Excerpt name = cursor_excerpt(&element->name);
    if (element->table.count == 0)
        return STATUS_OK;
    if (!ply->is_text && element->list_count == 0) {
        TRY(cursor_require(&ply->cursor, (uint64_t)element->count, element->table.record_size, name.text));
        table_unpack(&element->table, &ply->cursor, 0, element->count);
        return STATUS_OK;
    }
    for (int64_t row = read_plain_triangles(ply, element); row < element->count; row++)
        TRY(read_row(ply, element, row));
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

Status ply_read(Reading *reading, Object *object)
{
    Ply *ply;
    TRY(ARENA_ZEROED(reading->arena, 1, &ply));
    ply->object = object;
    for (int i = 0; i < PLY_COMMENTED_COUNT; i++)
        TRY(writer_new(reading->arena, &ply->commented[i]));
    TRY(cursor_over_text(reading->content, &ply->cursor));
    TRY(ply_parse_header(ply, reading->arena));
    TRY(allocate(ply, reading, object));
    for (int i = 0; i < ply->element_count; i++)
        TRY(read_element(ply, &ply->elements[i]));
    TRY(check_end(reading, ply));
    for (int i = 0; i < PLY_COMMENTED_COUNT; i++)
        TRY(set_commented(ply_commented[i], ply->commented[i], object));
    return object->kind == KIND_MESH ? polygons_finish(reading, &ply->polygons, object) : STATUS_OK;
}
