/* A weather's readings by month, day and hour of its own local time. */
#pragma once

#include "protocol/object.h"

enum { WEATHER_DAYS = 366, WEATHER_LEAP_DAY = 59 };

typedef struct {
    double direct_normal, diffuse_horizontal; /* means, in W/m² */
    int readings;
    bool is_known; /* it has readings, or lies in a short gap between them */
} WeatherHour;

typedef struct {
    double utc_offset;  /* hours, of the clock by which the readings are filed */
    int year;           /* of the first reading */
    double first, last; /* the earliest and the latest time of a record, with or without a reading */
    bool has_leap_day;
    WeatherHour hours[WEATHER_DAYS][24];
} WeatherYear;

/* A place in the table. It starts as {NAN}, and moves quickly within one day. */
typedef struct {
    double unix_day;
    int year, day, hour; /* `day` counts as in a leap year */
} WeatherTime;

/* `latitude`, `longitude` or `utc_offset`; NaN if it has none, or `weather` is NULL. */
double weather_attribute(const Object *weather, const char *name);

/* Fills short gaps. `utc_offset` serves if the weather has none. */
Status weather_year_read(Arena *arena, const Object *weather, double utc_offset, WeatherYear **year);

void weather_time_set(WeatherTime *when, const WeatherYear *year, double time);

/* 28 February stands in for a missing leap day. */
const WeatherHour *weather_at(const WeatherYear *year, const WeatherTime *when);
