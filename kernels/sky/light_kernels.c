/* Adds up the light that reaches observers on a raster. Along an azimuth the dome's share has a closed form (Dozier and
 * Frew 1990), and the suns' is looked up. */
#include "kernels/sky/horizon.h"

#define STEEPEST 1e9f

enum { LOADS_AT_ONCE = 8 };

/* A surface as one azimuth sees it: the cosine to a ray at elevation e is forward · cos e + up · sin e. */
typedef struct {
    float forward, up;
} Facing;

/* The tangents above the horizontal from which rays reach its front. */
DEVICE Span facing_span(Facing facing)
{
    Span span = {0, STEEPEST};
    if (facing.forward < 0)
        span.low = facing.up > 0 ? min_f(-facing.forward / facing.up, STEEPEST) : STEEPEST;
    else if (facing.up < 0)
        span.high = min_f(-facing.forward / facing.up, STEEPEST);
    return span;
}

/* The dome above a tangent, where an open horizontal surface has 1. */
DEVICE float dome_above(Facing facing, bool by_cosine, float tangent)
{
    float cos_squared = tangent > 0 ? quick_inverse(fmaf(tangent, tangent, 1)) : 1;
    if (!by_cosine)
        return 1 - tangent * sqrtf(cos_squared);
    if (facing.forward == 0)
        return facing.up * cos_squared;
    return facing.up * cos_squared + facing.forward * ((float)(PI / 2) - atanf(tangent) - tangent * cos_squared);
}

DEVICE void add_dome(const GatherArgs *args, Facing facing, Span span, float share, Sums *sums)
{
    /* An azimuth that runs along a wall has half of its sector behind it. */
    if (fabsf(facing.forward) + fabsf(facing.up) == 0)
        share /= 2;
    sums->of[SUM_VIEW] +=
        share * args->view_weight *
        (dome_above(facing, args->by_cosine, span.low) - dome_above(facing, args->by_cosine, span.high));
    if (span.low <= HORIZON_BAND_TANGENT && span.high > HORIZON_BAND_TANGENT)
        sums->of[SUM_DIFFUSE] += share * args->band_weight * max_f(facing.forward, 0);
}

DEVICE const SunEntry *suns_above(const SunEntry *suns, const Azimuth *azimuth, float tangent)
{
    float entry = fmaf(steepness_of(tangent) - azimuth->least_steepness, (float)SUN_ENTRIES_PER_STEEPNESS, 1);
    return suns + (azimuth->first_entry + min_i(max_i((int)entry, 0), azimuth->entry_count - 1));
}

DEVICE void add_suns(const SunEntry *suns, Facing facing, float share, Sums *sums)
{
    sums->of[SUM_HOURS] += share * suns->hours;
    sums->of[SUM_DIRECT] += share * (facing.forward * suns->direct_forward + facing.up * suns->direct_up);
    sums->of[SUM_DIFFUSE] += share * (facing.forward * suns->diffuse_forward + facing.up * suns->diffuse_up);
}

DEVICE void add_span(const GatherArgs *args, const Azimuth *azimuth, Facing facing, Span span, float share, Sums *sums)
{
    if (span.high <= span.low)
        return;
    if (args->suns) {
        add_suns(suns_above(args->suns, azimuth, span.low), facing, share, sums);
        if (span.high < STEEPEST)
            add_suns(suns_above(args->suns, azimuth, span.high), facing, -share, sums);
    } else {
        add_dome(args, facing, span, share, sums);
    }
}

DEVICE float without_noise(float part_of_normal)
{
    return fabsf(part_of_normal) < 1e-6f ? 0 : part_of_normal;
}

typedef struct {
    int64_t own, transposed;
} Slots;

DEVICE float horizon_at(const Horizons *horizons, int azimuth, Slots slots)
{
    int64_t slot = horizons->azimuths[azimuth].heading.x_major ? slots.transposed : slots.own;
    return horizons->tangents[azimuth * horizons->sky.chunk.count + slot];
}

DEVICE void add_light(const GatherArgs *args, Slots slots, Vec3 normal, Sums *sums)
{
    const Horizons *horizons = &args->horizons;
    for (int i = 0; i < horizons->azimuth_count; i++) {
        const Azimuth *azimuth = &horizons->azimuths[i];
        Facing facing = {without_noise(normal.x * azimuth->east + normal.y * azimuth->north), without_noise(normal.z)};
        Span open = facing_span(facing);
        open.low = max_f(horizon_at(horizons, i, slots), open.low);
        add_span(args, azimuth, facing, open, 1, sums);
        const Crowns *crowns = horizons->crowns ? &horizons->crowns[i * horizons->sky.chunk.count + slots.own] : NULL;
        for (int k = 0; crowns && k < crowns->count; k++) {
            Span shaded = {max_f(crowns->spans[k].low, open.low), min_f(crowns->spans[k].high, open.high)};
            add_span(args, azimuth, facing, shaded, horizons->sky.transmissivity - 1, sums);
        }
    }
}

/* The common case of add_light: a horizontal observer, and no trees. Its loads are issued together. */
DEVICE void add_light_from_above(const GatherArgs *args, Slots slots, Sums *sums)
{
    const Horizons *horizons = &args->horizons;
    const Facing level = {0, 1};
    for (int first = 0; first < horizons->azimuth_count; first += LOADS_AT_ONCE) {
        float tangents[LOADS_AT_ONCE];
        UNROLL
        for (int i = 0; i < LOADS_AT_ONCE; i++)
            tangents[i] = horizon_at(horizons, min_i(first + i, horizons->azimuth_count - 1), slots);
        UNROLL
        for (int i = 0; i < LOADS_AT_ONCE; i++) {
            float tangent = clamp_f(tangents[i], 0, STEEPEST);
            if (first + i >= horizons->azimuth_count)
                break;
            if (args->suns) {
                SunEntry suns = *suns_above(args->suns, &horizons->azimuths[first + i], tangent);
                sums->of[SUM_HOURS] += suns.hours;
                sums->of[SUM_DIRECT] += suns.direct_up;
                sums->of[SUM_DIFFUSE] += suns.diffuse_up;
            } else {
                sums->of[SUM_VIEW] += args->view_weight * dome_above(level, args->by_cosine, tangent);
            }
        }
    }
}

KERNEL(gather_light, args, thread)
{
    const Horizons *horizons = &args->horizons;
    const SkyChunk *sky = &horizons->sky;
    int64_t slot = sky_slot(sky, thread);
    if (slot < 0)
        return;
    const int32_t *size = sky->chunk.size;
    Slots slots = {slot, args->swept ? (int32_t)slot % size[0] * size[1] + (int32_t)slot / size[0] : slot};
    bool answered = !isnan(sky->observers[slot].z);
    for (int i = 0; args->angles && i < horizons->azimuth_count; i++)
        args->angles[slot * args->angle_count + i] =
            answered ? atanf(horizon_at(horizons, i, slots)) * (float)(1 / RADIANS_PER_DEGREE) : NAN;
    if (!answered)
        return;
    Sums sums = sky->sums[slot];
    if (sky->normals || horizons->crowns)
        add_light(args, slots, sky->normals ? sky->normals[slot] : vec3(0, 0, 1), &sums);
    else
        add_light_from_above(args, slots, &sums);
    sky->sums[slot] = sums;
}

DEVICE void add_level_domes(const GatherArgs *args, bool by_cosine, int64_t first, int count, float views[DOME_RUN])
{
    const Horizons *horizons = &args->horizons;
    const Facing level = {0, 1};
    for (int azimuth = 0; azimuth < horizons->azimuth_count; azimuth++) {
        const float *tangents = horizons->tangents + (azimuth * horizons->sky.chunk.count + first);
        VECTORIZE
        for (int i = 0; i < count; i++)
            views[i] += args->view_weight * dome_above(level, by_cosine, clamp_f(tangents[i], 0, STEEPEST));
    }
}

KERNEL(gather_level_dome, args, run)
{
    const SkyChunk *sky = &args->horizons.sky;
    int64_t first = run * DOME_RUN;
    int count = (int)min_i64(sky->chunk.count - first, DOME_RUN);
    float views[DOME_RUN];
    for (int i = 0; i < count; i++)
        views[i] = sky->sums[first + i].of[SUM_VIEW];
    if (args->by_cosine)
        add_level_domes(args, true, first, count, views);
    else
        add_level_domes(args, false, first, count, views);
    for (int i = 0; i < count; i++)
        sky->sums[first + i].of[SUM_VIEW] = views[i];
}

KERNEL(gather_patches, args, slot)
{
    const SkyChunk *sky = &args->sky;
    bool answered = !isnan(sky->observers[slot].z), tilted = answered && sky->normals;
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
            sky->sums[slot].of[SUM_VIEW] +=
                patch.weights[SUM_VIEW] * (args->by_cosine ? cosine : 1) * (hit.shaded ? sky->transmissivity : 1);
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
