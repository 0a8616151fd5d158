/* Numbers the distinct positions of a triangle soup, in the order that they first appear. */
#pragma once

#include "protocol/writer.h"

typedef struct {
    size_t size; /* of a position */
    Writer *positions, *slots;
    int32_t count;
} Weld;

/* `size` is that of three floats or three doubles. */
Status weld_begin(Arena *arena, size_t size, Weld *weld);

/* Positions are the same if their bytes are. */
Status weld_add(Weld *weld, const void *position, int32_t *vertex);

/* SplitMix64's finaliser. */
static inline uint64_t mix_bits(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}
