/* When and where the sunlight of a request is added up. */
#pragma once

#include "daemon/engine/frame.h"
#include "daemon/methods/sky/sun_position.h"
#include "daemon/methods/sky/weather_year.h"
#include "protocol/methods/sky.h"

typedef struct {
    double start, end, step; /* Unix seconds. An instant ends where it starts */
    int64_t steps;
    bool skips_leap_day; /* it is the weather's own year, which has none */
    double utc_offset;   /* of local time, in hours */

    double *starts; /* of the periods into which `every` cuts it, and then its end */
    int32_t count;
} Period;

/* `weather` may be NULL. */
Status period_of(Arena *arena, const SunlightRequest *request, const WeatherYear *weather, Period *period);

/* The starts in ISO 8601, as a new list. */
json_t *period_starts(const Period *period);

Status place_of(const SunlightRequest *request, const Frame *frame, json_t *warnings, Place *place);
