/* A field's figures, percentiles, histogram and shares within a tolerance, as NumPy defines them. */
#include "daemon/engine/job.h"
#include "daemon/methods/clouds/census.h"
#include "protocol/methods/clouds.h"
#include "protocol/object_check.h"

enum { MOST_PERCENTILES = 1001, MOST_BINS = 1 << 16, TOLERANCE_BINS = 3 };

typedef struct {
    const Member *field;
    int bins;
    double low, high; /* of the tolerance */
} Questions;

static Status read_bins(const Array *bins, Questions *questions)
{
    double count = bins->rank == 0 ? array_get(bins, 0) : (double)(array_count(bins) - 1);
    if (count < 1 || count > MOST_BINS || count != floor(count))
        return INVALID("must be a whole number of bins from 1 to %d, or a list of 2 to %d edges", MOST_BINS,
                       MOST_BINS + 1);
    for (int64_t i = 1; i < array_count(bins); i++)
        if (array_get(bins, i) < array_get(bins, i - 1))
            return INVALID("edges must rise, but [%d] is below the one before it", (int)i);
    questions->bins = (int)count;
    return STATUS_OK;
}

static Status read_tolerance(const Array *tolerance, Questions *questions)
{
    questions->high = array_get(tolerance, tolerance->rank);
    questions->low = tolerance->rank ? array_get(tolerance, 0) : -questions->high;
    if (questions->low > questions->high)
        return INVALID("must be a number that is not negative, or [low, high] with low <= high");
    if (questions->field->array.dtype == DTYPE_F32) { /* so that a stored 0.1 is within 0.1 */
        questions->low = round_to_float(questions->low);
        questions->high = round_to_float(questions->high);
    }
    return STATUS_OK;
}

static Status statistics_plan(Job *job, const StatisticsRequest *request)
{
    Questions *questions;
    TRY(ARENA_ZEROED(&job->arena, 1, &questions));
    TRY(object_pick_field(request->object, request->field, &questions->field));
    if (strcmp(questions->field->name, "warnings") == 0)
        return INVALID_FIELD("field", "the summary has its own \"warnings\"; give this field another name");
    TRY_FIELD("bins", read_bins(&request->bins, questions));
    if (array_given(&request->tolerance))
        TRY_FIELD("tolerance", read_tolerance(&request->tolerance, questions));
    if (array_count(&request->percentiles) > MOST_PERCENTILES)
        return INVALID_FIELD("percentiles", "may list at most %d; ask for the rest in another call", MOST_PERCENTILES);
    job->prepared = questions;
    census_plan(job, &questions->field->array, max_i(questions->bins, TOLERANCE_BINS),
                2 * (int)array_count(&request->percentiles));
    return STATUS_OK;
}

/* The second pass is around the mean, so that a large mean costs the deviation no digits. */
static Status add_figures(const Census *census, Moments *figures, json_t *out)
{
    Moments centred;
    TRY(census_figures(census, 0, figures));
    double count = (double)figures->count, mean = figures->sum / count;
    TRY(census_figures(census, mean, &centred));
    double drift = centred.sum / count, variance = centred.squares / count - drift * drift;
    json_object_set_new(out, "count", json_integer(figures->count));
    json_object_set_new(out, "missing", json_integer(figures->missing));
    json_object_set_new(out, "min", json_number_or_null(figures->count ? figures->least : NAN));
    json_object_set_new(out, "max", json_number_or_null(figures->count ? figures->most : NAN));
    json_object_set_new(out, "mean", json_number_or_null(mean));
    json_object_set_new(out, "rms", json_number_or_null(sqrt(figures->squares / count)));
    json_object_set_new(out, "std", json_number_or_null(variance < 0 ? 0 : sqrt(variance)));
    return STATUS_OK;
}

static double place_of(const Array *percentiles, int index, int64_t value_count)
{
    return array_get(percentiles, index) / 100 * (double)(value_count - 1);
}

static Status add_percentiles(Job *job, const Census *census, const Array *percentiles, int64_t value_count,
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
        TRY(census_select(census, ranks, 2 * count, values));
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        double share = place_of(percentiles, i, value_count) - (double)ranks[2 * i];
        double value = values[2 * i] + share * (values[2 * i + 1] - values[2 * i]);
        json_array_append_new(list, json_number_or_null(value_count ? value : NAN));
    }
    json_object_set_new(out, "percentiles", list);
    return STATUS_OK;
}

static void spread_edges(const Moments *figures, int bins, double *edges)
{
    double low = figures->count ? figures->least : 0, high = figures->count ? figures->most : 1;
    if (low == high) {
        low -= 0.5;
        high += 0.5;
    }
    for (int i = 0; i < bins; i++)
        edges[i] = low + i * ((high - low) / bins);
    edges[bins] = high;
}

static Status add_histogram(Job *job, const Census *census, const Array *given, const Moments *figures, json_t *out)
{
    int bins = ((const Questions *)job->prepared)->bins;
    double *edges;
    uint64_t *counts;
    TRY(ARENA_NEW(&job->arena, bins + 1, &edges));
    TRY(ARENA_NEW(&job->arena, bins, &counts));
    if (given->rank)
        memcpy(edges, array_data(given), array_bytes(given));
    else
        spread_edges(figures, bins, edges);
    TRY(census_histogram(census, edges, bins, counts));
    json_t *edge_list = json_array(), *count_list = json_array();
    for (int i = 0; i <= bins; i++)
        json_array_append_new(edge_list, json_number_or_null(edges[i]));
    for (int i = 0; i < bins; i++)
        json_array_append_new(count_list, json_integer((json_int_t)counts[i]));
    json_object_set_new(out, "histogram", json_pack("{s:o, s:o}", "edges", edge_list, "counts", count_list));
    return STATUS_OK;
}

static Status add_shares(const Census *census, const Questions *questions, const Moments *figures, json_t *out)
{
    static const char *const names[] = {"below", "within", "above", "unanswered"};
    double edges[] = {-INFINITY, questions->low, nextafter(questions->high, INFINITY), INFINITY};
    uint64_t counts[] = {[TOLERANCE_BINS] = (uint64_t)figures->missing};
    TRY(census_histogram(census, edges, TOLERANCE_BINS, counts));
    for (int i = 0; i < COUNT_OF(names); i++)
        json_object_set_new(out, names[i], json_number_or_null((double)counts[i] / (double)census->count));
    return STATUS_OK;
}

static Status statistics_run(Job *job, const StatisticsRequest *request, Object *result)
{
    const Questions *questions = job->prepared;
    json_t *out = json_object();
    if (json_object_set_new(job->summary, questions->field->name, out) != 0)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "there is no host memory for the summary");
    result->kind = request->object->kind;
    if (job_wants_whole_object(job))
        TRY(object_copy(result, request->object));
    Census census;
    Moments figures;
    TRY(census_open(&census, job, &questions->field->array));
    compute_stage(job->compute, "figures");
    TRY(add_figures(&census, &figures, out));
    compute_stage(job->compute, "percentiles");
    compute_progress_span(job->compute, 0.25, 0.75);
    TRY(add_percentiles(job, &census, &request->percentiles, figures.count, out));
    compute_stage(job->compute, "histogram");
    compute_progress_span(job->compute, 0.75, 1);
    TRY(add_histogram(job, &census, &request->bins, &figures, out));
    return array_given(&request->tolerance) ? add_shares(&census, questions, &figures, out) : STATUS_OK;
}

COMPUTE_HANDLER(statistics, StatisticsRequest, INPUTS_ANYWHERE);
