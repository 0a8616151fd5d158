/* The count, extremes, sum and sum of squares of a float output, from which the summary is made. They are added up in a
 * fixed order. */
#pragma once

#include "kernels/math/scalar.h"

/* All zeros is the moments of nothing. */
typedef struct {
    int64_t count, missing; /* with and without an answer */
    double least, most, sum, squares;
} Moments;

PORTABLE Moments moments_merge(Moments a, Moments b)
{
    Moments both = {a.count + b.count,
                    a.missing + b.missing,
                    !a.count || (b.count && b.least < a.least) ? b.least : a.least,
                    !a.count || (b.count && b.most > a.most) ? b.most : a.most,
                    a.sum + b.sum,
                    a.squares + b.squares};
    return both;
}

/* Launched over some number of groups: each merges its share of the values into its own entry of `partials`. */
typedef struct {
    const void *values;
    bool is_double;
    int64_t count;
    Moments *partials;
    int groups;
} MomentsArgs;
KERNEL_DECLARE(gather_moments, MomentsArgs);

Moments moments_on_host(const void *values, bool is_double, int64_t count);

/* Merges the moments of a GROUP_KERNEL's threads, always in the same order. Call it between phases, once each thread
 * has written its entry of the shared array. Thread 0 then finds the whole in the first. The count of threads is a
 * power of two. */
DEVICE void moments_merge_group(Moments *of_thread, int group_threads)
{
    for (int half = group_threads / 2; half > 0; half /= 2) {
        GROUP_SYNC();
        FOR_EACH_THREAD (thread)
            if (thread < half)
                of_thread[thread] = moments_merge(of_thread[thread], of_thread[thread + half]);
    }
}
