#include "daemon/methods/picture/spread.h"

#include "common/numbers.h"
#include "kernels/math/scalar.h"

#include <stdlib.h>

enum { MOST_SAMPLES = 1 << 15 };

Status spread_of(Arena *arena, NumberAt *number_at, const void *context, int64_t count, double tail, Spread *spread)
{
    double *samples;
    TRY(ARENA_NEW(arena, MOST_SAMPLES + 1, &samples));
    *spread = (Spread){.least = INFINITY, .most = -INFINITY};
    int64_t kept = 0, stride = divide_up(count, MOST_SAMPLES) | 1, until_next = 1;
    for (int64_t i = 0; i < count; i++) {
        double number = number_at(context, i);
        spread->any_missing |= isnan(number);
        if (!isfinite(number))
            continue;
        spread->least = number < spread->least ? number : spread->least;
        spread->most = number > spread->most ? number : spread->most;
        if (--until_next == 0) {
            samples[kept++] = number;
            until_next = stride;
        }
    }
    spread->low = spread->least;
    spread->high = spread->most;
    if (kept == 0)
        return STATUS_OK;

    qsort(samples, (size_t)kept, sizeof *samples, compare_doubles);
    int64_t strays = (int64_t)(tail * (double)kept);
    double low = samples[strays], high = samples[kept - 1 - strays], bulk = high - low;
    if (bulk > 0 && low - spread->least > bulk)
        spread->low = low;
    if (bulk > 0 && spread->most - high > bulk)
        spread->high = high;
    return STATUS_OK;
}
