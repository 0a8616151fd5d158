/* Colour maps whose lightness changes evenly. */
#pragma once

#include "daemon/methods/picture/canvas.h"
#include "protocol/methods/picture.h"

enum { COLORMAP_STEPS = 255 }; /* odd, so that a diverging map has a middle */

void colormap_compute(Colormap colormap, Color steps[COLORMAP_STEPS]);
