#include "daemon/methods/housekeeping/description.h"

#include "daemon/engine/placement.h"
#include "protocol/object_message.h"
#include "protocol/text_field.h"

static json_t *describe_arrays(const Object *object)
{
    json_t *arrays = json_object();
    for (int i = 0; i < object->member_count; i++) {
        const Member *member = &object->members[i];
        json_t *shape = json_array();
        for (int axis = 0; axis < member->array.rank; axis++)
            json_array_append_new(shape, json_integer(member->array.shape[axis]));
        const char *dtype = text_field_strings(&member->array) ? "string" : dtype_name(member->array.dtype);
        json_object_set_new(arrays, member->name, json_pack("{ss so}", "dtype", dtype, "shape", shape));
    }
    return arrays;
}

static json_t *describe_corner(DVec3 corner, int dimensions)
{
    json_t *list = json_array();
    for (int axis = 0; axis < dimensions; axis++)
        json_array_append_new(list, json_real(dvec3_at(corner, axis)));
    return list;
}

static Status describe_bounds(const Object *object, json_t *summary)
{
    DBox box;
    TRY(object_bounds(object, &box));
    const Array *positions = object_positions(object);
    int dimensions = positions ? (int)positions->shape[1] : box.low.z != 0 || box.high.z != 0 ? 3 : object->grid.rank;
    json_object_set_new(summary, "min", dbox_is_empty(box) ? json_null() : describe_corner(box.low, dimensions));
    json_object_set_new(summary, "max", dbox_is_empty(box) ? json_null() : describe_corner(box.high, dimensions));
    return STATUS_OK;
}

/* Both halves of a wide product, which every bit of either factor reaches. The masks are NaNs, so no coordinate makes a
 * factor zero. */
static inline uint64_t mix(uint64_t a, uint64_t b)
{
    unsigned __int128 product = (unsigned __int128)(a ^ 0x7ffa5c3d96e1b487u) * (b ^ 0xfff6b92d4c7e35a1u);
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static inline uint64_t bits_of(double value)
{
    return *(uint64_t *)memcpy(&(uint64_t){0}, &(double){value + 0.0}, sizeof value); /* −0 is 0 */
}

static inline uint64_t hash_position(DVec3 position)
{
    return mix(mix(bits_of(position.x), bits_of(position.y)), bits_of(position.z));
}

static inline uint64_t hash_edge(uint64_t from, uint64_t to)
{
    return from == to ? 0 : mix(from + to, from ^ to);
}

/* A mesh has no boundary if every edge, by its ends' positions, is in an even number of faces. Then the edges' hashes
 * cancel; otherwise they do so once in 2^64 meshes. That needs no welding and no table of edges. */
static Status describe_mesh(const Object *mesh, json_t *summary)
{
    const Array *vertices = object_find(mesh, "vertices"), *faces = object_find(mesh, "faces");
    TRY(buffer_fetch(vertices->buffer));
    TRY(buffer_fetch(faces->buffer));
    Positions positions = positions_of(vertices, array_data(vertices));
    uint64_t boundary = 0;
    double area = 0;
    const int32_t(*corners)[3] = array_data(faces);
    for (int64_t face = 0; face < faces->shape[0]; face++) {
        DVec3 a = positions_get(positions, corners[face][0]), b = positions_get(positions, corners[face][1]),
              c = positions_get(positions, corners[face][2]);
        area += dvec3_length(dvec3_cross(dvec3_sub(b, a), dvec3_sub(c, a))) / 2;
        uint64_t at_a = hash_position(a), at_b = hash_position(b), at_c = hash_position(c);
        boundary ^= hash_edge(at_a, at_b) ^ hash_edge(at_b, at_c) ^ hash_edge(at_c, at_a);
    }
    json_object_set_new(summary, "area", json_number_or_null(area));
    json_object_set_new(summary, "closed", json_boolean(boundary == 0 && faces->shape[0] > 0));
    return STATUS_OK;
}

Status object_describe(const Object *object, json_t *summary)
{
    json_object_set_new(summary, "arrays", describe_arrays(object));
    object_attributes_to_json(object, summary);
    if (KIND_BIT(object->kind) & KINDS_WITH_SITES)
        TRY(describe_bounds(object, summary));
    return object->kind == KIND_MESH ? describe_mesh(object, summary) : STATUS_OK;
}
