/* A glTF primitive's shape when nothing is animated: after its morph targets' default weights, and its skin. */
#pragma once

#include "protocol/formats/geometry/gltf_scene.h"

bool gltf_is_deformed(const Placement *placement, const json_t *primitive);

/* Takes `count` positions of a deformed primitive to the world. `worlds` has each node's matrix. */
Status gltf_deform(const Gltf *gltf, const GltfMatrix *worlds, const Placement *placement, const json_t *primitive,
                   int64_t count, double *positions);
