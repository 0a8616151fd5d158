/* Adds up the light that reaches observers on a raster. Along an azimuth the dome's share has a closed form (Dozier and
 * Frew 1990), and the light of the skies and the suns is looked up. */
#include "kernels/sky/horizon.h"

/* A surface as one azimuth sees it: the cosine to a ray at elevation e is forward · cos e + up · sin e. */
typedef struct {
    float forward, up;
} Facing;

DEVICE float without_noise(float part_of_normal)
{
    return fabsf(part_of_normal) < 1e-6f ? 0 : part_of_normal;
}

DEVICE Facing facing_along(Vec3 normal, const Azimuth *azimuth)
{
    Facing facing = {without_noise(normal.x * azimuth->east + normal.y * azimuth->north), without_noise(normal.z)};
    return facing;
}

/* The tangents above the horizontal and above the horizon from which rays reach its front. */
DEVICE Span open_span(Facing facing, float horizon)
{
    Span span = {0, STEEPEST};
    if (facing.forward < 0)
        span.low = facing.up > 0 ? min_f(-facing.forward * quick_inverse(facing.up), STEEPEST) : STEEPEST;
    else if (facing.up < 0)
        span.high = min_f(-facing.forward / facing.up, STEEPEST);
    span.low = max_f(min_f(horizon, STEEPEST), span.low);
    return span;
}

DEVICE Span span_within(Span span, Span bounds)
{
    Span common = {max_f(span.low, bounds.low), min_f(span.high, bounds.high)};
    return common;
}

/* The dome above a tangent, where an open horizontal surface has 1: of an even sky, and of one as bright as sin e. */
typedef struct {
    float even, rising;
} DomePart;

DEVICE DomePart dome_above(Facing facing, DomeWeighting weighting, float tangent)
{
    DomePart part = {0, 0};
    if (tangent >= STEEPEST)
        return part;
    float cos_squared = tangent > 0 ? quick_inverse(fmaf(tangent, tangent, 1)) : 1;
    float cosine = quick_root(cos_squared), sine = tangent * cosine;
    part.even = weighting == DOME_SOLID_ANGLE ? 1 - sine : facing.up * cos_squared;
    if (facing.forward != 0 && weighting != DOME_SOLID_ANGLE)
        part.even += facing.forward * ((float)(PI / 2) - atanf(tangent) - tangent * cos_squared);
    part.rising = (2.0f / 3) * (facing.forward * cosine * cos_squared + facing.up * (1 - sine * sine * sine));
    return part;
}

/* The CIE overcast sky is as bright as 1 + 2 sin e. */
DEVICE float weighted_view(DomeWeighting weighting, DomePart part)
{
    return weighting == DOME_OVERCAST ? (3 * part.even + 6 * part.rising) / 7 : part.even;
}

DEVICE void add_dome(const GatherArgs *args, Facing facing, Span span, float share, DomeSums *sums)
{
    if (span.high <= span.low)
        return;
    /* An azimuth that runs along a wall has half of its sector behind it. */
    if (fabsf(facing.forward) + fabsf(facing.up) == 0)
        share /= 2;
    DomePart low = dome_above(facing, args->weighting, span.low), high = dome_above(facing, args->weighting, span.high);
    DomePart part = {low.even - high.even, low.rising - high.rising};
    sums->view += share * args->view_weight * weighted_view(args->weighting, part);
}

KERNEL(gather_dome, args, slot)
{
    const Horizons *horizons = &args->horizons;
    const SkyChunk *sky = &horizons->sky;
    const float *tangents = horizons->tangents + slot;
    DomeSums sums = sky->sums.dome[slot];
    for (int i = 0; args->angles && i < horizons->azimuth_count; i++)
        args->angles[slot * args->angle_count + i] =
            isnan(sums.view) ? NAN : atanf(tangents[i * sky->chunk.count]) * (float)(1 / RADIANS_PER_DEGREE);
    if (isnan(sums.view))
        return;
    if (!sky->normals && !horizons->crowns) {
        const Facing level = {0, 1};
        for (int i = 0; i < horizons->azimuth_count; i++) {
            float horizon = max_f(tangents[i * sky->chunk.count], 0);
            float view = args->weighting == DOME_COSINE
                             ? quick_inverse(fmaf(horizon, horizon, 1))
                             : weighted_view(args->weighting, dome_above(level, args->weighting, horizon));
            sums.view += args->view_weight * (horizon > 0 ? view : 1);
        }
        sky->sums.dome[slot] = sums;
        return;
    }
    Vec3 normal = sky->normals ? sky->normals[slot] : vec3(0, 0, 1);
    for (int i = 0; i < horizons->azimuth_count; i++) {
        Facing facing = facing_along(normal, &horizons->azimuths[i]);
        Span open = open_span(facing, tangents[i * sky->chunk.count]);
        add_dome(args, facing, open, 1, &sums);
        if (!horizons->crowns)
            continue;
        CrownList crowns = crowns_of(horizons, i, slot);
        for (int k = 0, count = *crowns.count; k < count; k++)
            add_dome(args, facing, span_within(crowns.spans[k * crowns.stride], open), sky->land.transmissivity - 1,
                     &sums);
    }
    sky->sums.dome[slot] = sums;
}

DEVICE void add_sky_above(const SkyAbove *column, Facing facing, float tangent, float share, SkySums *sums)
{
    float steps = steepness_of(tangent) * (float)SKY_LEVELS;
    int level = min_i((int)steps, SKY_LEVELS - 1);
    SkyAbove below = column[level], above = column[level + 1];
    float past = steps - (float)level;
    sums->light += share * lerp_f(facing.up * below.up + facing.forward * below.forward,
                                  facing.up * above.up + facing.forward * above.forward, past);
    sums->band += share * lerp_f(facing.up * below.band_up + facing.forward * below.band_forward,
                                 facing.up * above.band_up + facing.forward * above.band_forward, past);
}

DEVICE void add_sky(const SkyAbove *column, Facing facing, Span span, float share, SkySums *sums)
{
    if (span.high <= span.low)
        return;
    add_sky_above(column, facing, span.low, share, sums);
    if (span.high < STEEPEST)
        add_sky_above(column, facing, span.high, -share, sums);
}

KERNEL(gather_skies, args, slot)
{
    const Horizons *horizons = &args->horizons;
    const SkyChunk *sky = &horizons->sky;
    if (isnan(sky->sums.dome[slot].view))
        return;
    Vec3 normal = sky->normals ? sky->normals[slot] : vec3(0, 0, 1);
    for (int number = 0; number < args->sky_count; number++) {
        SkySums *stored = &sky->sums.skies[number * sky->chunk.count + slot], sums = *stored;
        SkySums unshaded = {sums.open_light, 0, sums.open_band, 0};
        for (int i = 0; i < horizons->azimuth_count; i++) {
            const SkyAbove *column = args->skies + (int64_t)(number * args->angle_count + i) * SKY_COLUMN;
            Facing facing = facing_along(normal, &horizons->azimuths[i]);
            Span front = open_span(facing, 0), open = front;
            open.low = max_f(min_f(horizons->tangents[i * sky->chunk.count + slot], STEEPEST), open.low);
            add_sky(column, facing, front, 1, &unshaded);
            add_sky(column, facing, open, 1, &sums);
            if (!horizons->crowns)
                continue;
            CrownList crowns = crowns_of(horizons, i, slot);
            for (int k = 0, count = *crowns.count; k < count; k++)
                add_sky(column, facing, span_within(crowns.spans[k * crowns.stride], open),
                        sky->land.transmissivity - 1, &sums);
        }
        sums.open_light = unshaded.light;
        sums.open_band = unshaded.band;
        *stored = sums;
    }
}

typedef struct {
    const SunEntry *entries;
    SunColumn column;
    float least_steepness;
    Vec3 normal;
} SunView;

DEVICE void add_suns_above(const SunView *view, float tangent, float share, SunSums *sums)
{
    int level = (int)fmaf(steepness_of(tangent) - view->least_steepness, (float)SUN_LEVELS_PER_STEEPNESS, 1);
    int entry = min_i(max_i(level - view->column.first_level, 0), view->column.entry_count - 1);
    SunEntry suns = view->entries[view->column.first_entry + entry];
    sums->hours += share * suns.hours;
    sums->direct += share * vec3_dot(view->normal, vec3(suns.direct_east, suns.direct_north, suns.direct_up));
    sums->open_circumsolar +=
        share * vec3_dot(view->normal, vec3(suns.circumsolar_east, suns.circumsolar_north, suns.circumsolar_up));
}

DEVICE void add_suns(const SunView *view, Span span, float share, SunSums *sums)
{
    if (span.high <= span.low)
        return;
    add_suns_above(view, span.low, share, sums);
    if (span.high < STEEPEST)
        add_suns_above(view, span.high, -share, sums);
}

/* A period's sums stay in registers for as long as the columns are that period's. */
KERNEL(gather_suns, args, slot)
{
    const Horizons *horizons = &args->horizons;
    const SkyChunk *sky = &horizons->sky;
    if (isnan(sky->sums.dome[slot].view))
        return;
    SunSums *stored = &sky->sums.suns[slot], sums = *stored;
    Vec3 normal = sky->normals ? sky->normals[slot] : vec3(0, 0, 1);
    for (int i = 0; i < horizons->azimuth_count; i++) {
        const Azimuth *azimuth = &horizons->azimuths[i];
        Span front = open_span(facing_along(normal, azimuth), 0), open = front;
        open.low = max_f(min_f(horizons->tangents[i * sky->chunk.count + slot], STEEPEST), open.low);
        int crown_count = horizons->crowns ? *crowns_of(horizons, i, slot).count : 0;
        for (int32_t column = 0; column < azimuth->column_count; column++) {
            SunView view = {args->entries, args->columns[azimuth->first_column + column], azimuth->least_steepness,
                            normal};
            SunSums *own = &sky->sums.suns[view.column.period * sky->chunk.count + slot];
            if (own != stored) {
                *stored = sums;
                sums = *(stored = own);
            }
            SunSums unshaded = sums;
            add_suns(&view, front, 1, &unshaded);
            add_suns(&view, open, 1, &sums);
            for (int k = 0; k < crown_count; k++)
                add_suns(&view, span_within(crowns_of(horizons, i, slot).spans[k * sky->chunk.count], open),
                         sky->land.transmissivity - 1, &sums);
            sums.open_circumsolar = unshaded.open_circumsolar;
        }
    }
    *stored = sums;
}

KERNEL(gather_patches, args, slot)
{
    const SkyChunk *sky = &args->sky;
    bool answered = !isnan(sky->sums.dome[slot].view), tilted = answered && sky->normals;
    Vec3 normal = tilted ? sky->normals[slot] : vec3(0, 0, 1);
    uint8_t visible = 0;
    for (int i = 0; i < min_i(PATCH_BATCH, args->patch_count - args->first_patch); i++) {
        SkyRay patch = args->patches[args->first_patch + i];
        PatchHit hit = {INFINITY, -1, false};
        if (answered)
            hit = args->hits[i * sky->chunk.count + slot];
        float cosine = vec3_dot(normal, patch.direction);
        if (answered && isinf(hit.distance) && (!tilted || cosine > 0)) {
            visible |= (uint8_t)(1 << i);
            sky->sums.dome[slot].view +=
                patch.weight * (args->by_cosine ? cosine : 1) * (hit.shaded ? sky->land.transmissivity : 1);
        }
        int64_t entry = slot * args->patch_count + args->first_patch + i;
        if (args->hit_distance)
            args->hit_distance[entry] = isinf(hit.distance) ? NAN : hit.distance;
        if (args->hit_index)
            args->hit_index[entry] = hit.cell;
    }
    if (args->visible)
        args->visible[slot * divide_up(args->patch_count, PATCH_BATCH) + args->first_patch / PATCH_BATCH] = visible;
}
