/* The lamps are the same however the period is cut, so the periods' bounce light adds up to the whole. The suns are
 * sorted into groups of equal energy, by azimuth and then by elevation. A period gets of each group's bounce light the
 * share that it has of that group's light on open ground. */
#include "daemon/methods/sky/lamps.h"

#include <stdlib.h>

enum { WEDGES = 6, TIERS = 3, GROUPS = WEDGES * TIERS };

typedef struct {
    const Sun *bin;
    int32_t group;
} Ranked;

static double energy_of(const Sun *sun)
{
    return sun->direct + sun->circumsolar;
}

static int compare_azimuths(const void *one, const void *other)
{
    const Sun *a = ((const Ranked *)one)->bin, *b = ((const Ranked *)other)->bin;
    double difference = atan2(-a->direction.x, -a->direction.y) - atan2(-b->direction.x, -b->direction.y);
    return difference != 0 ? (difference > 0 ? 1 : -1) : (int)(a - b);
}

static int compare_within_wedges(const void *one, const void *other)
{
    const Ranked *a = one, *b = other;
    double difference = a->group != b->group ? a->group - b->group : a->bin->direction.z - b->bin->direction.z;
    return difference != 0 ? (difference > 0 ? 1 : -1) : (int)(a->bin - b->bin);
}

static void sort_and_group(Ranked *ranked, int32_t count, double energy, int (*compare)(const void *, const void *),
                           int groups)
{
    qsort(ranked, (size_t)count, sizeof *ranked, compare);
    double before = 0;
    for (int32_t i = 0; i < count; before += energy_of(ranked[i++].bin))
        ranked[i].group = min_i((int)((before + energy_of(ranked[i].bin) / 2) / energy * groups), groups - 1);
}

/* Each lamp takes the bin in the middle of its share of the energy. */
static void place_sun_lamps(const Ranked *ranked, int32_t bin_count, double energy, int count, Lamp *lamps)
{
    double through = energy_of(ranked->bin);
    for (int32_t i = 0, taken = 0; i < count; i++) {
        while (through < (i + 0.5) / count * energy && taken + 1 < bin_count)
            through += energy_of(ranked[++taken].bin);
        lamps[i] = (Lamp){vec3_from(ranked[taken].bin->direction), SOURCE_SUNS + ranked[taken].group};
    }
}

static void place_sky_lamps(int count, Lamp *lamps)
{
    for (int i = 0; i < count; i++)
        lamps[i] = (Lamp){direction_at(PI * (3 - sqrt(5)) * i, asin((i + 0.5) / count)), SOURCE_SKY};
}

static Status share_out(Arena *arena, const Daylight *daytime, const Ranked *ranked, int32_t ranked_count,
                        double energy, LightMix *mix)
{
    float *shares;
    int32_t *sources;
    double totals[SOURCE_SUNS + GROUPS] = {0};
    TRY(ARENA_ZEROED(arena, (size_t)mix->period_count * (size_t)mix->source_count, &shares));
    TRY(ARENA_NEW(arena, ranked_count, &sources));
    for (int32_t i = 0; i < ranked_count; i++)
        sources[ranked[i].bin - daytime->bins] = SOURCE_SUNS + ranked[i].group;
    for (int32_t i = 0; ranked_count && i < daytime->sun_count; i++) {
        const Sun *sun = &daytime->suns[i];
        shares[sun->period * mix->source_count + sources[sun->bin]] += (float)(energy_of(sun) * sun->direction.z);
        totals[sources[sun->bin]] += energy_of(sun) * sun->direction.z;
    }
    for (int32_t period = 0; period < mix->period_count; period++)
        totals[SOURCE_SKY] += shares[period * mix->source_count + SOURCE_SKY] =
            (float)fmax(daytime->skies[period].isotropic, 0);
    for (int32_t period = 0; period < mix->period_count; period++) {
        float *own = &shares[period * mix->source_count];
        own[SOURCE_OPEN_GROUND] = (float)daytime->skies[period].global_horizontal;
        for (int source = SOURCE_SKY; source < mix->source_count; source++)
            own[source] = totals[source] > 0 ? (float)(energy * own[source] / totals[source]) : 0;
    }
    mix->source_mix = shares;
    return STATUS_OK;
}

/* A single period has all the light of every lamp, so one source serves for them all. */
static Status keep_whole(Arena *arena, const Daylight *daytime, double energy, Lamp *lamps, LightMix *mix)
{
    float *shares;
    mix->source_count = SOURCE_SKY + 1;
    TRY(ARENA_NEW(arena, mix->source_count, &shares));
    shares[SOURCE_OPEN_GROUND] = (float)daytime->skies->global_horizontal;
    shares[SOURCE_SKY] = (float)energy;
    mix->source_mix = shares;
    for (int i = 0; i < LAMPS; i++)
        lamps[i].source = SOURCE_SKY;
    return STATUS_OK;
}

Status lamps_of_daylight(Arena *arena, const Daylight *daytime, double albedo, BounceLight *bounce, LightMix *mix)
{
    double of_suns = 0, of_sky = 0;
    for (int32_t i = 0; i < daytime->bin_count; i++)
        of_suns += energy_of(&daytime->bins[i]);
    for (int32_t i = 0; i < daytime->period_count; i++)
        of_sky += 2 * daytime->skies[i].isotropic; /* an even sky's mean cosine is a half */
    of_sky = fmax(of_sky, 0);
    if (!(albedo * (of_suns + of_sky) > 0))
        return STATUS_OK;

    Lamp *lamps;
    Ranked *ranked;
    int32_t ranked_count = of_suns > 0 ? daytime->bin_count : 0;
    int sun_lamps = (int)lround(LAMPS * of_suns / (of_suns + of_sky));
    TRY(ARENA_NEW(arena, LAMPS, &lamps));
    TRY(ARENA_NEW(arena, ranked_count, &ranked));
    for (int32_t i = 0; i < ranked_count; i++)
        ranked[i] = (Ranked){&daytime->bins[i]};
    if (ranked_count) {
        sort_and_group(ranked, ranked_count, of_suns, compare_azimuths, WEDGES);
        sort_and_group(ranked, ranked_count, of_suns, compare_within_wedges, GROUPS);
        place_sun_lamps(ranked, ranked_count, of_suns, sun_lamps, lamps);
    }
    place_sky_lamps(LAMPS - sun_lamps, lamps + sun_lamps);
    *bounce = (BounceLight){lamps, (float)albedo};
    if (mix->period_count == 1)
        return keep_whole(arena, daytime, of_suns + of_sky, lamps, mix);
    mix->source_count = SOURCE_SUNS + GROUPS;
    return share_out(arena, daytime, ranked, ranked_count, of_suns + of_sky, mix);
}
