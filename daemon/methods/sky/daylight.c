#include "daemon/methods/sky/daylight.h"

#include <stdlib.h>

enum { MOST_STEPS_APART = 720 };

/* ---- Gathering ---- */

/* Steps in a row that share a period and an hour of the weather. They get one shape of sky, that of their mean sun. */
typedef struct {
    const WeatherHour *weather;
    int32_t period;
    int day;
    DVec3 sun;
    double shaped, even; /* diffuse light on an open plain, with the sun shining and without */
} SkyHour;

typedef struct {
    const DaylightQuery *query;
    Daylight *daytime;
    Writer *suns; /* each one's `bin` is at first its key: sector · rings + ring, or its own number */
    int sectors, rings;
    int32_t *latest;   /* by key: the number of its latest sun, from 1. NULL if every step has a sun of its own */
    double least_sine; /* of the elevation */
    SunTracker tracker;
    WeatherTime when;
    SkyHour hour;
} Gathering;

/* NULL if there is no memory for it. */
static Sun *sun_towards(const Gathering *gathering, int32_t period, DVec3 direction)
{
    int32_t count = (int32_t)(gathering->suns->size / sizeof(Sun)), own = 0, *number = &own;
    Sun added = {.sector = count, .period = period, .bin = count};
    if (gathering->latest) {
        int sectors = gathering->sectors, rings = gathering->rings;
        added.sector = min_i((int)((atan2(direction.x, direction.y) / (2 * PI) + 0.5) * sectors), sectors - 1);
        added.bin = added.sector * rings + min_i((int)(asin(fmin(direction.z, 1)) / (PI / 2) * rings), rings - 1);
        number = &gathering->latest[added.bin];
    }
    if (!*number || ((Sun *)gathering->suns->data)[*number - 1].period != period) {
        writer_bytes(gathering->suns, &added, sizeof added);
        *number = count + 1;
    }
    return gathering->suns->status == STATUS_OK ? (Sun *)gathering->suns->data + *number - 1 : NULL;
}

static void add_to_sun(Sun *sun, DVec3 direction, double hours, double direct, double circumsolar)
{
    sun->direction = dvec3_add_scaled(sun->direction, direction, hours);
    sun->hours += hours;
    sun->direct += direct;
    sun->circumsolar += circumsolar;
}

static void map_hour(const SkyHour *hour, SkyMap *maps)
{
    if (hour->even != 0)
        sky_map_add_even(&maps[hour->period], hour->even);
    if (hour->shaped == 0)
        return;
    DVec3 sun = dvec3_unit(hour->sun);
    SkyShape shape =
        perez_shape(perez_sky(hour->weather->direct_normal, hour->weather->diffuse_horizontal, sun.z, hour->day));
    sky_map_add(&maps[hour->period], &shape, vec3_from(sun), hour->shaped);
}

static SkyHour *hour_of(Gathering *gathering, int32_t period, const WeatherHour *weather)
{
    SkyHour *hour = &gathering->hour;
    if (hour->period == period && hour->weather == weather)
        return hour;
    if (gathering->daytime->maps)
        map_hour(hour, gathering->daytime->maps);
    *hour = (SkyHour){weather, period, gathering->when.day};
    return hour;
}

static Status add_step(Gathering *gathering, int32_t period, double time, double hours)
{
    const WeatherYear *year = gathering->query->weather;
    static const WeatherHour darkness = {0};
    if (year)
        weather_time_set(&gathering->when, year, time);
    if (gathering->query->period->skips_leap_day && gathering->when.day == WEATHER_LEAP_DAY)
        return STATUS_OK;
    const WeatherHour *weather = year ? weather_at(year, &gathering->when) : &darkness;
    DVec3 direction = sun_direction(&gathering->tracker, time);
    Daylight *daytime = gathering->daytime;
    daytime->hours_read += weather->is_known ? hours : 0;
    daytime->daytime_unread += !weather->is_known && direction.z > 0 ? hours : 0;

    double direct = hours / 1000 * weather->direct_normal, diffuse = hours / 1000 * weather->diffuse_horizontal;
    DiffuseParts parts = {.isotropic = 1};
    if (direction.z > 0 && diffuse > 0)
        parts = perez_parts(
            perez_sky(weather->direct_normal, weather->diffuse_horizontal, direction.z, gathering->when.day));
    bool shines = direction.z > gathering->least_sine;
    DaylightSky *sky = &daytime->skies[period];
    sky->isotropic += diffuse * parts.isotropic;
    sky->band += diffuse * parts.horizon;
    sky->global_horizontal += shines ? diffuse + direct * direction.z : diffuse * parts.isotropic;
    SkyHour *hour = hour_of(gathering, period, weather);
    if (!shines) {
        hour->even += diffuse * parts.isotropic;
        return STATUS_OK;
    }
    hour->shaped += diffuse;
    hour->sun = dvec3_add_scaled(hour->sun, direction, hours);
    Sun *sun = sun_towards(gathering, period, direction);
    if (sun)
        add_to_sun(sun, direction, hours, direct, diffuse * parts.circumsolar);
    return gathering->suns->status;
}

/* The first multiple of `step` after `time`, counted from `origin`, that is more than rounding away. */
static double next_multiple(double time, double origin, double step)
{
    return origin + (floor((time - origin) / step + 1e-4) + 1) * step;
}

/* A step is cut where a period or an hour of the weather ends. An instant counts as one hour. */
static Status add_steps(Gathering *gathering)
{
    const Period *period = gathering->query->period;
    const WeatherYear *weather = gathering->query->weather;
    if (period->end == period->start)
        return add_step(gathering, 0, period->start, 1);
    double step = fmax(period->step, 1), from = period->starts[0];
    for (int32_t number = 0; number < period->count; number++)
        while (from < period->starts[number + 1]) {
            double to = fmin(next_multiple(from, period->start, step), period->starts[number + 1]);
            if (weather)
                to = fmin(to, next_multiple(from, -weather->utc_offset * SECONDS_PER_HOUR, SECONDS_PER_HOUR));
            TRY(add_step(gathering, number, (from + to) / 2, (to - from) / SECONDS_PER_HOUR));
            from = to;
        }
    return STATUS_OK;
}

/* Joins the periods' suns by their keys. */
static Status fill_bins(Arena *arena, int32_t key_count, Daylight *daytime)
{
    int32_t *places;
    TRY(ARENA_ZEROED(arena, key_count, &places));
    for (int32_t i = 0; i < daytime->sun_count; i++)
        places[daytime->suns[i].bin] = 1;
    for (int32_t key = 0; key < key_count; key++)
        places[key] = places[key] ? daytime->bin_count++ : -1;
    TRY(ARENA_ZEROED(arena, daytime->bin_count, &daytime->bins));
    for (Sun *sun = daytime->suns; sun < daytime->suns + daytime->sun_count; sun++) {
        sun->bin = places[sun->bin];
        sun->direction = dvec3_unit(sun->direction);
        daytime->bins[sun->bin].sector = sun->sector;
        add_to_sun(&daytime->bins[sun->bin], sun->direction, sun->hours, sun->direct, sun->circumsolar);
    }
    for (int32_t i = 0; i < daytime->bin_count; i++)
        daytime->bins[i].direction = dvec3_unit(daytime->bins[i].direction);
    return STATUS_OK;
}

Status daylight_gather(Arena *arena, const DaylightQuery *query, Daylight *daytime)
{
    *daytime = (Daylight){.period_count = query->period->count};
    Gathering gathering = {query,
                           daytime,
                           .sectors = (int)lround(360 / query->azimuth_bin),
                           .rings = (int)lround(90 / query->elevation_bin),
                           .least_sine = sin(query->min_elevation * RADIANS_PER_DEGREE),
                           .tracker = sun_tracker(query->place),
                           .when = {NAN}};
    TRY(writer_new(arena, &gathering.suns));
    TRY(ARENA_ZEROED(arena, daytime->period_count, &daytime->skies));
    if (query->with_maps)
        TRY(ARENA_ZEROED(arena, daytime->period_count, &daytime->maps));
    if (query->period->steps > MOST_STEPS_APART)
        TRY(ARENA_ZEROED(arena, gathering.sectors * gathering.rings, &gathering.latest));
    TRY(add_steps(&gathering));
    if (query->with_maps)
        map_hour(&gathering.hour, daytime->maps);
    daytime->suns = (Sun *)gathering.suns->data;
    daytime->sun_count = (int32_t)(gathering.suns->size / sizeof(Sun));
    if (daytime->sun_count == 0)
        return STATUS_OK;
    return fill_bins(arena, gathering.latest ? gathering.sectors * gathering.rings : daytime->sun_count, daytime);
}

/* ---- As rays ---- */

Status daylight_rays(Arena *arena, const Daylight *daytime, bool with_dome, SkyRays *rays, RaySuns *suns)
{
    SkyRays dome = {0};
    if (with_dome)
        TRY(rays_spread_evenly(arena, DEFAULT_SKY_RAYS, DOME_COSINE, &dome));
    *rays = (SkyRays){.by_cosine = true};
    TRY(ARENA_ZEROED(arena, daytime->bin_count + dome.count, &rays->rays));
    for (int32_t i = 0; i < daytime->bin_count; i++)
        rays->rays[rays->count++].direction = vec3_from(daytime->bins[i].direction);
    for (int64_t i = 0; i < dome.count; i++)
        rays->rays[rays->count++] = dome.rays[i];

    *suns = (RaySuns){.count = daytime->sun_count, .ray_count = daytime->bin_count};
    TRY(ARENA_NEW(arena, daytime->sun_count, &suns->suns));
    TRY(ARENA_ZEROED(arena, daytime->period_count + 1, &suns->starts));
    for (int32_t i = 0; i < daytime->sun_count; i++) {
        const Sun *sun = &daytime->suns[i];
        suns->suns[i] = (RaySun){vec3_from(sun->direction), sun->bin, (float)sun->hours, (float)sun->direct,
                                 (float)sun->circumsolar};
        suns->starts[sun->period + 1]++;
    }
    for (int32_t period = 0; period < daytime->period_count; period++)
        suns->starts[period + 1] += suns->starts[period];
    return STATUS_OK;
}

/* ---- As a table ---- */

/* Short of 1 even for the zenith, so that some horizon is below every sun. */
static float sun_steepness(const Sun *sun)
{
    return fminf((float)(sun->direction.z / (sun->direction.z + hypot(sun->direction.x, sun->direction.y))), 0.9999f);
}

/* The highest level of the horizon that leaves a sun in view. It is its bin's, so that periods add up to the whole. */
static int32_t sun_level(const Daylight *daytime, const Azimuth *azimuth, const Sun *sun)
{
    float above_least = sun_steepness(&daytime->bins[sun->bin]) - azimuth->least_steepness;
    return (int32_t)ceilf(above_least * SUN_LEVELS_PER_STEEPNESS - 0.5f);
}

static Azimuth azimuth_of_sector(const Sun *first, const Sun *end)
{
    DVec3 mean = dvec3(0, 0, 0);
    for (const Sun *bin = first; bin < end && bin->sector == first->sector; bin++)
        mean = dvec3_add_scaled(mean, bin->direction, bin->hours);
    Vec3 level = direction_at(atan2(mean.x, mean.y), 0);
    float least = sun_steepness(first), below = fmaxf(least - 1e-3f, 0);
    return (Azimuth){level.x, level.y, .lowest = below / (1 - below), .least_steepness = least};
}

/* Adds the column of `count` suns that share a sector and a period, the lowest first. */
static Status add_column(const Daylight *daytime, const Sun *suns, int32_t count, Writer *entries, SunTable *table)
{
    Azimuth *azimuth = &table->azimuths[table->azimuth_count - 1];
    SunColumn column = {suns->period, sun_level(daytime, azimuth, suns), table->entry_count};
    column.entry_count = sun_level(daytime, azimuth, &suns[count - 1]) - column.first_level + 2;
    SunEntry above = {0}, *own = (SunEntry *)writer_extend(entries, (size_t)column.entry_count * sizeof *own);
    TRY(entries->status);
    const Sun *sun = suns + count;
    for (int32_t entry = column.entry_count - 1; entry >= 0; entry--) {
        while (sun > suns && sun_level(daytime, azimuth, sun - 1) >= column.first_level + entry) {
            sun--;
            above.hours += (float)sun->hours;
            above.direct_east += (float)(sun->direct * sun->direction.x);
            above.direct_north += (float)(sun->direct * sun->direction.y);
            above.direct_up += (float)(sun->direct * sun->direction.z);
            above.circumsolar_east += (float)(sun->circumsolar * sun->direction.x);
            above.circumsolar_north += (float)(sun->circumsolar * sun->direction.y);
            above.circumsolar_up += (float)(sun->circumsolar * sun->direction.z);
        }
        own[entry] = above;
    }
    table->columns[table->column_count++] = column;
    table->entry_count += column.entry_count;
    azimuth->column_count++;
    return STATUS_OK;
}

static int compare_suns(const void *one, const void *other)
{
    const Sun *a = one, *b = other;
    return a->sector != b->sector   ? a->sector - b->sector
           : a->period != b->period ? a->period - b->period
                                    : a->bin - b->bin;
}

Status daylight_table(Arena *arena, const Daylight *daytime, SunTable *table)
{
    *table = (SunTable){0};
    if (daytime->sun_count == 0)
        return STATUS_OK;
    Sun *suns;
    Writer *entries;
    TRY(writer_new(arena, &entries));
    TRY(ARENA_NEW(arena, daytime->sun_count, &suns));
    TRY(ARENA_NEW(arena, daytime->bin_count, &table->azimuths));
    TRY(ARENA_NEW(arena, daytime->sun_count, &table->columns));
    memcpy(suns, daytime->suns, (size_t)daytime->sun_count * sizeof *suns);
    qsort(suns, (size_t)daytime->sun_count, sizeof *suns, compare_suns);
    const Sun *bin = daytime->bins;
    for (int32_t first = 0, end = 0; first < daytime->sun_count; first = end) {
        while (end < daytime->sun_count && suns[end].sector == suns[first].sector &&
               suns[end].period == suns[first].period)
            end++;
        if (first == 0 || suns[first].sector != suns[first - 1].sector) {
            while (bin->sector != suns[first].sector)
                bin++;
            table->azimuths[table->azimuth_count] = azimuth_of_sector(bin, daytime->bins + daytime->bin_count);
            table->azimuths[table->azimuth_count++].first_column = table->column_count;
        }
        TRY(add_column(daytime, suns + first, end - first, entries, table));
    }
    table->entries = (SunEntry *)entries->data;
    return STATUS_OK;
}
