/* Merging the figures of a GROUP_KERNEL's threads, always in the same order. */
#pragma once

#include "kernels/sites/figures.h"

/* Call it between phases, once each thread has written its entry of the shared array. Thread 0 then finds the whole in
 * the first. The count of threads is a power of two. */
DEVICE void figures_merge_group(Figures *of_thread, int group_threads)
{
    for (int half = group_threads / 2; half > 0; half /= 2) {
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            if (thread < half)
                of_thread[thread] = figures_merge(of_thread[thread], of_thread[thread + half]);
    }
}
