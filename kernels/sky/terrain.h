/* Whole rows of a height raster on the device, with a pyramid of ceilings that lets rays skip what lies below them. */
#pragma once

#include "kernels/math/scalar.h"

/* Nodata and the padding: so deep that any share of it in an interpolation blocks nothing, yet a share of 0 is 0. */
#define TERRAIN_VOID (-1e30f)

/* Anything beyond this, up or down, is a mark for nodata. */
#define MOST_HEIGHT 1e15

enum {
    TERRAIN_PAD = 32,            /* void cells on every side; a whole leg (beam_walk.h) may run into them unchecked */
    TERRAIN_MOST_SIDE = 1 << 22, /* float32 still tells the cells apart */
    TERRAIN_MOST_CELLS = 1 << 30,
    TERRAIN_RUN = 8, /* cells of a row that pad_rows and lowest_ceilings take as one item; it divides the pitch */
    CEILING_SPAN = 6,
    CEILING_MOST_LEVELS = 21,
};

/* Entry (x, y) of level k is the greatest height in the square of CEILING_SPAN · 2^k cells that begins at 2^k · (x, y).
 * The squares overlap, so one entry covers any box of up to 5 · 2^k + 1 cells a side. */
typedef struct {
    int32_t start, pitch, rows;
} CeilingLevel;

/* A cell of the canopy. Its height is 0 where there is no tree. */
typedef struct __attribute__((aligned(8))) {
    float base, height;
} Tree;

/* Cell (x, y) of the scene is at (x + TERRAIN_PAD, y - first_row + TERRAIN_PAD) in `heights`, `trees` and level 0. */
typedef struct {
    float *heights, *ceilings;
    Tree *trees; /* NULL without a canopy */
    float *crown_ceilings;
    int32_t first_row, rows, columns, pitch;
    int32_t level_count; /* the first entry of the last level covers everything */
    CeilingLevel levels[CEILING_MOST_LEVELS];
} Terrain;

PORTABLE bool is_void(float height)
{
    return height < -1e20f;
}

/* Rows that are 8 floats apart modulo 32 keep a tile of 8 × 4 cells in distinct cache banks. */
PORTABLE int32_t padded_pitch(int32_t columns)
{
    return (columns + 2 * TERRAIN_PAD + 23) / 32 * 32 + 8;
}

PORTABLE int32_t terrain_index(const Terrain *terrain, int32_t x, int32_t y)
{
    return (y - terrain->first_row + TERRAIN_PAD) * terrain->pitch + x + TERRAIN_PAD;
}

PORTABLE float ceiling_entry(const float *ceilings, CeilingLevel level, int32_t x, int32_t y)
{
    return ceilings[level.start + min_i(max_i(y, 0), level.rows - 1) * level.pitch +
                    min_i(max_i(x, 0), level.pitch - 1)];
}

PORTABLE float terrain_top(const Terrain *terrain, const float *ceilings)
{
    return ceilings[terrain->levels[terrain->level_count - 1].start];
}

/* Turns `rows` rows of the scene, as they were given, into padded rows of (value - datum) · scale. */
typedef struct {
    const void *given; /* NULL for rows of padding */
    Dtype dtype;
    int32_t columns, pitch;
    double datum, scale;
    float least; /* also what stands for nodata */
    float *padded;
    int stride;       /* from cell to cell there */
    float negligible; /* what is less than this above `least` becomes that */
} PadRowsArgs;
KERNEL_DECLARE(pad_rows, PadRowsArgs);

/* One level, from the one below; level 0 from the heights. */
typedef struct {
    Terrain terrain;
    bool of_crowns;
    int level;
} CeilingArgs;
KERNEL_DECLARE(lowest_ceilings, CeilingArgs);
KERNEL_DECLARE(raise_ceilings, CeilingArgs);
