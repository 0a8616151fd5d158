/* A grid's value between its cells, as scipy.ndimage.map_coordinates gives it. A site's coordinates stay in float64
 * until each is split into a cell and a fraction; its taps are the 2 or 4 cells around it along each axis. Most sites
 * lie in the sampler's `inner` block, where the taps are at fixed offsets. The others apply the border to each tap. */
#pragma once

#include "kernels/grid/tiling.h"
#include "kernels/sites/site.h"

/* How many rows past those that it owns a window must hold. */
enum { SAMPLER_HALO = 2 };

/* `inner` ends here at the latest: see SPLITTER in sample.h. */
enum { SAMPLER_INNER_LIMIT = 1 << 19 };

/* A source that is too large for the device passes by in windows. Each writes the sites in the rows that it owns. */
typedef struct {
    Volume source; /* one channel; spline coefficients for order 3 */
    int rank, order;
    bool bounded;               /* there is no answer outside the cells' centres; the border only serves the taps */
    bool has_rim;               /* but there is one, through the border, for half a cell beyond them */
    double outside;             /* the value there */
    int32_t own_first, own_end; /* along the axis `rank - 1` */
    Block inner;                /* from these cells, no tap meets a border or leaves the window */
    int64_t output_stride;
} Sampler;

enum { RESAMPLE_TILE_WIDTH = 32, RESAMPLE_TILE_HEIGHT = 8, RESAMPLE_CPU_WIDTH = 32, RESAMPLE_CPU_SIDE = 16 };

/* At the cells of a grid. The output is float, or of the source's type for order 0, which gathers no moments. */
typedef struct {
    Tiling tiling;
    Sampler sampler;
    Affine to_source;
    void *output;
} ResampleGridArgs;
KERNEL_DECLARE(resample_nearest, ResampleGridArgs);
KERNEL_DECLARE(resample_linear, ResampleGridArgs);
KERNEL_DECLARE(resample_cubic, ResampleGridArgs);
KERNEL_DECLARE(resample_rows, ResampleGridArgs); /* the CPU's own, for any order. It gathers no moments */

typedef struct {
    SiteChunk chunk;
    Sampler sampler;
    void *output;
} ResampleSitesArgs;
KERNEL_DECLARE(resample_sites, ResampleSitesArgs);
