/* When and where the sunlight of a request is added up. */
#pragma once

#include "daemon/engine/frame.h"
#include "daemon/methods/sky/sun_position.h"
#include "daemon/methods/sky/weather_year.h"
#include "protocol/methods/sky.h"

typedef struct {
    double start, end, step; /* Unix seconds. The last step may be shorter */
    int64_t steps;
    bool skips_leap_day; /* it is the weather's own year, which has none */
} Period;

/* `weather` may be NULL. */
Status period_of(const SunlightRequest *request, const WeatherYear *weather, Period *period);

Status place_of(const SunlightRequest *request, const Frame *frame, json_t *warnings, Place *place);
