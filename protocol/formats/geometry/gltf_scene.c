#include "protocol/formats/geometry/gltf_scene.h"

static const GltfMatrix identity = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};

typedef struct {
    size_t node;
    GltfMatrix parent;
} Pending;

typedef struct {
    const Gltf *gltf;
    const json_t *nodes;
    bool *reached;
    GltfMatrix *worlds;
    Pending *stack; /* with room for every node, since none may be reached twice */
    size_t depth;
    Writer *placements, *instances[3];
} Walk;

GltfMatrix gltf_compose(const GltfMatrix *outer, const GltfMatrix *inner)
{
    GltfMatrix product = {0};
    for (int row = 0; row < 3; row++) {
        for (int column = 0; column < 4; column++)
            for (int k = 0; k < 3; k++)
                product.m[row][column] += outer->m[row][k] * inner->m[k][column];
        product.m[row][3] += outer->m[row][3];
    }
    return product;
}

/* A translation, a quaternion (x, y, z, w) and a scale. */
typedef struct {
    double parts[3][4];
} Pose;

static const Pose rest_pose = {{{0, 0, 0}, {0, 0, 0, 1}, {1, 1, 1}}};

static GltfMatrix pose_matrix(const Pose *pose)
{
    const double *q = pose->parts[1];
    double square = q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3], by = square > 0 ? 2 / square : 0;
    GltfMatrix matrix;
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        matrix.m[i][i] = (1 - by * (q[j] * q[j] + q[k] * q[k])) * pose->parts[2][i];
        matrix.m[i][j] = by * (q[i] * q[j] - q[k] * q[3]) * pose->parts[2][j];
        matrix.m[i][k] = by * (q[i] * q[k] + q[j] * q[3]) * pose->parts[2][k];
        matrix.m[i][3] = pose->parts[0][i];
    }
    return matrix;
}

/* Leaves `numbers` as they are if the node has no such member. */
static Status read_numbers(const json_t *node, const char *key, size_t count, double *numbers)
{
    const json_t *list = json_object_get(node, key);
    for (size_t i = 0; list && i < count; i++) {
        if (json_array_size(list) != count || !json_is_number(json_array_get(list, i)))
            return INVALID("a node's %s must be %zu numbers", key, count);
        numbers[i] = json_number_value(json_array_get(list, i));
    }
    return STATUS_OK;
}

static Status node_matrix(const json_t *node, GltfMatrix *matrix)
{
    Pose pose = rest_pose;
    TRY(read_numbers(node, "translation", 3, pose.parts[0]));
    TRY(read_numbers(node, "rotation", 4, pose.parts[1]));
    TRY(read_numbers(node, "scale", 3, pose.parts[2]));
    *matrix = pose_matrix(&pose);
    double columns[16] = {0};
    TRY(read_numbers(node, "matrix", 16, columns));
    for (int i = 0; json_object_get(node, "matrix") && i < 12; i++)
        matrix->m[i % 3][i / 3] = columns[i / 3 * 4 + i % 3];
    return STATUS_OK;
}

/* EXT_mesh_gpu_instancing: a pose for each copy, within the node. */
static Status place_instances(Walk *walk, const json_t *attributes, const Placement *node)
{
    static const char *const names[] = {"TRANSLATION", "ROTATION", "SCALE"};
    Accessor parts[3] = {0};
    int64_t count = -1;
    for (int i = 0; i < 3; i++) {
        const json_t *index = json_object_get(attributes, names[i]);
        if (!index)
            continue;
        TRY(accessor_open(walk->gltf, index, 3 + i % 2, 3 + i % 2, &parts[i]));
        TRY(accessor_decode(walk->gltf, &parts[i], walk->instances[i]));
        if (count >= 0 && count != parts[i].count)
            return INVALID("the attributes of a node's instances differ in length");
        count = parts[i].count;
    }
    for (int64_t copy = 0; copy < (count < 0 ? 1 : count); copy++) {
        Pose pose = rest_pose;
        for (int i = 0; i < 3; i++)
            for (int k = 0; k < parts[i].width; k++)
                pose.parts[i][k] = ((const double *)walk->instances[i]->data)[copy * parts[i].width + k];
        GltfMatrix within = pose_matrix(&pose);
        Placement placement = {node->mesh, gltf_compose(&node->to_world, &within), node->node};
        writer_bytes(walk->placements, &placement, sizeof placement);
    }
    return walk->placements->status;
}

/* In reverse, so that they are taken in order. */
static Status push_nodes(Walk *walk, const json_t *indices, const GltfMatrix *parent)
{
    for (size_t i = json_array_size(indices); i-- > 0;) {
        const json_t *node;
        TRY(gltf_entry(walk->gltf, "nodes", json_array_get(indices, i), &node));
        size_t number = (size_t)json_number_value(json_array_get(indices, i));
        if (walk->reached[number])
            return INVALID("nodes[%zu] has two parents, or is its own ancestor", number);
        walk->reached[number] = true;
        walk->stack[walk->depth++] = (Pending){number, *parent};
    }
    return STATUS_OK;
}

static Status visit_next(Walk *walk)
{
    Pending pending = walk->stack[--walk->depth];
    const json_t *node = json_array_get(walk->nodes, pending.node), *mesh = json_object_get(node, "mesh");
    GltfMatrix own;
    TRY(node_matrix(node, &own));
    Placement placement = {.to_world = gltf_compose(&pending.parent, &own), .node = node};
    walk->worlds[pending.node] = placement.to_world;
    if (mesh) {
        const json_t *instancing = json_object_get(json_object_get(node, "extensions"), "EXT_mesh_gpu_instancing");
        TRY(gltf_entry(walk->gltf, "meshes", mesh, &placement.mesh));
        TRY(place_instances(walk, json_object_get(instancing, "attributes"), &placement));
    }
    return push_nodes(walk, json_object_get(node, "children"), &placement.to_world);
}

/* With no scene, every node that is no child is a root. */
static void push_roots(Walk *walk)
{
    size_t count = json_array_size(walk->nodes);
    for (size_t i = 0; i < count; i++) {
        const json_t *children = json_object_get(json_array_get(walk->nodes, i), "children");
        for (size_t k = 0; k < json_array_size(children); k++)
            if ((size_t)json_integer_value(json_array_get(children, k)) < count)
                walk->reached[json_integer_value(json_array_get(children, k))] = true;
    }
    for (size_t i = count; i-- > 0;)
        if ((walk->reached[i] = !walk->reached[i]))
            walk->stack[walk->depth++] = (Pending){i, identity};
}

Status gltf_place_meshes(Arena *arena, const Gltf *gltf, Writer *placements, const GltfMatrix **worlds)
{
    Walk walk = {gltf, json_object_get(gltf->root, "nodes"), .placements = placements};
    size_t count = json_array_size(walk.nodes);
    const json_t *meshes = json_object_get(gltf->root, "meshes"), *chosen = json_object_get(gltf->root, "scene");
    for (size_t i = 0; count == 0 && i < json_array_size(meshes); i++)
        writer_bytes(placements, &(Placement){json_array_get(meshes, i), identity}, sizeof(Placement));
    TRY(ARENA_ZEROED(arena, count, &walk.reached));
    TRY(ARENA_NEW(arena, count, &walk.stack));
    TRY(ARENA_NEW(arena, count, &walk.worlds));
    for (size_t i = 0; i < count; i++)
        walk.worlds[i] = identity;
    *worlds = walk.worlds;
    for (int i = 0; i < 3; i++)
        TRY(writer_new(arena, &walk.instances[i]));
    const json_t *scene = json_array_get(json_object_get(gltf->root, "scenes"), 0);
    if (chosen)
        TRY(gltf_entry(gltf, "scenes", chosen, &scene));
    if (scene)
        TRY(push_nodes(&walk, json_object_get(scene, "nodes"), &identity));
    else
        push_roots(&walk);
    while (walk.depth)
        TRY(visit_next(&walk));
    return placements->status;
}
