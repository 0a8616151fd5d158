/* A tile's planes are read as doubles, with a rim that is already extrapolated, so that one loop serves every cell and
 * every type. */
#include "kernels/grid/derivatives.h"

enum {
    WIDTH = DERIVATIVES_CPU_WIDTH,
    HEIGHT = DERIVATIVES_CPU_HEIGHT,
    VECTOR = 8,
    PITCH = WIDTH + VECTOR,
    PLANE = PITCH * (HEIGHT + 2)
};

/* Replaces the third cells, which the border has put in `rim`, beside those on an edge along `axis`. */
static void extrapolate(const DerivativesArgs *args, int axis, double *rim, const double *edge, const double *next,
                        int count, ptrdiff_t apart)
{
    const bool curved = args->curved && args->input.size[axis] > 2;
    for (ptrdiff_t i = 0; i < count * apart; i += apart)
        rim[i] = curved ? fma(3, edge[i] - next[i], rim[i]) : edge[i] + (edge[i] - next[i]);
}

static void read_cells(const Volume *input, int64_t first, int count, double *to)
{
    const int64_t channels = input->channels;
    switch (input->dtype) {
#define READ_CASE(name, type)                                            \
    case name: {                                                         \
        const type *from = (const type *)input->data + first * channels; \
        VECTORIZE                                                        \
        for (int i = 0; i < (channels == 1 ? count : 0); i++)            \
            to[i] = (double)from[i];                                     \
        for (int i = 0; i < (channels == 1 ? 0 : count); i++)            \
            to[i] = (double)from[i * channels];                          \
        break;                                                           \
    }
        EACH_DTYPE(READ_CASE) /* NOLINT(bugprone-branch-clone): bool is stored as u8 */
#undef READ_CASE
    default:
        break;
    }
}

/* `cells` are the tile's, in the grid. */
static void read_plane(const DerivativesArgs *args, const Block *cells, int32_t z, double *plane)
{
    const Volume *input = &args->input;
    const int32_t *first = cells->first, *size = cells->size;
    const int32_t left = border_cell(BORDER_THIRD, input->size[0], first[0] - 1);
    const int32_t right = border_cell(BORDER_THIRD, input->size[0], first[0] + size[0]);
    for (int y = 0; y < size[1] + 2; y++) {
        const int64_t row = volume_index(input, 0, first[1] + y - 1, z);
        plane[y * PITCH] = dtype_load(input->dtype, input->data, (row + left) * input->channels);
        read_cells(input, row + first[0], size[0], &plane[y * PITCH + 1]);
        plane[y * PITCH + size[0] + 1] = dtype_load(input->dtype, input->data, (row + right) * input->channels);
    }
    for (int axis = 0; axis < 2; axis++) {
        const ptrdiff_t along = axis ? PITCH : 1, across = axis ? 1 : PITCH;
        double *last = plane + (size[axis] + 1) * along;
        if (first[axis] == 0)
            extrapolate(args, axis, plane, plane + along, plane + 2 * along, size[!axis] + 2, across);
        if (first[axis] + size[axis] == input->size[axis])
            extrapolate(args, axis, last, last - along, last - 2 * along, size[!axis] + 2, across);
    }
}

/* A row of cells in three planes, and where its results go. */
typedef struct {
    const double *before, *here, *after;
    int count, padded; /* its cells, and that rounded up to whole vectors */
    int64_t index;
} Row;

/* Each cell has `components` values side by side. */
static void write_row(const DerivativesArgs *args, int output, const Row *row, int components, const float *values)
{
    const int64_t stride = args->input.channels * components;
    if (!args->outputs[output])
        return;
    float *to = args->outputs[output] + row->index * stride;
    if (stride == components)
        memcpy(to, values, (size_t)(row->count * components) * sizeof *to);
    else
        for (int i = 0; i < row->count * components; i++)
            to[i / components * stride + i % components] = values[i];
}

typedef struct {
    float vectors[3 * WIDTH], lengths[WIDTH];
} RowGradients;

SPECIALIZED void cell_gradient(const DerivativesArgs *args, const Row *row, int i, int rank, bool turned,
                               RowGradients *found)
{
    const double *here = row->here + i;
    const float x = (float)(here[1] - here[-1]), y = (float)(here[PITCH] - here[-PITCH]);
    const float rise = (float)(row->after[i] - row->before[i]), z = args->input.size[2] > 1 ? rise : 0;
    const Vec3 slope = vec3(along_world(args, turned, 0, x, y, z), along_world(args, turned, 1, x, y, z),
                            along_world(args, turned, 2, x, y, z));
    found->vectors[rank * i] = slope.x;
    found->vectors[rank * i + 1] = slope.y;
    if (rank == 3)
        found->vectors[rank * i + 2] = slope.z;
    found->lengths[i] = vec3_length(slope);
}

SPECIALIZED void row_gradients(const DerivativesArgs *args, const Row *row, int rank, bool turned)
{
    const DerivativesArgs frame = *args; /* a copy, which the compiler may load outside the loop and its branches */
    RowGradients found;
    VECTORIZE
    for (int i = 0; i < row->padded; i++)
        cell_gradient(&frame, row, i, rank, turned, &found);
    write_row(args, GRADIENT_VECTOR, row, rank, found.vectors);
    write_row(args, GRADIENT_MAGNITUDE, row, 1, found.lengths);
}

/* The cell's value is taken relative to `base`, so that it keeps its digits as a float. */
SPECIALIZED PlaneDifferences differences_at(const double *f, double base)
{
    return (PlaneDifferences){(float)(f[0] - base),
                              (float)(f[1] - f[-1]),
                              (float)(f[PITCH] - f[-PITCH]),
                              (float)((f[1] - f[0]) - (f[0] - f[-1])),
                              (float)((f[PITCH] - f[0]) - (f[0] - f[-PITCH])),
                              (float)((f[PITCH + 1] - f[1 - PITCH]) - (f[PITCH - 1] - f[-1 - PITCH]))};
}

SPECIALIZED void cell_curvatures(const DerivativesArgs *args, const Row *row, int i, bool only_mean, bool skewed,
                                 float values[][WIDTH])
{
    const double base = row->here[i];
    const PlaneDifferences before = differences_at(row->before + i, base), here = differences_at(row->here + i, base),
                           after = differences_at(row->after + i, base);
    const Jet jet = jet_of(args, skewed, &before, &here, &after);
    const Curvatures all = curvatures_of(&jet, args->rank);
    values[CURVATURE_MEAN][i] = all.mean;
    if (only_mean)
        return;
    values[CURVATURE_GAUSSIAN][i] = all.gaussian;
    values[CURVATURE_K1][i] = all.k1;
    values[CURVATURE_K2][i] = all.k2;
}

SPECIALIZED void row_curvatures(const DerivativesArgs *args, const Row *row, bool only_mean, bool skewed)
{
    const DerivativesArgs frame = *args;
    float values[DERIVATIVES_MOST_OUTPUTS][WIDTH];
    VECTORIZE
    for (int i = 0; i < row->padded; i++)
        cell_curvatures(&frame, row, i, only_mean, skewed, values);
    for (int output = 0; output < (only_mean ? 1 : DERIVATIVES_MOST_OUTPUTS); output++)
        write_row(args, output, row, 1, values[output]);
}

static void derive_row(const DerivativesArgs *args, const Row *row)
{
    if (args->curved && args->skewed)
        row_curvatures(args, row, false, true);
    else if (args->curved && wants_only_mean(args))
        row_curvatures(args, row, true, false);
    else if (args->curved)
        row_curvatures(args, row, false, false);
    else if (args->rank == 3)
        args->turned ? row_gradients(args, row, 3, true) : row_gradients(args, row, 3, false);
    else
        args->turned ? row_gradients(args, row, 2, true) : row_gradients(args, row, 2, false);
}

static void derive_tile(const DerivativesArgs *args, Block tile, double planes[3][PLANE])
{
    const int32_t depth = args->input.size[2];
    Block cells = tile;
    for (int axis = 0; axis < 3; axis++)
        cells.first[axis] += args->tiling.block.first[axis];
    for (int plane = 0; plane < (depth > 1 ? 2 : 0); plane++)
        read_plane(args, &cells, cells.first[2] + plane - 1, planes[plane]);
    for (int32_t step = 0, z = cells.first[2]; step < tile.size[2]; step++, z++) {
        double *after = planes[(step + 2) % 3];
        double *before = depth > 1 ? planes[step % 3] : after, *here = depth > 1 ? planes[(step + 1) % 3] : after;
        read_plane(args, &cells, z + 1, after);
        if (depth > 1 && z == 0)
            extrapolate(args, 2, before, here, after, PITCH * (tile.size[1] + 2), 1);
        if (depth > 1 && z == depth - 1)
            extrapolate(args, 2, after, here, before, PITCH * (tile.size[1] + 2), 1);
        for (int y = 0, first = PITCH + 1; y < tile.size[1]; y++, first += PITCH)
            derive_row(
                args,
                &(Row){before + first, here + first, after + first, tile.size[0], (tile.size[0] + VECTOR - 1) & -VECTOR,
                       block_index(&args->tiling.block, tile.first[0], tile.first[1] + y, tile.first[2] + step)});
    }
}

CPU_KERNEL(derivatives_in_rows, args, begin, end, 1)
{
    double planes[3][PLANE] = {0};
    for (int64_t group = begin; group < end; group++)
        derive_tile(args, tile_at(&args->tiling, group), planes);
}
