/* A scan whose size says that it is in other units than its target. */
#pragma once

#include "protocol/methods/clouds.h"

/* In both, `ratio` is the target's size over the scan's. */

/* CAD files seldom state their units, and are nearly always in millimetres. Returns what takes the scan to those, if it
 * states other units, the target states none, and only that makes their sizes agree. Otherwise it is 1. */
double scale_to_millimetres(const AlignRequest *request, double ratio);

bool sizes_suggest_units(double ratio);

/* Names the likely units. */
Status refuse_units(const AlignRequest *request, double ratio);
