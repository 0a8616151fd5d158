#include "kernels/grid/spline.h"

DEVICE GapOffset nearest_along(const FillGapsArgs *args, const int32_t cell[3])
{
    GapOffset best = {{0, 0, 0}, false};
    int least = INT32_MAX;
    for (int tried = 0; tried <= 2 * args->reach; tried++) {
        int step = tried % 2 ? -(tried + 1) / 2 : tried / 2;
        if (step * step >= least)
            break;
        int x = args->axis == 0 ? step : 0, y = args->axis == 1 ? step : 0, z = args->axis == 2 ? step : 0;
        int64_t other = volume_index(&args->input, cell[0] + x, cell[1] + y, cell[2] + z);
        if (other < 0 ||
            !(args->so_far ? args->so_far[other].found : isfinite(((const float *)args->input.data)[other])))
            continue;
        x += args->so_far ? args->so_far[other].along[0] : 0;
        y += args->so_far ? args->so_far[other].along[1] : 0;
        if (x * x + y * y + z * z < least) {
            GapOffset offset = {{(int8_t)x, (int8_t)y, (int8_t)z}, true};
            best = offset;
            least = x * x + y * y + z * z;
        }
    }
    return best;
}

KERNEL(fill_gaps, args, index)
{
    int32_t cell[3];
    block_cell(&args->input.held, index, cell);
    GapOffset offset = nearest_along(args, cell);
    const int8_t *along = offset.along;
    if (args->axis < 2)
        args->offsets[index] = offset;
    else
        args->filled[index] =
            offset.found ? volume_float(&args->input, cell[0] + along[0], cell[1] + along[1], cell[2] + along[2]) : 0;
}

KERNEL(restore_gaps, args, index)
{
    int32_t cell[3];
    block_cell(&args->block, index, cell);
    if (!isfinite(volume_float(&args->input, cell[0], cell[1], cell[2])))
        args->output[index] = NAN;
}
