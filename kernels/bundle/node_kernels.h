/* The small kernels between the passes. */
#pragma once

#include "kernels/backend/kernel.h"
#include "kernels/bundle/scene.h"

typedef struct {
    Scene scene;
    int width; /* sums to a node */
} NodeSumArgs;

KERNEL_DECLARE(bundle_sum_splits, NodeSumArgs);  /* each sum of each camera */
KERNEL_DECLARE(bundle_sum_sharers, NodeSumArgs); /* each sum of each shared lens */

typedef struct {
    Scene scene;
    double damping;
} DampArgs;

KERNEL_DECLARE(bundle_damp, DampArgs); /* each column of each node: gradient, scale and stiffness from the sums */

KERNEL_DECLARE(bundle_move_cameras, Scene); /* each POINT_GROUP nodes: trial views, and their totals */
KERNEL_DECLARE(bundle_add_totals, Scene);   /* one group */
KERNEL_DECLARE(bundle_accept, Scene);       /* each point, then each camera: the trial becomes the state */

PORTABLE int64_t point_group_count(const Scene *scene)
{
    return divide_up(scene->point_count, POINT_GROUP);
}

PORTABLE int64_t node_group_count(const Scene *scene)
{
    return divide_up(scene->node_count, POINT_GROUP);
}
