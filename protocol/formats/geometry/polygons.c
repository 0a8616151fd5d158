#include "protocol/formats/geometry/polygons.h"

#include "protocol/formats/geometry/ears.h"
#include "protocol/object_check.h"

typedef struct {
    int64_t first_triangle, corners;
} Other;

Status polygons_begin(Arena *arena, Polygons *polygons)
{
    *polygons = (Polygons){0};
    TRY(writer_new(arena, &polygons->triangles));
    TRY(writer_new(arena, &polygons->texcoords));
    return writer_new(arena, &polygons->others);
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
static Status split(const Array *vertices, int32_t (*fan)[3], const Other *polygon, Texcoords *texcoords)
{
    int64_t count = triangles_in(polygon->corners);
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
        TRY(split(vertices, (int32_t(*)[3])polygons->triangles->data + others[i].first_triangle, &others[i],
                  &texcoords));
    }
    if (texcoords.of_triangles)
        copy_texcoords_until(&texcoords, polygons_triangle_count(polygons));
    if (dropped)
        warn(reading->warnings, "%s: %zu faces with fewer than three corners were left out.", reading->name, dropped);
    return object_adopt(object, "faces", ARRAY_OF(DTYPE_I32, polygons_triangle_count(polygons), 3),
                        polygons->triangles);
}
