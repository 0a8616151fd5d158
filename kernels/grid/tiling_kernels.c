#include "kernels/grid/tiling.h"

enum { LOADS_AT_ONCE = 8 };

typedef struct {
    Moments of[TILE_THREADS];
} ThreadMoments;

GROUP_KERNEL(merge_partials, args, group, TILE_THREADS, ThreadMoments, shared)
{
    FOR_EACH_THREAD (thread) {
        Moments mine = {0, 0, 0, 0, 0, 0};
        if (thread == 0)
            mine = *args->total;
        for (int64_t first = thread; first < args->count; first += (int)LOADS_AT_ONCE * TILE_THREADS) {
            Moments loaded[LOADS_AT_ONCE];
            UNROLL
            for (int i = 0; i < LOADS_AT_ONCE; i++)
                loaded[i] = args->partials[min_i64(first + i * TILE_THREADS, args->count - 1)];
            UNROLL
            for (int i = 0; i < LOADS_AT_ONCE; i++)
                if (first + i * TILE_THREADS < args->count)
                    mine = moments_merge(mine, loaded[i]);
        }
        shared->of[thread] = mine;
    }
    moments_merge_group(shared->of, TILE_THREADS);
    FOR_EACH_THREAD (thread)
        if (thread == 0)
            *args->total = shared->of[0];
}
