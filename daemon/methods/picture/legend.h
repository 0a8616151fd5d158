/* The labelled scale under a picture. */
#pragma once

#include "daemon/methods/picture/paint.h"

/* The rows that it takes at the bottom of a canvas: none if the paint has no scale. */
int legend_height(const Paint *paint, int canvas_width);

/* `note` follows the field's name, in brackets, unless it is empty. */
void legend_draw(Canvas *canvas, const Paint *paint, const char *note);
