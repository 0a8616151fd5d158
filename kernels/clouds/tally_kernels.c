#include "kernels/clouds/tally.h"
#include "kernels/sites/moments.h"

enum { TALLY_THREADS = 256, SHARED_BINS = 4096, NO_BIN = -1 };

DEVICE int64_t group_end(const TallyValues *values, int64_t group)
{
    return min_i64(values->count, (group + 1) * TALLY_GROUP_VALUES);
}

DEVICE Moments figures_with(Moments figures, double value, double centre)
{
    Moments missing = {0, 1, 0, 0, 0, 0},
            one = {1, 0, value, value, value - centre, (value - centre) * (value - centre)};
    return moments_merge(figures, isfinite(value) ? one : missing);
}

typedef struct {
    Moments of_thread[TALLY_THREADS];
} SharedFigures;

GROUP_KERNEL(tally_moments, args, group, TALLY_THREADS, SharedFigures, shared)
{
    FOR_EACH_THREAD (thread) {
        Moments figures = {0, 0, 0, 0, 0, 0};
        for (int64_t i = group * TALLY_GROUP_VALUES + thread; i < group_end(&args->values, group); i += TALLY_THREADS)
            figures = figures_with(figures, dtype_load(args->values.dtype, args->values.data, i), args->centre);
        shared->of_thread[thread] = figures;
    }
    moments_merge_group(shared->of_thread, TALLY_THREADS);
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

DEVICE int bin_of(const TallyBinsArgs *args, double value)
{
    if (!isfinite(value))
        return NO_BIN;
    if (args->edges) {
        bool covered = value >= args->edges[0] && value <= args->edges[args->bin_count];
        return covered ? search_edges(args->edges, args->bin_count, value) : NO_BIN;
    }
    uint64_t digits = tally_key(args->values.dtype, value) >> args->shift, prefix = digits >> TALLY_DIGIT_BITS;
    int found = search_prefixes(args->prefixes, args->bin_count / TALLY_DIGITS, prefix);
    return args->prefixes[found] == prefix ? found * TALLY_DIGITS + (int)(digits % TALLY_DIGITS) : NO_BIN;
}

typedef struct {
    uint32_t counts[SHARED_BINS];
} SharedCounts;

/* Where bins are few, all threads crowd on them, so a group counts those on its own first. */
GROUP_KERNEL(tally_bins, args, group, TALLY_THREADS, SharedCounts, shared)
{
    int shared_bins = min_i(args->bin_count, SHARED_BINS);
    FOR_EACH_THREAD (thread) {
        for (int bin = thread; bin < shared_bins; bin += TALLY_THREADS)
            shared->counts[bin] = 0;
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        for (int64_t i = group * TALLY_GROUP_VALUES + thread; i < group_end(&args->values, group); i += TALLY_THREADS) {
            int bin = bin_of(args, dtype_load(args->values.dtype, args->values.data, i));
            if (bin >= shared_bins)
                atomic_add_u64(&args->counts[bin], 1);
            else if (bin != NO_BIN)
                atomic_add_u32(&shared->counts[bin], 1);
        }
    }
    GROUP_SYNC();
    FOR_EACH_THREAD (thread) {
        for (int bin = thread; bin < shared_bins; bin += TALLY_THREADS)
            if (shared->counts[bin])
                atomic_add_u64(&args->counts[bin], shared->counts[bin]);
    }
}
