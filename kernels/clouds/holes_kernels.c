#include "kernels/clouds/holes.h"

#define ONE_END 1e-20 /* the weight of such a gap */

DEVICE double value_at(const HolesArgs *args, int64_t cell)
{
    return dtype_load(args->dtype, args->values, cell);
}

/* Marks the cells at which a run of empty ones ends. */
KERNEL(erode_rows, args, row)
{
    int64_t side = min_i64(args->side, args->columns), run = 0;
    for (int64_t cell = row * args->columns; cell < (row + 1) * args->columns; cell++) {
        run = isnan(value_at(args, cell)) ? run + 1 : 0;
        args->marks[cell] = run >= side;
    }
}

/* Clears the runs of marks that are too short. */
KERNEL(open_columns, args, column)
{
    uint8_t *marks = args->marks + column;
    for (int64_t row = 0, start = 0; row <= args->rows; row++) {
        if (row < args->rows && marks[row * args->columns])
            continue;
        if (row - start < min_i64(args->side, args->rows))
            for (; start < row; start++)
                marks[start * args->columns] = 0;
        start = row + 1;
    }
}

KERNEL(dilate_rows, args, row)
{
    int64_t left = 0;
    for (int64_t cell = (row + 1) * args->columns - 1; cell >= row * args->columns; cell--) {
        left = args->marks[cell] ? args->side : left - 1;
        args->marks[cell] = left > 0;
    }
}

typedef struct {
    int64_t first, stride, length;
} Line;

/* The diagonals start on the top row, and then down the side that they lead away from. */
DEVICE Line line_of(const HolesArgs *args, int64_t number)
{
    bool on_top = args->step_y && number < args->columns;
    int64_t x = on_top ? number : args->step_x < 0 ? args->columns - 1 : 0;
    int64_t y = on_top ? 0 : args->step_y ? number - args->columns + 1 : number;
    int64_t across = args->step_x > 0 ? args->columns - x : args->step_x < 0 ? x + 1 : args->rows;
    Line line = {y * args->columns + x, args->step_y * args->columns + args->step_x,
                 args->step_y ? min_i64(across, args->rows - y) : across};
    return line;
}

/* Between the places `start` and `end` on the line, either of which may lie beyond it. */
DEVICE void span_gap(const HolesArgs *args, const Line *line, int64_t start, int64_t end)
{
    bool has_start = start >= 0, has_end = end < line->length;
    if (!has_start && !has_end)
        return;
    double first = value_at(args, line->first + (has_start ? start : end) * line->stride);
    double last = value_at(args, line->first + (has_end ? end : start) * line->stride);
    double step_squared = args->step_x && args->step_y ? 2 : 1;
    for (int64_t at = start + 1; at < end; at++) {
        double behind = (double)(has_start ? at - start : end - at), ahead = (double)(has_end ? end - at : at - start);
        double weight = (has_start && has_end ? 1 : ONE_END) / (behind * ahead * step_squared);
        args->sums[line->first + at * line->stride] += weight * (first + (last - first) * behind / (behind + ahead));
        args->weights[line->first + at * line->stride] += weight;
    }
}

KERNEL(span_gaps, args, number)
{
    Line line = line_of(args, number);
    for (int64_t at = 0, start = -1; at <= line.length; at++) {
        if (at < line.length && isnan(value_at(args, line.first + at * line.stride)))
            continue;
        if (at > start + 1)
            span_gap(args, &line, start, at);
        start = at;
    }
}

KERNEL(settle_holes, args, cell)
{
    if (args->weights[cell] == 0 || args->marks[cell] == HOLE_WIDE)
        return;
    dtype_store(args->dtype, args->values, cell, args->sums[cell] / args->weights[cell]);
    args->marks[cell] = HOLE_FILLED;
}

/* Neighbours count only in opposite pairs, which keeps a plane as it is. */
KERNEL(smooth_holes, args, cell)
{
    if (args->marks[cell] != HOLE_FILLED)
        return;
    int64_t x = cell % args->columns, y = cell / args->columns;
    if ((x + y) % 2 != args->parity)
        return;
    double across = x > 0 && x + 1 < args->columns ? value_at(args, cell - 1) + value_at(args, cell + 1) : NAN;
    double down =
        y > 0 && y + 1 < args->rows ? value_at(args, cell - args->columns) + value_at(args, cell + args->columns) : NAN;
    double mean = isnan(across) ? down / 2 : isnan(down) ? across / 2 : (across + down) / 4;
    if (!isnan(mean))
        dtype_store(args->dtype, args->values, cell, mean);
}
