#include "protocol/formats/geometry/polygons.h"

#include "common/array.h"
#include "protocol/formats/input.h"
#include "protocol/formats/stretches.h"
#include "protocol/formats/vector.h"
#include "protocol/object_check.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* ---- Ears ---- */

/* Ear clipping (Meisters, "Polygons have ears", 1975), in the coordinate plane that the polygon faces most. */

/* Bounds the time that a tangled polygon can take. */
enum { MOST_TESTS_PER_CORNER = 4096 };

typedef struct Corner {
    double x, y;
    int32_t vertex;
    bool clipped;
    struct Corner *before, *after;
} Corner;

typedef struct {
    const Array *vertices;
    int axes[2]; /* in which the polygon runs counter-clockwise */
} Plane;

typedef struct {
    Corner **reflex; /* only these can lie inside an ear; sorted by x */
    int64_t reflex_count, tests_left;
} Obstacles;

static Corner project(const Plane *plane, int32_t vertex)
{
    return (Corner){.x = array_get(plane->vertices, 3 * (int64_t)vertex + plane->axes[0]),
                    .y = array_get(plane->vertices, 3 * (int64_t)vertex + plane->axes[1]),
                    .vertex = vertex};
}

static double turn(const Corner *a, const Corner *b, const Corner *c)
{
    return (b->x - a->x) * (c->y - a->y) - (b->y - a->y) * (c->x - a->x);
}

/* Finds the plane, and whether every triangle of the fan faces the way that their sum does. */
static bool fan_is_sound(const Array *vertices, const int32_t (*triangles)[3], int64_t count, Plane *plane)
{
    double sum[3] = {0};
    bool sound = true;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < count; i++) {
            double corners[3][3], normal[3];
            for (int k = 0; k < 9; k++)
                corners[k / 3][k % 3] = array_get(vertices, 3 * (int64_t)triangles[i][k / 3] + k % 3);
            triangle_normal(corners[0], corners[1], corners[2], normal);
            for (int k = 0; pass == 0 && k < 3; k++)
                sum[k] += normal[k];
            sound &= pass == 0 || !(vector_dot(normal, sum) < 0);
        }
    int most = fabs(sum[0]) > fabs(sum[1]) ? 0 : 1;
    most = fabs(sum[most]) > fabs(sum[2]) ? most : 2;
    *plane = (Plane){vertices, {(most + (sum[most] > 0 ? 1 : 2)) % 3, (most + (sum[most] > 0 ? 2 : 1)) % 3}};
    return sound;
}

static int compare_x(const void *a, const void *b)
{
    double first = (*(Corner *const *)a)->x, second = (*(Corner *const *)b)->x;
    return (first > second) - (first < second);
}

static bool coincide(const Corner *a, const Corner *b)
{
    return a->x == b->x && a->y == b->y;
}

static int64_t first_from(const Obstacles *obstacles, double x)
{
    int64_t low = 0, high = obstacles->reflex_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (obstacles->reflex[middle]->x < x)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_ear(Obstacles *obstacles, const Corner *tip)
{
    const Corner *a = tip->before, *c = tip->after;
    obstacles->tests_left--;
    if (!(turn(a, tip, c) > 0))
        return coincide(a, tip) || coincide(a, c);
    double right = fmax(tip->x, fmax(a->x, c->x));
    for (int64_t i = first_from(obstacles, fmin(tip->x, fmin(a->x, c->x)));
         i < obstacles->reflex_count && obstacles->reflex[i]->x <= right; i++) {
        const Corner *p = obstacles->reflex[i];
        obstacles->tests_left--;
        /* A hole that is bridged to the outline repeats two corners. */
        if (!p->clipped && turn(a, tip, p) >= 0 && turn(tip, c, p) >= 0 && turn(c, a, p) >= 0 && !coincide(p, a) &&
            !coincide(p, tip) && !coincide(p, c))
            return false;
    }
    return true;
}

static Status clip(Obstacles *obstacles, Corner *tip, int64_t corners, int32_t (*triangles)[3])
{
    for (int64_t left = corners, misses = 0; left >= 3; tip = tip->after) {
        if (obstacles->tests_left < 0)
            return INVALID("a concave face of %" PRId64 " corners is too intricate to split; export it as triangles",
                           corners);
        /* After a whole round with no ear, what is left is flat or crosses itself, and any split will do. */
        if (misses < left && !is_ear(obstacles, tip)) {
            misses++;
            continue;
        }
        int32_t *triangle = triangles[corners - left];
        triangle[0] = tip->before->vertex;
        triangle[1] = tip->vertex;
        triangle[2] = tip->after->vertex;
        tip->clipped = true;
        tip->before->after = tip->after;
        tip->after->before = tip->before;
        tip = tip->after; /* passing one over keeps the ears small */
        misses = misses < left ? 0 : misses;
        left--;
    }
    return STATUS_OK;
}

static Status split_into_ears(Arena *arena, const Plane *plane, int32_t (*triangles)[3], int64_t count)
{
    Corner *corners;
    Obstacles obstacles = {.tests_left = MOST_TESTS_PER_CORNER * count};
    TRY(ARENA_NEW(arena, (size_t)count, &corners));
    TRY(ARENA_NEW(arena, (size_t)count, &obstacles.reflex));
    for (int64_t i = 0; i < count; i++) {
        corners[i] = project(plane, i < 2 ? triangles[0][i] : triangles[i - 2][2]);
        corners[i].before = &corners[(i + count - 1) % count];
        corners[i].after = &corners[(i + 1) % count];
    }
    for (Corner *corner = corners; corner < corners + count; corner++)
        if (turn(corner->before, corner, corner->after) <= 0)
            obstacles.reflex[obstacles.reflex_count++] = corner;
    qsort(obstacles.reflex, (size_t)obstacles.reflex_count, sizeof *obstacles.reflex, compare_x);
    return clip(&obstacles, corners, count, triangles);
}

/* `triangles` is the fan of a polygon from its first corner. If any of them folds over, as in a concave polygon, they
 * are replaced with as many that lie inside it. */
static Status ears_mend_fan(const Array *vertices, int32_t (*triangles)[3], int64_t corners)
{
    Plane plane;
    if (fan_is_sound(vertices, (const int32_t(*)[3])triangles, corners - 2, &plane))
        return STATUS_OK;
    Arena arena = {0};
    Status status = split_into_ears(&arena, &plane, triangles, corners);
    arena_release(&arena);
    return status;
}

/* ---- Polygons ---- */

typedef struct {
    int64_t first_triangle, corners;
} Other;

Status polygons_begin(Arena *arena, Polygons *polygons)
{
    TRY(writer_begin(arena, &polygons->triangles));
    TRY(writer_begin(arena, &polygons->texcoords));
    return writer_begin(arena, &polygons->others);
}

static int64_t triangles_in(int64_t corners)
{
    return corners < 3 ? 0 : corners - 2;
}

void polygons_close(Polygons *polygons)
{
    if (polygons->corners != 3) {
        Other other = {polygons_triangle_count(polygons) - triangles_in(polygons->corners), polygons->corners};
        writer_bytes(polygons->others, &other, sizeof other);
    }
    polygons->corners = 0;
}

Status polygons_append(Polygons *polygons, const Polygons *more)
{
    size_t before = polygons->others->size / sizeof(Other);
    TRY(writer_append(polygons->others, more->others));
    for (size_t i = before; i < polygons->others->size / sizeof(Other); i++)
        ((Other *)polygons->others->data)[i].first_triangle += polygons_triangle_count(polygons);
    TRY(writer_append(polygons->texcoords, more->texcoords));
    return writer_append(polygons->triangles, more->triangles);
}

typedef struct {
    Arena *arena;
    PolygonTask *task;
    const void *context;
    Polygons *all, slots[STRETCH_SLOTS];
} Rows;

static Status begin_rows(void *context, int slot)
{
    Rows *rows = context;
    return polygons_begin(rows->arena, &rows->slots[slot]);
}

static Status read_rows(void *context, int slot, Cursor *text, int64_t first, int64_t end)
{
    const Rows *rows = context;
    Polygons polygons = rows->slots[slot];
    for (int64_t row = first; row < end; row++)
        TRY(rows->task(rows->context, text, row, &polygons));
    return STATUS_OK;
}

static Status take_rows(void *context, int slot)
{
    Rows *rows = context;
    return polygons_append(rows->all, &rows->slots[slot]);
}

Status polygons_read_rows(const Reading *reading, Cursor *text, int64_t count, PolygonTask *task, const void *context,
                          Polygons *polygons)
{
    Rows rows = {reading->arena, task, context, polygons};
    Stretches stretches = {ITEMS_ARE_LINES,   .begin = begin_rows, .read = read_rows,
                           .take = take_rows, .context = &rows,    .end = count};
    for (; stretches.next < count; stretches.next++) {
        TRY(input_follow(reading, text));
        TRY(stretches_read(&stretches, text));
        TRY(task(context, text, stretches.next, polygons));
    }
    return STATUS_OK;
}

/* Repeats each polygon's entry for its triangles. */
static Status spread_field(Array *field, const Other *others, size_t other_count, int64_t triangles)
{
    Array spread = *field;
    spread.shape[0] = triangles;
    TRY(array_allocate(&spread));
    size_t size = (size_t)array_width(field) * (size_t)dtype_size(field->dtype), next = 0;
    const uint8_t *entry = array_data(field);
    for (int64_t triangle = 0; triangle < triangles; entry += size) {
        bool is_other = next < other_count && others[next].first_triangle == triangle;
        for (int64_t copies = is_other ? triangles_in(others[next++].corners) : 1; copies > 0; copies--)
            memcpy(spread.buffer->data + (size_t)triangle++ * size, entry, size);
    }
    array_release(field);
    *field = spread;
    return STATUS_OK;
}

typedef struct {
    const double (*given)[2];
    double (*of_triangles)[3][2];
    int64_t *corner_of; /* by vertex, within the polygon at hand */
    int64_t done;       /* triangles */
} Texcoords;

static Status begin_texcoords(Arena *arena, const Polygons *polygons, Object *object, Texcoords *texcoords)
{
    TRY(polygons->texcoords->status);
    *texcoords = (Texcoords){(const double(*)[2])polygons->texcoords->data};
    if (polygons->texcoords->size == 0)
        return STATUS_OK;
    TRY(ARENA_NEW(arena, (size_t)object_find(object, "vertices")->shape[0], &texcoords->corner_of));
    return object_add(object, "face_texcoord", ARRAY_OF(DTYPE_F64, polygons_triangle_count(polygons), 6),
                      &texcoords->of_triangles);
}

static void copy_texcoords_until(Texcoords *texcoords, int64_t triangle)
{
    size_t count = (size_t)(triangle - texcoords->done);
    memcpy(texcoords->of_triangles + texcoords->done, texcoords->given, count * sizeof *texcoords->of_triangles);
    texcoords->given += 3 * count;
    texcoords->done = triangle;
}

/* Ears take a polygon's corners in another order, so its texture coordinates follow their vertices. */
static Status split(const Array *vertices, int32_t (*triangles)[3], const Other *polygon, Texcoords *texcoords)
{
    int64_t count = triangles_in(polygon->corners);
    int32_t(*fan)[3] = count ? triangles + polygon->first_triangle : NULL;
    for (int64_t i = 0; texcoords->of_triangles && count && i < polygon->corners; i++)
        texcoords->corner_of[i < 2 ? fan[0][i] : fan[i - 2][2]] = i;
    if (count)
        TRY(ears_mend_fan(vertices, fan, polygon->corners));
    if (!texcoords->of_triangles)
        return STATUS_OK;
    copy_texcoords_until(texcoords, polygon->first_triangle);
    for (int64_t i = 0; i < 3 * count; i++)
        memcpy(texcoords->of_triangles[texcoords->done + i / 3][i % 3],
               texcoords->given[texcoords->corner_of[fan[i / 3][i % 3]]], sizeof(double[2]));
    texcoords->given += polygon->corners;
    texcoords->done += count;
    return STATUS_OK;
}

Status polygons_finish(Reading *reading, Polygons *polygons, Object *object)
{
    TRY(polygons->triangles->status);
    TRY(polygons->others->status);
    const Other *others = (const Other *)polygons->others->data;
    size_t other_count = polygons->others->size / sizeof *others, dropped = 0;
    object->kind = KIND_MESH;
    for (int i = 0; other_count && i < object->member_count; i++)
        if (object_is_face_field(object, object->members[i].name))
            TRY(spread_field(&object->members[i].array, others, other_count, polygons_triangle_count(polygons)));
    Texcoords texcoords;
    TRY(begin_texcoords(reading->arena, polygons, object, &texcoords));
    const Array *vertices = object_find(object, "vertices");
    for (size_t i = 0; i < other_count; i++) {
        dropped += others[i].corners < 3;
        TRY(split(vertices, (int32_t(*)[3])polygons->triangles->data, &others[i], &texcoords));
    }
    if (texcoords.of_triangles)
        copy_texcoords_until(&texcoords, polygons_triangle_count(polygons));
    if (dropped)
        warn(reading->warnings, "%s: %zu faces with fewer than three corners were left out.", reading->name, dropped);
    return object_adopt(object, "faces", ARRAY_OF(DTYPE_I32, polygons_triangle_count(polygons), 3),
                        polygons->triangles);
}
