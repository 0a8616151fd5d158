/* Lettering in DejaVu Sans, which is built into the program. Text is UTF-8, and `size` is the height of a capital, in
 * pixels. */
#pragma once

#include "daemon/methods/picture/canvas.h"

double text_width(const char *text, double size);

/* A character that the font lacks is drawn as a box. */
void text_draw(Canvas *canvas, const char *text, double left, double baseline, double size, Color color);
