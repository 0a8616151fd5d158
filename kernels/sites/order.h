/* Puts a chunk's points in order along a Hilbert curve, so that neighbouring threads walk the same parts of a tree. */
#pragma once

#include "common/status.h"
#include "kernels/sites/site.h"

enum { ORDER_AXIS_BITS = 10 };

typedef struct {
    SiteChunk chunk;
    Box focus;        /* points beyond it are ordered as if they lay on it, so that an outlier costs no resolution */
    uint32_t *extent; /* the low corner and the negated high one, as ordered floats */
    uint32_t *keys, *order;
    int groups;
} OrderArgs;
KERNEL_DECLARE(measure_sites, OrderArgs);
KERNEL_DECLARE(key_sites, OrderArgs);

size_t site_order_bytes(int64_t count);

/* Sets chunk->order to a new allocation. */
Status site_order(Compute *compute, Box focus, SiteChunk *chunk);
