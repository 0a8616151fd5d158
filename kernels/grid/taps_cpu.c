#include "kernels/grid/taps.h"

enum { LANES = 64, MOST_SPAN = 64, MOST_LINES = 12, MOST_TERMS = 256 };

/* Taps whose lines have been found, so that one loop adds them all while the sums stay in registers. */
typedef struct {
    const float *from[MOST_TERMS];
    float weights[MOST_TERMS];
    int count;
    float spares[MOST_LINES][TAPS_SEGMENT + MOST_SPAN];
    int spares_used;
} Terms;

/* `length` cells of a row from `x` on: in place if they lie inside it, else put together in `spare`. The last
 * `padding` of them only fill lanes, and may hold anything. */
static const float *read_line(const Volume *input, int32_t x, int32_t y, int32_t z, int length, int padding,
                              float *spare)
{
    int64_t start = volume_index(input, 0, y, z);
    const float *row = (const float *)input->data + max_i64(start, 0);
    int from = min_i(max_i(-x, 0), length), to = start < 0 ? from : max_i(min_i(input->size[0] - x, length), from);
    if (from == 0 && to == length)
        return row + x;
    if (to > from)
        memcpy(spare + from, row + (x + from), (size_t)(to - from) * sizeof *spare);
    for (int i = from ? 0 : to; i < length - padding; i = i + 1 == from ? to : i + 1) {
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

static void add_terms(Terms *terms, int length, float *restrict sums)
{
    for (int x = 0; x < length; x += LANES) {
        float lanes[LANES];
#pragma GCC unroll 64
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] = sums[x + lane];
        for (int term = 0; term < terms->count; term++) {
            const float *from = terms->from[term] + x, weight = terms->weights[term];
#pragma GCC unroll 64
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] = fmaf(weight, from[lane], lanes[lane]);
        }
#pragma GCC unroll 64
        for (int lane = 0; lane < LANES; lane++)
            sums[x + lane] = lanes[lane];
    }
    terms->count = terms->spares_used = 0;
}

static void sum_segment(const TapsArgs *args, const int32_t cell[3], int cells, Terms *terms, float *sums)
{
    const int length = (int)divide_up(cells, LANES) * LANES;
    memset(sums, 0, (size_t)length * sizeof *sums);
    for (const Tap *tap = args->taps, *last = tap + args->tap_count, *next; tap < last;) {
        for (next = tap + 1; next < last && share_a_line(tap, next);)
            next++;
        if (terms->spares_used == MOST_LINES || terms->count + (next - tap) > MOST_TERMS)
            add_terms(terms, length, sums);
        const int32_t *first = tap->offset;
        float *spare = terms->spares[terms->spares_used];
        const float *line = read_line(&args->input, cell[0] + first[0], cell[1] + first[1], cell[2] + first[2],
                                      length + next[-1].offset[0] - first[0], length - cells, spare);
        terms->spares_used += line == spare;
        for (; tap < next; tap++) {
            terms->from[terms->count] = line + (tap->offset[0] - first[0]);
            terms->weights[terms->count++] = tap->weight;
        }
    }
    add_terms(terms, length, sums);
}

CPU_KERNEL(apply_taps, args, begin, end, 64)
{
    Terms terms = {0};
    for (int64_t segment = begin; segment < end; segment++) {
        int32_t cell[3];
        int length;
        float *output = taps_segment(args, segment, cell, &length), sums[TAPS_SEGMENT];
        sum_segment(args, cell, length, &terms, sums);
        memcpy(output, sums, (size_t)length * sizeof *sums);
    }
}
