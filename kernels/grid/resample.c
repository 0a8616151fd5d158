/* Plans the bricks, and launches the resampling of a block with them or without. */
#include "kernels/grid/bricks.h"

#include "kernels/backend/compute.h"

enum { BRICKS_LEAST_CELLS = 1 << 15, BRICKS_FARTHEST_CELL = 1 << 29, BANKS = 32, WARP = 32, SAMPLED_WARPS = 8 };

GPU_ONLY_KERNEL(resample_nearest)
GPU_ONLY_KERNEL(resample_linear)
GPU_ONLY_KERNEL(resample_cubic)
GPU_ONLY_KERNEL(bricks_linear)
GPU_ONLY_KERNEL(bricks_cubic)

/* A bound, in cells, on how far rounding can move a site. */
static const double BRICK_SLACK = 1e-4;

DBox block_after(const Affine *to_source, Block block)
{
    DVec3 first = dvec3(block.first[0], block.first[1], block.first[2]);
    DVec3 last = dvec3_add(first, dvec3(block.size[0] - 1, block.size[1] - 1, block.size[2] - 1));
    return affine_box(to_source, (DBox){first, last});
}

/* The taps of sites within `offsets` of a point that may be anywhere in cell 0. */
static Block taps_under(DBox offsets, int order)
{
    Block taps;
    for (int axis = 0; axis < 3; axis++) {
        taps.first[axis] = (int32_t)floor(dvec3_at(dbox_corner(offsets, 0), axis) - BRICK_SLACK) - order / 2;
        int32_t last = (int32_t)floor(dvec3_at(dbox_corner(offsets, 7), axis) + BRICK_SLACK) + 2 + order / 2;
        taps.size[axis] = last - taps.first[axis] + 1;
    }
    return taps;
}

static Block brick_block(const Bricks *bricks)
{
    return (Block){.size = {1 << bricks->width_bits, 1 << bricks->height_bits, BRICK_DEPTH}};
}

static bool choose_shape(const Affine *steps, int order, int run, Bricks *bricks)
{
    static const int shapes[][2] = {{4, 4}, {4, 3}, {3, 3}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        *bricks = (Bricks){shapes[i][0], shapes[i][1], run};
        DBox offsets = block_after(steps, brick_block(bricks));
        if (!(dvec3_length(dbox_size(offsets)) < BRICK_LONGEST_SIDE - 12))
            continue;
        bricks->box = taps_under(offsets, order);
        bricks->box.size[0] = (int32_t)divide_up(bricks->box.size[0] + run - 1, run) * run;
        if (block_cells(bricks->box) <= BRICK_FLOATS)
            return true;
    }
    return false;
}

typedef struct {
    int32_t cells[WARP][3];
} WarpTaps;

static WarpTaps taps_of_warp(const Affine *steps, const Bricks *bricks, int warp)
{
    WarpTaps taps;
    for (int lane = 0; lane < WARP; lane++) {
        DVec3 site = dvec3(lane % (1 << bricks->width_bits) + 0.37 * warp, (lane >> bricks->width_bits) + 0.61 * warp,
                           0.83 * warp);
        for (int axis = 0; axis < 3; axis++)
            taps.cells[lane][axis] = (int32_t)floor(dvec3_at(affine_vector(steps, site), axis));
    }
    return taps;
}

/* How many reads of the busiest bank a warp's taps need. Lanes that read the same cell share one. */
static int bank_reads(const WarpTaps *taps, int pitch, int plane)
{
    int reads[BANKS] = {0}, latest[BANKS], most = 0;
    for (int lane = 0; lane < WARP; lane++) {
        int place = taps->cells[lane][0] + taps->cells[lane][1] * pitch + taps->cells[lane][2] * plane;
        int bank = place & (BANKS - 1);
        reads[bank] += !reads[bank] || latest[bank] != place;
        latest[bank] = place;
        most = max_i(most, reads[bank]);
    }
    return most;
}

/* Pads the box's rows and planes, as far as there is room, for the fewest bank conflicts. */
static void choose_pitches(const Affine *steps, Bricks *bricks)
{
    WarpTaps warps[SAMPLED_WARPS];
    for (int warp = 0; warp < SAMPLED_WARPS; warp++)
        warps[warp] = taps_of_warp(steps, bricks, warp);
    const int32_t *size = bricks->box.size;
    int fewest = INT32_MAX;
    for (int pitch = size[0]; pitch < size[0] + BANKS; pitch += bricks->run)
        for (int plane = pitch * size[1]; plane < pitch * size[1] + BANKS && plane * size[2] <= BRICK_FLOATS;
             plane += bricks->run) {
            int reads = 0;
            for (int warp = 0; warp < SAMPLED_WARPS && reads < fewest; warp++)
                reads += bank_reads(&warps[warp], pitch, plane);
            if (reads < fewest) {
                fewest = reads;
                bricks->pitch = pitch;
                bricks->plane = plane;
            }
        }
}

static void mark_taps(const Affine *steps, int order, const Bricks *bricks, bool *needed)
{
    const Block brick = brick_block(bricks), *box = &bricks->box;
    for (int i = 0; i < block_cells(brick); i++) {
        int32_t site[3];
        block_cell(&brick, i, site);
        DVec3 offset = affine_vector(steps, dvec3(site[0], site[1], site[2]));
        Block taps = taps_under((DBox){offset, offset}, order);
        bool *corner = needed + block_index(box, taps.first[0] - box->first[0], taps.first[1] - box->first[1],
                                            taps.first[2] - box->first[2]);
        for (int z = 0; z < taps.size[2]; z++)
            for (int y = 0; y < taps.size[1]; y++)
                memset(corner + block_index(box, 0, y, z), true, (size_t)(taps.size[0] + bricks->run - 1));
    }
}

static Status list_cells(Arena *arena, const Affine *steps, int order, const Volume *source, Bricks *bricks)
{
    const Block box = {.size = {bricks->box.size[0], bricks->box.size[1], bricks->box.size[2]}};
    const Block whole = volume_whole(source);
    bool *needed;
    BrickCell *cells;
    TRY(ARENA_ZEROED(arena, (size_t)block_cells(box), &needed));
    TRY(ARENA_NEW(arena, (size_t)block_cells(box), &cells));
    mark_taps(steps, order, bricks, needed);
    for (int i = 0; i < block_cells(box); i += bricks->run) {
        int32_t at[3];
        if (!needed[i] && !needed[i + bricks->run - 1])
            continue;
        block_cell(&box, i, at);
        uint32_t packed = (uint32_t)(at[0] + at[1] * bricks->pitch + at[2] * bricks->plane);
        for (int axis = 2; axis >= 0; axis--)
            packed = packed << BRICK_SIDE_BITS | (uint32_t)at[axis];
        cells[bricks->cell_count++] = (BrickCell){(uint32_t)block_index(&whole, at[0], at[1], at[2]), packed};
    }
    bricks->cells = cells;
    return STATUS_OK;
}

Status bricks_plan(const Tuning *tuning, Arena *arena, const Sampler *sampler, const Affine *to_source, Block whole,
                   Bricks *bricks)
{
    const Volume *source = &sampler->source;
    DBox reached = block_after(to_source, whole);
    Affine steps = *to_source;
    for (int axis = 0; axis < 3; axis++)
        steps.m[axis][3] = 0;
    *bricks = (Bricks){0};
    bool serves = tuning->has_warps && sampler->order > 0 && sampler->rank == 3 && volume_is_plain_float(source) &&
                  block_cells(volume_whole(source)) <= UINT32_MAX &&
                  dvec3_length(dbox_corner(reached, 0)) + dvec3_length(dbox_corner(reached, 7)) < BRICKS_FARTHEST_CELL;
    bool pays = whole.size[2] >= BRICK_DEPTH && block_cells(whole) >= BRICKS_LEAST_CELLS;
    if (!serves || !pays || !choose_shape(&steps, sampler->order, source->size[0] % 4 ? 1 : 4, bricks))
        return STATUS_OK;
    choose_pitches(&steps, bricks);
    return list_cells(arena, &steps, sampler->order, source, bricks);
}

static Status resample_in_bricks(Compute *compute, ResampleGridArgs grid, const Bricks *bricks, FloatOutput *target)
{
    BricksArgs args = {grid, *bricks};
    const Block brick = brick_block(bricks);
    const TileShape shape = {brick.size[0], brick.size[1], BRICK_DEPTH, TILE_GROUPS};
    TRY(compute_upload_new(compute, "brick cells", bricks->cells, (size_t)bricks->cell_count * sizeof(BrickCell),
                           &args.bricks.cells));
    Kernel *kernel = grid.sampler.order == 3 ? &kernel_bricks_cubic : &kernel_bricks_linear;
    TRY(launch_tiles(compute, kernel, &args, &args.grid.tiling, shape, target));
    compute_free(compute, args.bricks.cells);
    return STATUS_OK;
}

Status resample_block(Compute *compute, ResampleGridArgs args, const Bricks *bricks, FloatOutput *target)
{
    const Block block = args.tiling.block;
    if (bricks && bricks->cells)
        return resample_in_bricks(compute, args, bricks, target);
    if (!compute->tuning->has_warps) {
        args.tiling = tiling_of(block, RESAMPLE_CPU_WIDTH, RESAMPLE_CPU_SIDE, RESAMPLE_CPU_SIDE);
        LAUNCH(compute, resample_rows, tile_count(&args.tiling), &args);
        return STATUS_OK;
    }
    /* The tiles of a single slice are higher, so that a group has more to do than to merge its moments. */
    static Kernel *const by_order[] = {&kernel_resample_nearest, &kernel_resample_linear, NULL, &kernel_resample_cubic};
    const TileShape shape = {RESAMPLE_TILE_WIDTH, RESAMPLE_TILE_HEIGHT * (block.size[2] > 1 ? 1 : 8), 8, TILE_GROUPS};
    return launch_tiles(compute, by_order[args.sampler.order], &args, &args.tiling, shape, target);
}

size_t resample_block_bytes(const Bricks *bricks, Block block)
{
    /* The smallest brick is a quarter of the tile that tiling_bytes reckons with. */
    return bricks->cells ? 4 * tiling_bytes(block) + (size_t)bricks->cell_count * sizeof(BrickCell)
                         : tiling_bytes(block);
}
