/* The lamps that light the surroundings (kernels/sky/bounce.h), and each period's share of their light. */
#pragma once

#include "daemon/methods/sky/daylight.h"

/* Fills `bounce`, and the sources of `mix`. There are none if nothing is reflected. */
Status lamps_of_daylight(Arena *arena, const Daylight *daytime, double albedo, BounceLight *bounce, LightMix *mix);
