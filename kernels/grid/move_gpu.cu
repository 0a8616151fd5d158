/* Each plane of a tile is read along the source's rows into registers, passes through shared memory, and is written
 * along the output's rows. A row there has one word of padding, so that reading a column meets no bank conflict. */
#include "kernels/grid/move.h"
#include "kernels/grid/tiling_gpu.h"

enum { ROWS_AT_ONCE = (int)TILE_THREADS / MOVE_TILE, THREAD_WORDS = (int)MOVE_TILE / ROWS_AT_ONCE };
enum { TILE_PITCH = MOVE_TILE + 1 };

typedef struct {
    uint64_t words[THREAD_WORDS];
} ReadWords;

/* Neighbouring threads read neighbouring cells, whichever way those lie in the output. */
DEVICE void read_tile(const MoveArgs *args, const Block *tile, int32_t z, int bytes, int thread, ReadWords *read)
{
    const bool transposed = move_is_transposed(args);
    const int along = thread % MOVE_TILE, across = thread / MOVE_TILE;
    const int x = transposed ? across : along, y = transposed ? along : across;
    const int length = transposed ? tile->size[1] : tile->size[0];
    const int rows = along >= length ? 0 : transposed ? tile->size[0] : tile->size[1];
    const int64_t from = strided(args->from_stride, tile->first[0] + x, tile->first[1] + y, tile->first[2] + z);
    const int64_t from_step = transposed ? args->from_stride[0] : args->from_stride[1];
    UNROLL
    for (int word = 0, row = 0; word < THREAD_WORDS; word++, row += ROWS_AT_ONCE)
        read->words[word] = across + row < rows ? bits_load(bytes, args->from, from + row * from_step) : 0;
}

DEVICE void share_tile(const MoveArgs *args, int bytes, int thread, const ReadWords *read, void *words)
{
    const int along_step = move_is_transposed(args) ? TILE_PITCH : 1, row_step = TILE_PITCH + 1 - along_step;
    const int first = thread % MOVE_TILE * along_step + thread / MOVE_TILE * row_step;
    UNROLL
    for (int word = 0; word < THREAD_WORDS; word++)
        bits_store(bytes, words, first + word * ROWS_AT_ONCE * row_step, read->words[word]);
}

DEVICE void write_tile(const MoveArgs *args, const Block *tile, int32_t z, int bytes, int thread, const void *words,
                       Tally *tally)
{
    const int x = thread % MOVE_TILE, y = thread / MOVE_TILE;
    const int64_t to = strided(args->to_stride, tile->first[0] + x, tile->first[1] + y, tile->first[2] + z);
    if (x >= tile->size[0])
        return;
    UNROLL
    for (int row = 0; row < MOVE_TILE; row += ROWS_AT_ONCE) {
        if (y + row >= tile->size[1])
            continue;
        uint64_t word = bits_load(bytes, words, (y + row) * TILE_PITCH + x);
        bits_store(bytes, args->to, to + row * args->to_stride[1], word);
        if (bytes == sizeof(float))
            tally_add(tally, float_from_bits((uint32_t)word));
    }
}

DEVICE void move_tile(const MoveArgs *args, int64_t group, int bytes, void *words, Tally *tallies)
{
    const int thread = threadIdx.x;
    const Block tile = tile_at(&args->tiling, group);
    ReadWords read;
    Tally tally = tally_empty();
    read_tile(args, &tile, 0, bytes, thread, &read);
    for (int32_t z = 0; z < tile.size[2]; z++) {
        share_tile(args, bytes, thread, &read, words);
        GROUP_SYNC();
        if (z + 1 < tile.size[2])
            read_tile(args, &tile, z + 1, bytes, thread, &read);
        write_tile(args, &tile, z, bytes, thread, words, &tally);
        GROUP_SYNC();
    }
    merge_tallies(&args->tiling, group, tally, tallies);
}

#define DEFINE_MOVE(bits)                                                                \
    typedef struct {                                                                     \
        uint##bits##_t words[(int)MOVE_TILE * TILE_PITCH];                               \
        Tally tallies[TILE_THREADS];                                                     \
    } MoveShared##bits;                                                                  \
    GROUP_KERNEL(move_tiles_##bits, args, group, TILE_THREADS, MoveShared##bits, shared) \
    {                                                                                    \
        move_tile(args, group, (bits) / 8, shared->words, shared->tallies);              \
    }
EACH_WORD(DEFINE_MOVE)

KERNEL(move_words, args, item)
{
    int32_t cell[3];
    int64_t words = args->cell_words, word = item % words;
    block_cell(&args->tiling.block, item / words, cell);
    uint64_t bits =
        bits_load(args->word_bytes, args->from, strided(args->from_stride, cell[0], cell[1], cell[2]) * words + word);
    bits_store(args->word_bytes, args->to, strided(args->to_stride, cell[0], cell[1], cell[2]) * words + word, bits);
}
