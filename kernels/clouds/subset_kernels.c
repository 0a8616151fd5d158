#include "kernels/clouds/subset.h"
#include "kernels/query/winding/rings.h"

DEVICE DVec3 place_of(const TestPlacesArgs *args, int64_t i)
{
    if (args->points.data)
        return positions_get(args->points, i);
    int64_t cell = args->first + i, row = cell / args->size[0], slice = row / args->size[1];
    return affine_point(&args->cell_to_world,
                        dvec3((double)(cell % args->size[0]), (double)(row % args->size[1]), (double)slice));
}

DEVICE bool is_in_zones(const TestPlacesArgs *args, DVec3 place)
{
    return rings_winding(&args->zones, clamp_far_point(affine_point(&args->to_zones, dvec3(place.x, place.y, 0)))) != 0;
}

KERNEL(test_places, args, i)
{
    DVec3 place = place_of(args, i);
    if (!dvec3_is_finite(place))
        args->flags[i] = SITE_ABSENT;
    else
        args->flags[i] = dbox_holds(args->box, place) && (!args->zones.primitives || is_in_zones(args, place));
}

KERNEL(test_values, args, i)
{
    double value = dtype_load(args->dtype, args->values, i);
    bool is_listed = !args->list;
    for (int k = 0; k < args->list_count; k++)
        is_listed |= args->list[k] == value;
    bool passes = is_listed && value >= args->low && value <= args->high && !(args->not_zero && value == 0);
    if (!passes && args->flags[i] == SITE_PASSES)
        args->flags[i] = SITE_FAILS;
}

/* ---- Thinning ---- */

#define EMPTY_SLOT UINT32_MAX

/* The cell's number is a float, so that no point is too far to have one. */
typedef struct {
    DVec3 cell;
    double squared; /* the distance from its centre */
} Contender;

DEVICE Contender contender(const ThinArgs *args, uint32_t index)
{
    DVec3 point = affine_point(&args->to_lengths, positions_get(args->points, index));
    double spacing = args->spacing;
    DVec3 cell = dvec3(floor(point.x / spacing), floor(point.y / spacing), floor(point.z / spacing));
    DVec3 gap = dvec3_sub(point, dvec3_scale(dvec3_add(cell, dvec3(0.5, 0.5, 0.5)), spacing));
    Contender made = {cell, gap.x * gap.x + gap.y * gap.y + (args->points.columns > 2 ? gap.z * gap.z : 0)};
    return made;
}

DEVICE uint32_t slot_of_cell(DVec3 cell, uint32_t table_size)
{
    uint64_t hash = 0, bits;
    UNROLL
    for (int axis = 0; axis < 3; axis++) {
        double number = dvec3_at(cell, axis) + 0.0; /* the sum makes -0 into 0 */
        memcpy(&bits, &number, sizeof bits);
        hash ^= bits;
        hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
        hash = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9u;
    }
    return (uint32_t)((hash >> 32) * table_size >> 32);
}

/* A slot never changes its cell, and only gets a better point, so the order of the threads does not matter. The table
 * is larger than the count of points, so the probing ends. */
KERNEL(contend_for_cells, args, i)
{
    Contender mine = contender(args, (uint32_t)i);
    if (!dvec3_is_finite(mine.cell))
        return;
    uint32_t slot = slot_of_cell(mine.cell, args->table_size);
    for (;;) {
        uint32_t holder = *(volatile uint32_t *)&args->table[slot];
        if (holder != EMPTY_SLOT) {
            Contender theirs = contender(args, holder);
            if (!dvec3_equal(theirs.cell, mine.cell)) {
                slot = slot + 1 < args->table_size ? slot + 1 : 0;
                continue;
            }
            if (theirs.squared < mine.squared || (theirs.squared == mine.squared && holder < i))
                return;
        }
        if (atomic_swap_if_u32(&args->table[slot], holder, (uint32_t)i) == holder)
            return;
    }
}

KERNEL(flag_winners, args, slot)
{
    if (args->table[slot] != EMPTY_SLOT)
        args->flags[args->table[slot]] = SITE_PASSES;
}

/* ---- The rows that are left ---- */

KERNEL(count_rows, args, run)
{
    uint32_t count = 0;
    for (int64_t i = run * LISTED_RUN; i < min_i64((run + 1) * LISTED_RUN, args->count); i++)
        count += args->flags[i] == args->chosen;
    args->starts[run] = count;
}

KERNEL(list_rows, args, run)
{
    uint32_t *rows = args->rows + args->starts[run];
    for (int64_t i = run * LISTED_RUN; i < min_i64((run + 1) * LISTED_RUN, args->count); i++)
        if (args->flags[i] == args->chosen)
            *rows++ = (uint32_t)i;
}

KERNEL(gather_rows, args, row)
{
    const uint8_t *from = args->from + args->rows[row] * args->row_bytes;
    uint8_t *to = args->to + (size_t)row * args->row_bytes;
    if (args->row_bytes % sizeof(uint32_t) == 0)
        for (size_t word = 0; word < args->row_bytes / sizeof(uint32_t); word++)
            ((uint32_t *)to)[word] = ((const uint32_t *)from)[word];
    else
        for (size_t byte = 0; byte < args->row_bytes; byte++)
            to[byte] = from[byte];
}
