#include "kernels/math/curve.h"
#include "kernels/sites/order.h"

enum { MEASURING_THREADS = 256, MEASURED_EVERY = 16 };

typedef struct {
    uint32_t extent[6];
} SharedExtent;

DEVICE Vec3 focused(const OrderArgs *args, Vec3 point)
{
    return vec3_min(vec3_max(point, args->focus.low), args->focus.high);
}

/* A sample is enough: what falls outside it is clamped. */
GROUP_KERNEL(measure_sites, args, group, MEASURING_THREADS, SharedExtent, shared)
{
    FOR_EACH_THREAD (thread) {
        if (thread < 6)
            shared->extent[thread] = UINT32_MAX;
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        Box box = box_empty();
        for (int64_t sample = group * MEASURING_THREADS + thread; sample * MEASURED_EVERY < args->chunk.count;
             sample += args->groups * MEASURING_THREADS) {
            Site site;
            if (site_load(&args->chunk, sample * MEASURED_EVERY, &site) && site.asked)
                box = box_with(box, focused(args, site.position));
        }
        for (int axis = 0; axis < 3; axis++) {
            atomic_min_u32(&shared->extent[axis], float_to_ordered(vec3_at(box.low, axis)));
            atomic_min_u32(&shared->extent[3 + axis], float_to_ordered(-vec3_at(box.high, axis)));
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        if (thread < 6)
            atomic_min_u32(&args->extent[thread], shared->extent[thread]);
    }
}

KERNEL(key_sites, args, index)
{
    const float last_cell = (1 << ORDER_AXIS_BITS) - 1;
    float low[3], longest = 0;
    for (int axis = 0; axis < 3; axis++) {
        low[axis] = float_from_ordered(args->extent[axis]);
        longest = max_f(-float_from_ordered(args->extent[3 + axis]) - low[axis], longest);
    }
    Site site;
    uint32_t cell[3] = {0, 0, 0};
    if (site_load(&args->chunk, index, &site) && site.asked)
        for (int axis = 0; axis < 3; axis++)
            cell[axis] =
                (uint32_t)clamp_f((vec3_at(site.position, axis) - low[axis]) * (last_cell / longest), 0, last_cell);
    args->keys[index] = (uint32_t)hilbert_key(cell[0], cell[1], cell[2], ORDER_AXIS_BITS);
    args->order[index] = (uint32_t)index;
}
