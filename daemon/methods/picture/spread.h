/* Where most of some numbers lie, so that a few strays do not set a picture's scale. */
#pragma once

#include "common/arena.h"

#include <stdint.h>

typedef struct {
    double least, most; /* of the finite numbers; least > most if there are none */
    double low, high;   /* the same, but for a tail that is longer than the bulk */
    bool any_missing;
} Spread;

typedef double NumberAt(const void *context, int64_t index);

/* `tail` is the share of the numbers, at either end, that may be strays. */
Status spread_of(Arena *arena, NumberAt *number_at, const void *context, int64_t count, double tail, Spread *spread);
