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
                height = (float)scaled < args->least + args->negligible ? args->least : (float)scaled;
        }
        args->padded[(int64_t)(first + i) * args->stride] = height;
    }
}

/* A crossing at a crown's edge takes in the bare cell beside it. Cells at the arrays' ends are padding. */
DEVICE float crown_top(const Terrain *terrain, int64_t cell)
{
    const Tree *tree = terrain->trees + cell;
    if (is_void(tree->base))
        return TERRAIN_VOID;
    float around =
        max_f(max_f(tree[-1].height, tree[1].height), max_f(tree[-terrain->pitch].height, tree[terrain->pitch].height));
    return max_f(tree->height, around) > 0 ? tree->base + tree->height : TERRAIN_VOID;
}

/* The greatest in the squares of one run. A square at the end of a row goes on into the next row's padding. */
DEVICE void find_tops(const Terrain *terrain, int64_t first, bool of_crowns, float tops[TERRAIN_RUN])
{
    float columns[2 * TERRAIN_RUN];
    for (int x = 0; x < 2 * TERRAIN_RUN; x++)
        columns[x] = TERRAIN_VOID;
    for (int y = 0; y < CEILING_SPAN; y++)
        for (int x = 0; x < 2 * TERRAIN_RUN; x++) {
            int64_t cell = first + y * terrain->pitch + x;
            columns[x] = max_f(of_crowns ? crown_top(terrain, cell) : terrain->heights[cell], columns[x]);
        }
    for (int x = 0; x < TERRAIN_RUN; x++) {
        tops[x] = columns[x];
        UNROLL
        for (int ahead = 1; ahead < CEILING_SPAN; ahead++)
            tops[x] = max_f(columns[x + ahead], tops[x]);
    }
}

KERNEL(lowest_ceilings, args, run)
{
    const Terrain *terrain = &args->terrain;
    int64_t first = run * TERRAIN_RUN;
    if (args->of_crowns)
        find_tops(terrain, first, true, terrain->crown_ceilings + first);
    else
        find_tops(terrain, first, false, terrain->ceilings + first);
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
