#include "daemon/methods/sky/weather_year.h"

#include "daemon/methods/sky/sun_position.h"

#include <time.h>

#define MOST_SECONDS 2.5e11    /* the year 9892 */
#define MOST_IRRADIANCE 2000.0 /* well above what reaches the earth */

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

Status weather_year_read(Arena *arena, const Object *weather, double utc_offset, WeatherYear **year_pointer)
{
    const Array *times = object_find(weather, "time");
    if (array_count(times) == 0)
        return INVALID("has no readings");
    TRY(ARENA_ZEROED(arena, 1, year_pointer));
    WeatherYear *year = *year_pointer;
    double own_offset = weather_attribute(weather, "utc_offset");
    year->utc_offset = !isnan(own_offset) ? own_offset : !isnan(utc_offset) ? utc_offset : 0;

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
        if (isnan(direct) || isnan(diffuse))
            continue;
        WeatherHour *hour = &year->hours[when.day][when.hour];
        hour->readings++;
        hour->direct_normal += (direct - hour->direct_normal) / hour->readings;
        hour->diffuse_horizontal += (diffuse - hour->diffuse_horizontal) / hour->readings;
        year->has_leap_day |= when.day == WEATHER_LEAP_DAY;
    }
    return STATUS_OK;
}
