#pragma once

#include "kernels/backend/compute.h"
#include "kernels/bundle/node_kernels.h"

/* Turns `width` partial sums for each split of each camera into as many sums for each node. */
static inline void sum_over_nodes(Compute *compute, const Scene *scene, int width)
{
    NodeSumArgs args = {*scene, width};
    LAUNCH(compute, bundle_sum_splits, (int64_t)scene->camera_count * width, &args);
    LAUNCH(compute, bundle_sum_sharers, (int64_t)(scene->node_count - scene->camera_count) * width, &args);
}
