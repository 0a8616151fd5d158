#include "daemon/methods/sky/weather_year.h"

#include "daemon/methods/sky/sun_position.h"

#include <time.h>

#define MOST_SECONDS 2.5e11    /* the year 9892 */
#define MOST_IRRADIANCE 2000.0 /* well above what reaches the earth */

enum { WEATHER_HOURS = 24 * WEATHER_DAYS, LONGEST_GAP_HOURS = 2, LONGEST_GAP_DAYS = 14 };

double weather_attribute(const Object *weather, const char *name)
{
    const json_t *value = weather ? json_object_get(weather->attributes, name) : NULL;
    return json_is_number(value) ? json_number_value(value) : NAN;
}

void weather_time_set(WeatherTime *when, const WeatherYear *year, double time)
{
    static const int days_before[] = {0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335};
    double hours = floor(time / SECONDS_PER_HOUR + year->utc_offset), unix_day = floor(hours / 24);
    when->hour = (int)(hours - 24 * unix_day);
    if (unix_day == when->unix_day)
        return;
    struct tm date;
    gmtime_r(&(time_t){(time_t)unix_day * SECONDS_PER_DAY}, &date);
    when->unix_day = unix_day;
    when->year = date.tm_year + 1900;
    when->day = days_before[date.tm_mon] + date.tm_mday - 1;
}

const WeatherHour *weather_at(const WeatherYear *year, const WeatherTime *when)
{
    return &year->hours[when->day - (when->day == WEATHER_LEAP_DAY && !year->has_leap_day)][when->hour];
}

/* Instruments read a little below zero at night. NaN stays. */
static Status read_irradiance(const Object *weather, const char *name, int64_t index, double *value)
{
    *value = array_get(object_find(weather, name), index);
    if (*value > MOST_IRRADIANCE)
        return INVALID_FIELD(name, "is %g at [%lld], more than the sun gives; use W/m², and NaN for a missing reading",
                             *value, (long long)index);
    *value = *value < 0 ? 0 : *value;
    return STATUS_OK;
}

/* The nearest hour with readings, within `most` steps of `stride` hours around the year. Returns the steps, or 0. */
static int find_read_hour(const WeatherYear *year, int hour, int stride, int most, const WeatherHour **found)
{
    for (int steps = 1; steps <= most; steps++) {
        int other = (hour + steps * stride + WEATHER_HOURS) % WEATHER_HOURS;
        *found = &year->hours[other / 24][other % 24];
        if ((*found)->readings)
            return steps;
    }
    return 0;
}

/* Interpolates across gaps of up to `longest` steps. */
static void fill_gaps(WeatherYear *year, int stride, int longest)
{
    for (int i = 0; i < WEATHER_HOURS; i++) {
        WeatherHour *hour = &year->hours[i / 24][i % 24];
        const WeatherHour *before, *after;
        int back = hour->is_known ? 0 : find_read_hour(year, i, -stride, longest, &before);
        int ahead = back ? find_read_hour(year, i, stride, longest + 1 - back, &after) : 0;
        if (!ahead)
            continue;
        double share = (double)back / (back + ahead);
        hour->direct_normal = (1 - share) * before->direct_normal + share * after->direct_normal;
        hour->diffuse_horizontal = (1 - share) * before->diffuse_horizontal + share * after->diffuse_horizontal;
        hour->is_known = true;
    }
}

Status weather_year_read(Arena *arena, const Object *weather, double utc_offset, WeatherYear **year_pointer)
{
    const Array *times = object_find(weather, "time");
    if (array_count(times) == 0)
        return INVALID("has no readings");
    TRY(ARENA_ZEROED(arena, 1, year_pointer));
    WeatherYear *year = *year_pointer;
    double own_offset = weather_attribute(weather, "utc_offset");
    year->utc_offset = !isnan(own_offset) ? own_offset : !isnan(utc_offset) ? utc_offset : 0;
    const json_t *time_offset = object_meta(weather, "irradiance_time_offset");
    if (json_is_number(time_offset) && fabs(json_number_value(time_offset)) <= 24)
        year->utc_offset = -json_number_value(time_offset) - 0.5; /* each reading is then in the middle of its hour */

    WeatherTime when = {NAN};
    for (int64_t i = 0; i < array_count(times); i++) {
        double time = array_get(times, i), direct, diffuse;
        if (fabs(time) > MOST_SECONDS)
            return INVALID_FIELD("time", "is %g at [%lld]; give Unix time in seconds", time, (long long)i);
        TRY(read_irradiance(weather, "direct_normal", i, &direct));
        TRY(read_irradiance(weather, "diffuse_horizontal", i, &diffuse));
        weather_time_set(&when, year, time);
        if (i == 0)
            year->year = when.year;
        year->first = i ? fmin(year->first, time) : time;
        year->last = i ? fmax(year->last, time) : time;
        if (isnan(direct) || isnan(diffuse))
            continue;
        WeatherHour *hour = &year->hours[when.day][when.hour];
        hour->readings++;
        hour->is_known = true;
        hour->direct_normal += (direct - hour->direct_normal) / hour->readings;
        hour->diffuse_horizontal += (diffuse - hour->diffuse_horizontal) / hour->readings;
        year->has_leap_day |= when.day == WEATHER_LEAP_DAY;
    }
    fill_gaps(year, 1, LONGEST_GAP_HOURS);
    fill_gaps(year, 24, LONGEST_GAP_DAYS);
    return STATUS_OK;
}
