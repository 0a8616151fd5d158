#include "daemon/engine/placement.h"

#include "daemon/engine/poses.h"
#include "protocol/formats/parallel.h"
#include "protocol/text.h"

enum { BOUNDS_UNKNOWN, BOUNDS_BEING_WRITTEN, BOUNDS_KNOWN };

Status affine_from_field(const Array *matrix, const char *field, Affine *affine)
{
    *affine = affine_identity();
    if (!array_given(matrix))
        return STATUS_OK;
    const double(*rows)[4] = array_data(matrix);
    memcpy(affine->m, rows, sizeof affine->m);
    if (fabs(rows[3][0]) + fabs(rows[3][1]) + fabs(rows[3][2]) + fabs(rows[3][3] - 1) > 1e-6)
        return INVALID_FIELD(field, "must be affine, with the last row [0, 0, 0, 1]; if that holds the translation, "
                                    "transpose the matrix");
    double volume = 1;
    for (int column = 0; column < 3; column++)
        volume *= dvec3_length(affine_column(affine, column));
    if (!(fabs(affine_determinant(affine)) > 1e-12 * volume) || !isnormal(volume))
        return INVALID_FIELD(field, "is singular: it flattens space. Give a matrix that can be inverted");
    return STATUS_OK;
}

json_t *affine_to_json(const Affine *affine)
{
    json_t *rows = json_array();
    for (int row = 0; row < 4; row++) {
        const double *m = row < 3 ? affine->m[row] : (const double[]){0, 0, 0, 1};
        json_array_append_new(rows, json_pack("[ffff]", m[0], m[1], m[2], m[3]));
    }
    return rows;
}

Affine grid_affine(const Grid *grid)
{
    Affine affine;
    for (int row = 0; row < 3; row++) {
        for (int column = 0; column < 3; column++)
            affine.m[row][column] = grid->axes[row][column] * grid->spacing[column];
        affine.m[row][3] = grid->origin[row];
    }
    return affine;
}

void grid_set_affine(Grid *grid, const Affine *affine)
{
    for (int axis = 0; axis < 3; axis++) {
        DVec3 step = affine_column(affine, axis);
        /* A step straight down its own axis is a negative spacing, which every format can hold. */
        double length = dvec3_length(step), along = dvec3_at(step, axis);
        grid->spacing[axis] = axis >= grid->rank && grid->rank ? 1 : fabs(along) == length ? along : length;
        for (int row = 0; row < 3; row++)
            grid->axes[row][axis] = dvec3_at(step, row) / grid->spacing[axis];
        grid->origin[axis] = affine->m[axis][3];
    }
}

/* Coordinates that are taken side by side, so that the loops over them vectorise. They are whole points in 2D and 3D.
 */
enum { LANES = 24, LANE_ROWS = 256 };

/* Widens the box by LANES × LANE_ROWS coordinates. False, with the box as it was, if one of them is not finite. */
#define DEFINE_WIDEN(name, Real)                                                        \
    static bool name(const Real *values, int columns, DBox *box)                        \
    {                                                                                   \
        Real low[LANES], high[LANES], zero[LANES] = {0};                                \
        memcpy(low, values, sizeof low);                                                \
        memcpy(high, values, sizeof high);                                              \
        for (int row = 0; row < LANE_ROWS; row++, values += LANES) {                    \
            _Pragma("GCC unroll 12") for (int i = 0; i < LANES; i++)                    \
            {                                                                           \
                low[i] = low[i] < values[i] ? low[i] : values[i];                       \
                high[i] = high[i] > values[i] ? high[i] : values[i];                    \
                zero[i] += values[i] * 0;                                               \
            }                                                                           \
        }                                                                               \
        for (int i = 0; i < LANES; i++)                                                 \
            if (zero[i] != 0)                                                           \
                return false;                                                           \
        for (int i = 0; i < LANES / columns; i++) {                                     \
            widen(box, positions_get((Positions){low, sizeof *low == 8, columns}, i));  \
            widen(box, positions_get((Positions){high, sizeof *low == 8, columns}, i)); \
        }                                                                               \
        return true;                                                                    \
    }

static inline void widen(DBox *box, DVec3 p)
{
    DVec3 low = box->low, high = box->high;
    box->low = dvec3(p.x < low.x ? p.x : low.x, p.y < low.y ? p.y : low.y, p.z < low.z ? p.z : low.z);
    box->high = dvec3(p.x > high.x ? p.x : high.x, p.y > high.y ? p.y : high.y, p.z > high.z ? p.z : high.z);
}

DEFINE_WIDEN(widen_by_floats, float)
DEFINE_WIDEN(widen_by_doubles, double)

enum { BOX_PARTS = 64, LEAST_PART_POINTS = 1 << 17 };

typedef struct {
    const Array *array;
    int64_t each;
    DBox boxes[BOX_PARTS];
} Measuring;

static void measure_part(void *context, int64_t start, int64_t end)
{
    Measuring *measuring = context;
    Positions positions = positions_of(measuring->array, array_data(measuring->array));
    int columns = positions.columns;
    DBox box = dbox_empty();
    for (int64_t first = start, block = LANES * LANE_ROWS / columns; first < end; first += block) {
        if (first + block <= end &&
            (positions.is_double ? widen_by_doubles((const double *)positions.data + first * columns, columns, &box)
                                 : widen_by_floats((const float *)positions.data + first * columns, columns, &box)))
            continue;
        for (int64_t i = first; i < first + block && i < end; i++)
            if (dvec3_is_finite(positions_get(positions, i)))
                widen(&box, positions_get(positions, i));
    }
    measuring->boxes[start / measuring->each] = box;
}

static Status measure_positions(const Array *array, DBox *box)
{
    Measuring measuring = {array, array->shape[0] / BOX_PARTS + LEAST_PART_POINTS};
    TRY(parallel_spans(array->shape[0], measuring.each, measure_part, &measuring));
    *box = dbox_empty();
    for (const DBox *part = measuring.boxes; (part - measuring.boxes) * measuring.each < array->shape[0]; part++)
        if (!dbox_is_empty(*part)) {
            widen(box, part->low);
            widen(box, part->high);
        }
    return STATUS_OK;
}

static DBox measure_grid(const Object *object)
{
    const int64_t *size = object->grid.size;
    Affine to_world = grid_affine(&object->grid);
    DBox cells = {dvec3(0, 0, 0), dvec3((double)size[0] - 1, (double)size[1] - 1, (double)size[2] - 1)};
    return object_site_count(object) ? affine_box(&to_world, cells) : dbox_empty();
}

Status object_bounds(const Object *object, DBox *bounds)
{
    Object *memo = (Object *)object;
    const Array *positions = object_positions(object);
    if (!positions) {
        *bounds = measure_grid(object);
    } else if (__atomic_load_n(&object->bounds_state, __ATOMIC_ACQUIRE) == BOUNDS_KNOWN) {
        memcpy(bounds, object->bounds, sizeof *bounds);
    } else {
        TRY(buffer_fetch(positions->buffer));
        TRY(measure_positions(positions, bounds));
        if (__sync_bool_compare_and_swap(&memo->bounds_state, BOUNDS_UNKNOWN, BOUNDS_BEING_WRITTEN)) {
            memcpy(memo->bounds, bounds, sizeof *bounds);
            __atomic_store_n(&memo->bounds_state, BOUNDS_KNOWN, __ATOMIC_RELEASE);
        }
    }
    return STATUS_OK;
}

static bool keeps_plane(const Affine *affine)
{
    return affine->m[2][0] == 0 && affine->m[2][1] == 0 && affine->m[2][3] == 0;
}

/* Moves a member that holds points, or with `are_normals` directions. */
static Status move_vectors(const Object *object, const char *name, const Affine *affine, Dtype dtype, bool are_normals,
                           Object *moved)
{
    const Array *array = object_find(object, name);
    TRY(buffer_fetch(array->buffer));
    Positions from = {array_data(array), array->dtype == DTYPE_F64, (int)array->shape[array->rank - 1]};
    int columns = from.columns == 2 && keeps_plane(affine) ? 2 : 3;
    Array layout = *array;
    layout.dtype = dtype;
    layout.shape[layout.rank - 1] = columns;
    void *to;
    TRY(object_add(moved, name, layout, &to));
    int64_t count = array_count(&layout) / columns;
#pragma omp parallel for if (count > 65536)
    for (int64_t i = 0; i < count; i++) {
        DVec3 vector = affine_point(affine, positions_get(from, i));
        positions_set(to, dtype == DTYPE_F64, columns, i, are_normals ? dvec3_unit(vector) : vector);
    }
    return STATUS_OK;
}

/* Swaps the last two indices of each face or segment. */
static Status reverse_elements(const Object *object, const char *name, Object *moved)
{
    const Array *array = object_find(object, name);
    TRY(buffer_fetch(array->buffer));
    int32_t *indices;
    TRY(object_add(moved, name, *array, &indices));
    memcpy(indices, array_data(array), array_bytes(array));
    for (int64_t last = array->shape[1] - 1, count = array_count(array); last < count; last += array->shape[1]) {
        int32_t swapped = indices[last];
        indices[last] = indices[last - 1];
        indices[last - 1] = swapped;
    }
    return STATUS_OK;
}

/* The texture coordinates of each face's corners go with them. */
static Status reverse_faces(const Object *object, Object *moved)
{
    const Array *corners = object_find(object, "face_texcoord");
    if (corners && corners->rank == 2 && corners->shape[1] == 6) {
        TRY(buffer_fetch(corners->buffer));
        uint8_t *to;
        TRY(object_add(moved, "face_texcoord", *corners, &to));
        size_t size = 2 * (size_t)dtype_size(corners->dtype);
        for (int64_t i = 0; i < 3 * corners->shape[0]; i++)
            memcpy(to + i * size, (const uint8_t *)array_data(corners) + (i - i % 3 + (3 - i % 3) % 3) * size, size);
    }
    return reverse_elements(object, "faces", moved);
}

/* Float32 stays only while it still resolves the object's own size: not after a move to map coordinates. */
static Status moved_dtype(const Object *object, const Affine *affine, Dtype *dtype)
{
    DBox box;
    TRY(object_bounds(object, &box));
    box = affine_box(affine, box);
    bool resolves = dbox_is_empty(box) || dvec3_length(dbox_centre(box)) <= 8 * dvec3_length(dbox_size(box));
    *dtype = resolves ? object_positions(object)->dtype : DTYPE_F64;
    return STATUS_OK;
}

size_t object_moved_bytes(const Object *object)
{
    size_t bytes = object_bytes(object);
    for (const Member *member = object->members; member < object->members + object->member_count; member++)
        if (&member->array == object_positions(object) ||
            names_find(NAMES("normals", "face_normals"), member->name) >= 0)
            bytes += max_size((size_t)member->array.shape[0] * sizeof(DVec3), array_bytes(&member->array)) -
                     array_bytes(&member->array);
    return bytes;
}

Status object_move(const Object *object, const Affine *affine, Object *moved)
{
    TRY(object_copy(moved, object));
    if (object->kind == KIND_GRID) {
        Affine to_world = grid_affine(&object->grid), composed = affine_compose(affine, &to_world);
        grid_set_affine(&moved->grid, &composed);
        return STATUS_OK;
    }
    Dtype dtype;
    TRY(moved_dtype(object, affine, &dtype));
    if (object->kind == KIND_BUNDLE)
        TRY(poses_move(object, affine, dtype, moved));
    bool has_vertices = object->kind == KIND_MESH || object->kind == KIND_POLYLINE;
    TRY(move_vectors(object, has_vertices ? "vertices" : "points", affine, dtype, false, moved));

    Affine for_normals = affine_for_normals(affine);
    for (const char *const *name = (const char *const[]){"normals", "face_normals", NULL}; *name; name++) {
        const Array *normals = object_find(object, *name);
        if (normals && dtype_is_float(normals->dtype) && normals->rank == 2 && normals->shape[1] / 2 == 1)
            TRY(move_vectors(object, *name, &for_normals, normals->dtype, true, moved));
    }
    if (object->kind == KIND_MESH && affine_determinant(affine) < 0)
        return reverse_faces(object, moved);
    bool mirrors_plane = affine->m[0][0] * affine->m[1][1] < affine->m[0][1] * affine->m[1][0];
    if (object->kind == KIND_POLYLINE && object_positions(moved)->shape[1] == 2 && mirrors_plane)
        return reverse_elements(object, "segments", moved);
    return STATUS_OK;
}
