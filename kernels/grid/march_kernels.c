#include "kernels/grid/march.h"

typedef struct {
    Figures of[MARCH_THREADS];
} ThreadFigures;

GROUP_KERNEL(merge_partials, args, group, MARCH_THREADS, ThreadFigures, shared)
{
    FOR_EACH_THREAD (thread) {
        Figures mine = {0, 0, 0, 0, 0, 0};
        if (thread == 0)
            mine = *args->total;
        for (int64_t i = thread; i < args->count; i += MARCH_THREADS)
            mine = figures_merge(mine, args->partials[i]);
        shared->of[thread] = mine;
    }
    for (int half = MARCH_THREADS / 2; half > 0; half /= 2) {
        GROUP_SYNC();
        FOR_EACH_THREAD (thread) {
            if (thread < half)
                shared->of[thread] = figures_merge(shared->of[thread], shared->of[thread + half]);
            if (half == 1 && thread == 0)
                *args->total = shared->of[0];
        }
    }
}
