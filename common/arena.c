#include "common/arena.h"

#include <string.h>

struct ArenaEntry {
    struct ArenaEntry *older;
    void (*release)(void *resource);
    void *resource;
};

Status arena_defer(Arena *arena, void (*release)(void *resource), void *resource)
{
    struct ArenaEntry *entry;
    Status status = host_alloc(sizeof *entry, &entry);
    if (status != STATUS_OK) {
        release(resource);
        return status;
    }
    *entry = (struct ArenaEntry){arena->newest, release, resource};
    arena->newest = entry;
    return STATUS_OK;
}

Status arena_alloc(Arena *arena, size_t bytes, void *pointer)
{
    void *memory;
    TRY(host_alloc(bytes, &memory));
    TRY(arena_defer(arena, host_free, memory));
    memcpy(pointer, &memory, sizeof memory);
    return STATUS_OK;
}

Status arena_alloc_zeroed(Arena *arena, size_t bytes, void *pointer)
{
    void *memory;
    TRY(arena_alloc(arena, bytes, &memory));
    memset(memory, 0, bytes);
    memcpy(pointer, &memory, sizeof memory);
    return STATUS_OK;
}

void arena_release(Arena *arena)
{
    while (arena->newest) {
        struct ArenaEntry *entry = arena->newest;
        arena->newest = entry->older;
        entry->release(entry->resource);
        host_free(entry);
    }
}
