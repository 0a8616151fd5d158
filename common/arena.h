/* Owns whatever a piece of work allocates and releases it all at once, so that the work can return at any TRY. */
#pragma once

#include "common/host_memory.h"

typedef struct {
    struct ArenaEntry *newest;
} Arena; /* starts as {0} */

/* Points `*pointer` at `count` elements that are not cleared, or with ARENA_ZEROED are. */
#define ARENA_NEW(arena, count, pointer) arena_alloc(arena, size_product(count, sizeof **(pointer)), pointer)
#define ARENA_ZEROED(arena, count, pointer) arena_alloc_zeroed(arena, size_product(count, sizeof **(pointer)), pointer)

Status arena_alloc(Arena *arena, size_t bytes, void *pointer);
Status arena_alloc_zeroed(Arena *arena, size_t bytes, void *pointer);

/* Calls `release(resource)` with the arena, or at once if this fails. */
Status arena_defer(Arena *arena, void (*release)(void *resource), void *resource);

/* Newest first. The arena is empty and usable afterwards. */
void arena_release(Arena *arena);
