/* Exact figures of an array of any type and size, found in a few passes over it. */
#pragma once

#include "daemon/engine/feed.h"

typedef struct {
    Feed feed;
    int64_t count, piece;
} Census;

/* Fills job->plan, for histograms of up to `bins` and selections of up to `ranks`. */
void census_plan(Job *job, const Array *values, int bins, int ranks);
Status census_open(Census *census, Job *job, const Array *values);

/* The sums are of the values' differences from `centre`. */
Status census_figures(const Census *census, double centre, Moments *figures);

/* `edges` has one entry more than `counts`. A bin holds its lower edge, and the last one its upper edge too. */
Status census_histogram(const Census *census, const double *edges, int bins, uint64_t *counts);

/* The finite values that would stand at these places if they were sorted. */
Status census_select(const Census *census, const int64_t *ranks, int count, double *values);
