/* How work is cut for a kind of device. All host code that differs between a GPU and the CPU reads this table, and
 * device.c has its two rows. A launch should fill the device, and end within about 10 ms, so that a job can be stopped.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_REDUCTION_GROUPS = 1024 };

typedef struct {
    int processors;
    bool has_warps; /* threads run in lockstep and share fast memory; otherwise each takes whole rows, in vectors */

    /* The drivers. A plan's times are those of a large GPU. */
    double site_slowdown, cell_slowdown;
    int64_t filling_sites;    /* the fewest in a chunk that keep every processor busy */
    int64_t generated_points; /* the most in a launch, here and below */
    int64_t reduction_groups;

    /* The scheduler: the longest plans, in their milliseconds, that count as small and as short. */
    double small_plan_ms, short_plan_ms;

    /* Trees and clouds. */
    int64_t joined_spans, searched_sites, neighbor_entries;

    /* Solids. */
    int64_t surface_cells;
    double winding_ns;
    int32_t cells_signed_together; /* along a row of an open mesh's volume */

    /* The sky of a mesh, in fans of rays: the most in a launch, and the fewest that fill the device. */
    int64_t sky_fans, filling_sky_fans;

    /* Bundles. */
    int64_t camera_groups;          /* the thread groups that fill the device, in a pass over the cameras */
    int64_t cholesky_tile_products; /* the most between two checks for cancellation */
    double launch_cost;             /* of one PCG iteration's launches, counted as so many observations */
    int dissection_leaf;            /* the most cameras in a part that nested dissection leaves whole */
    int replayed_cg_rounds;         /* the most PCG iterations between two checks for convergence */

    /* Grids. */
    int64_t tap_products;
    int most_taps; /* beyond which an FFT is faster */
    size_t fft_batch_bytes;
} Tuning;
