#include "kernels/clouds/surfel_grid.h"

/* A unit normal has at least 0.58 along its main axis. This leaves 15° for a normal that is a little off. */
#define LEAST_FACING 0.33f

/* A surfel without a normal has every facing. */
KERNEL(enter_surfels, args, i)
{
    Surfel surfel = args->grid.surfels[i];
    SurfelCell cell = surfel_cell_at(&args->grid, surfel.at);
    uint32_t entry = (float_bits(vec3_dot(cell.to_centre, cell.to_centre)) & ~SURFEL_MASK) | (uint32_t)i;
    UNROLL
    for (int facing = 0; facing < FACINGS; facing++)
        if (vec3_at(surfel.normal, facing / 2) * (facing % 2 ? -1 : 1) > LEAST_FACING ||
            vec3_dot(surfel.normal, surfel.normal) == 0)
            atomic_min_u32((uint32_t *)cell.entries + facing, entry);
}

/* A surfel's squared distance from place t of a line is t² - 2 t `along` + `squared`, in cells. */
typedef struct {
    uint32_t surfel;
    float along, squared;
    float from; /* the place from which on it is the nearest */
} Parabola;

/* Keeps the lower envelope of the line's parabolas on a stack, and then reads it off. */
KERNEL(sweep_surfels, args, item)
{
    const SurfelGrid *grid = &args->grid;
    int length = grid->size[args->axis], stride = FACINGS;
    for (int axis = 0; axis < args->axis; axis++)
        stride *= grid->size[axis];
    int first = (int)item / stride * stride * length + (int)item % stride, cell = first / FACINGS;
    Vec3 start = vec3((float)(cell % grid->size[0]) + 0.5f, (float)(cell / grid->size[0] % grid->size[1]) + 0.5f,
                      (float)(int)(cell / grid->size[0] / grid->size[1]) + 0.5f);
    start = vec3_add_scaled(grid->corner, start, grid->cell);

    Parabola stack[SURFEL_GRID_MOST_SIDE];
    int count = 0;
    for (int i = 0; i < length; i++) {
        uint32_t surfel = grid->entries[first + i * stride] & SURFEL_MASK;
        if (surfel == SURFEL_MASK)
            continue;
        Vec3 offset = vec3_scale(vec3_sub(grid->surfels[surfel].at, start), 1 / grid->cell);
        Parabola next = {surfel, vec3_at(offset, args->axis), vec3_dot(offset, offset), 0};
        for (; count > 0; count--) {
            const Parabola *last = &stack[count - 1];
            next.from = (next.squared - last->squared) / max_f(2 * (next.along - last->along), 1e-6f);
            if (next.from > last->from)
                break;
        }
        next.from = count > 0 ? next.from : -INFINITY;
        stack[count++] = next;
    }
    for (int i = length - 1; i >= 0 && count > 0; i--) {
        while (stack[count - 1].from > (float)i)
            count--;
        grid->entries[first + i * stride] = stack[count - 1].surfel;
    }
}
