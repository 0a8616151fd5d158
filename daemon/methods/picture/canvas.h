/* Pixels to draw on. */
#pragma once

#include "common/status.h"

#include <stdbool.h>
#include <stdint.h>

/* sRGB. Where a value is missing, the colour tints a hatching. */
typedef struct {
    uint8_t channels[3];
    bool hatched;
} Color;

#define PAPER ((Color){{255, 255, 255}})
#define INK ((Color){{40, 44, 52}})
#define MISSING ((Color){{255, 255, 255}, true})

typedef struct {
    uint8_t *pixels; /* [height, width, 3] */
    int width, height;
} Canvas;

typedef struct {
    int left, top, width, height;
} Area;

/* The mean of the colours within one pixel. Starts as {0}. */
typedef struct {
    float sums[3];
    int count;
} Mixture;

Color color_mix(Color from, Color to, double share);

static inline Color color_dimmed(Color color, double light)
{
    unsigned share = (unsigned)(light * 65536);
    return (Color){{(uint8_t)((color.channels[0] * share + 32768) >> 16),
                    (uint8_t)((color.channels[1] * share + 32768) >> 16),
                    (uint8_t)((color.channels[2] * share + 32768) >> 16)},
                   color.hatched};
}

/* These ignore what is off the canvas. */
void canvas_blend(Canvas *canvas, int x, int y, Color color, double cover);
void canvas_fill(Canvas *canvas, Area area, Color color);
void canvas_outline(Canvas *canvas, Area area, Color color);

void mixture_add(Mixture *mixture, const Canvas *canvas, int x, int y, Color color);
void mixture_put(const Mixture *mixture, Canvas *canvas, int x, int y);
