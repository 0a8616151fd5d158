#include "kernels/sky/terrain.h"

KERNEL(pad_rows, args, run)
{
    int32_t first = (int32_t)run * TERRAIN_RUN, row = first / args->pitch, column = first % args->pitch - TERRAIN_PAD;
    for (int i = 0; i < TERRAIN_RUN; i++, column++) {
        float height = args->least;
        if (args->given && column >= 0 && column < args->columns) {
            double given = dtype_load(args->dtype, args->given, (int64_t)row * args->columns + column);
            double scaled = (given - args->datum) * args->scale;
            if (fabs(given) < MOST_HEIGHT && fabs(scaled) < MOST_HEIGHT)
                height = max_f((float)scaled, args->least);
        }
        args->padded[(int64_t)(first + i) * args->stride] = height;
    }
}

typedef enum { TOP_OF_GROUND, TOP_OF_CROWNS, TALLEST_TREE } Top;

DEVICE float top_at(const Terrain *terrain, int64_t cell, Top top)
{
    if (top == TOP_OF_GROUND)
        return terrain->heights[cell];
    return terrain->trees[cell].height + (top == TOP_OF_CROWNS ? terrain->trees[cell].base : 0);
}

/* The greatest in the squares of one run. A square at the end of a row goes on into the next row's padding. */
DEVICE void find_tops(const Terrain *terrain, int64_t first, Top top, int span, float tops[TERRAIN_RUN])
{
    float columns[2 * TERRAIN_RUN];
    for (int x = 0; x < 2 * TERRAIN_RUN; x++)
        columns[x] = TERRAIN_VOID;
    for (int y = 0; y < span; y++)
        for (int x = 0; x < 2 * TERRAIN_RUN; x++)
            columns[x] = max_f(top_at(terrain, first + y * terrain->pitch + x, top), columns[x]);
    for (int x = 0; x < TERRAIN_RUN; x++) {
        tops[x] = columns[x];
        UNROLL
        for (int ahead = 1; ahead < span; ahead++)
            tops[x] = max_f(columns[x + ahead], tops[x]);
    }
}

KERNEL(lowest_ceilings, args, run)
{
    const Terrain *terrain = &args->terrain;
    int64_t first = run * TERRAIN_RUN;
    if (!args->of_crowns) {
        find_tops(terrain, first, TOP_OF_GROUND, CEILING_SPAN, terrain->ceilings + first);
        return;
    }
    /* One cell more: a crossing between a tree and the wall beside it must lie within one square. */
    float tops[TERRAIN_RUN], tallest[TERRAIN_RUN];
    find_tops(terrain, first, TOP_OF_CROWNS, CEILING_SPAN + 1, tops);
    find_tops(terrain, first, TALLEST_TREE, CEILING_SPAN + 1, tallest);
    for (int x = 0; x < TERRAIN_RUN; x++)
        terrain->crown_ceilings[first + x] = tallest[x] > 0 ? tops[x] : TERRAIN_VOID;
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
