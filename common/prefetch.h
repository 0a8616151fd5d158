/* For one pass over something far larger than the caches. */
#pragma once

#include <stddef.h>

enum { PREFETCH_DISTANCE = 4096, PREFETCH_STEP = 64 };

/* Call it for each piece in turn. The processor's own prefetcher stops at the end of a page. */
static inline __attribute__((always_inline)) void prefetch_ahead(const void *piece, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += PREFETCH_STEP)
        __builtin_prefetch((const char *)piece + PREFETCH_DISTANCE + at);
}
