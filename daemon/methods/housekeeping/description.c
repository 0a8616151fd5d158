#include "daemon/methods/housekeeping/description.h"

#include "daemon/engine/placement.h"
#include "daemon/methods/solids/mesh_facts.h"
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

static Status describe_mesh(const Object *mesh, json_t *summary)
{
    MeshMeasures measures;
    TRY(mesh_measure(mesh, &measures));
    json_object_set_new(summary, "area", json_number_or_null(measures.area));
    json_object_set_new(summary, "closed", json_boolean(measures.is_closed));
    json_object_set_new(summary, "volume", json_number_or_null(measures.is_closed ? measures.volume : NAN));
    return STATUS_OK;
}

Status object_describe_topology(const Object *object, json_t *summary)
{
    if (object->kind != KIND_MESH)
        return STATUS_OK;
    MeshTopology topology;
    TRY(mesh_topology(object, &topology));
    json_object_set_new(summary, "bodies", json_integer(topology.bodies));
    json_object_set_new(summary, "manifold", json_boolean(topology.is_manifold));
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
