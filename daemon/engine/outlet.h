/* Memory that the client has shared for the arrays of its answer. It is given out from the front. The client can change
 * it at any time, so an array may lie there only if the daemon will do nothing with it but send it. */
#pragma once

#include "common/buffer.h"

/* A smaller array goes over the socket. */
enum { OUTLET_ALIGNMENT = 256, OUTLET_LEAST_BYTES = 128 << 10 };

typedef struct Outlet {
    Buffer *memory;      /* NULL if there is none */
    size_t first, used;  /* what lies before `first` is the call's input */
    struct Cache *cache; /* if the memory is on the GPU, where only kernels and cache_export write */
    size_t pinned;       /* so many bytes at the front */
} Outlet;

static inline size_t outlet_aligned(size_t size)
{
    return (size + OUTLET_ALIGNMENT - 1) / OUTLET_ALIGNMENT * OUTLET_ALIGNMENT;
}

/* False if so much is not left. */
static inline bool outlet_claim(Outlet *outlet, size_t size, size_t *offset)
{
    if (!outlet->memory || outlet->used > outlet->memory->size || size > outlet->memory->size - outlet->used)
        return false;
    *offset = outlet->used;
    outlet->used += outlet_aligned(size);
    return true;
}

/* Where the buffer's bytes lie in the outlet, or NULL. On the GPU, such a buffer is a borrowed one (cache.h). */
static inline const uint8_t *outlet_find(const Outlet *outlet, const Buffer *buffer)
{
    const Buffer *slice = buffer_is_on_host(buffer) ? buffer : buffer->lender;
    bool is_there = slice && outlet->memory && slice->parent == outlet->memory;
    return is_there && (size_t)(slice->data - outlet->memory->data) >= outlet->first ? slice->data : NULL;
}

static inline bool outlet_has_pinned(const Outlet *outlet, const Buffer *buffer)
{
    const uint8_t *place = outlet ? outlet_find(outlet, buffer) : NULL;
    return place && (size_t)(place - outlet->memory->data) + buffer->size <= outlet->pinned;
}
