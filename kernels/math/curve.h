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

/* Of cells of `bits` bits an axis. Unlike Morton's, this curve never jumps. It passes a cube's octants in one of twelve
 * ways (Hamilton 2006), a row each. An entry's last digit is the octant's place, and the rest is its own way. */
PORTABLE uint64_t hilbert_key(uint32_t x, uint32_t y, uint32_t z, int bits)
{
    static const uint8_t ways[12 * 8] = {
        0010, 0027, 0031, 0046, 0053, 0054, 0032, 0045, //
        0030, 0063, 0077, 0064, 0001, 0002, 0106, 0105, //
        0114, 0047, 0113, 0120, 0005, 0006, 0102, 0101, //
        0000, 0011, 0123, 0012, 0137, 0116, 0124, 0115, //
        0026, 0007, 0025, 0074, 0061, 0130, 0062, 0073, //
        0072, 0125, 0003, 0004, 0071, 0126, 0110, 0067, //
        0132, 0131, 0055, 0056, 0013, 0040, 0014, 0127, //
        0044, 0015, 0107, 0016, 0043, 0112, 0050, 0111, //
        0076, 0121, 0017, 0020, 0075, 0122, 0134, 0133, //
        0136, 0135, 0051, 0052, 0037, 0024, 0070, 0023, //
        0022, 0033, 0021, 0100, 0065, 0034, 0066, 0057, //
        0104, 0103, 0035, 0042, 0117, 0060, 0036, 0041,
    };
    uint64_t key = 0;
    uint32_t entry = 0;
    UNROLL
    for (int level = bits - 1; level >= 0; level--) {
        entry = ways[(entry & ~7u) | (x >> level & 1) << 2 | (y >> level & 1) << 1 | (z >> level & 1)];
        key = key << 3 | (entry & 7);
    }
    return key;
}
