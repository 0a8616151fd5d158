#include "protocol/formats/geometry/gltf_deform.h"

#include "protocol/formats/vector.h"

#include <stdio.h>

enum { JOINTS_PER_SET = 4, MATRIX_WIDTH = 16 };

typedef struct {
    const Gltf *gltf;
    const json_t *primitive;
    int64_t count;
    double *positions;
    Arena arena;
} Shape;

static const json_t *morph_weights(const Placement *placement)
{
    const json_t *own = json_object_get(placement->node, "weights");
    return own ? own : json_object_get(placement->mesh, "weights");
}

static const json_t *attribute_of_set(const json_t *primitive, const char *name, int set)
{
    char key[32];
    snprintf(key, sizeof key, "%s_%d", name, set);
    return json_object_get(json_object_get(primitive, "attributes"), key);
}

static bool is_skinned(const Placement *placement, const json_t *primitive)
{
    return json_object_get(placement->node, "skin") && attribute_of_set(primitive, "JOINTS", 0);
}

bool gltf_is_deformed(const Placement *placement, const json_t *primitive)
{
    bool morphed = false;
    for (size_t i = 0; i < json_array_size(json_object_get(primitive, "targets")); i++)
        morphed |= json_number_value(json_array_get(morph_weights(placement), i)) != 0;
    return morphed || is_skinned(placement, primitive);
}

static Status decode(const Shape *shape, const json_t *index, int width, int64_t least_count, Writer *out)
{
    Accessor accessor;
    TRY(interruption_check());
    TRY(accessor_open(shape->gltf, index, width, width, &accessor));
    if (accessor.count < least_count)
        return INVALID("an accessor of a skin or a morph target has %lld entries, and needs %lld",
                       (long long)accessor.count, (long long)least_count);
    return accessor_decode(shape->gltf, &accessor, out);
}

static Status morph(Shape *shape, const json_t *weights)
{
    const json_t *targets = json_object_get(shape->primitive, "targets");
    Writer *moves;
    TRY(writer_new(&shape->arena, &moves));
    for (size_t target = 0; target < json_array_size(targets); target++) {
        const json_t *index = json_object_get(json_array_get(targets, target), "POSITION");
        double weight = json_number_value(json_array_get(weights, target));
        if (!index || weight == 0)
            continue;
        TRY(decode(shape, index, 3, shape->count, moves));
        for (int64_t i = 0; i < 3 * shape->count; i++)
            shape->positions[i] += weight * ((const double *)moves->data)[i];
    }
    return STATUS_OK;
}

static void add_moved(const GltfMatrix *matrix, const double *position, double weight, double *sum)
{
    for (int row = 0; row < 3; row++)
        sum[row] += weight * (vector_dot(matrix->m[row], position) + matrix->m[row][3]);
}

/* From the mesh to the world, by way of each joint. */
static Status read_joints(Shape *shape, const GltfMatrix *worlds, const json_t *skin, GltfMatrix **matrices)
{
    const json_t *joints = json_object_get(skin, "joints"), *binds = json_object_get(skin, "inverseBindMatrices");
    Writer *columns;
    TRY(writer_new(&shape->arena, &columns));
    TRY(ARENA_NEW(&shape->arena, json_array_size(joints), matrices));
    if (binds)
        TRY(decode(shape, binds, MATRIX_WIDTH, (int64_t)json_array_size(joints), columns));
    for (size_t joint = 0; joint < json_array_size(joints); joint++) {
        const json_t *index = json_array_get(joints, joint), *node;
        TRY(gltf_entry(shape->gltf, "nodes", index, &node));
        GltfMatrix bind;
        for (int i = 0; i < 12; i++)
            bind.m[i % 3][i / 3] =
                binds ? ((const double *)columns->data)[MATRIX_WIDTH * joint + i / 3 * 4 + i % 3] : i % 4 == 0;
        (*matrices)[joint] = gltf_compose(&worlds[(size_t)json_number_value(index)], &bind);
    }
    return STATUS_OK;
}

/* The joints alone place a skinned mesh: its node's own matrix does not count. */
static Status apply_skin(Shape *shape, const GltfMatrix *worlds, const json_t *index)
{
    const json_t *skin;
    GltfMatrix *matrices;
    Writer *joints, *weights;
    double *sums;
    TRY(gltf_entry(shape->gltf, "skins", index, &skin));
    TRY(read_joints(shape, worlds, skin, &matrices));
    TRY(writer_new(&shape->arena, &joints));
    TRY(writer_new(&shape->arena, &weights));
    TRY(ARENA_ZEROED(&shape->arena, 3 * (size_t)shape->count, &sums));
    double joint_count = (double)json_array_size(json_object_get(skin, "joints"));
    for (int set = 0; attribute_of_set(shape->primitive, "JOINTS", set); set++) {
        TRY(decode(shape, attribute_of_set(shape->primitive, "JOINTS", set), JOINTS_PER_SET, shape->count, joints));
        TRY(decode(shape, attribute_of_set(shape->primitive, "WEIGHTS", set), JOINTS_PER_SET, shape->count, weights));
        for (int64_t i = 0; i < JOINTS_PER_SET * shape->count; i++) {
            double joint = ((const double *)joints->data)[i], weight = ((const double *)weights->data)[i];
            int64_t at = i / JOINTS_PER_SET * 3;
            if (weight == 0)
                continue;
            if (!(joint >= 0 && joint < joint_count))
                return INVALID("a vertex follows joint %g, but its skin has %g", joint, joint_count);
            add_moved(&matrices[(size_t)joint], shape->positions + at, weight, sums + at);
        }
    }
    for (int64_t i = 0; i < 3 * shape->count; i++)
        shape->positions[i] = sums[i];
    return STATUS_OK;
}

static Status deform(Shape *shape, const GltfMatrix *worlds, const Placement *placement)
{
    TRY(morph(shape, morph_weights(placement)));
    if (is_skinned(placement, shape->primitive))
        return apply_skin(shape, worlds, json_object_get(placement->node, "skin"));
    for (int64_t i = 0; i < shape->count; i++) {
        double moved[3] = {0};
        add_moved(&placement->to_world, shape->positions + 3 * i, 1, moved);
        memcpy(shape->positions + 3 * i, moved, sizeof moved);
    }
    return STATUS_OK;
}

Status gltf_deform(const Gltf *gltf, const GltfMatrix *worlds, const Placement *placement, const json_t *primitive,
                   int64_t count, double *positions)
{
    Shape shape = {gltf, primitive, count, positions};
    Status status = deform(&shape, worlds, placement);
    arena_release(&shape.arena);
    return status;
}
