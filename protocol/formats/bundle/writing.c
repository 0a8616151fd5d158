#include "protocol/formats/bundle/writing.h"

#include "protocol/formats/parallel.h"
#include "protocol/number_text.h"

#include <inttypes.h>
#include <stdio.h>

const void *bundle_member(const Object *bundle, const char *name, Array layout)
{
    const Array *array = object_find(bundle, name);
    bool fits = array && array->dtype == layout.dtype && array->rank == layout.rank &&
                memcmp(array->shape, layout.shape, (size_t)layout.rank * sizeof *layout.shape) == 0;
    return fits ? array_data(array) : NULL;
}

Status bundle_image_name(Writing *writing, const BundleArrays *bundle, int64_t camera, const char **name)
{
    enum { MADE_NAME_SIZE = 32 };
    const json_t *names = json_object_get(bundle->object->attributes, "image_names");
    *name = json_string_value(json_array_get(names, (size_t)camera));
    if (*name && strpbrk(*name, "\r\n"))
        return INVALID("the name of image %" PRId64 " has a line break in it", camera);
    if (*name && **name)
        return STATUS_OK;
    char *made;
    TRY(ARENA_NEW(writing->arena, MADE_NAME_SIZE, &made));
    snprintf(made, MADE_NAME_SIZE, "image%05" PRId64, camera);
    *name = made;
    return STATUS_OK;
}

typedef struct {
    const BundleArrays *bundle;
    Tracks *tracks;
} Ascending;

/* A track starts wherever the point changes, and so do the empty ones between. */
static void list_ascending(void *context, int64_t first, int64_t end)
{
    const BundleArrays *bundle = ((const Ascending *)context)->bundle;
    const Tracks *tracks = ((const Ascending *)context)->tracks;
    for (int64_t i = first; i < end; i++) {
        int64_t own = i < bundle->observation_count ? bundle->point_index[i] : bundle->point_count;
        for (int64_t point = i ? bundle->point_index[i - 1] + 1 : 0; point <= own; point++)
            tracks->starts[point] = (int32_t)i;
        tracks->order[i] = (int32_t)i;
    }
}

Status bundle_tracks(Writing *writing, const BundleArrays *bundle, Tracks *tracks)
{
    enum { OBSERVATIONS_PER_TASK = 1 << 15 };
    TRY(ARENA_ZEROED(writing->arena, (size_t)bundle->point_count + 1, &tracks->starts));
    TRY(ARENA_NEW(writing->arena, (size_t)bundle->observation_count + 1, &tracks->order));
    int descends = 0; /* never, in a model that was read from COLMAP's files */
    for (int64_t i = 1; i < bundle->observation_count; i++)
        descends |= bundle->point_index[i] < bundle->point_index[i - 1];
    if (!descends)
        return parallel_spans(bundle->observation_count + 1, OBSERVATIONS_PER_TASK, list_ascending,
                              &(Ascending){bundle, tracks});
    for (int64_t i = 0; i < bundle->observation_count; i++)
        tracks->starts[bundle->point_index[i]]++;
    for (int64_t point = 0; point < bundle->point_count; point++)
        tracks->starts[point + 1] += tracks->starts[point];
    for (int64_t i = bundle->observation_count - 1; i >= 0; i--)
        tracks->order[--tracks->starts[bundle->point_index[i]]] = (int32_t)i;
    return STATUS_OK;
}

Status bundle_number_keypoints(Writing *writing, const BundleArrays *bundle, int32_t **index, int32_t **counts)
{
    TRY(ARENA_NEW(writing->arena, (size_t)bundle->observation_count, index));
    TRY(ARENA_ZEROED(writing->arena, (size_t)bundle->camera_count, counts));
    for (int64_t i = 0; i < bundle->observation_count; i++)
        (*index)[i] = (*counts)[bundle->camera_index[i]]++;
    return STATUS_OK;
}

void write_doubles(Writer *out, const double *values, int64_t count, char between, char after)
{
    for (int64_t i = 0; i < count; i++) {
        write_double(out, values[i]);
        WRITER_PUT(out, char, i + 1 < count ? between : after);
    }
}

void write_index(Writer *out, int64_t value, char after)
{
    write_integer(out, value);
    WRITER_PUT(out, char, after);
}
