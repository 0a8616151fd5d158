/* Memory that the client has shared for the arrays of its answer. It is given out from the front. The client can change
 * it at any time, so an array may lie there only if the daemon will do nothing with it but send it. */
#pragma once

#include "common/buffer.h"

/* A smaller array goes over the socket. */
enum { OUTLET_ALIGNMENT = 256, OUTLET_LEAST_BYTES = 128 << 10 };

typedef struct Outlet {
    Buffer *memory; /* NULL if there is none */
    size_t used;
    struct Cache *cache; /* if the memory is on the GPU, which only cache_export can write to */
    size_t pinned;       /* so many bytes at the front */
} Outlet;

/* False if so much is not left. */
static inline bool outlet_claim(Outlet *outlet, size_t size, size_t *offset)
{
    if (!outlet->memory || outlet->used > outlet->memory->size || size > outlet->memory->size - outlet->used)
        return false;
    *offset = outlet->used;
    outlet->used += (size + OUTLET_ALIGNMENT - 1) / OUTLET_ALIGNMENT * OUTLET_ALIGNMENT;
    return true;
}

static inline bool outlet_holds(const Outlet *outlet, const Buffer *buffer)
{
    return buffer_is_on_host(buffer) && outlet->memory && buffer->parent == outlet->memory;
}

static inline bool outlet_has_pinned(const Outlet *outlet, const Buffer *buffer)
{
    return outlet && outlet_holds(outlet, buffer) &&
           (size_t)(buffer->data - outlet->memory->data) + buffer->size <= outlet->pinned;
}
