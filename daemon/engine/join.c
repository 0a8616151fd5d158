/* Each member of the joined object is one array, into which every part's rows or cells are copied. A part that lacks
 * the member leaves NaN, null or 0. */
#include "daemon/engine/join.h"

#include "common/interruption.h"
#include "daemon/engine/frames.h"
#include "daemon/engine/placement.h"
#include "protocol/formats/colors.h"
#include "protocol/formats/geometry/las.h"
#include "protocol/json_tree.h"
#include "protocol/object_check.h"
#include "protocol/text_field.h"

#define ALIGNED_CELLS 1e-2 /* how far a tile's corners may be from the others' lattice */

typedef struct {
    const Object *object; /* in the shared frame */
    const char *name;
    int64_t corner[3]; /* of a tile, among the joined grid's cells */
} Piece;

typedef struct {
    Arena *arena;
    Piece *pieces;
    int count;
    Object *joined;
    bool has_gaps; /* between tiles */
} Joining;

#define FOR_EACH_PIECE(piece, joining) \
    for (Piece *piece = (joining)->pieces; piece < (joining)->pieces + (joining)->count; piece++)

static Status in_piece(Status status, const Piece *piece)
{
    if (status == STATUS_INVALID_ARGUMENT)
        error_prefix("%s", piece->name);
    return status;
}

/* ---- One frame ---- */

static int how_much_it_says(const Object *object)
{
    int score = 0;
    for (const char *const *name = NAMES("crs", "units", "space", "up"); *name; name++)
        score = 2 * score + (object_text(object, *name) != NULL);
    return score >= 8 ? 8 : score;
}

/* Among those on one map, the first that knows the unit of its heights leads. */
static Status choose_anchor(const Joining *joining, const Object **anchor)
{
    *anchor = joining->pieces->object;
    FOR_EACH_PIECE (piece, joining)
        if (how_much_it_says(piece->object) > how_much_it_says(*anchor))
            *anchor = piece->object;
    Frame led, frame;
    if (frame_of(*anchor, false, &led) != STATUS_OK || !led.crs || led.height_unit)
        return STATUS_OK;
    FOR_EACH_PIECE (piece, joining) {
        bool same_map = false;
        if (frame_of(piece->object, false, &frame) == STATUS_OK && frame.crs && frame.height_unit)
            TRY(crs_same_map(frame.crs, led.crs, &same_map));
        if (same_map) {
            *anchor = piece->object;
            break;
        }
    }
    return STATUS_OK;
}

/* Where the parts differ in what is up, it becomes z. The others follow the anchor. */
static Status stand_upright(const Joining *joining, const Object **anchor)
{
    bool any_upright = false;
    FOR_EACH_PIECE (piece, joining)
        any_upright |= says_up(piece->object, "z");
    if (!any_upright || !says_up(*anchor, "y") || (*anchor)->kind == KIND_GRID)
        return STATUS_OK;
    Object *turned;
    Affine turn = affine_from_columns(dvec3(1, 0, 0), dvec3(0, 0, 1), dvec3(0, -1, 0), dvec3(0, 0, 0));
    TRY(object_new_in(joining->arena, KIND_NONE, &turned));
    TRY(object_move(*anchor, &turn, turned));
    json_object_set_new(turned->attributes, "up", json_string("z"));
    FOR_EACH_PIECE (piece, joining)
        piece->object = piece->object == *anchor ? turned : piece->object;
    *anchor = turned;
    return STATUS_OK;
}

static void release_request(void *request)
{
    request_release(request);
}

/* As if the two were the inputs of a method. `*height_scale` is for a raster's values. */
static Status share_frame(Arena *arena, const char *field, const Object *anchor, Piece *piece, json_t *report,
                          double *height_scale)
{
    typedef struct {
        const Object *anchor, *other;
    } Pair;
    Pair pair = {anchor, piece->object};
    Field fields[] = {{FIELD(Pair, anchor, FIELD_OBJECT)}, {FIELD(Pair, other, FIELD_OBJECT)}, {0}};
    fields[0].name = fields[1].name = field;
    Method method = {.fields = fields};
    Request *request;
    TRY(ARENA_ZEROED(arena, 1, &request));
    TRY(arena_defer(arena, release_request, request));
    request->method = &method;
    request->fields = &pair;
    request_list_objects(request);
    Frames *frames;
    TRY(frames_settle(request, &frames));
    frames_report(frames, report);
    *height_scale = frames_height_scale(frames, pair.other);
    piece->object = pair.other;
    return STATUS_OK;
}

static Status share_frames(Joining *joining, const char *field, json_t *report)
{
    const Object *anchor;
    TRY(choose_anchor(joining, &anchor));
    TRY(stand_upright(joining, &anchor));
    FOR_EACH_PIECE (piece, joining) {
        double height_scale = 1;
        if (piece->object == anchor)
            continue;
        Status status = share_frame(joining->arena, field, anchor, piece, report, &height_scale);
        if (status != STATUS_OK) { /* the caller blames the field itself */
            Error error = *error_last();
            const char *inner = strchr(error.field, '.');
            memmove(error.field, inner ? inner + 1 : "", inner ? strlen(inner) : 1);
            return in_piece(error_raise(&error), piece);
        }
        if (anchor->kind == KIND_GRID && anchor->grid.rank == 2 && fabs(height_scale - 1) > 1e-5)
            return in_piece(INVALID_FIELD("units", "its heights are in another unit than the other tiles'"), piece);
    }
    FOR_EACH_PIECE (piece, joining)
        for (const char *const *name = NAMES("space", "up"); *name; name++)
            if (object_text(piece->object, *name) && !(**name == 'u' && object_text(anchor, "crs")))
                json_object_set(joining->joined->attributes, *name, json_object_get(piece->object->attributes, *name));
    joining->joined->grid = anchor->grid;
    TRY(object_copy_place(joining->joined, anchor));
    json_t *las = object_meta(anchor, "las");
    return las ? object_set_meta(joining->joined, "las", json_incref(las)) : STATUS_OK;
}

/* ---- One lattice ---- */

static Status place_tile(const Grid *lattice, Piece *piece)
{
    const Grid *grid = &piece->object->grid;
    if (!grid_has_cell_size(piece->object) || grid->rank != lattice->rank)
        return INVALID("it has no place among the other tiles; give each its world file, or `paste` them by index");
    Affine to_world = grid_affine(lattice), own = grid_affine(grid), to_cells = affine_inverse(&to_world);
    to_cells = affine_compose(&to_cells, &own);
    DVec3 first = affine_column(&to_cells, 3);
    DVec3 corner = dvec3(rint(first.x), rint(first.y), grid->rank == 3 ? rint(first.z) : 0);
    DBox cells = {dvec3(0, 0, 0), dvec3((double)grid->size[0], (double)grid->size[1], (double)grid->size[2])};
    for (int i = 0; i < 8; i++) {
        DVec3 at = dbox_corner(cells, i), off = dvec3_sub(affine_point(&to_cells, at), dvec3_add(at, corner));
        if (!(hypot(hypot(off.x, off.y), grid->rank == 3 ? off.z : 0) <= ALIGNED_CELLS))
            return INVALID("its cells, %g × %g from (%.10g, %.10g), do not line up with the other tiles', %g × %g from "
                           "(%.10g, %.10g); `resample` it first",
                           grid->spacing[0], grid->spacing[1], grid->origin[0], grid->origin[1], lattice->spacing[0],
                           lattice->spacing[1], lattice->origin[0], lattice->origin[1]);
    }
    if (dvec3_length(corner) > INT32_MAX)
        return INVALID("it lies too far from the other tiles for one grid to hold them");
    for (int axis = 0; axis < 3; axis++)
        piece->corner[axis] = (int64_t)dvec3_at(corner, axis);
    return STATUS_OK;
}

/* The first cell in the joined grid of a tile's row. */
static int64_t row_start(const Joining *joining, const Piece *piece, int64_t row)
{
    const int64_t *size = joining->joined->grid.size, *corner = piece->corner, rows = piece->object->grid.size[1];
    return ((corner[2] + row / rows) * size[1] + corner[1] + row % rows) * size[0] + corner[0];
}

static Status lay_tiles(Joining *joining)
{
    Grid *grid = &joining->joined->grid;
    int64_t low[3] = {0}, high[3] = {0}, unplaced = 0;
    FOR_EACH_PIECE (piece, joining) {
        TRY(in_piece(place_tile(grid, piece), piece));
        unplaced += !grid_is_placed(piece->object);
        for (int axis = 0; axis < 3; axis++) {
            low[axis] = min_i64(low[axis], piece->corner[axis]);
            high[axis] = max_i64(high[axis], piece->corner[axis] + piece->object->grid.size[axis]);
        }
    }
    if (unplaced == joining->count)
        return INVALID("the grids have no place, so they would lie on each other; give each its `origin`");
    Affine to_world = grid_affine(grid);
    DVec3 origin = affine_point(&to_world, dvec3((double)low[0], (double)low[1], (double)low[2]));
    double cells = 1;
    for (int axis = 0; axis < 3; axis++) {
        grid->origin[axis] = dvec3_at(origin, axis);
        cells *= (double)(grid->size[axis] = high[axis] - low[axis]);
        FOR_EACH_PIECE (piece, joining)
            piece->corner[axis] -= low[axis];
    }
    if (cells * sizeof(float) > (double)host_limit())
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "the tiles span %.4g cells, more than memory holds; join only neighbours", cells);
    uint8_t *covered;
    TRY(ARENA_ZEROED(joining->arena, (size_t)cells + 1, &covered));
    FOR_EACH_PIECE (piece, joining)
        for (int64_t row = 0; row < piece->object->grid.size[1] * piece->object->grid.size[2]; row++)
            memset(covered + row_start(joining, piece, row), 1, (size_t)piece->object->grid.size[0]);
    joining->has_gaps = memchr(covered, 0, (size_t)cells);
    return STATUS_OK;
}

/* ---- Members ---- */

typedef struct {
    const char *name;
    Array layout;
    int site_rank; /* the axes before the channels */
    int64_t channels;
    bool is_text, is_color;
    const char *list; /* the attribute whose names it numbers, or NULL */
    Dictionary dictionary;
    uint8_t *data;
} JoinedColumn;

static int64_t channels_of(const Array *array, int site_rank)
{
    int64_t channels = 1;
    for (int axis = site_rank; axis < array->rank; axis++)
        channels *= array->shape[axis];
    return channels;
}

static bool is_elements(const Object *object, const char *name)
{
    return strcmp(name, object->kind == KIND_MESH ? "faces" : object->kind == KIND_POLYLINE ? "segments" : "") == 0;
}

static int64_t rows_of(const Object *object, const char *name)
{
    return is_elements(object, name)            ? object_find(object, name)->shape[0]
           : object_is_face_field(object, name) ? object_find(object, "faces")->shape[0]
                                                : object_site_count(object);
}

/* A type that holds the values of both. */
static Dtype wider_dtype(Dtype one, Dtype other)
{
    if (one == other || one == DTYPE_BOOL || other == DTYPE_BOOL)
        return one == DTYPE_BOOL ? other : one;
    Dtype low = one < other ? one : other, high = one < other ? other : one;
    if (dtype_is_float(high))
        return high == DTYPE_F32 && dtype_size(low) < 4 ? DTYPE_F32 : DTYPE_F64;
    if (low == DTYPE_U8 && high != DTYPE_I8)
        return high;
    return high == DTYPE_I32 && low != DTYPE_U32 ? DTYPE_I32 : dtype_size(high) < 4 ? DTYPE_I32 : DTYPE_I64;
}

static Status widen_column(JoinedColumn *column, const Array *array)
{
    Array *layout = &column->layout;
    int64_t channels = channels_of(array, column->site_rank);
    bool adds_alpha = column->is_color && channels + column->channels == 7;
    if ((text_field_strings(array) != NULL) != column->is_text)
        return INVALID("`%s` is text in one input and numbers in another; rename or drop one", column->name);
    if (channels != column->channels && !adds_alpha)
        return INVALID("`%s` has %lld numbers for each site, but %lld in an earlier input", column->name,
                       (long long)channels, (long long)column->channels);
    if (adds_alpha)
        layout->shape[layout->rank - 1] = column->channels = 4;
    layout->dtype = wider_dtype(layout->dtype, array->dtype);
    return STATUS_OK;
}

static Status describe_column(const Joining *joining, const Member *first, JoinedColumn *column)
{
    const Object *joined = joining->joined;
    const char *name = first->name;
    bool is_grid = joined->kind == KIND_GRID;
    *column = (JoinedColumn){name, first->array, is_grid ? joined->grid.rank : 1,
                             .is_text = text_field_strings(&first->array),
                             .is_color = strcmp(name, "colors") == 0 && !text_field_strings(&first->array)};
    column->channels = channels_of(&first->array, column->site_rank);
    const char *list = strcmp(name, "face_object") == 0    ? "object_names"
                       : strcmp(name, "face_surface") == 0 ? "surface_names"
                                                           : NULL;
    Array *layout = &column->layout;
    layout->shape[0] = 0;
    FOR_EACH_PIECE (piece, joining) {
        const Array *array = object_find(piece->object, name);
        if (array)
            TRY(in_piece(widen_column(column, array), piece));
        layout->shape[0] += rows_of(piece->object, name);
        if (list && !is_grid && column->channels == 1 && json_object_get(piece->object->attributes, list))
            column->list = list;
    }
    for (int axis = 0; is_grid && axis < column->site_rank; axis++)
        layout->shape[axis] = joined->grid.size[column->site_rank - 1 - axis];
    if (layout->shape[0] > INT32_MAX)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "together they have more than %d `%s`; join fewer", INT32_MAX, name);
    if (column->list)
        layout->dtype = DTYPE_I32;
    else if (joining->has_gaps && column->channels == 1 && layout->dtype != DTYPE_BOOL && !column->is_text)
        layout->dtype = wider_dtype(layout->dtype, DTYPE_F32); /* a height of 0 would be made up */
    return STATUS_OK;
}

static double absent_value(const JoinedColumn *column)
{
    return column->is_text ? -1 : dtype_is_float(column->layout.dtype) ? NAN : 0;
}

static void fill_rows(const JoinedColumn *column, int64_t first, int64_t count, double value)
{
    for (int64_t i = first * column->channels; i < (first + count) * column->channels; i++)
        dtype_store(column->layout.dtype, column->data, i, value);
}

/* How one piece's values become the joined object's. */
typedef struct {
    const Array *array;
    int64_t channels;
    double gain, shift, full;
    const int32_t *numbers; /* of its strings or names */
    size_t number_count;
} Source;

/* With `over`, a value that is absent leaves what is there. */
static void copy_rows(const JoinedColumn *column, const Source *source, int64_t from, int64_t to, int64_t count,
                      bool over)
{
    Dtype dtype = column->layout.dtype;
    size_t row_bytes = (size_t)(column->channels * dtype_size(dtype));
    bool is_plain = !source->numbers && source->gain == 1 && source->shift == 0 && !(over && dtype_is_float(dtype));
    if (is_plain && source->array->dtype == dtype && source->channels == column->channels) {
        memcpy(column->data + (size_t)to * row_bytes, source->array->buffer->data + (size_t)from * row_bytes,
               (size_t)count * row_bytes);
        return;
    }
    for (int64_t row = 0; row < count; row++)
        for (int64_t k = 0; k < column->channels; k++) {
            double value = k < source->channels
                               ? array_get(source->array, (from + row) * source->channels + k) * source->gain
                               : source->full;
            if (source->numbers)
                value = value >= 0 && value < (double)source->number_count ? source->numbers[(size_t)value] : -1;
            else if (column->is_color && !dtype_is_float(dtype))
                value = fmin(fmax(rint(value), 0), source->full);
            if (!over || !isnan(value))
                dtype_store(dtype, column->data, (to + row) * column->channels + k, value + source->shift);
        }
}

/* Objects of one name in two inputs stay two; strings and kinds of surface become one. */
static Status number_name(const JoinedColumn *column, json_t *name, int32_t *number)
{
    if (!column->list || strcmp(column->list, "object_names") != 0)
        return dictionary_index(&column->dictionary, json_string_value(name), json_string_length(name), number);
    *number = (int32_t)json_array_size(column->dictionary.strings);
    return json_array_append(column->dictionary.strings, name) == 0 ? STATUS_OK : json_out_of_memory();
}

static Status open_source(Arena *arena, const JoinedColumn *column, const Array *array, const json_t *names,
                          Source *source)
{
    *source = (Source){array, channels_of(array, column->site_rank), .gain = 1};
    if (column->is_color) {
        Dtype dtype = column->layout.dtype;
        source->full = dtype_is_float(dtype) ? 1 : dtype == DTYPE_U16 ? 65535 : colors_full_scale(array);
        source->gain = array->dtype == dtype ? 1 : source->full / colors_full_scale(array);
    }
    if (!names)
        return STATUS_OK;
    int32_t *numbers;
    source->number_count = json_array_size(names);
    TRY(ARENA_NEW(arena, source->number_count + 1, &numbers));
    source->numbers = numbers;
    for (size_t i = 0; i < source->number_count; i++)
        TRY(number_name(column, json_array_get(names, i), &numbers[i]));
    return STATUS_OK;
}

/* Faces that have no name go by their input's, since 0 would put them into another object. */
static Status fill_absent(const JoinedColumn *column, const Piece *piece, int64_t first, int64_t count)
{
    int32_t number;
    if (!column->list) {
        fill_rows(column, first, count, absent_value(column));
        return STATUS_OK;
    }
    const char *text = strcmp(column->list, "object_names") == 0 ? piece->name : "";
    json_t *name = text_to_json(text, strlen(text));
    Status status = name ? number_name(column, name, &number) : json_out_of_memory();
    json_decref(name);
    TRY(status);
    fill_rows(column, first, count, number);
    return STATUS_OK;
}

static Status add_column(const Joining *joining, JoinedColumn *column)
{
    if (column->is_text || column->list)
        TRY(dictionary_new(joining->arena, &column->dictionary));
    if (column->list)
        json_object_set(joining->joined->attributes, column->list, column->dictionary.strings);
    if (!column->is_text)
        return object_add(joining->joined, column->name, column->layout, &column->data);
    Array text;
    TRY(text_field_allocate(column->dictionary.strings, array_count(&column->layout), &text));
    TRY(buffer_defer(joining->arena, column->layout.buffer = text.buffer));
    column->data = text.buffer->data;
    return object_put(joining->joined, column->name, &column->layout);
}

static Status join_member(const Joining *joining, const Member *first)
{
    JoinedColumn column;
    TRY(describe_column(joining, first, &column));
    TRY(add_column(joining, &column));
    bool is_grid = joining->joined->kind == KIND_GRID;
    if (is_grid)
        fill_rows(&column, 0, object_site_count(joining->joined), absent_value(&column));
    int64_t rows = 0, vertices = 0;
    FOR_EACH_PIECE (piece, joining) {
        TRY(interruption_check());
        const Object *object = piece->object;
        const Array *array = object_find(object, column.name);
        const json_t *names = !array           ? NULL
                              : column.is_text ? text_field_strings(array)
                              : column.list    ? json_object_get(object->attributes, column.list)
                                               : NULL;
        Source source;
        int64_t count = rows_of(object, column.name);
        if (array && (names || !column.list)) {
            TRY(open_source(joining->arena, &column, array, names, &source));
            source.shift = is_elements(object, column.name) ? (double)vertices : 0;
            for (int64_t row = 0, width = object->grid.size[0]; is_grid && row * width < count; row++)
                copy_rows(&column, &source, row * width, row_start(joining, piece, row), width, true);
            if (!is_grid)
                copy_rows(&column, &source, 0, rows, count, false);
        } else if (!is_grid) {
            TRY(fill_absent(&column, piece, rows, count));
        }
        rows += count;
        vertices += object_site_count(object);
    }
    return STATUS_OK;
}

/* As `meta.las.first_point` has it; null without one. */
static json_t *first_finite_point(const Object *cloud)
{
    const Array *points = object_positions(cloud);
    for (int64_t i = 0; i < points->shape[0]; i++) {
        DVec3 point = positions_get(positions_of(points, array_data(points)), i);
        if (dvec3_is_finite(point))
            return json_pack("[fff]", point.x, point.y, point.z);
    }
    return json_null();
}

/* The positions of LAS's withheld points stay known, unless a part has moved since it was read. */
static Status join_withheld(const Joining *joining)
{
    Writer *positions;
    TRY(writer_new(joining->arena, &positions));
    FOR_EACH_PIECE (piece, joining) {
        const Array *kept = object_find(piece->object, LAS_WITHHELD_POINTS);
        if (!kept)
            continue;
        json_t *first = first_finite_point(piece->object);
        TRY(json_defer(joining->arena, first));
        if (kept->dtype != DTYPE_F64 ||
            !json_equal(first, json_object_get(object_meta(piece->object, "las"), "first_point")))
            return STATUS_OK;
        writer_bytes(positions, array_data(kept), array_bytes(kept));
    }
    Object *joined = joining->joined;
    if (positions->size == 0 || !json_is_object(object_meta(joined, "las")))
        return positions->status;
    json_t *las = json_copy(object_meta(joined, "las"));
    json_object_set_new(las, "first_point", first_finite_point(joined));
    TRY(object_set_meta(joined, "las", las));
    return object_adopt(joined, LAS_WITHHELD_POINTS, ARRAY_OF(DTYPE_F64, (int64_t)(positions->size / sizeof(DVec3)), 3),
                        positions);
}

static Status join_pieces(Joining *joining, const char *field, json_t *report)
{
    Object *joined = joining->joined;
    joined->kind = joining->pieces->object->kind;
    FOR_EACH_PIECE (piece, joining) {
        if (piece->object->kind != joined->kind)
            return in_piece(INVALID("it is a %s, and cannot be joined to a %s", kind_name(piece->object->kind),
                                    kind_name(joined->kind)),
                            piece);
        TRY(object_fetch(piece->object));
    }
    TRY(share_frames(joining, field, report));
    if (joined->kind == KIND_GRID)
        TRY(lay_tiles(joining));
    FOR_EACH_PIECE (piece, joining) {
        const Object *object = piece->object;
        for (const Member *member = object->members; member < object->members + object->member_count; member++)
            if (strncmp(member->name, META_ARRAYS, strlen(META_ARRAYS)) != 0 && !object_find(joined, member->name))
                TRY(join_member(joining, member));
    }
    if (joined->kind == KIND_CLOUD)
        TRY(join_withheld(joining));
    return json_check_memory();
}

Status objects_join(Request *request, const char *field, const Part *parts, int count, Object *joined)
{
    if (!request->joining)
        TRY(json_defer(&request->arena, request->joining = json_object()));
    Arena arena = {0};
    Joining joining = {&arena, .joined = joined};
    Status status = ARENA_NEW(&arena, (size_t)count, &joining.pieces);
    /* An empty part adds nothing, and need not fit. */
    for (int i = 0; i < count && status == STATUS_OK; i++)
        if (object_site_count(parts[i].object) > 0 || (i == count - 1 && joining.count == 0))
            joining.pieces[joining.count++] = (Piece){parts[i].object, parts[i].name};
    if (status == STATUS_OK)
        status = join_pieces(&joining, field, request->joining);
    arena_release(&arena);
    return status;
}
