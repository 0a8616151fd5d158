#include "kernels/sky/terrain.h"

KERNEL(pad_rows, args, index)
{
    int32_t row = (int32_t)index / args->pitch, column = (int32_t)index % args->pitch - TERRAIN_PAD;
    float height = args->least;
    if (args->given && column >= 0 && column < args->columns) {
        double given = dtype_load(args->dtype, args->given, (int64_t)row * args->columns + column);
        double scaled = (given - args->datum) * args->scale;
        if (fabs(given) < MOST_HEIGHT && fabs(scaled) < MOST_HEIGHT)
            height = max_f((float)scaled, args->least);
    }
    args->padded[index] = height;
}

/* A square at the end of a row runs on into the next row's padding. */
KERNEL(lowest_ceilings, args, index)
{
    const Terrain *terrain = &args->terrain;
    float top = TERRAIN_VOID, tallest = 0;
    for (int y = 0; y < CEILING_SPAN; y++)
        for (int x = 0; x < CEILING_SPAN; x++) {
            int64_t cell = index + y * terrain->pitch + x;
            float tree = args->of_crowns ? terrain->trees[cell] : 0;
            top = max_f(terrain->heights[cell] + tree, top);
            tallest = max_f(tree, tallest);
        }
    if (args->of_crowns)
        terrain->crown_ceilings[index] = tallest > 0 ? top : TERRAIN_VOID;
    else
        terrain->ceilings[index] = top;
}

KERNEL(raise_ceilings, args, index)
{
    float *ceilings = args->of_crowns ? args->terrain.crown_ceilings : args->terrain.ceilings;
    CeilingLevel level = args->terrain.levels[args->level], below = args->terrain.levels[args->level - 1];
    int32_t x = (int32_t)index % level.pitch * 2, y = (int32_t)index / level.pitch * 2;
    float top = TERRAIN_VOID;
    for (int corner = 0; corner < 4; corner++)
        top = max_f(ceiling_entry(ceilings, below, x + corner % 2 * CEILING_SPAN, y + corner / 2 * CEILING_SPAN), top);
    ceilings[level.start + index] = top;
}

KERNEL(transpose_heights, args, index)
{
    const Terrain *terrain = &args->terrain;
    int32_t pitch = padded_pitch(terrain->rows);
    int64_t x = index / pitch, y = index % pitch;
    args->transposed[index] =
        y < terrain->rows + 2 * TERRAIN_PAD ? terrain->heights[y * terrain->pitch + x] : TERRAIN_VOID;
}
