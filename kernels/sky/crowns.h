/* The elevations at which tree crowns stand before the sky, along one azimuth. A crown is solid from one crossing to
 * the next, so a steep ray cannot slip between them. */
#pragma once

#include "kernels/sky/walk.h"

enum { CROWN_MOST_SPANS = 6 };

/* Crowns that reach less than this tangent above what is already shaded are not looked for. */
#define CROWN_TOLERANCE 1e-3f

/* Of tangents of the elevation. Empty unless high > low. */
typedef struct {
    float low, high;
} Span;

typedef struct {
    int count;
    Span spans[CROWN_MOST_SPANS]; /* apart, the lowest first */
} Crowns;

PORTABLE Span span_union(Span a, Span b)
{
    Span both = {min_f(a.low, b.low), max_f(a.high, b.high)};
    return both;
}

/* When there is no room, the narrowest gap closes. */
PORTABLE void crowns_add(Crowns *crowns, Span added)
{
    Span spans[CROWN_MOST_SPANS + 1];
    int count = 0, next = 0;
    for (; next < crowns->count && crowns->spans[next].high < added.low; next++)
        spans[count++] = crowns->spans[next];
    for (; next < crowns->count && crowns->spans[next].low <= added.high; next++)
        added = span_union(added, crowns->spans[next]);
    for (spans[count++] = added; next < crowns->count; next++)
        spans[count++] = crowns->spans[next];

    int closed = -1;
    float narrowest = INFINITY;
    for (int i = 1; count > CROWN_MOST_SPANS && i < count; i++) {
        float gap = atanf(spans[i].low) - atanf(spans[i - 1].high);
        if (gap < narrowest) {
            narrowest = gap;
            closed = i;
        }
    }
    crowns->count = 0;
    for (int i = 0; i < count; i++)
        if (i == closed)
            crowns->spans[crowns->count - 1].high = spans[i].high;
        else
            crowns->spans[crowns->count++] = spans[i];
}

/* Gathers the spans of unbroken runs of crown. */
typedef struct {
    Crowns *crowns;
    Span run;
    float z, step_length, trunk_share, lowest;
} CrownRun;

PORTABLE void crown_run_end(CrownRun *run)
{
    run->run.low = max_f(run->run.low, run->lowest);
    if (run->run.high > run->run.low)
        crowns_add(run->crowns, run->run);
    run->run.low = INFINITY;
    run->run.high = -INFINITY;
}

/* `tree` tapers at a crown's edge, and `whole_tree` does not, so that the trunk's share stays clear there too. */
PORTABLE void crown_run_extend(CrownRun *run, float along, float ground, float tree, float whole_tree)
{
    float bottom = run->trunk_share * whole_tree, inverse = quick_inverse(along * run->step_length);
    if (tree > bottom && !is_void(ground)) {
        Span span = {(ground + bottom - run->z) * inverse, (ground + tree - run->z) * inverse};
        run->run = span_union(run->run, span);
    } else {
        crown_run_end(run);
    }
}

PORTABLE void crown_run_cross(CrownRun *run, const Terrain *terrain, const Walk *walk, int32_t from, int32_t to,
                              float weight, float along)
{
    if (isnan(along))
        return;
    float one = terrain->trees[from], other = terrain->trees[to], tree = lerp_f(one, other, weight);
    crown_run_extend(run, along, lerp_f(terrain->heights[from], terrain->heights[to], weight) - walk_drop(walk, along),
                     tree, one > 0 && other > 0 ? tree : one + other);
}

/* The tangent up to which all is shaded, from `lowest` on. */
PORTABLE float crowns_shaded_to(const Crowns *crowns, float lowest)
{
    return crowns->count > 0 && crowns->spans[0].low <= lowest ? max_f(crowns->spans[0].high, lowest) : lowest;
}

/* Adds the crowns that reach above the tangent `lowest`. */
PORTABLE void find_crowns(const Terrain *terrain, const Walk *walk, const Observer *observer, float trunk_share,
                          float lowest, Crowns *crowns)
{
    float step_length = walk->heading.step_length;
    CrownRun run = {crowns, {INFINITY, -INFINITY}, observer->z, step_length, trunk_share, lowest};
    Seeker seeker = {walk->first, 0};
    while (walk_seek(terrain, terrain->crown_ceilings, walk, observer->z,
                     (crowns_shaded_to(crowns, lowest) + CROWN_TOLERANCE) * step_length, &seeker)) {
        if (seeker.step == 1)
            crown_run_extend(&run, WALK_SNAP, observer->ground, observer->tree, observer->tree);
        for (int32_t number = max_i(seeker.step - 1, 1); number < seeker.step + STRETCH_STEPS; number++) {
            Step step = walk_step(walk, number);
            if (number >= seeker.step)
                crown_run_cross(&run, terrain, walk, step.cell - walk->major_stride, step.cell, step.side_weight,
                                step.side_along);
            crown_run_cross(&run, terrain, walk, step.cell, step.cell + walk->minor_stride, step.weight, step.along);
        }
        crown_run_end(&run);
        seeker_pass(&seeker, walk, terrain->level_count - 1);
    }
}
