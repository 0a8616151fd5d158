#include "kernels/grid/taps.h"

enum { LANES = 32, MOST_SPAN = 256 };

/* `length` cells of a row from `x` on: in place if they lie inside it, else put together in `spare`. */
static const float *read_line(const Volume *input, int32_t x, int32_t y, int32_t z, int length, float *spare)
{
    int64_t start = volume_index(input, 0, y, z);
    const float *row = (const float *)input->data + max_i64(start, 0);
    int from = min_i(max_i(-x, 0), length), to = start < 0 ? from : max_i(min_i(input->size[0] - x, length), from);
    if (from == 0 && to == length)
        return row + x;
    if (to > from)
        memcpy(spare + from, row + (x + from), (size_t)(to - from) * sizeof *spare);
    for (int i = from ? 0 : to; i < length; i = i + 1 == from ? to : i + 1) {
        int32_t cell = start < 0 ? -1 : border_cell(input->border, input->size[0], x + i);
        spare[i] = cell < 0 ? input->border_value : row[cell];
    }
    return spare;
}

static bool share_a_line(const Tap *first, const Tap *other)
{
    return other->offset[1] == first->offset[1] && other->offset[2] == first->offset[2] &&
           other->offset[0] - first->offset[0] <= MOST_SPAN;
}

static void add_taps(const Tap *taps, int count, const float *restrict line, int length, float *restrict sums)
{
    for (int x = 0; x < length; x += LANES) {
        float lanes[LANES];
        memcpy(lanes, sums + x, sizeof lanes);
        for (int tap = 0; tap < count; tap++) {
            const float *from = line + x + (taps[tap].offset[0] - taps[0].offset[0]), weight = taps[tap].weight;
#pragma GCC unroll 32
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = fmaf(weight, from[lane], lanes[lane]);
        }
        memcpy(sums + x, lanes, sizeof lanes);
    }
}

CPU_KERNEL(apply_taps, args, begin, end, 16)
{
    float sums[TAPS_SEGMENT], spare[TAPS_SEGMENT + MOST_SPAN] = {0};
    for (int64_t segment = begin; segment < end; segment++) {
        int32_t cell[3];
        int length;
        float *output = taps_segment(args, segment, cell, &length);
        int padded = (int)divide_up(length, LANES) * LANES;
        memset(sums, 0, (size_t)padded * sizeof *sums);
        for (const Tap *tap = args->taps, *last = tap + args->tap_count, *next; tap < last; tap = next) {
            for (next = tap + 1; next < last && share_a_line(tap, next);)
                next++;
            const float *line =
                read_line(&args->input, cell[0] + tap->offset[0], cell[1] + tap->offset[1], cell[2] + tap->offset[2],
                          padded + next[-1].offset[0] - tap->offset[0], spare);
            add_taps(tap, (int)(next - tap), line, padded, sums);
        }
        memcpy(output, sums, (size_t)length * sizeof *sums);
    }
}
