#include "kernels/clouds/surfel_grid.h"

#include "kernels/backend/compute.h"

enum { MOST_CELLS = 1 << 17, MARGIN_CELLS = 3 };

size_t surfel_grid_bytes(int count)
{
    return (size_t)count * sizeof(Surfel) + (size_t)MOST_CELLS * FACINGS * sizeof(uint32_t);
}

/* The cells are no finer than the sample. */
static int64_t lay_out(Vec3 low, Vec3 high, double spacing, SurfelGrid *grid)
{
    Vec3 extent = vec3_sub(high, low);
    double longest = max_f(extent.x, max_f(extent.y, extent.z));
    double cell = fmax(fmax(spacing, longest / (SURFEL_GRID_MOST_SIDE - 2 * MARGIN_CELLS - 2)), 1e-6);
    for (;; cell *= 1.03) {
        int64_t cells = 1;
        for (int axis = 0; axis < 3; axis++) {
            double length = vec3_at(extent, axis);
            cells *= grid->size[axis] = length > 0 ? (int)(length / cell) + 1 + 2 * MARGIN_CELLS : 1;
        }
        if (cells > MOST_CELLS)
            continue;
        Vec3 size = vec3((float)grid->size[0], (float)grid->size[1], (float)grid->size[2]);
        grid->cell = (float)cell;
        grid->corner = vec3_scale(vec3_add_scaled(vec3_add(low, high), size, -grid->cell), 0.5f);
        grid->width = (float)fmax(1.5 * spacing, 0.8 * cell);
        return cells;
    }
}

Status surfel_grid_build(Compute *compute, const Surfel *surfels, int count, double spacing, SurfelGrid *grid)
{
    Vec3 low = surfels[0].at, high = low;
    for (int i = 1; i < count; i++) {
        low = vec3_min(low, surfels[i].at);
        high = vec3_max(high, surfels[i].at);
    }
    int64_t entries = lay_out(low, high, spacing, grid) * FACINGS;
    TRY(compute_upload_new(compute, "target sample", surfels, (size_t)count * sizeof *surfels, &grid->surfels));
    TRY(DEVICE_NEW(compute, "nearest surfels", entries, &grid->entries));
    compute_fill(compute, grid->entries, 0xff, (size_t)entries * sizeof *grid->entries);
    LAUNCH(compute, enter_surfels, count, &(SurfelGridArgs){*grid});
    for (int axis = 0; axis < 3; axis++)
        LAUNCH(compute, sweep_surfels, entries / grid->size[axis], &(SurfelGridArgs){*grid, axis});
    return STATUS_OK;
}
