#include "daemon/methods/sky/daylight.h"

#include "daemon/methods/sky/perez.h"

#include <stdlib.h>

enum { MOST_STEPS_APART = 720, HORIZON_BAND_RAYS = 36 };

typedef struct {
    Daylight *daylight;
    int sectors, rings;
    int32_t *sun_numbers; /* of each bin, from 1; NULL if every step has a sun of its own */
} Binning;

static Sun *sun_towards(const Binning *binning, DVec3 direction)
{
    Daylight *daylight = binning->daylight;
    if (!binning->sun_numbers) {
        daylight->suns[daylight->sun_count].sector = daylight->sun_count;
        return &daylight->suns[daylight->sun_count++];
    }
    int sector =
        min_i((int)((atan2(direction.x, direction.y) / (2 * PI) + 0.5) * binning->sectors), binning->sectors - 1);
    int ring = min_i((int)(asin(fmin(direction.z, 1)) / (PI / 2) * binning->rings), binning->rings - 1);
    int32_t *number = &binning->sun_numbers[sector * binning->rings + ring];
    if (!*number) {
        daylight->suns[daylight->sun_count].sector = sector;
        *number = (int32_t)++daylight->sun_count;
    }
    return &daylight->suns[*number - 1];
}

static void add_step(const Binning *binning, DVec3 direction, double hours, const WeatherHour *weather, int day)
{
    Daylight *daylight = binning->daylight;
    double to_energy = hours / 1000;
    DiffuseParts diffuse = perez_parts(weather->direct_normal, weather->diffuse_horizontal, direction.z, day);
    daylight->isotropic += to_energy * diffuse.isotropic;
    daylight->horizon_band += to_energy * diffuse.horizon;
    daylight->global_horizontal +=
        to_energy * (weather->diffuse_horizontal + weather->direct_normal * fmax(direction.z, 0));
    if (direction.z <= 0)
        return;
    Sun *sun = sun_towards(binning, direction);
    sun->direction = dvec3_add_scaled(sun->direction, direction, hours);
    sun->hours += hours;
    sun->direct += to_energy * weather->direct_normal;
    sun->circumsolar += to_energy * diffuse.circumsolar;
}

static void add_steps(const Binning *binning, const Period *period, Place place, const WeatherYear *weather)
{
    SunTracker tracker = sun_tracker(place);
    WeatherTime when = {NAN};
    const WeatherHour darkness = {0};

    for (int64_t step = 0; step < period->steps; step++) {
        double from = period->start + (double)step * period->step, seconds = fmin(period->step, period->end - from);
        double middle = from + seconds / 2, hours = seconds / SECONDS_PER_HOUR;
        if (weather)
            weather_time_set(&when, weather, middle);
        if (period->skips_leap_day && when.day == WEATHER_LEAP_DAY)
            continue;
        const WeatherHour *hour = weather ? weather_at(weather, &when) : &darkness;
        DVec3 direction = sun_direction(&tracker, middle);
        add_step(binning, direction, hours, hour, when.day);
        binning->daylight->hours_read += hour->is_known ? hours : 0;
        binning->daylight->daytime_unread += !hour->is_known && direction.z > 0 ? hours : 0;
    }
}

static int compare_suns(const void *one, const void *other)
{
    const Sun *a = one, *b = other;
    if (a->sector != b->sector)
        return a->sector < b->sector ? -1 : 1;
    return (a->direction.z > b->direction.z) - (a->direction.z < b->direction.z);
}

Status daylight_gather(Arena *arena, const Period *period, Place place, const WeatherYear *weather, SunBins bins,
                       Daylight *daylight)
{
    *daylight = (Daylight){0};
    Binning binning = {daylight, (int)lround(360 / bins.azimuth), (int)lround(90 / bins.elevation)};
    int64_t bin_count = binning.sectors * binning.rings;
    if (period->steps > MOST_STEPS_APART)
        TRY(ARENA_ZEROED(arena, bin_count, &binning.sun_numbers));
    TRY(ARENA_ZEROED(arena, binning.sun_numbers ? min_i64(period->steps, bin_count) : period->steps, &daylight->suns));
    add_steps(&binning, period, place, weather);
    for (int64_t i = 0; i < daylight->sun_count; i++)
        daylight->suns[i].direction = dvec3_unit(daylight->suns[i].direction);
    qsort(daylight->suns, (size_t)daylight->sun_count, sizeof *daylight->suns, compare_suns);
    return STATUS_OK;
}

Status daylight_rays(Arena *arena, const Daylight *daylight, bool with_sky, SkyRays *rays)
{
    SkyRays dome = {0};
    if (with_sky)
        TRY(rays_spread_evenly(arena, DEFAULT_SKY_RAYS, true, &dome));
    *rays = (SkyRays){.by_cosine = true};
    TRY(ARENA_ZEROED(arena, daylight->sun_count + dome.count + HORIZON_BAND_RAYS, &rays->rays));
    for (const Sun *sun = daylight->suns; sun < daylight->suns + daylight->sun_count; sun++)
        rays->rays[rays->count++] = (SkyRay){vec3_from(sun->direction),
                                             {[SUM_HOURS] = (float)sun->hours,
                                              [SUM_DIRECT] = (float)sun->direct,
                                              [SUM_DIFFUSE] = (float)sun->circumsolar}};
    for (int64_t i = 0; i < dome.count; i++)
        rays->rays[rays->count++] = dome.rays[i];
    for (int i = 0; with_sky && i < HORIZON_BAND_RAYS; i++)
        rays->rays[rays->count++] =
            (SkyRay){direction_at(2 * PI * (i + 0.5) / HORIZON_BAND_RAYS, HORIZON_BAND_TANGENT),
                     {[SUM_DIFFUSE] = (float)(daylight->horizon_band * PI / HORIZON_BAND_RAYS)}};
    return STATUS_OK;
}

/* Short of 1 even for the zenith, so that some horizon is below every sun. */
static float sun_steepness(const Sun *sun)
{
    return fminf((float)(sun->direction.z / (sun->direction.z + hypot(sun->direction.x, sun->direction.y))), 0.9999f);
}

static Azimuth azimuth_of_sector(const Sun *suns, int count, int first_entry)
{
    DVec3 mean = dvec3(0, 0, 0);
    for (int i = 0; i < count; i++)
        mean = dvec3_add_scaled(mean, suns[i].direction, suns[i].hours);
    Vec3 level = direction_at(atan2(mean.x, mean.y), 0);
    float least = sun_steepness(suns), below = fmaxf(least - 1e-3f, 0);
    int steps = (int)ceilf((sun_steepness(&suns[count - 1]) - least) * SUN_ENTRIES_PER_STEEPNESS);
    return (Azimuth){level.x,
                     level.y,
                     .lowest = below / (1 - below),
                     .first_entry = first_entry,
                     .entry_count = steps + 2,
                     .least_steepness = least};
}

static void tabulate_sector(const Sun *suns, int count, const Azimuth *azimuth, SunEntry *entries)
{
    SunEntry above = {0};
    const Sun *sun = suns + count;
    for (int entry = azimuth->entry_count - 1; entry >= 0; entry--) {
        double horizon = azimuth->least_steepness + (entry - 0.5) / SUN_ENTRIES_PER_STEEPNESS;
        while (sun > suns && sun_steepness(sun - 1) > horizon) {
            sun--;
            double forward = hypot(sun->direction.x, sun->direction.y), up = sun->direction.z;
            above.hours += (float)sun->hours;
            above.direct_up += (float)(sun->direct * up);
            above.diffuse_up += (float)(sun->circumsolar * up);
            above.direct_forward += (float)(sun->direct * forward);
            above.diffuse_forward += (float)(sun->circumsolar * forward);
        }
        entries[azimuth->first_entry + entry] = above;
    }
}

static int sector_size(const Daylight *daylight, int first)
{
    int end = first + 1;
    while (end < daylight->sun_count && daylight->suns[end].sector == daylight->suns[first].sector)
        end++;
    return end - first;
}

Status daylight_table(Arena *arena, const Daylight *daylight, SunTable *table)
{
    *table = (SunTable){0};
    TRY(ARENA_NEW(arena, daylight->sun_count, &table->azimuths));
    for (int first = 0, count; first < daylight->sun_count; first += count) {
        count = sector_size(daylight, first);
        Azimuth azimuth = azimuth_of_sector(daylight->suns + first, count, table->entry_count);
        table->azimuths[table->azimuth_count++] = azimuth;
        table->entry_count += azimuth.entry_count;
    }
    TRY(ARENA_NEW(arena, table->entry_count, &table->entries));
    for (int i = 0, first = 0, count; i < table->azimuth_count; i++, first += count) {
        count = sector_size(daylight, first);
        tabulate_sector(daylight->suns + first, count, &table->azimuths[i], table->entries);
    }
    return STATUS_OK;
}
