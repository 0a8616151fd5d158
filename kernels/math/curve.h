/* Keys along space-filling curves: sorting by them puts neighbours in space next to each other. */
#pragma once

#include "kernels/math/scalar.h"

/* Puts two zeros after each of the low 21 bits. */
PORTABLE uint64_t spread_bits_21(uint64_t bits)
{
    bits = (bits | bits << 32) & 0x001f00000000ffffu;
    bits = (bits | bits << 16) & 0x001f0000ff0000ffu;
    bits = (bits | bits << 8) & 0x100f00f00f00f00fu;
    bits = (bits | bits << 4) & 0x10c30c30c30c30c3u;
    return (bits | bits << 2) & 0x1249249249249249u;
}

/* Of cells of up to 21 bits an axis. */
PORTABLE uint64_t morton_key(uint32_t x, uint32_t y, uint32_t z)
{
    return spread_bits_21(x) << 2 | spread_bits_21(y) << 1 | spread_bits_21(z);
}

/* Of cells of `bits` bits an axis. Unlike Morton's, this curve never jumps (Skilling 2004). */
PORTABLE uint64_t hilbert_key(uint32_t x, uint32_t y, uint32_t z, int bits)
{
    uint32_t cell[3] = {x, y, z};
    for (int level = bits - 1; level > 0; level--) {
        uint32_t below = (1u << level) - 1;
        for (int axis = 0; axis < 3; axis++) {
            uint32_t set = 0u - (cell[axis] >> level & 1);
            uint32_t exchanged = (cell[0] ^ cell[axis]) & below & ~set;
            cell[0] ^= exchanged | (below & set);
            cell[axis] ^= exchanged;
        }
    }
    uint64_t key = morton_key(cell[0], cell[1], cell[2]);
    for (int shift = 1; shift < 3 * bits; shift *= 2) /* from Gray code */
        key ^= key >> shift;
    return key;
}
