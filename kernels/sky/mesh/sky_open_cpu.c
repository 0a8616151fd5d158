/* Steps 1 and 3 of sky_open.h, for the CPU. */
#include "kernels/sky/mesh/sky_open.h"

KERNEL(sky_trace_open, args, item)
{
    Batch batch = batch_of(args, (args->first_item + item) / SITE_TILE_THREADS);
    MeshObserver observer;
    if (!observer_load(args, batch.first_thread + item % SITE_TILE_THREADS, &observer))
        return;
    uint32_t open = batch_facing(args, &batch, &observer);
    NearbyLeaves nearby = {0};
    ConeResults cones = {0};
    int count = open && !observer_is_far(&observer) ? trace_nearby_leaves(&args->tree, observer.origin, &nearby) : 0;
    for (int i = 0; i < count; i++)
        test_cones(args, &batch, &observer, nearby.leaves[i], &cones);
    open &= ~cones.blocked;
    open &= ~trace_one_by_one(args, &batch, &observer, open, &nearby, ~cones.unsure);
    batch_write(args, &batch, observer.site.slot, open);
}
