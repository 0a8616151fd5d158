#include "daemon/methods/clouds/census.h"

#include "kernels/clouds/tally.h"

#include <stdlib.h>

static int64_t groups_of(int64_t count)
{
    return divide_up(count, TALLY_GROUP_VALUES);
}

static size_t group_bytes(const Array *values)
{
    return (size_t)TALLY_GROUP_VALUES * dtype_size(values->dtype);
}

void census_plan(Job *job, const Array *values, int bins, int ranks)
{
    size_t histogram = (2 * (size_t)bins + 1) * sizeof(uint64_t);
    size_t selection = (size_t)ranks * (TALLY_DIGITS + 1) * sizeof(uint64_t);
    size_t scratch = max_size(max_size(histogram, selection), MOST_REDUCTION_GROUPS * sizeof(Moments));
    job->plan = (Plan){.min_bytes = scratch + min_size(group_bytes(values), array_bytes(values)),
                       .full_bytes = scratch + array_bytes(values),
                       .gpu_ms = 0.2 + 1e-7 * (double)array_count(values)};
}

Status census_open(Census *census, Job *job, const Array *values)
{
    bool resident = job->granted_bytes >= job->plan.full_bytes;
    int64_t groups = job->tuning->reduction_groups;
    if (!resident)
        groups = min_i64(groups, 1 + (int64_t)((job->granted_bytes - job->plan.min_bytes) / group_bytes(values)));
    census->count = array_count(values);
    census->piece = groups * TALLY_GROUP_VALUES;
    return feed_open(&census->feed, job, values, dtype_size(values->dtype), resident ? FEED_WHOLE : census->piece);
}

static Status next_piece(const Census *census, int64_t first, TallyValues *values)
{
    *values = (TallyValues){NULL, census->feed.array->dtype, min_i64(census->piece, census->count - first)};
    TRY(compute_progress(census->feed.compute, 0));
    return feed_piece(&census->feed, first, values->count, &values->data);
}

Status census_figures(const Census *census, double centre, Moments *figures)
{
    Compute *compute = census->feed.compute;
    TallyMomentsArgs args = {.centre = centre};
    Moments *partials;
    TRY(ARENA_NEW(&compute->arena, MOST_REDUCTION_GROUPS, &partials));
    TRY(DEVICE_NEW(compute, "partial figures", MOST_REDUCTION_GROUPS, &args.partials));
    *figures = (Moments){0};
    for (int64_t first = 0; first < census->count; first += census->piece) {
        TRY(next_piece(census, first, &args.values));
        int64_t groups = groups_of(args.values.count);
        LAUNCH(compute, tally_moments, groups, &args);
        TRY(compute_download(compute, partials, args.partials, (size_t)groups * sizeof *partials));
        for (int64_t group = 0; group < groups; group++)
            *figures = moments_merge(*figures, partials[group]);
    }
    compute_free(compute, args.partials);
    return STATUS_OK;
}

/* Frees the edges or prefixes of `args`. */
static Status count_bins(const Census *census, TallyBinsArgs *args, uint64_t *counts)
{
    Compute *compute = census->feed.compute;
    size_t bytes = (size_t)args->bin_count * sizeof *counts;
    TRY(compute_alloc(compute, "counts", bytes, &args->counts));
    compute_fill(compute, args->counts, 0, bytes);
    for (int64_t first = 0; first < census->count; first += census->piece) {
        TRY(next_piece(census, first, &args->values));
        LAUNCH(compute, tally_bins, groups_of(args->values.count), args);
    }
    TRY(compute_download(compute, counts, args->counts, bytes));
    compute_free(compute, args->counts);
    compute_free(compute, args->edges);
    compute_free(compute, args->prefixes);
    return STATUS_OK;
}

Status census_histogram(const Census *census, const double *edges, int bins, uint64_t *counts)
{
    TallyBinsArgs args = {.bin_count = bins};
    TRY(compute_upload_new(census->feed.compute, "edges", edges, (size_t)(bins + 1) * sizeof *edges, &args.edges));
    return count_bins(census, &args, counts);
}

/* Radix selection: each pass settles one more digit of every wanted key. */
typedef struct {
    uint64_t rank;   /* among the keys that have its prefix */
    uint64_t prefix; /* the digits that are settled */
    int position;    /* in the caller's list */
    int row;         /* of its prefix in this pass's counts */
} Wanted;

static int by_rank(const void *a, const void *b)
{
    uint64_t first = ((const Wanted *)a)->rank, second = ((const Wanted *)b)->rank;
    return (first > second) - (first < second);
}

static int list_prefixes(Wanted *wanted, int count, uint64_t *prefixes)
{
    int rows = 0;
    for (int i = 0; i < count; i++) {
        if (i == 0 || wanted[i].prefix != wanted[i - 1].prefix)
            prefixes[rows++] = wanted[i].prefix;
        wanted[i].row = rows - 1;
    }
    return rows;
}

static void settle_digit(Wanted *wanted, const uint64_t counts[TALLY_DIGITS])
{
    int digit = 0;
    for (; digit < TALLY_DIGITS - 1 && wanted->rank >= counts[digit]; digit++)
        wanted->rank -= counts[digit];
    wanted->prefix = wanted->prefix << TALLY_DIGIT_BITS | (uint64_t)digit;
}

Status census_select(const Census *census, const int64_t *ranks, int count, double *values)
{
    Compute *compute = census->feed.compute;
    Dtype dtype = census->feed.array->dtype;
    Wanted *wanted;
    uint64_t *prefixes, *counts;
    TRY(ARENA_NEW(&compute->arena, count, &wanted));
    TRY(ARENA_NEW(&compute->arena, count, &prefixes));
    TRY(ARENA_NEW(&compute->arena, count * TALLY_DIGITS, &counts));
    for (int i = 0; i < count; i++)
        wanted[i] = (Wanted){.rank = (uint64_t)ranks[i], .position = i};
    qsort(wanted, count, sizeof *wanted, by_rank); /* then the prefixes rise too */

    for (int shift = tally_key_bits(dtype) - TALLY_DIGIT_BITS; shift >= 0 && count; shift -= TALLY_DIGIT_BITS) {
        int rows = list_prefixes(wanted, count, prefixes);
        TallyBinsArgs args = {.shift = shift, .bin_count = rows * TALLY_DIGITS};
        TRY(compute_upload_new(compute, "prefixes", prefixes, rows * sizeof *prefixes, &args.prefixes));
        TRY(count_bins(census, &args, counts));
        for (int i = 0; i < count; i++)
            settle_digit(&wanted[i], counts + wanted[i].row * TALLY_DIGITS);
    }
    for (int i = 0; i < count; i++)
        values[wanted[i].position] = tally_key_value(dtype, wanted[i].prefix);
    return STATUS_OK;
}
