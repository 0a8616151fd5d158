#include "protocol/formats/geometry/gltf_accessor.h"

#include "protocol/text.h"

#include <math.h>

enum { FIRST_COMPONENT_TYPE = 5120 };

/* A member that is a size: 0 if it is absent, and SIZE_MAX, which nothing fits, if it is anything else. */
static size_t size_member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (!value)
        return 0;
    return json_is_number(value) && dtype_holds(DTYPE_U32, json_number_value(value)) ? (size_t)json_number_value(value)
                                                                                     : SIZE_MAX;
}

Status gltf_entry(const Gltf *gltf, const char *list, const json_t *index, const json_t **entry)
{
    double number = json_is_number(index) ? json_number_value(index) : -1;
    *entry = dtype_holds(DTYPE_U32, number) ? json_array_get(json_object_get(gltf->root, list), (size_t)number) : NULL;
    return json_is_object(*entry) ? STATUS_OK : INVALID("it refers to %s[%g], which is not there", list, number);
}

static Status component_type(const json_t *object, Dtype *dtype)
{
    static const Dtype types[] = {DTYPE_I8, DTYPE_U8, DTYPE_I16, DTYPE_U16, DTYPE_I32, DTYPE_U32, DTYPE_F32};
    size_t code = size_member(object, "componentType");
    if (code - FIRST_COMPONENT_TYPE >= (size_t)COUNT_OF(types))
        return INVALID("an accessor has the unknown componentType %zu", code);
    *dtype = types[code - FIRST_COMPONENT_TYPE];
    return STATUS_OK;
}

/* The bytes that `user`, with its bufferView and byteOffset, has for `count` entries of `size` bytes. */
static Status open_view(const Gltf *gltf, const json_t *user, size_t count, size_t size, Cursor *bytes, size_t *stride)
{
    const json_t *view, *buffer;
    TRY(gltf_entry(gltf, "bufferViews", json_object_get(user, "bufferView"), &view));
    TRY(gltf_entry(gltf, "buffers", json_object_get(view, "buffer"), &buffer));
    if (json_object_get(buffer, "uri") || size_member(view, "buffer") != 0)
        return INVALID("its geometry is in a buffer outside the binary chunk; export it as one self-contained GLB");
    Cursor chunk = gltf->binary;
    cursor_take(&chunk, size_member(view, "byteOffset"));
    *bytes = chunk;
    cursor_take(&chunk, size_member(view, "byteLength"));
    bytes->end = chunk.at;
    cursor_take(bytes, size_member(user, "byteOffset"));
    *stride = size_member(view, "byteStride") ? size_member(view, "byteStride") : size;
    if (chunk.overrun || bytes->overrun || *stride < size ||
        (count && (size > cursor_left(bytes) || size_product(count - 1, *stride) > cursor_left(bytes) - size)))
        return INVALID_AT_BYTE(bytes,
                               "the %zu entries of an accessor do not fit in bufferViews[%zu], or that not in the file",
                               count, size_member(user, "bufferView"));
    return STATUS_OK;
}

static size_t entry_size(const Accessor *accessor)
{
    return (size_t)accessor->width * (size_t)dtype_size(accessor->dtype);
}

Status accessor_open(const Gltf *gltf, const json_t *index, int least_width, int most_width, Accessor *accessor)
{
    static const double full_scales[DTYPE_LIMIT] = {
        [DTYPE_I8] = INT8_MAX, [DTYPE_U8] = UINT8_MAX, [DTYPE_I16] = INT16_MAX, [DTYPE_U16] = UINT16_MAX};
    *accessor = (Accessor){.divisor = 1};
    TRY(gltf_entry(gltf, "accessors", index, &accessor->json));
    const json_t *json = accessor->json;
    TRY(component_type(json, &accessor->dtype));
    const char *type = json_string_value(json_object_get(json, "type"));
    accessor->width = type ? names_find(NAMES("SCALAR", "VEC2", "VEC3", "VEC4"), type) + 1 : 0;
    if (type && strcmp(type, "MAT4") == 0)
        accessor->width = 16;
    size_t count = size_member(json, "count");
    if (accessor->width < least_width || accessor->width > most_width || count > INT32_MAX)
        return INVALID("accessors[%g] has the wrong type or count for its use", json_number_value(index));
    accessor->count = (int64_t)count;
    if (json_is_true(json_object_get(json, "normalized")) && full_scales[accessor->dtype] != 0)
        accessor->divisor = full_scales[accessor->dtype];
    if (json_object_get(json, "bufferView"))
        return open_view(gltf, json, count, entry_size(accessor), &accessor->values, &accessor->stride);
    if (!json_object_get(json, "sparse") || count > (size_t)(gltf->binary.end - gltf->binary.start))
        return INVALID("accessors[%g] has no data", json_number_value(index));
    return STATUS_OK;
}

static void decode_entry(const Accessor *accessor, Cursor bytes, size_t offset, double *numbers)
{
    bytes.at += offset;
    for (int i = 0; i < accessor->width; i++) {
        double value = cursor_value(&bytes, accessor->dtype);
        numbers[i] = accessor->divisor == 1 ? value : fmax(value / accessor->divisor, -1);
    }
}

static Status apply_sparse(const Gltf *gltf, const Accessor *accessor, const json_t *sparse, double *numbers)
{
    const json_t *listed = json_object_get(sparse, "indices");
    size_t count = size_member(sparse, "count"), stride;
    Dtype index_type;
    Cursor indices, values;
    TRY(component_type(listed, &index_type));
    TRY(open_view(gltf, listed, count, (size_t)dtype_size(index_type), &indices, &stride));
    TRY(open_view(gltf, json_object_get(sparse, "values"), count, entry_size(accessor), &values, &stride));
    for (size_t i = 0; i < count; i++) {
        double index = cursor_value(&indices, index_type);
        if (!(index >= 0 && index < (double)accessor->count))
            return INVALID_AT_BYTE(&indices, "a sparse accessor's index, %g, is out of range", index);
        decode_entry(accessor, values, i * stride, numbers + (int64_t)index * accessor->width);
    }
    return STATUS_OK;
}

Status accessor_decode(const Gltf *gltf, const Accessor *accessor, Writer *out)
{
    out->size = 0;
    double *numbers = writer_extend(out, (size_t)(accessor->count * accessor->width) * sizeof *numbers);
    if (!numbers)
        return out->status;
    if (!accessor->values.at)
        memset(numbers, 0, out->size);
    for (int64_t i = 0; accessor->values.at && i < accessor->count; i++)
        decode_entry(accessor, accessor->values, (size_t)i * accessor->stride, numbers + i * accessor->width);
    const json_t *sparse = json_object_get(accessor->json, "sparse");
    return sparse ? apply_sparse(gltf, accessor, sparse, numbers) : STATUS_OK;
}
