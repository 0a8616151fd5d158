/* The elevations at which tree crowns stand before the sky, along one azimuth. Each crossing that lies in a crown
 * shades a span of elevations. A crown is solid from one crossing to the next, so a steep ray cannot slip between them.
 */
#pragma once

#include "kernels/sky/walk.h"

enum { CROWN_MOST_SPANS = 6 };

#define PER_ALONG_AT_EYE 1e12f /* stands for 1 / 0 */

/* Of tangents of the elevation, or of rises. Empty unless high > low. */
typedef struct __attribute__((aligned(8))) {
    float low, high;
} Span;

/* One observer's spans along one azimuth, as tangents: apart, and the lowest first. */
typedef struct {
    uint8_t *count;
    Span *spans;
    int64_t stride;
} CrownList;

PORTABLE Span span_none(void)
{
    Span none = {INFINITY, -INFINITY};
    return none;
}

PORTABLE Span span_union(Span a, Span b)
{
    Span both = {min_f(a.low, b.low), max_f(a.high, b.high)};
    return both;
}

/* When there is no room, the narrowest gap closes. Few spans come this far, so it is kept out of the walks' loops. */
#ifdef __CUDACC__
__device__ __noinline__
#else
__attribute__((noinline))
#endif
    static __attribute__((unused)) void
    crown_list_merge(CrownList list, Span added)
{
    Span spans[CROWN_MOST_SPANS + 1];
    int count = 0, next = 0, old_count = *list.count;
    for (; next < old_count && list.spans[next * list.stride].high < added.low; next++)
        spans[count++] = list.spans[next * list.stride];
    for (; next < old_count && list.spans[next * list.stride].low <= added.high; next++)
        added = span_union(added, list.spans[next * list.stride]);
    for (spans[count++] = added; next < old_count; next++)
        spans[count++] = list.spans[next * list.stride];

    int closed = -1, kept = 0;
    float narrowest = INFINITY;
    for (int i = 1; count > CROWN_MOST_SPANS && i < count; i++) {
        float gap = atanf(spans[i].low) - atanf(spans[i - 1].high);
        if (gap < narrowest) {
            narrowest = gap;
            closed = i;
        }
    }
    for (int i = 0; i < count; i++)
        if (i == closed)
            list.spans[(kept - 1) * list.stride].high = spans[i].high;
        else
            list.spans[kept++ * list.stride] = spans[i];
    *list.count = (uint8_t)kept;
}

/* The rises that a crossing shades, `weight` of the way from one cell to the other. `eye` is the observer's height plus
 * the Earth's drop there. A tree tapers at its crown's edge, but the trunk's share of its whole height stays clear.
 * Over nodata the span is empty, since a tree's height is lost in rounding beside TERRAIN_VOID. */
PORTABLE Span crossing_span(const Tree *one, const Tree *other, float weight, float per_along, float trunk_share,
                            float eye)
{
    float height = lerp_f(one->height, other->height, weight), base = lerp_f(one->base, other->base, weight) - eye;
    float whole = min_f(one->height, other->height) > 0 ? height : one->height + other->height;
    Span span = {fmaf(trunk_share, whole, base) * per_along, (base + height) * per_along};
    return span;
}

/* The same, but span_none() if it is empty. */
PORTABLE Span crown_span(Tree one, Tree other, float weight, float per_along, float trunk_share, float eye)
{
    Span span = crossing_span(&one, &other, weight, per_along, trunk_share, eye);
    return span.high > span.low ? span : span_none();
}

/* The crown over an observer, as if it were a crossing next to the eye. */
PORTABLE Span crown_overhead(const Observer *observer, float trunk_share)
{
    return crown_span(observer->tree, observer->tree, 0, PER_ALONG_AT_EYE, trunk_share, observer->z);
}

/* The spans of a stretch's crossings in their order, after that of the crossing before them. A crossing that does not
 * exist repeats the one before. */
enum { STRETCH_SPANS = 2 * STRETCH_STEPS + 1 };
DEVICE void crown_stretch(const Landscape *land, const Walk *walk, const Observer *observer, int32_t first,
                          Span spans[STRETCH_SPANS])
{
    const Tree *trees = land->terrain.trees;
    Span span = first == 1 ? crown_overhead(observer, land->trunk_share) : span_none();
    UNROLL
    for (int i = 0; i <= STRETCH_STEPS; i++) {
        Step step = walk_step(walk, first - 1 + i);
        if (i > 0 && !isnan(step.side_along))
            span = crown_span(trees[step.cell - walk->major_stride], trees[step.cell], step.side_weight,
                              quick_inverse(step.side_along), land->trunk_share,
                              observer->z + walk_drop(walk, step.side_along));
        if (i > 0)
            spans[2 * i - 1] = span;
        if (first + i > 1 && !isnan(step.along))
            span = crown_span(trees[step.cell], trees[step.cell + walk->minor_stride], step.weight,
                              quick_inverse(step.along), land->trunk_share, observer->z + walk_drop(walk, step.along));
        spans[2 * i] = span;
    }
}

/* Gathers a walk's spans, as rises. Each mostly overlaps those just before it, and only the others reach the list. */
typedef struct {
    CrownList list;
    float per_step_length;
    float shaded_to; /* everything below is behind the ground or a crown */
    Span recent;
} Shade;

DEVICE void shade_flush(Shade *shade)
{
    Span tangents = {shade->recent.low * shade->per_step_length, shade->recent.high * shade->per_step_length};
    if (!(tangents.high > tangents.low))
        return;
    if (*shade->list.count) {
        crown_list_merge(shade->list, tangents);
    } else {
        *shade->list.spans = tangents;
        *shade->list.count = 1;
    }
}

DEVICE void shade_add(Shade *shade, Span piece)
{
    if (!(piece.high > shade->shaded_to))
        return;
    if (piece.low > shade->recent.high || piece.high < shade->recent.low) {
        shade_flush(shade);
        shade->recent = piece;
    }
    shade->recent = span_union(shade->recent, piece);
    shade->shaded_to = shade->recent.low <= shade->shaded_to ? shade->recent.high : shade->shaded_to;
}

/* Each run of crossings in crowns shades one piece. A side crossing that does not exist may have a span of NaN, which
 * ends no run. */
DEVICE void shade_stretch(Shade *shade, const Span spans[STRETCH_SPANS])
{
    uint32_t in_crowns = 0;
    bool is_in = false;
    UNROLL
    for (int i = 0; i < STRETCH_SPANS; i++) {
        bool is_missing = i % 2 && isnan(spans[i].high);
        is_in = (spans[i].high > spans[i].low) | (is_in & is_missing);
        in_crowns |= (uint32_t)is_in << i;
    }
    while (in_crowns) {
        uint32_t first = in_crowns & -in_crowns; /* adding it carries through the first run of bits, and clears them */
        uint32_t later = in_crowns & (in_crowns + first), run = in_crowns ^ later;
        Span piece = span_none();
        UNROLL
        for (int i = 0; i < STRETCH_SPANS; i++)
            if (run >> i & 1)
                piece = span_union(spans[i], piece);
        shade_add(shade, piece);
        in_crowns = later;
    }
}

/* Adds the crowns that reach above the tangent `lowest`. */
DEVICE void find_crowns(const Landscape *land, const Walk *walk, const Observer *observer, float lowest, CrownList list)
{
    const Terrain *terrain = &land->terrain;
    Shade shade = {list, 1 / walk->heading.step_length, lowest * walk->heading.step_length, span_none()};
    shade_add(&shade, crown_overhead(observer, land->trunk_share)); /* at the edge, there are no steps */
    Seeker seeker = {walk->first, 0};
    while (walk_seek(terrain, terrain->crown_ceilings, walk, observer->z, shade.shaded_to, &seeker)) {
        Span spans[STRETCH_SPANS];
        crown_stretch(land, walk, observer, seeker.step, spans);
        shade_stretch(&shade, spans);
        seeker_pass(&seeker, walk, terrain->level_count - 1);
    }
    shade_flush(&shade);
}

/* How many steps along one ray first passes through a crown, to within one; infinite if it does not before `end`. */
DEVICE float first_crown(const Landscape *land, const Walk *whole, const Observer *observer, float rise, float end)
{
    const Terrain *terrain = &land->terrain;
    Walk walk = *whole;
    walk.last = (int32_t)min_f(end + 2, (float)walk.last);
    Seeker seeker = {walk.first, 0};
    Span overhead = crown_overhead(observer, land->trunk_share);
    float met = min_f(overhead.low, 1e4f) <= rise && overhead.high > rise ? 0 : INFINITY;
    while (isinf(met) && walk_seek(terrain, terrain->crown_ceilings, &walk, observer->z, rise, &seeker)) {
        Span spans[STRETCH_SPANS];
        crown_stretch(land, &walk, observer, seeker.step, spans);
        UNROLL
        for (int i = STRETCH_SPANS - 1; i > 0; i--)
            if (min_f(spans[i - 1].low, spans[i].low) <= rise && max_f(spans[i - 1].high, spans[i].high) > rise)
                met = (float)(seeker.step - 1 + ((i - 1) >> 1)) - walk.major_past;
        seeker_pass(&seeker, &walk, terrain->level_count - 1);
    }
    return met;
}
