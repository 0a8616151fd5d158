/* Formats of weather. */
#pragma once

#define WEATHER_FORMATS(X) X(epw)
