/* What ties a bundle to the ground: its survey, and the verdict on each position in it. */
#pragma once

#include "daemon/methods/bundle/georeference.h"

/* In pixels. Marks are set by hand, and are taken to be no better. */
#define LEAST_MARK_NOISE 0.5

typedef struct {
    Survey survey;
    Georeference start;
    bool is_given;
    bool is_held;        /* some poses or points are */
    bool gauge_is_free;  /* nothing is held or surveyed */
    bool gauge_is_fixed; /* what is held or surveyed leaves no motion of the whole free */
    bool *rejected[SURVEY_GROUPS];
    double variance_factors[SURVEY_GROUPS]; /* by which ground_widen has widened each group, or 0 */
    bool is_robust;                         /* until the first verdict, a far position hardly pulls */
    bool is_slack;                          /* each sigma is taken to be as wide as the misses at the start */
} Ground;

/* Unless something is held, it moves the problem's cameras onto the survey; `start` then says how to move the points.
 */
Status ground_read(Arena *arena, const BundleAdjustRequest *request, const Cameras *cameras, json_t *warnings,
                   Ground *ground, Problem *problem);

/* Fills the problem's priors, control and marks with those that are not rejected, for its present cameras. */
Status ground_fill(Arena *arena, const Ground *ground, Problem *problem);

/* In a rough bundle, good marks can seem to contradict each other. After the first adjustment this takes back the
 * control points whose marks now agree, and the fixes that only seemed to jump. It says whether there were any. */
Status ground_readmit(Arena *arena, Ground *ground, const Problem *adjusted, bool *any);

/* How well each position fits the adjusted cameras. */
typedef struct {
    double *squares[SURVEY_GROUPS]; /* of the miss, in sigmas; -1 for one that takes no part */
    double factors[SURVEY_GROUPS];  /* of variance; see MOST_SQUARE */
    int counts[SURVEY_GROUPS];      /* of those that take part */
    double *rejected_squares;       /* likewise, for the control points that are rejected */
    bool some_pull_weakly;          /* they are beyond the knee of the robust loss */
} Misses;

/* `noise` is that of the observations, in pixels. */
Status ground_measure(Arena *arena, const Ground *ground, const Problem *problem, double noise, Misses *misses);

/* Rejects those that clearly do not fit, and says whether there were any. */
Status ground_reject(Ground *ground, const Misses *misses, bool *any);

/* The most that the survey can have added to the observations' squares by bending the bundle: its own squares at the
 * start, in the groups that missed by far more than their sigma. */
double ground_most_strain(const Ground *ground);

/* A sigma that is far too small for a whole group bends the bundle to its noise. This widens it to match the misses,
 * and takes back the verdicts. The bundle must then be adjusted again, from the `start`. `strain` is what the survey
 * adds to the observations' squares, in units of their noise, or 0. */
Status ground_widen(Arena *arena, Ground *ground, const Misses *misses, double strain, const Problem *start,
                    bool *widened);

/* The control point with the next greatest square below `below` that may be a blunder which the bundle has bent to; or
 * -1. */
int ground_suspect(const Ground *ground, const Misses *misses, double below);

/* Adds the residuals, the verdicts and the similarity to the summary. */
void ground_summarize(const Ground *ground, const Problem *problem, const Misses *misses, json_t *summary,
                      json_t *warnings);
