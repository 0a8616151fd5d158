#include "kernels/sky/terrain_build.h"

enum { STAGING_PIECES = 16, LEAST_STAGING_BYTES = 1 << 17, ALLOCATION_SLACK = 2048 };

static int64_t padded_cells(int32_t columns, int32_t rows)
{
    return (int64_t)padded_pitch(columns) * (rows + 2 * TERRAIN_PAD);
}

/* Sets everything but the arrays, and returns how many ceilings there are. */
static int64_t lay_out(Terrain *terrain, int32_t columns, int32_t rows)
{
    terrain->columns = columns;
    terrain->rows = rows;
    terrain->pitch = padded_pitch(columns);
    CeilingLevel level = {0, terrain->pitch, rows + 2 * TERRAIN_PAD - CEILING_SPAN - 1};
    int64_t count = 0;
    for (terrain->level_count = 0;;) {
        level.start = (int32_t)count;
        terrain->levels[terrain->level_count++] = level;
        count += (int64_t)level.pitch * level.rows;
        if (max_i(level.pitch, level.rows) <= CEILING_SPAN)
            return count;
        level.pitch = (level.pitch + 1) / 2;
        level.rows = (level.rows + 1) / 2;
    }
}

/* How many of the given rows are uploaded at a time. */
static int32_t staging_rows(const TerrainSource *source, int32_t rows)
{
    int64_t least = LEAST_STAGING_BYTES / ((int64_t)source->columns * (int64_t)sizeof(double));
    return (int32_t)min_i64(rows, max_i64(divide_up(rows, STAGING_PIECES), least));
}

static size_t staging_bytes(const TerrainSource *source, int32_t rows)
{
    int widest = max_i(dtype_size(source->height_dtype),
                       source->trees ? max_i(dtype_size(source->tree_dtype), sizeof(float)) : 0);
    return (size_t)staging_rows(source, rows) * (size_t)source->columns * (size_t)widest;
}

size_t terrain_bytes(const TerrainSource *source, int32_t rows)
{
    Terrain terrain;
    size_t cells = (size_t)padded_cells(source->columns, rows),
           ceilings = (size_t)lay_out(&terrain, source->columns, rows);
    size_t canopy = source->trees ? cells * sizeof(Tree) + ceilings * sizeof(float) : 0;
    return (cells + ceilings) * sizeof(float) + canopy + staging_bytes(source, rows) + ALLOCATION_SLACK;
}

int32_t terrain_rows_within(const TerrainSource *source, size_t bytes)
{
    int32_t fitting = 0, too_many = source->rows + 1;
    while (too_many - fitting > 1) {
        int32_t rows = (fitting + too_many) / 2;
        if (padded_cells(source->columns, rows) <= TERRAIN_MOST_CELLS && terrain_bytes(source, rows) <= bytes)
            fitting = rows;
        else
            too_many = rows;
    }
    return fitting;
}

Status terrain_allocate(Compute *compute, const TerrainSource *source, int32_t rows, Terrain *terrain)
{
    *terrain = (Terrain){0};
    int64_t cells = padded_cells(source->columns, rows), ceilings = lay_out(terrain, source->columns, rows);
    TRY(DEVICE_NEW(compute, "heights", cells, &terrain->heights));
    TRY(DEVICE_NEW(compute, "ceilings", ceilings, &terrain->ceilings));
    if (source->trees) {
        TRY(DEVICE_NEW(compute, "trees", cells, &terrain->trees));
        TRY(DEVICE_NEW(compute, "crown ceilings", ceilings, &terrain->crown_ceilings));
    }
    return STATUS_OK;
}

/* `args` describes the whole of `padded`, and the whole raster on the host. */
static Status load_layer(Compute *compute, const TerrainSource *source, const Terrain *terrain, PadRowsArgs args)
{
    size_t row_bytes = (size_t)source->columns * (size_t)dtype_size(args.dtype);
    const uint8_t *host = (const uint8_t *)args.given + (size_t)terrain->first_row * row_bytes;
    int32_t piece = staging_rows(source, terrain->rows);
    void *staging;
    TRY(compute_alloc(compute, "raster rows", (size_t)piece * row_bytes, &staging));

    args.columns = terrain->columns;
    args.pitch = terrain->pitch;
    args.given = NULL;
    LAUNCH(compute, pad_rows, TERRAIN_PAD * args.pitch / TERRAIN_RUN, &args);
    args.padded += TERRAIN_PAD * args.pitch * args.stride;
    args.given = staging;
    for (int32_t row = 0; row < terrain->rows; row += piece) {
        int64_t rows = min_i(piece, terrain->rows - row);
        TRY(compute_upload(compute, staging, host + (size_t)row * row_bytes, (size_t)rows * row_bytes));
        LAUNCH(compute, pad_rows, rows * args.pitch / TERRAIN_RUN, &args);
        args.padded += rows * args.pitch * args.stride;
    }
    args.given = NULL;
    LAUNCH(compute, pad_rows, TERRAIN_PAD * args.pitch / TERRAIN_RUN, &args);
    compute_free(compute, staging);
    return STATUS_OK;
}

static void build_ceilings(Compute *compute, const Terrain *terrain, bool of_crowns)
{
    CeilingArgs args = {*terrain, of_crowns};
    LAUNCH(compute, lowest_ceilings, terrain->pitch / TERRAIN_RUN * terrain->levels[0].rows, &args);
    for (args.level = 1; args.level < terrain->level_count; args.level++)
        LAUNCH(compute, raise_ceilings, terrain->levels[args.level].pitch * terrain->levels[args.level].rows, &args);
}

/* A difference of two surface models leaves rounding errors, under which every site would stand in a crown. */
#define LEAST_TREE_HEIGHT 1e-3f

Status terrain_load(Compute *compute, const TerrainSource *source, int32_t first_row, int32_t rows, Terrain *terrain)
{
    terrain->first_row = first_row;
    lay_out(terrain, source->columns, rows);
    PadRowsArgs ground = {source->heights,
                          source->height_dtype,
                          .datum = source->datum,
                          .scale = source->z_scale,
                          .least = TERRAIN_VOID,
                          .padded = terrain->heights,
                          .stride = 1};
    TRY(load_layer(compute, source, terrain, ground));
    build_ceilings(compute, terrain, false);
    if (source->trees) {
        PadRowsArgs trees = {source->trees,
                             source->tree_dtype,
                             .scale = source->tree_scale,
                             .padded = &terrain->trees->height,
                             .stride = 2,
                             .negligible = LEAST_TREE_HEIGHT};
        PadRowsArgs bases = {
            source->bases, DTYPE_F32, .scale = 1, .least = TERRAIN_VOID, .padded = &terrain->trees->base, .stride = 2};
        TRY(load_layer(compute, source, terrain, bases));
        TRY(load_layer(compute, source, terrain, trees));
        build_ceilings(compute, terrain, true);
    }
    return STATUS_OK;
}
