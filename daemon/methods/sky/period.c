#include "daemon/methods/sky/period.h"

#include <ctype.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_STEPS = 10000000, MOST_PERIODS = 100000 };
enum { LONGEST_STEP = 60, LONGEST_WEATHER_STEP = 10 }; /* minutes */

#define FAR_FROM_WEATHER 500.0 /* km */
#define EARTH_RADIUS 6371.0

/* Reads exactly `digits` digits, after `separator` if that is there. */
static bool read_digits(const char **text, char separator, int digits, int *value)
{
    const char *at = *text + (separator && **text == separator);
    int read = 0;
    for (int i = 0; i < digits; i++, at++) {
        if (!isdigit((unsigned char)*at))
            return false;
        read = 10 * read + (*at - '0');
    }
    *text = at;
    *value = read;
    return true;
}

static bool read_date(const char **text, double *midnight)
{
    int year, month, day;
    if (!read_digits(text, 0, 4, &year) || !read_digits(text, '-', 2, &month) || !read_digits(text, '-', 2, &day))
        return false;
    struct tm date = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *midnight = (double)timegm(&date);
    return date.tm_mon == month - 1 && date.tm_mday == day;
}

/* hh, hh:mm, hh:mm:ss or hh:mm:ss.fff, with or without the colons. */
static bool read_clock(const char **text, double *seconds)
{
    int hour, minute = 0, second = 0;
    if (!read_digits(text, 0, 2, &hour))
        return false;
    bool has_seconds = read_digits(text, ':', 2, &minute) && read_digits(text, ':', 2, &second);
    *seconds = hour * SECONDS_PER_HOUR + minute * 60 + second;
    if (has_seconds && (**text == '.' || **text == ',')) {
        double unit = 1;
        for (++*text; isdigit((unsigned char)**text); ++*text)
            *seconds += (**text - '0') * (unit /= 10);
    }
    return minute < 60 && second <= 60 && *seconds <= SECONDS_PER_DAY;
}

/* `*utc_offset` serves if the text has none, and becomes the one that was used. */
static Status parse_time(const char *text, double *utc_offset, double *time)
{
    const char *at = text;
    double midnight = 0, seconds = 0, offset = *utc_offset * SECONDS_PER_HOUR;
    bool valid = read_date(&at, &midnight);
    if (valid && (toupper((unsigned char)*at) == 'T' || *at == ' ')) {
        at++;
        valid = read_clock(&at, &seconds);
    }
    char sign = (char)toupper((unsigned char)*at);
    if (valid && (sign == 'Z' || sign == '+' || sign == '-')) {
        at++;
        offset = 0;
        valid = sign == 'Z' || read_clock(&at, &offset);
        offset = sign == '-' ? -offset : offset;
    }
    if (!valid || *at)
        return INVALID("\"%.60s\" is no ISO 8601 time; write it as 2025-06-21 or 2025-06-21T08:00+02:00", text);
    if (isnan(offset))
        return INVALID("\"%.60s\" has no offset from UTC; add one, such as Z or +02:00, or give `utc_offset`", text);
    *time = midnight + seconds - offset;
    *utc_offset = offset / SECONDS_PER_HOUR;
    return STATUS_OK;
}

static double new_year(const Period *period, int year)
{
    return (double)timegm(&(struct tm){.tm_year = year - 1900, .tm_mday = 1}) - period->utc_offset * SECONDS_PER_HOUR;
}

static struct tm local_time(const Period *period, double time)
{
    struct tm local;
    gmtime_r(&(time_t){(time_t)floor(time + period->utc_offset * SECONDS_PER_HOUR + 1e-3)}, &local);
    return local;
}

static double start_of_hour(const WeatherYear *weather, double time)
{
    return (floor(time / SECONDS_PER_HOUR + weather->utc_offset) - weather->utc_offset) * SECONDS_PER_HOUR;
}

/* Weather whose records run over less than a year has that span. Otherwise this takes what is missing from the year of
 * what was given, else from the weather's. */
static void complete_from_weather(const SunlightRequest *request, const WeatherYear *weather, Period *period)
{
    double span = weather->last - weather->first;
    bool is_part = span < 364.0 * SECONDS_PER_DAY;
    if (is_part && !request->start && !request->end) {
        period->start = start_of_hour(weather, weather->first);
        period->end = start_of_hour(weather, weather->last) + SECONDS_PER_HOUR;
        return;
    }
    int year = weather->year;
    if (request->start || request->end)
        year = local_time(period, request->start ? period->start : period->end - 1).tm_year + 1900;
    else
        period->skips_leap_day = !weather->has_leap_day;
    if (!request->start)
        period->start = new_year(period, year);
    if (!request->end)
        period->end = new_year(period, year + 1);
}

/* When the month, day or hour after that of `time` begins. */
static double next_start(const Period *period, int every, double time)
{
    struct tm local = local_time(period, time);
    local.tm_min = local.tm_sec = 0;
    local.tm_hour = every == EVERY_HOUR ? local.tm_hour + 1 : 0;
    local.tm_mday = every == EVERY_MONTH ? 1 : local.tm_mday + (every == EVERY_DAY);
    local.tm_mon += every == EVERY_MONTH;
    return (double)timegm(&local) - period->utc_offset * SECONDS_PER_HOUR;
}

static Status cut_period(Arena *arena, int every, Period *period)
{
    Writer *starts;
    TRY(writer_new(arena, &starts));
    for (double start = period->start; start < period->end - 1e-3 || period->count == 0;
         start = every < 0 ? INFINITY : next_start(period, every, start)) {
        struct tm local = local_time(period, start);
        if (period->skips_leap_day && local.tm_mon == 1 && local.tm_mday == 29)
            continue;
        if (++period->count > MOST_PERIODS)
            return FAIL(STATUS_RESOURCE_EXHAUSTED, "makes more than %d periods; ask for a shorter time", MOST_PERIODS);
        WRITER_PUT(starts, double, start);
    }
    WRITER_PUT(starts, double, period->end);
    period->starts = (double *)starts->data;
    return starts->status;
}

json_t *period_starts(const Period *period)
{
    json_t *list = json_array();
    long minutes = labs(lround(60 * period->utc_offset));
    for (int32_t i = 0; i < period->count; i++) {
        struct tm at = local_time(period, period->starts[i]);
        json_array_append_new(list, json_sprintf("%04d-%02d-%02dT%02d:%02d:%02d%c%02ld:%02ld", at.tm_year + 1900,
                                                 at.tm_mon + 1, at.tm_mday, at.tm_hour, at.tm_min, at.tm_sec,
                                                 period->utc_offset < 0 ? '-' : '+', minutes / 60, minutes % 60));
    }
    return list;
}

static Status instant_of(Arena *arena, const SunlightRequest *request, Period *period)
{
    if (request->start || request->end || request->every >= 0)
        return INVALID("stands in place of a period; leave out `start`, `end` and `every`");
    TRY(parse_time(request->time, &period->utc_offset, &period->start));
    period->end = period->start;
    return cut_period(arena, -1, period);
}

Status period_of(Arena *arena, const SunlightRequest *request, const WeatherYear *weather, Period *period)
{
    double offset =
        isnan(request->utc_offset) ? weather_attribute(request->weather, "utc_offset") : request->utc_offset;
    *period = (Period){.utc_offset = offset};
    if (request->time) {
        TRY_FIELD("time", instant_of(arena, request, period));
        return STATUS_OK;
    }
    if (!weather && !(request->start && request->end))
        return INVALID_FIELD(request->start ? "end" : "start",
                             "is required without `weather`; give the period as `start` and `end`, or a `time`");
    double of_start = offset, of_end = offset;
    if (request->start)
        TRY_FIELD("start", parse_time(request->start, &of_start, &period->start));
    if (request->end)
        TRY_FIELD("end", parse_time(request->end, &of_end, &period->end));
    if (isnan(request->utc_offset))
        period->utc_offset = request->start ? of_start : isnan(of_end) ? 0 : of_end;
    if (weather)
        complete_from_weather(request, weather, period);
    if (period->end <= period->start)
        return INVALID_FIELD("end", "is %s `start`; the period runs up to `end`, so for one day give the next",
                             period->end < period->start ? "before" : "the same as");

    period->step =
        fmin(fmin(request->step, weather ? LONGEST_WEATHER_STEP : LONGEST_STEP) * 60, period->end - period->start);
    double steps = ceil((period->end - period->start) / period->step - 1e-6);
    if (steps > MOST_STEPS)
        TRY_FIELD("step", FAIL(STATUS_RESOURCE_EXHAUSTED,
                               "the period has %.3g steps, and %d is the most; use a longer step or a shorter period",
                               steps, MOST_STEPS));
    period->steps = (int64_t)steps;
    TRY_FIELD("every", cut_period(arena, request->every, period));
    return STATUS_OK;
}

/* Along the great circle, in km. */
static double distance_between(Place one, Place other)
{
    double a = one.latitude * RADIANS_PER_DEGREE, b = other.latitude * RADIANS_PER_DEGREE;
    double cosine = sin(a) * sin(b) + cos(a) * cos(b) * cos((one.longitude - other.longitude) * RADIANS_PER_DEGREE);
    return EARTH_RADIUS * acos(cosine > 1 ? 1 : cosine);
}

Status place_of(const SunlightRequest *request, const Frame *frame, json_t *warnings, Place *place)
{
    Place station = {weather_attribute(request->weather, "latitude"), weather_attribute(request->weather, "longitude")};
    *place = station;
    if (frame->crs) {
        CrsPlace found;
        TRY_FIELD("scene.crs", crs_place(frame->crs, frame->centre.x, frame->centre.y, &found));
        *place = (Place){found.latitude, found.longitude, found.north};
    }
    place->latitude = isnan(request->latitude) ? place->latitude : request->latitude;
    place->longitude = isnan(request->longitude) ? place->longitude : request->longitude;
    place->north = isnan(request->north) ? place->north : request->north;
    if (isnan(place->latitude) || isnan(place->longitude))
        return INVALID_FIELD(isnan(place->latitude) ? "latitude" : "longitude",
                             "is required, since neither a `crs` of the scene nor `weather` says where it is");
    double apart = distance_between(*place, station);
    if (apart > FAR_FROM_WEATHER && isnan(request->latitude))
        return INVALID_FIELD(
            "weather",
            "is from latitude %.1f, longitude %.1f, which is %.0f km from the scene at %.1f, %.1f; use "
            "local weather, or give `latitude` if this is meant",
            station.latitude, station.longitude, apart, place->latitude, place->longitude);
    if (apart > FAR_FROM_WEATHER)
        warn(warnings, "The weather is from latitude %.1f, longitude %.1f, far from the scene at %.1f, %.1f.",
             station.latitude, station.longitude, place->latitude, place->longitude);
    return STATUS_OK;
}
