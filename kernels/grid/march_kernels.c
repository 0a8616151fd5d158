#include "kernels/grid/march.h"
#include "kernels/sites/group_figures.h"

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
    figures_merge_group(shared->of, MARCH_THREADS);
    FOR_EACH_THREAD (thread)
        if (thread == 0)
            *args->total = shared->of[0];
}
