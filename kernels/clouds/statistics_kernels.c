#include "kernels/clouds/statistics.h"

enum { THREADS = 256, SHARED_BINS = 4096, NO_BIN = -1 };

DEVICE int64_t group_end(const Values *values, int64_t group)
{
    return min_i64(values->count, (group + 1) * VALUES_PER_GROUP);
}

DEVICE Moments moments_with(Moments moments, double value, double centre)
{
    Moments missing = {0, 1, 0, 0, 0, 0},
            one = {1, 0, value, value, value - centre, (value - centre) * (value - centre)};
    return moments_merge(moments, isfinite(value) ? one : missing);
}

typedef struct {
    Moments of_thread[THREADS];
} SharedMoments;

GROUP_KERNEL(value_moments, args, group, THREADS, SharedMoments, shared)
{
    FOR_EACH_THREAD (thread) {
        Moments moments = {0, 0, 0, 0, 0, 0};
        for (int64_t i = group * VALUES_PER_GROUP + thread; i < group_end(&args->values, group); i += THREADS)
            moments = moments_with(moments, dtype_load(args->values.dtype, args->values.data, i), args->centre);
        shared->of_thread[thread] = moments;
    }
    moments_merge_group(shared->of_thread, THREADS);
    FOR_EACH_THREAD (thread) {
        if (thread == 0)
            args->partials[group] = shared->of_thread[0];
    }
}

/* The last of `count` rising entries that does not exceed `value`, or the first. */
#define DEFINE_SEARCH(name, type)                                             \
    DEVICE int name(const type *entries, int count, type value)               \
    {                                                                         \
        int first = 0;                                                        \
        for (int half = count / 2; half > 0; count -= half, half = count / 2) \
            first += entries[first + half] <= value ? half : 0;               \
        return first;                                                         \
    }
DEFINE_SEARCH(search_edges, double)
DEFINE_SEARCH(search_prefixes, uint64_t)

DEVICE int bin_of(const HistogramArgs *args, double value)
{
    if (!isfinite(value))
        return NO_BIN;
    if (args->edges) {
        bool covered = value >= args->edges[0] && value <= args->edges[args->bin_count];
        return covered ? search_edges(args->edges, args->bin_count, value) : NO_BIN;
    }
    uint64_t digits = radix_key(args->values.dtype, value) >> args->shift, prefix = digits >> RADIX_BITS;
    int found = search_prefixes(args->prefixes, args->bin_count / RADIX, prefix);
    return args->prefixes[found] == prefix ? found * RADIX + (int)(digits % RADIX) : NO_BIN;
}

typedef struct {
    uint32_t counts[SHARED_BINS];
} SharedCounts;

/* Where bins are few, all threads crowd on them, so a group counts those on its own first. */
GROUP_KERNEL(histogram_values, args, group, THREADS, SharedCounts, shared)
{
    int shared_bins = min_i(args->bin_count, SHARED_BINS);
    FOR_EACH_THREAD (thread) {
        for (int bin = thread; bin < shared_bins; bin += THREADS)
            shared->counts[bin] = 0;
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        for (int64_t i = group * VALUES_PER_GROUP + thread; i < group_end(&args->values, group); i += THREADS) {
            int bin = bin_of(args, dtype_load(args->values.dtype, args->values.data, i));
            if (bin >= shared_bins)
                atomic_add_u64(&args->counts[bin], 1);
            else if (bin != NO_BIN)
                atomic_add_u32(&shared->counts[bin], 1);
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        for (int bin = thread; bin < shared_bins; bin += THREADS)
            if (shared->counts[bin])
                atomic_add_u64(&args->counts[bin], shared->counts[bin]);
    }
}
