/* A field's moments, percentiles, histogram and shares within a tolerance, as NumPy defines them. Each takes a few
 * passes over the values and none sorts them, so an array that is larger than the device is streamed through it. */
#include "kernels/clouds/statistics.h"
#include "daemon/engine/feed.h"
#include "daemon/engine/job.h"
#include "protocol/methods/clouds.h"
#include "protocol/object_check.h"

#include <stdlib.h>

typedef struct {
    Feed feed;
    int64_t count, piece; /* the values in all, and in one launch */
} ValueStream;

static int64_t groups_of(int64_t count)
{
    return divide_up(count, VALUES_PER_GROUP);
}

static size_t group_bytes(const Array *values)
{
    return (size_t)VALUES_PER_GROUP * dtype_size(values->dtype);
}

static void plan_passes(Job *job, const Array *values, int bins, int ranks)
{
    size_t histogram = (2 * (size_t)bins + 1) * sizeof(uint64_t);
    size_t selection = (size_t)ranks * (RADIX + 1) * sizeof(uint64_t);
    size_t scratch = max_size(max_size(histogram, selection), MOST_REDUCTION_GROUPS * sizeof(Moments));
    job->plan = (Plan){.min_bytes = scratch + min_size(group_bytes(values), array_bytes(values)),
                       .full_bytes = scratch + array_bytes(values),
                       .gpu_ms = 0.2 + 1e-7 * (double)array_count(values)};
}

static Status stream_open(ValueStream *stream, Job *job, const Array *values)
{
    bool resident = job->granted_bytes >= job->plan.full_bytes;
    int64_t groups = job->tuning->reduction_groups;
    if (!resident)
        groups = min_i64(groups, 1 + (int64_t)((job->granted_bytes - job->plan.min_bytes) / group_bytes(values)));
    stream->count = array_count(values);
    stream->piece = groups * VALUES_PER_GROUP;
    return feed_open(&stream->feed, job, values, dtype_size(values->dtype), resident ? FEED_WHOLE : stream->piece);
}

static Status next_piece(const ValueStream *stream, int64_t first, Values *values)
{
    *values = (Values){NULL, stream->feed.array->dtype, min_i64(stream->piece, stream->count - first)};
    TRY(compute_progress(stream->feed.compute, 0));
    return feed_piece(&stream->feed, first, values->count, &values->data);
}

/* The sums are of the values' differences from `centre`. */
static Status stream_moments(const ValueStream *stream, double centre, Moments *moments)
{
    Compute *compute = stream->feed.compute;
    ValueMomentsArgs args = {.centre = centre};
    Moments *partials;
    TRY(ARENA_NEW(&compute->arena, MOST_REDUCTION_GROUPS, &partials));
    TRY(DEVICE_NEW(compute, "partial moments", MOST_REDUCTION_GROUPS, &args.partials));
    *moments = (Moments){0};
    for (int64_t first = 0; first < stream->count; first += stream->piece) {
        TRY(next_piece(stream, first, &args.values));
        int64_t groups = groups_of(args.values.count);
        LAUNCH(compute, value_moments, groups, &args);
        TRY(compute_download(compute, partials, args.partials, (size_t)groups * sizeof *partials));
        for (int64_t group = 0; group < groups; group++)
            *moments = moments_merge(*moments, partials[group]);
    }
    compute_free(compute, args.partials);
    return STATUS_OK;
}

/* Frees the edges or prefixes of `args`. */
static Status count_bins(const ValueStream *stream, HistogramArgs *args, uint64_t *counts)
{
    Compute *compute = stream->feed.compute;
    size_t bytes = (size_t)args->bin_count * sizeof *counts;
    TRY(compute_alloc(compute, "counts", bytes, &args->counts));
    compute_fill(compute, args->counts, 0, bytes);
    for (int64_t first = 0; first < stream->count; first += stream->piece) {
        TRY(next_piece(stream, first, &args->values));
        LAUNCH(compute, histogram_values, groups_of(args->values.count), args);
    }
    TRY(compute_download(compute, counts, args->counts, bytes));
    compute_free(compute, args->counts);
    compute_free(compute, args->edges);
    compute_free(compute, args->prefixes);
    return STATUS_OK;
}

static Status stream_histogram(const ValueStream *stream, const double *edges, int bins, uint64_t *counts)
{
    HistogramArgs args = {.bin_count = bins};
    TRY(compute_upload_new(stream->feed.compute, "edges", edges, (size_t)(bins + 1) * sizeof *edges, &args.edges));
    return count_bins(stream, &args, counts);
}

/* Radix selection: each pass settles one more digit of every key sought. */
typedef struct {
    uint64_t rank;   /* among the keys that have its prefix */
    uint64_t prefix; /* the digits that are settled */
    int position;    /* in the caller's list */
    int row;         /* of its prefix in this pass's counts */
} Selection;

static int by_rank(const void *a, const void *b)
{
    uint64_t first = ((const Selection *)a)->rank, second = ((const Selection *)b)->rank;
    return (first > second) - (first < second);
}

static int list_prefixes(Selection *selections, int count, uint64_t *prefixes)
{
    int rows = 0;
    for (int i = 0; i < count; i++) {
        if (i == 0 || selections[i].prefix != selections[i - 1].prefix)
            prefixes[rows++] = selections[i].prefix;
        selections[i].row = rows - 1;
    }
    return rows;
}

static void settle_digit(Selection *selections, const uint64_t counts[RADIX])
{
    int digit = 0;
    for (; digit < RADIX - 1 && selections->rank >= counts[digit]; digit++)
        selections->rank -= counts[digit];
    selections->prefix = selections->prefix << RADIX_BITS | (uint64_t)digit;
}

/* Finds the finite values that would stand at these ranks if they were sorted. */
static Status select_ranks(const ValueStream *stream, const int64_t *ranks, int count, double *values)
{
    Compute *compute = stream->feed.compute;
    Dtype dtype = stream->feed.array->dtype;
    Selection *selections;
    uint64_t *prefixes, *counts;
    TRY(ARENA_NEW(&compute->arena, count, &selections));
    TRY(ARENA_NEW(&compute->arena, count, &prefixes));
    TRY(ARENA_NEW(&compute->arena, count * RADIX, &counts));
    for (int i = 0; i < count; i++)
        selections[i] = (Selection){.rank = (uint64_t)ranks[i], .position = i};
    qsort(selections, count, sizeof *selections, by_rank); /* then the prefixes rise too */

    for (int shift = radix_key_bits(dtype) - RADIX_BITS; shift >= 0 && count; shift -= RADIX_BITS) {
        int rows = list_prefixes(selections, count, prefixes);
        HistogramArgs args = {.shift = shift, .bin_count = rows * RADIX};
        TRY(compute_upload_new(compute, "prefixes", prefixes, rows * sizeof *prefixes, &args.prefixes));
        TRY(count_bins(stream, &args, counts));
        for (int i = 0; i < count; i++)
            settle_digit(&selections[i], counts + selections[i].row * RADIX);
    }
    for (int i = 0; i < count; i++)
        values[selections[i].position] = radix_key_value(dtype, selections[i].prefix);
    return STATUS_OK;
}

enum { MOST_PERCENTILES = 1001, MOST_BINS = 1 << 16, TOLERANCE_BINS = 3, NUMBER_TEXT_BYTES = 26 };

typedef struct {
    const Member *field;
    int bins;
    double low, high; /* of the tolerance */
} Prepared;

static Status read_bins(const Array *bins, Prepared *prepared)
{
    double count = bins->rank == 0 ? array_get(bins, 0) : (double)(array_count(bins) - 1);
    if (count < 1 || count > MOST_BINS || count != floor(count))
        return INVALID("must be a whole number of bins from 1 to %d, or a list of 2 to %d edges", MOST_BINS,
                       MOST_BINS + 1);
    for (int64_t i = 1; i < array_count(bins); i++)
        if (array_get(bins, i) < array_get(bins, i - 1))
            return INVALID("edges must rise, but [%d] is below the one before it", (int)i);
    prepared->bins = (int)count;
    return STATUS_OK;
}

static Status read_tolerance(const Array *tolerance, Prepared *prepared)
{
    prepared->high = array_get(tolerance, tolerance->rank);
    prepared->low = tolerance->rank ? array_get(tolerance, 0) : -prepared->high;
    if (prepared->low > prepared->high)
        return INVALID("must be a number that is not negative, or [low, high] with low <= high");
    if (prepared->field->array.dtype == DTYPE_F32) { /* so that a stored 0.1 is within 0.1 */
        prepared->low = round_to_float(prepared->low);
        prepared->high = round_to_float(prepared->high);
    }
    return STATUS_OK;
}

static Status statistics_plan(Job *job, const StatisticsRequest *request)
{
    Prepared *prepared;
    TRY(ARENA_ZEROED(&job->arena, 1, &prepared));
    TRY(object_pick_field(request->object, request->field, &prepared->field));
    if (strcmp(prepared->field->name, "warnings") == 0)
        return INVALID_FIELD("field", "the summary has its own \"warnings\"; give this field another name");
    TRY_FIELD("bins", read_bins(&request->bins, prepared));
    if (array_given(&request->tolerance))
        TRY_FIELD("tolerance", read_tolerance(&request->tolerance, prepared));
    if (array_count(&request->percentiles) > MOST_PERCENTILES)
        return INVALID_FIELD("percentiles", "may list at most %d; ask for the rest in another call", MOST_PERCENTILES);
    job->prepared = prepared;
    plan_passes(job, &prepared->field->array, max_i(prepared->bins, TOLERANCE_BINS),
                2 * (int)array_count(&request->percentiles));
    job->plan.result_bytes =
        (2 * (size_t)prepared->bins + (size_t)array_count(&request->percentiles)) * NUMBER_TEXT_BYTES;
    return STATUS_OK;
}

/* The second pass is around the mean, so that a large mean costs the deviation no digits. */
static Status add_moments(const ValueStream *stream, Moments *moments, json_t *out)
{
    Moments centred;
    TRY(stream_moments(stream, 0, moments));
    double count = (double)moments->count, mean = moments->sum / count;
    TRY(stream_moments(stream, mean, &centred));
    double drift = centred.sum / count, variance = centred.squares / count - drift * drift;
    json_object_set_new(out, "count", json_integer(moments->count));
    json_object_set_new(out, "missing", json_integer(moments->missing));
    json_object_set_new(out, "min", json_number_or_null(moments->count ? moments->least : NAN));
    json_object_set_new(out, "max", json_number_or_null(moments->count ? moments->most : NAN));
    json_object_set_new(out, "mean", json_number_or_null(mean));
    json_object_set_new(out, "rms", json_number_or_null(sqrt(moments->squares / count)));
    json_object_set_new(out, "std", json_number_or_null(variance < 0 ? 0 : sqrt(variance)));
    return STATUS_OK;
}

static double place_of(const Array *percentiles, int index, int64_t value_count)
{
    return array_get(percentiles, index) / 100 * (double)(value_count - 1);
}

static Status add_percentiles(Job *job, const ValueStream *stream, const Array *percentiles, int64_t value_count,
                              json_t *out)
{
    int count = (int)array_count(percentiles);
    int64_t *ranks;
    double *values;
    TRY(ARENA_NEW(&job->arena, 2 * count, &ranks));
    TRY(ARENA_ZEROED(&job->arena, 2 * count, &values));
    for (int i = 0; i < count; i++) {
        ranks[2 * i] = (int64_t)floor(place_of(percentiles, i, value_count));
        ranks[2 * i + 1] = (int64_t)ceil(place_of(percentiles, i, value_count));
    }
    if (value_count)
        TRY(select_ranks(stream, ranks, 2 * count, values));
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        double share = place_of(percentiles, i, value_count) - (double)ranks[2 * i];
        double value = values[2 * i] + share * (values[2 * i + 1] - values[2 * i]);
        json_array_append_new(list, json_number_or_null(value_count ? value : NAN));
    }
    json_object_set_new(out, "percentiles", list);
    return STATUS_OK;
}

static void spread_edges(const Moments *moments, int bins, double *edges)
{
    double low = moments->count ? moments->least : 0, high = moments->count ? moments->most : 1;
    if (low == high) {
        low -= 0.5;
        high += 0.5;
    }
    for (int i = 0; i < bins; i++)
        edges[i] = low + i * ((high - low) / bins);
    edges[bins] = high;
}

static Status add_histogram(Job *job, const ValueStream *stream, const Array *given, const Moments *moments,
                            json_t *out)
{
    int bins = ((const Prepared *)job->prepared)->bins;
    double *edges;
    uint64_t *counts;
    TRY(ARENA_NEW(&job->arena, bins + 1, &edges));
    TRY(ARENA_NEW(&job->arena, bins, &counts));
    if (given->rank)
        memcpy(edges, array_data(given), array_bytes(given));
    else
        spread_edges(moments, bins, edges);
    TRY(stream_histogram(stream, edges, bins, counts));
    json_t *edge_list = json_array(), *count_list = json_array();
    for (int i = 0; i <= bins; i++)
        json_array_append_new(edge_list, json_number_or_null(edges[i]));
    for (int i = 0; i < bins; i++)
        json_array_append_new(count_list, json_integer((json_int_t)counts[i]));
    json_object_set_new(out, "histogram", json_pack("{s:o, s:o}", "edges", edge_list, "counts", count_list));
    return STATUS_OK;
}

static Status add_shares(const ValueStream *stream, const Prepared *prepared, const Moments *moments, json_t *out)
{
    static const char *const names[] = {"below", "within", "above", "unanswered"};
    double edges[] = {-INFINITY, prepared->low, nextafter(prepared->high, INFINITY), INFINITY};
    uint64_t counts[] = {[TOLERANCE_BINS] = (uint64_t)moments->missing};
    TRY(stream_histogram(stream, edges, TOLERANCE_BINS, counts));
    for (int i = 0; i < COUNT_OF(names); i++)
        json_object_set_new(out, names[i], json_number_or_null((double)counts[i] / (double)stream->count));
    return STATUS_OK;
}

/* The field without the entries of a cloud's withheld points, which take part in nothing. */
static Status leave_out_withheld(Job *job, const Object *object, const Array *field, Array *values)
{
    const Array *flags = object->kind == KIND_CLOUD ? object_find(object, "withheld") : NULL;
    *values = *field;
    if (!flags || flags == field || flags->rank != 1)
        return STATUS_OK;
    TRY(buffer_fetch(flags->buffer));
    TRY(buffer_fetch(field->buffer));
    for (int64_t i = 0; i < flags->shape[0]; i++)
        values->shape[0] -= array_get(flags, i) != 0;
    TRY(array_allocate(values));
    size_t size = (size_t)array_width(field) * dtype_size(field->dtype);
    uint8_t *to = array_data(values);
    for (int64_t i = 0; i < flags->shape[0]; i++)
        if (array_get(flags, i) == 0)
            to = mempcpy(to, (const uint8_t *)array_data(field) + i * size, size);
    return buffer_defer(&job->arena, values->buffer);
}

static Status statistics_run(Job *job, const StatisticsRequest *request, Object *result)
{
    const Prepared *prepared = job->prepared;
    json_t *out = json_object();
    if (json_object_set_new(job->summary, prepared->field->name, out) != 0)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "there is no host memory for the summary");
    result->kind = request->object->kind;
    if (job_wants_whole_object(job))
        TRY(object_copy(result, request->object));
    ValueStream stream;
    Moments moments;
    Array values;
    TRY(leave_out_withheld(job, request->object, &prepared->field->array, &values));
    TRY(stream_open(&stream, job, &values));
    compute_stage(job->compute, "figures");
    TRY(add_moments(&stream, &moments, out));
    compute_stage(job->compute, "percentiles");
    compute_progress_span(job->compute, 0.25, 0.75);
    TRY(add_percentiles(job, &stream, &request->percentiles, moments.count, out));
    compute_stage(job->compute, "histogram");
    compute_progress_span(job->compute, 0.75, 1);
    TRY(add_histogram(job, &stream, &request->bins, &moments, out));
    return array_given(&request->tolerance) ? add_shares(&stream, prepared, &moments, out) : STATUS_OK;
}

COMPUTE_HANDLER(statistics, StatisticsRequest, INPUTS_ANYWHERE);
