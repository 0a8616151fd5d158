/* Which field a picture shows, and the colour of each of its entries. */
#pragma once

#include "daemon/methods/picture/colormap.h"
#include "daemon/methods/picture/spread.h"

typedef enum {
    PAINT_PLAIN,
    PAINT_NUMBERS, /* on a scale; a vector by its length */
    PAINT_Z,       /* on a scale, from positions */
    PAINT_COLORS,
    PAINT_NORMALS, /* each axis as one of red, green and blue */
} PaintKind;

typedef struct {
    PaintKind kind;
    const char *name;
    Array array; /* borrowed */
    int64_t channels;
    bool per_face;

    /* After paint_fit: */
    double full_brightness;
    Spread spread;
    double low, high; /* the ends of the scale */
    Colormap colormap;
    Color steps[COLORMAP_STEPS];
} Paint;

Status paint_choose(const PictureRequest *request, Paint *paint);
Status paint_fit(Arena *arena, const PictureRequest *request, Paint *paint);

static inline bool paint_has_scale(const Paint *paint)
{
    return paint->kind == PAINT_NUMBERS || paint->kind == PAINT_Z;
}

Color paint_step(const Paint *paint, double share); /* from 0 to 1 along the scale */
Color paint_entry(const Paint *paint, int64_t entry);

/* Between entries. It is missing where the entry of the largest weight is. */
Color paint_between(const Paint *paint, const int32_t *entries, const float *weights, int count);
