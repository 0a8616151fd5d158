#include "daemon/methods/clouds/even_sample.h"

#include "daemon/engine/bulk.h"
#include "daemon/engine/placement.h"

/* Steps of an irrational size spread evenly, and fall in with no scan pattern. */
static double fraction_of(int64_t steps, double size)
{
    double whole;
    return modf(0.5 + (double)steps * size, &whole);
}

static Status host_positions(const Array *array, Positions *positions)
{
    TRY(buffer_fetch(array->buffer));
    *positions = positions_of(array, array_data(array));
    return STATUS_OK;
}

/* One site from each of `tries` equal stretches. Returns how many of them lie in the box. */
static int64_t pick_sites(Positions sites, int64_t count, DBox box, int64_t tries, int64_t most, int64_t *picked,
                          int64_t *strays)
{
    int64_t found = *strays = 0;
    for (int64_t i = 0; i < tries && found < most; i++) {
        int64_t first = i * count / tries, length = (i + 1) * count / tries - first;
        picked[found] = first + (int64_t)(fraction_of(i, 0.6180339887498949) * (double)length);
        DVec3 point = positions_get(sites, picked[found]);
        if (dvec3_is_finite(point))
            ++*(dbox_holds(box, point) ? &found : strays);
    }
    return found;
}

static Status copy_rows(Positions from, const int64_t *rows, int64_t count, const char *name, Object *sample)
{
    DVec3 *to;
    TRY(object_add(sample, name, ARRAY_OF(DTYPE_F64, count, 3), &to));
    for (int64_t i = 0; i < count; i++)
        to[i] = positions_get(from, rows[i]);
    return STATUS_OK;
}

Status sample_of_sites(Arena *arena, const Object *object, int64_t most, Object **sample, int64_t *strays)
{
    Positions sites, normals;
    DBox box;
    int64_t *picked, count = object_site_count(object), found = 0;
    TRY(host_positions(object_positions(object), &sites));
    TRY((object->kind == KIND_CLOUD ? cloud_bulk : object_bounds)(object, &box));
    TRY(ARENA_NEW(arena, min_i64(count, most) + 1, &picked));
    for (int64_t tries = most;; tries *= 2) { /* a depth camera's cloud may be mostly NaN */
        found = pick_sites(sites, count, box, min_i64(tries, count), most, picked, strays);
        if (tries >= count || found > most / 3)
            break;
    }
    TRY(object_new_in(arena, KIND_CLOUD, sample));
    TRY(copy_rows(sites, picked, found, "points", *sample));
    const Array *given = object_find(object, "normals");
    if (!given)
        return STATUS_OK;
    TRY(host_positions(given, &normals));
    return copy_rows(normals, picked, found, "normals", *sample);
}

/* Along the normal, and as long as a segment, or as twice a face's area. */
static DVec3 sized_normal(Positions vertices, const int32_t *corners, int corner_count)
{
    DVec3 a = positions_get(vertices, corners[0]), edge = dvec3_sub(positions_get(vertices, corners[1]), a);
    return dvec3_cross(edge, corner_count == 3 ? dvec3_sub(positions_get(vertices, corners[2]), a) : dvec3(0, 0, 1));
}

static DVec3 point_within(Positions vertices, const int32_t *corners, int corner_count, double along, double across)
{
    DVec3 a = positions_get(vertices, corners[0]), far = positions_get(vertices, corners[1]);
    if (corner_count == 3)
        far = dvec3_add_scaled(far, dvec3_sub(positions_get(vertices, corners[2]), far), across);
    return dvec3_add_scaled(a, dvec3_sub(far, a), corner_count == 3 ? sqrt(along) : along);
}

/* Sample i lies at i + ½ of `count` equal stretches. */
static int64_t samples_before(double place, double total, int64_t count)
{
    return count ? (int64_t)(place / total * (double)count + 0.5) : 0;
}

Status sample_of_surface(Arena *arena, const Object *object, int64_t count, Object **sample, double *spacing)
{
    const Array *indices = object_find(object, object->kind == KIND_MESH ? "faces" : "segments");
    Positions vertices;
    TRY(host_positions(object_positions(object), &vertices));
    TRY(buffer_fetch(indices->buffer));
    const int32_t *corners = array_data(indices);
    int64_t elements = indices->shape[0];
    int corner_count = (int)indices->shape[1];
    enum { PIECES = 64 };
    double *sizes, starts[PIECES + 1] = {0};
    TRY(ARENA_NEW(arena, elements, &sizes));
#pragma omp parallel for if (elements > 65536)
    for (int piece = 0; piece < PIECES; piece++) {
        double sum = 0;
        for (int64_t i = elements * piece / PIECES; i < elements * (piece + 1) / PIECES; i++)
            sum += sizes[i] = dvec3_length(sized_normal(vertices, corners + i * corner_count, corner_count));
        starts[piece + 1] = sum;
    }
    for (int piece = 0; piece < PIECES; piece++)
        starts[piece + 1] += starts[piece];
    double total = starts[PIECES];

    if (spacing)
        *spacing = corner_count == 3 ? sqrt(total / 2 / (double)count) : total / (double)count;
    DVec3 *points, *normals;
    count = isnormal(total) ? count : 0;
    TRY(object_new_in(arena, KIND_CLOUD, sample));
    TRY(object_add(*sample, "points", ARRAY_OF(DTYPE_F64, count, 3), &points));
    TRY(object_add(*sample, "normals", ARRAY_OF(DTYPE_F64, count, 3), &normals));
#pragma omp parallel for if (elements > 65536)
    for (int piece = 0; piece < PIECES; piece++) {
        int64_t element = elements * piece / PIECES, last = elements * (piece + 1) / PIECES - 1;
        double before = starts[piece];
        for (int64_t i = samples_before(before, total, count); i < samples_before(starts[piece + 1], total, count);
             i++) {
            double place = ((double)i + 0.5) / (double)count * total;
            while (element < last && before + sizes[element] <= place)
                before += sizes[element++];
            const int32_t *own = corners + element * corner_count;
            double along = sizes[element] > 0 ? fmin(fmax((place - before) / sizes[element], 0), 1) : 0;
            points[i] = point_within(vertices, own, corner_count, along, fraction_of(i, 0.6180339887498949));
            normals[i] = dvec3_unit(sized_normal(vertices, own, corner_count));
        }
    }
    return STATUS_OK;
}
