#include "daemon/engine/mask.h"

#include "daemon/engine/frame.h"
#include "daemon/engine/placement.h"

static bool mask_at(const Grid *grid, const uint8_t *cells, DVec3 cell)
{
    int64_t index = 0;
    for (int axis = grid->rank - 1; axis >= 0; axis--) {
        double nearest = floor(dvec3_at(cell, axis) + 0.5);
        if (!(nearest >= 0 && nearest < (double)grid->size[axis]))
            return false;
        index = index * grid->size[axis] + (int64_t)nearest;
    }
    return cells[index];
}

Status mask_at_sites(Arena *arena, const Object *grid, const Object *at, Array *mask)
{
    if (!grid_is_placed(grid) || (at->kind == KIND_GRID && !grid_is_placed(at)))
        return STATUS_OK;
    if (array_count(mask) != object_site_count(grid))
        return INVALID("must have one value for each of its cells; take one band");
    const Array *positions = object_positions(at);
    if (positions)
        TRY(buffer_fetch(positions->buffer));
    Array found = object_field_layout(at, DTYPE_BOOL, 0);
    TRY(array_allocate(&found));
    TRY(buffer_defer(arena, found.buffer));

    Affine to_world = grid_affine(&grid->grid), to_cells = affine_inverse(&to_world);
    Affine own = grid_affine(&at->grid), between_cells = affine_compose(&to_cells, &own);
    const int64_t *size = at->grid.size, count = array_count(&found);
    uint8_t *entries = array_data(&found);
#pragma omp parallel for if (count > 65536)
    for (int64_t i = 0; i < count; i++) {
        int64_t row = i / size[0], slice = row / size[1];
        DVec3 cell =
            positions
                ? affine_point(&to_cells, positions_get(positions_of(positions, array_data(positions)), i))
                : affine_point(&between_cells, dvec3((double)(i % size[0]), (double)(row % size[1]), (double)slice));
        entries[i] = mask_at(&grid->grid, array_data(mask), cell);
    }
    *mask = found;
    return STATUS_OK;
}
