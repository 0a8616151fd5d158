/* Where a glTF scene puts its meshes. */
#pragma once

#include "protocol/formats/geometry/gltf_accessor.h"

/* The top three rows of a matrix that acts on column vectors. */
typedef struct {
    double m[3][4];
} GltfMatrix;

GltfMatrix gltf_compose(const GltfMatrix *outer, const GltfMatrix *inner);

typedef struct {
    const json_t *mesh;
    GltfMatrix to_world;
    const json_t *node; /* NULL in a file that has none */
} Placement;

/* Appends a Placement for every instance of a mesh in the default scene, parents before their children.
 * `worlds` gets each node's matrix. */
Status gltf_place_meshes(Arena *arena, const Gltf *gltf, Writer *placements, const GltfMatrix **worlds);
