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
    return writer_new(arena, &polygons->others);
}

static int64_t triangle_count(const Polygons *polygons)
{
    return (int64_t)(polygons->triangles->size / sizeof(int32_t[3]));
}

static int64_t triangles_in(int64_t corners)
{
    return corners < 3 ? 0 : corners - 2;
}

void polygons_close(Polygons *polygons)
{
    if (polygons->corners != 3) {
        Other other = {triangle_count(polygons) - triangles_in(polygons->corners), polygons->corners};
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

Status polygons_finish(Reading *reading, Polygons *polygons, Object *object)
{
    TRY(polygons->triangles->status);
    TRY(polygons->others->status);
    const Other *others = (const Other *)polygons->others->data;
    size_t other_count = polygons->others->size / sizeof *others, dropped = 0;
    const Array *vertices = object_find(object, "vertices");
    for (size_t i = 0; i < other_count; i++)
        if (others[i].corners < 3)
            dropped++;
        else
            TRY(ears_mend_fan(vertices, (int32_t(*)[3])polygons->triangles->data + others[i].first_triangle,
                              others[i].corners));
    if (dropped)
        warn(reading->warnings, "%s: %zu faces with fewer than three corners were left out.", reading->name, dropped);
    object->kind = KIND_MESH;
    for (int i = 0; other_count && i < object->member_count; i++)
        if (object_is_face_field(object, object->members[i].name))
            TRY(spread_field(&object->members[i].array, others, other_count, triangle_count(polygons)));
    return object_adopt(object, "faces", ARRAY_OF(DTYPE_I32, triangle_count(polygons), 3), polygons->triangles);
}
