/* The mean curvature of a tile of floats that meets no edge along y or z, which most do. With no borders to reckon
 * with, a thread has registers to spare for reading one plane while it works on the one before. */
#pragma once

#include "kernels/grid/copies.h"
#include "kernels/grid/curvature.h"

/* The planes that it reads are neither the first nor the last that are held, so the cells before and after a row can
 * always be read. It reads one more than it needs. */
DEVICE bool tile_is_inner(const DerivativesArgs *args, const Block *tile)
{
    const Volume *input = &args->input;
    const Block *block = &args->march.block;
    const int32_t top = block->first[1] + tile->first[1], z = block->first[2] + tile->first[2];
    const int32_t slot = z - input->held.first[2];
    const float *output = args->outputs[CURVATURE_MEAN];
    return (input->size[0] | block->first[0] | block->size[0]) % 4 == 0 && quad_is_aligned(input->data) && output &&
           quad_is_aligned(output) && top > 0 && top + tile->size[1] < input->size[1] && slot >= 2 &&
           slot + tile->size[2] + 2 < input->held.size[2];
}

/* Four cells and their neighbours, in the plane that has just been read. */
typedef struct {
    const float *rows[3]; /* in the next plane */
    float values[3][6];
    bool is_first, is_last; /* along x */
} Window;

DEVICE void window_advance(Window *window, int64_t area)
{
    UNROLL
    for (int y = 0; y < 3; y++) {
        const Quad quad = *(const Quad *)window->rows[y];
        UNROLL
        for (int x = 0; x < 6; x++)
            window->values[y][x] = x == 0 || x == 5 ? window->rows[y][x - 1] : quad.at[x - 1];
        window->rows[y] += area;
    }
}

/* Takes the differences of the plane that has been read, and starts to read the next. */
SPECIALIZED Layer window_layer(Window *window, int64_t area)
{
    UNROLL
    for (int y = 0; y < 3; y++) {
        float *row = window->values[y];
        row[0] = window->is_first ? beyond_parabola(row[1], row[2], row[3]) : row[0];
        row[5] = window->is_last ? beyond_parabola(row[4], row[3], row[2]) : row[5];
    }
    const Layer layer = layer_of(window->values);
    window_advance(window, area);
    return layer;
}

/* Of the four cells from `x` on in row `y` of the tile, through all of its planes. */
SPECIALIZED Tally inner_mean_curvature(const DerivativesArgs *args, const Block *tile, int x, int y)
{
    const Volume *input = &args->input;
    const Block *block = &args->march.block;
    const int32_t left = block->first[0] + tile->first[0] + x, top = block->first[1] + tile->first[1] + y;
    const int32_t slot = block->first[2] + tile->first[2] - input->held.first[2];
    const int64_t area = block_index(&input->held, 0, 0, 1), onward = block_index(block, 0, 0, 1);
    Tally tally = tally_empty();
    if (x >= tile->size[0] || y >= tile->size[1])
        return tally;
    Window window = {{0}, {{0}}, left == 0, left + 4 == input->size[0]};
    UNROLL
    for (int row = 0; row < 3; row++)
        window.rows[row] = (const float *)input->data + block_index(&input->held, left, top + row - 1, slot - 1);
    UNROLL
    for (int ahead = 1; ahead <= 3; ahead++)
        prefetch(window.rows[1] + ahead * area);
    window_advance(&window, area);
    Layer before = window_layer(&window, area), here = window_layer(&window, area);
    float *output =
        args->outputs[CURVATURE_MEAN] + block_index(block, tile->first[0] + x, tile->first[1] + y, tile->first[2]);
    UNROLL_TWICE
    for (int left_over = tile->size[2]; left_over > 0; left_over--, output += onward) {
        if (left_over > 2)
            prefetch(window.rows[1] + area);
        const Layer after = window_layer(&window, area);
        Quad mean;
        UNROLL
        for (int i = 0; i < 4; i++) {
            const Jet jet = jet_of(args, false, &before.cells[i], &here.cells[i], &after.cells[i]);
            mean.at[i] = curvatures_of(&jet, 3).mean;
        }
        *(Quad *)output = mean;
        quad_tally(&tally, mean, 4);
        before = here;
        here = after;
    }
    return tally;
}
