#include "kernels/clouds/holes.h"

#include "kernels/backend/compute.h"

enum { SMOOTHING_ROUNDS = 6 };

static const int steps[4][2] = {{1, 0}, {0, 1}, {1, 1}, {-1, 1}};

Status fill_holes(Compute *compute, HolesArgs args)
{
    int64_t cells = args.columns * args.rows, mark = compute_mark(compute);
    compute_stage(compute, "fill");
    TRY(DEVICE_NEW(compute, "marks of holes", cells, &args.marks));
    TRY(DEVICE_NEW(compute, "sums of gaps", cells, &args.sums));
    TRY(DEVICE_NEW(compute, "weights of gaps", cells, &args.weights));
    compute_fill(compute, args.marks, 0, (size_t)cells);
    if (args.side > 0) {
        LAUNCH(compute, erode_rows, args.rows, &args);
        LAUNCH(compute, open_columns, args.columns, &args);
        LAUNCH(compute, dilate_rows, args.rows, &args);
    }
    /* The second round reaches the cells none of whose lines had a value. */
    for (int round = 0; round < 2; round++) {
        compute_fill(compute, args.sums, 0, (size_t)cells * sizeof(double));
        compute_fill(compute, args.weights, 0, (size_t)cells * sizeof(double));
        for (int i = 0; i < (round == 0 ? 4 : 2); i++) {
            args.step_x = steps[i][0];
            args.step_y = steps[i][1];
            int64_t lines = !args.step_y ? args.rows : args.columns + (args.step_x ? args.rows - 1 : 0);
            LAUNCH(compute, span_gaps, lines, &args);
            TRY(compute_progress(compute, 0));
        }
        LAUNCH(compute, settle_holes, cells, &args);
    }
    for (int half = 0; half < 2 * SMOOTHING_ROUNDS; half++) {
        args.parity = half % 2;
        LAUNCH(compute, smooth_holes, cells, &args);
        TRY(compute_progress(compute, 0));
    }
    compute_free_since(compute, mark);
    return STATUS_OK;
}
