/* A thread takes four cells along x, and follows that column along z. In each plane it reads their 3 by 6 neighbours
 * straight from memory, and takes the differences within the plane. It keeps those of the two planes before, and the
 * three together give all the derivatives of the middle one. */
#include "kernels/grid/derivatives.h"
#include "kernels/grid/tiling_gpu.h"

/* Of four cells in a row. */
typedef struct {
    PlaneDifferences cells[4];
} Layer;

DEVICE Layer layer_of(float v[3][6])
{
    Layer layer;
    UNROLL
    for (int i = 0; i < 4; i++) {
        float f = v[1][i + 1], left = v[1][i], right = v[1][i + 2], up = v[0][i + 1], down = v[2][i + 1];
        PlaneDifferences differences = {f,
                                        right - left,
                                        down - up,
                                        (right - f) - (f - left),
                                        (down - f) - (f - up),
                                        (v[2][i + 2] - v[0][i + 2]) - (v[2][i] - v[0][i])};
        layer.cells[i] = differences;
    }
    return layer;
}

/* The mean curvature has a shorter way for a tile that meets no edge along y or z. With no borders to handle, a thread
 * has registers to spare for reading one plane while it works on the one before.
 *
 * The planes that it reads are neither the first nor the last that are held, so the cells before and after a row can
 * always be read. It reads one more than it needs. */
DEVICE bool tile_is_inner(const DerivativesArgs *args, const Block *tile)
{
    const Volume *input = &args->input;
    const Block *block = &args->tiling.block;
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
DEVICE Layer window_layer(Window *window, int64_t area)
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
DEVICE Tally inner_mean_curvature(const DerivativesArgs *args, const Block *tile, int x, int y)
{
    const Volume *input = &args->input;
    const Block *block = &args->tiling.block;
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
#pragma unroll 2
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

enum { WIDTH = DERIVATIVES_TILE_WIDTH, HEIGHT = DERIVATIVES_TILE_HEIGHT, ROW_THREADS = WIDTH / 4 };

/* How many planes are read before the first output, and how many planes ahead the prefetch runs. */
enum { LEAD = 2, AHEAD = 2 };

/* What a kernel is compiled for. */
typedef struct {
    bool curved, only_mean;
    bool plain; /* the input is plain float */
} Variant;

/* Where a thread's cells are. */
typedef struct {
    int x, y;        /* in the tile */
    int32_t cell[3]; /* in the grid; along z, of the plane that is being completed */
    int count;
    bool on_side;          /* one of them is the first or the last along x or y */
    int64_t index, stride; /* in the outputs */
} ThreadCells;

/* Where a thread's cells are in a plane of a plain input. */
typedef struct {
    uint32_t rows[3];    /* the first cell, and those above and below it */
    int32_t left, right; /* from there */
    bool is_quad;
} InputOffsets;

typedef struct {
    ThreadCells place;
    InputOffsets offsets;
    Layer before, here;
    double base; /* taken off every value before it is rounded, so that differences of wide types keep their digits */
    Tally tally;
} Column;

typedef union {
    Quad gradients[3 * TILE_THREADS]; /* interleaved here, so that they are written in whole cache lines */
    Tally tallies[TILE_THREADS];
} DerivativesShared;

DEVICE ThreadCells first_cells(const DerivativesArgs *args, Variant variant, const Block *tile, int thread)
{
    const Block *block = &args->tiling.block;
    const int x = thread % ROW_THREADS * 4, y = thread / ROW_THREADS;
    const int32_t left = block->first[0] + tile->first[0] + x, top = block->first[1] + tile->first[1] + y;
    ThreadCells place = {x,
                         y,
                         {left, top, block->first[2] + tile->first[2] - LEAD},
                         y < tile->size[1] ? min_i(tile->size[0] - x, 4) : 0,
                         left == 0 || left + 4 >= args->input.size[0] || top == 0 || top == args->input.size[1] - 1,
                         block_index(block, tile->first[0] + x, tile->first[1] + y, tile->first[2] - LEAD),
                         variant.plain ? 1 : args->input.channels};
    return place;
}

/* A thread past the edge of the tile gets valid offsets too, so that reading needs no branch. Its values go unused. */
DEVICE InputOffsets input_offsets(const Volume *input, const ThreadCells *place)
{
    const int32_t width = input->size[0], x = min_i(place->cell[0], width - 1);
    InputOffsets offsets = {{0},
                            border_cell(BORDER_THIRD, width, x - 1) - x,
                            border_cell(BORDER_THIRD, width, x + 4) - x,
                            width % 4 == 0 && x == place->cell[0] && quad_is_aligned(input->data)};
    UNROLL
    for (int y = 0; y < 3; y++)
        offsets.rows[y] = (uint32_t)(max_i(volume_slot(input, 1, place->cell[1] + y - 1), 0) * width + x);
    return offsets;
}

DEVICE void rebase(double base, Column *column)
{
    UNROLL
    for (int i = 0; i < 4; i++) {
        column->before.cells[i].f += (float)(column->base - base);
        column->here.cells[i].f += (float)(column->base - base);
    }
    column->base = base;
}

DEVICE void read_any(const Volume *input, const ThreadCells *place, int32_t z, Column *column, float values[3][6])
{
    double wide[3][6], base = column->base;
    UNROLL
    for (int y = 0; y < 3; y++) {
        int64_t row = volume_index(input, 0, place->cell[1] + y - 1, z);
        UNROLL
        for (int x = 0; x < 6; x++) {
            int64_t cell = row + border_cell(BORDER_THIRD, input->size[0], place->cell[0] + x - 1);
            wide[y][x] = dtype_load(input->dtype, input->data, cell * input->channels);
            base = y == 1 && isfinite(wide[y][x]) ? wide[y][x] : base;
        }
    }
    rebase(base, column);
    UNROLL
    for (int y = 0; y < 3; y++) {
        UNROLL
        for (int x = 0; x < 6; x++)
            values[y][x] = (float)(wide[y][x] - base);
    }
}

DEVICE void read_plain(const Volume *input, const Column *column, int32_t z, float values[3][6])
{
    const InputOffsets *offsets = &column->offsets;
    const int32_t slot = volume_plane_slot(input, z);
    const float *plane = volume_plane(input, slot);
    OPAQUE(plane);
    if (slot + AHEAD < input->held.size[2])
        prefetch(volume_plane(input, slot + AHEAD) + offsets->rows[1]);
    UNROLL
    for (int y = 0; y < 3; y++) {
        values[y][0] = (plane + offsets->rows[y])[offsets->left];
        values[y][5] = (plane + offsets->rows[y])[offsets->right];
    }
    if (offsets->is_quad) {
        UNROLL
        for (int y = 0; y < 3; y++) {
            const Quad quad = *(const Quad *)(plane + offsets->rows[y]);
            UNROLL
            for (int x = 0; x < 4; x++)
                values[y][x + 1] = quad.at[x];
        }
        return;
    }
    UNROLL
    for (int i = 0; i < 12; i++)
        values[i / 4][i % 4 + 1] = (plane + offsets->rows[i / 4])[i % 4 < column->place.count ? i % 4 : offsets->right];
}

/* If `here` is on an edge, replaces the third cell, which the border has put beside it, by the extrapolated value. */
DEVICE void extrapolate(Variant variant, int32_t index, int32_t size, float *before, float here, float *after)
{
    const bool curved = variant.curved && size > 2;
    const float low = curved ? beyond_parabola(here, *after, *before) : here + (here - *after);
    const float high = curved ? beyond_parabola(here, *before, *after) : here + (here - *before);
    *before = index == 0 ? low : *before;
    *after = index == size - 1 ? high : *after;
}

DEVICE void extrapolate_sides(const Volume *input, Variant variant, const ThreadCells *place, float v[3][6])
{
    int32_t x = place->cell[0], y = place->cell[1];
    if (x == 0 || x + 4 >= input->size[0]) {
        UNROLL
        for (int i = 0; i < 4; i++) {
            if (x + i != 0 && x + i != input->size[0] - 1)
                continue;
            UNROLL
            for (int row = 0; row < 3; row++)
                extrapolate(variant, x + i, input->size[0], &v[row][i], v[row][i + 1], &v[row][i + 2]);
        }
    }
    if (y == 0 || y == input->size[1] - 1) {
        UNROLL
        for (int i = 0; i < 6; i++)
            extrapolate(variant, y, input->size[1], &v[0][i], v[1][i], &v[2][i]);
    }
}

DEVICE void extrapolate_layers(Variant variant, int32_t z, int32_t size, Column *column, Layer *after)
{
    UNROLL
    for (int i = 0; i < 4; i++) {
        PlaneDifferences *below = &column->before.cells[i], *here = &column->here.cells[i], *above = &after->cells[i];
        extrapolate(variant, z, size, &below->f, here->f, &above->f);
        extrapolate(variant, z, size, &below->x, here->x, &above->x);
        extrapolate(variant, z, size, &below->y, here->y, &above->y);
    }
}

DEVICE void write_output(const DerivativesArgs *args, int output, const ThreadCells *place, Quad values)
{
    if (args->outputs[output])
        quad_store(args->outputs[output] + place->index * place->stride, place->stride, values, place->count);
}

DEVICE void write_curvatures(const DerivativesArgs *args, bool only_mean, const Layer *after, const ThreadCells *place,
                             Column *column)
{
    Quad mean, gaussian, k1, k2;
    UNROLL
    for (int i = 0; i < 4; i++) {
        Jet jet = jet_of(args, !only_mean && args->skewed, &column->before.cells[i], &column->here.cells[i],
                         &after->cells[i]);
        const Curvatures all = curvatures_of(&jet, args->rank);
        mean.at[i] = all.mean;
        gaussian.at[i] = all.gaussian;
        k1.at[i] = all.k1;
        k2.at[i] = all.k2;
    }
    write_output(args, CURVATURE_MEAN, place, mean);
    quad_tally(&column->tally, mean, place->count);
    if (only_mean)
        return;
    write_output(args, CURVATURE_GAUSSIAN, place, gaussian);
    write_output(args, CURVATURE_K1, place, k1);
    write_output(args, CURVATURE_K2, place, k2);
}

DEVICE bool packs_gradients(const DerivativesArgs *args, Variant variant)
{
    return !variant.curved && variant.plain && args->rank == 3 && args->outputs[GRADIENT_VECTOR];
}

DEVICE void write_gradients(const DerivativesArgs *args, Variant variant, const Layer *after, const ThreadCells *place,
                            Column *column, Quad packed[3])
{
    Quad along[3], lengths;
    UNROLL
    for (int i = 0; i < 12; i++) {
        const PlaneDifferences *here = &column->here.cells[i / 3];
        float z = args->input.size[2] > 1 ? after->cells[i / 3].f - column->before.cells[i / 3].f : 0;
        along[i % 3].at[i / 3] = along_world(args, args->turned, i % 3, here->x, here->y, z);
    }
    if (args->outputs[GRADIENT_MAGNITUDE]) {
        UNROLL
        for (int i = 0; i < 4; i++)
            lengths.at[i] = vec3_length(vec3(along[0].at[i], along[1].at[i], along[2].at[i]));
        write_output(args, GRADIENT_MAGNITUDE, place, lengths);
        quad_tally(&column->tally, lengths, place->count);
    }
    if (packs_gradients(args, variant)) {
        UNROLL
        for (int i = 0; i < 12; i++)
            packed[i / 4].at[i % 4] = along[i % 3].at[i / 3];
    } else if (args->outputs[GRADIENT_VECTOR]) {
        int64_t stride = place->stride * args->rank;
        UNROLL
        for (int axis = 0; axis < 3; axis++)
            if (axis < args->rank)
                quad_store(args->outputs[GRADIENT_VECTOR] + place->index * stride + axis, stride, along[axis],
                           place->count);
    }
}

/* Writes a row's interleaved gradients from shared memory. `place` has already moved on to the next plane. */
DEVICE void unpack_gradients(const DerivativesArgs *args, const Block *tile, const ThreadCells *place,
                             const Quad *packed)
{
    if (place->y >= tile->size[1])
        return;
    const int lane = place->x / 4, count = 3 * tile->size[0];
    float *row = args->outputs[GRADIENT_VECTOR] + 3 * (place->index - block_index(&args->tiling.block, place->x, 0, 1));
    packed += 3 * ROW_THREADS * place->y;
    if (count == 3 * WIDTH && quad_is_aligned(row)) {
        UNROLL
        for (int i = 0; i < 3; i++)
            ((Quad *)row)[i * ROW_THREADS + lane] = packed[i * ROW_THREADS + lane];
        return;
    }
    UNROLL
    for (int i = 0; i < 12; i++)
        if (i * ROW_THREADS + lane < count)
            row[i * ROW_THREADS + lane] = ((const float *)packed)[i * ROW_THREADS + lane];
}

DEVICE void column_step(const DerivativesArgs *args, Variant variant, int plane, Column *column, Quad packed[3])
{
    const Volume *input = &args->input;
    const ThreadCells place = column->place;
    float values[3][6] = {{0}};
    if (variant.plain)
        read_plain(input, column, place.cell[2] + 1, values);
    if (!variant.plain && place.count > 0)
        read_any(input, &place, place.cell[2] + 1, column, values);
    if (place.on_side)
        extrapolate_sides(input, variant, &place, values);
    Layer after = layer_of(values);
    if ((uint32_t)(place.cell[2] - 1) >= (uint32_t)max_i(input->size[2] - 2, 0) && plane >= LEAD)
        extrapolate_layers(variant, place.cell[2], input->size[2], column, &after);
    if (plane >= LEAD && place.count > 0) {
        if (variant.curved)
            write_curvatures(args, variant.only_mean, &after, &place, column);
        else
            write_gradients(args, variant, &after, &place, column, packed);
    }
    column->before = column->here;
    column->here = after;
    column->place.cell[2]++;
    column->place.index += block_index(&args->tiling.block, 0, 0, 1);
}

DEVICE void derivatives_tile(const DerivativesArgs *args, Variant variant, int64_t group, DerivativesShared *shared)
{
    const int thread = threadIdx.x;
    const Block tile = tile_at(&args->tiling, group);
    if (variant.only_mean && tile_is_inner(args, &tile)) {
        const Tally tally = inner_mean_curvature(args, &tile, thread % ROW_THREADS * 4, thread / ROW_THREADS);
        merge_tallies(&args->tiling, group, tally, shared->tallies);
        return;
    }
    Column column = {};
    column.tally = tally_empty();
    column.place = first_cells(args, variant, &tile, thread);
    if (variant.plain)
        column.offsets = input_offsets(&args->input, &column.place);
    for (int plane = 0; plane < LEAD + tile.size[2]; plane++) {
        column_step(args, variant, plane, &column, &shared->gradients[3 * thread]);
        if (plane < LEAD || !packs_gradients(args, variant))
            continue;
        __syncwarp();
        unpack_gradients(args, &tile, &column.place, shared->gradients);
        __syncwarp();
    }
    merge_tallies(&args->tiling, group, column.tally, shared->tallies);
}

#define DEFINE_DERIVATIVES(name, at_once, ...)                                               \
    PACKED_GROUP_KERNEL(name, args, group, TILE_THREADS, at_once, DerivativesShared, shared) \
    {                                                                                        \
        const Variant variant = {__VA_ARGS__};                                               \
        derivatives_tile(args, variant, group, shared);                                      \
    }
DEFINE_DERIVATIVES(mean_curvature_of_floats, 2, true, true, true)
DEFINE_DERIVATIVES(curvature_of_floats, 2, true, false, true)
DEFINE_DERIVATIVES(gradient_of_floats, 2, false, false, true)
DEFINE_DERIVATIVES(curvature_of_any, 2, true, false, false)
DEFINE_DERIVATIVES(gradient_of_any, 2, false, false, false)
