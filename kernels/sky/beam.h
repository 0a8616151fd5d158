/* Exact horizons for sites on the scene's own cell centres.
 *
 * Along one azimuth, all such sites cross the same rows and columns with the same weights, only shifted by whole cells.
 * So a block of 8 x 4 cells walks in step, as a beam: a warp on a GPU, four vectors on the CPU. The steps are worked
 * out once for a tile of 64 beams. beam_walk.h has the walk itself.
 *
 *     tile   +------+------+-   -+------+
 *            | beam | beam | ... | beam |    8 beams across and 8 down
 *            +------+------+-   -+------+
 *            |  :   |  :   |     |  :   |
 *
 * Cells in degrees change their shape every four rows (metric_at_row), so there a tile is a single row of beams. */
#pragma once

#include "kernels/sky/horizon.h"

enum { BEAM_WIDTH = 8, BEAM_HEIGHT = 4, TILE_BEAM_BITS = 6, TILE_BEAMS = 1 << TILE_BEAM_BITS };

/* Launched over tile_count(). */
KERNEL_DECLARE(beam_horizons, Horizons);
KERNEL_DECLARE(beam_crowns, Horizons); /* after the tangents */

/* The scene's column (axis 0) or row (axis 1) where the chunk begins. */
PORTABLE int32_t chunk_corner(const SiteChunk *chunk, int axis)
{
    return chunk->start[axis] + (int32_t)rint(chunk->to_local.m[axis][3]);
}

/* How tiles cover a chunk. */
typedef struct {
    int across_bits;       /* a tile is 2 to this power beams wide */
    int32_t width, height; /* of a tile, in cells */
    int32_t first_row;     /* 0 or less, so that beams keep to the scene's groups of four rows */
    int32_t across, down;  /* how many tiles */
} Tiling;

PORTABLE Tiling tiling_of(const SkyChunk *sky)
{
    Tiling tiling;
    tiling.across_bits = sky->land.metric.latitude_per_row != 0 ? TILE_BEAM_BITS : TILE_BEAM_BITS / 2;
    tiling.width = BEAM_WIDTH << tiling.across_bits;
    tiling.height = BEAM_HEIGHT * TILE_BEAMS >> tiling.across_bits;
    tiling.first_row = -(chunk_corner(&sky->chunk, 1) & (BEAM_HEIGHT - 1));
    tiling.across = (sky->chunk.size[0] + tiling.width - 1) / tiling.width;
    tiling.down = (sky->chunk.size[1] - tiling.first_row + tiling.height - 1) / tiling.height;
    return tiling;
}

PORTABLE int64_t tile_count(const SkyChunk *sky)
{
    Tiling tiling = tiling_of(sky);
    return (int64_t)tiling.across * tiling.down;
}
