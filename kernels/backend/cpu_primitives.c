#include "kernels/backend/cpu_primitives.h"

#include "common/copy.h"

#include <sys/param.h>

#ifdef _OPENMP
#include <omp.h>
#endif

enum { DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS, MOST_BLOCKS = 32, LEAST_BLOCK = 1 << 14 };
enum { COPY_SPAN = 256 << 10, MOST_COPIERS = 8 };

int cpu_thread_count(void)
{
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 1;
#endif
}

static int block_count(int64_t count)
{
    return count / LEAST_BLOCK < MOST_BLOCKS ? (int)(count / LEAST_BLOCK) + 1 : MOST_BLOCKS;
}

size_t cpu_sort_scratch_bytes(int64_t count)
{
    return (size_t)block_count(count) * DIGITS * sizeof(uint32_t);
}

/* After an interruption every block is empty. */
static int64_t block_end(const SortPairs *pairs, int block, int blocks)
{
    return is_interrupted(pairs->interruption) ? 0 : pairs->count * (block + 1) / blocks;
}

static inline uint64_t key_at(const SortPairs *pairs, int64_t i)
{
    return pairs->key_size == 4 ? ((const uint32_t *)pairs->keys)[i] : ((const uint64_t *)pairs->keys)[i];
}

static void sort_by_digit(const SortPairs pairs, int shift, uint32_t mask, uint32_t (*starts)[DIGITS])
{
    int blocks = block_count(pairs.count);
    memset(starts, 0, cpu_sort_scratch_bytes(pairs.count));
#pragma omp parallel for if (blocks > 1)
    for (int block = 0; block < blocks; block++)
        for (int64_t i = pairs.count * block / blocks, end = block_end(&pairs, block, blocks); i < end; i++)
            starts[block][key_at(&pairs, i) >> shift & mask]++;

    uint32_t sum = 0;
    for (uint32_t digit = 0; digit <= mask; digit++)
        for (int block = 0; block < blocks; block++) {
            uint32_t count = starts[block][digit];
            starts[block][digit] = sum;
            sum += count;
        }

#pragma omp parallel for if (blocks > 1)
    for (int block = 0; block < blocks; block++)
        for (int64_t i = pairs.count * block / blocks, end = block_end(&pairs, block, blocks); i < end; i++) {
            uint64_t key = key_at(&pairs, i);
            uint32_t to = starts[block][key >> shift & mask]++;
            if (pairs.key_size == 4)
                ((uint32_t *)pairs.spare_keys)[to] = (uint32_t)key;
            else
                ((uint64_t *)pairs.spare_keys)[to] = key;
            pairs.spare_values[to] = pairs.values[i];
        }
}

void cpu_sort(SortPairs *pairs, void *scratch)
{
    for (int shift = 0; shift < pairs->bits; shift += DIGIT_BITS) {
        int bits = pairs->bits - shift < DIGIT_BITS ? pairs->bits - shift : DIGIT_BITS;
        sort_by_digit(*pairs, shift, (1u << bits) - 1, scratch);
        *pairs = (SortPairs){pairs->spare_keys, pairs->keys, pairs->spare_values, pairs->values,
                             pairs->key_size,   pairs->bits, pairs->count,        pairs->interruption};
    }
}

void cpu_copy(void *to, const void *from, size_t bytes, bool beside_gpu)
{
    /* libgomp ends and starts threads whenever a team's size changes, so the CPU backend keeps its whole team. Beside
     * a GPU, that many spinning threads would crowd out those that move the bytes over the socket. */
    int threads = beside_gpu ? MIN(cpu_thread_count() / 2, MOST_COPIERS) : cpu_thread_count();
    int spans = (int)MIN(bytes / COPY_SPAN, (size_t)MIN(threads, MOST_COPIERS));
    if (spans < 2) {
        memcpy(to, from, bytes);
        return;
    }
#pragma omp parallel for schedule(static, 1) num_threads(threads)
    for (int span = 0; span < spans; span++) {
        size_t begin = bytes * (size_t)span / (size_t)spans, end = bytes * (size_t)(span + 1) / (size_t)spans;
        if (beside_gpu)
            copy_past_cache((char *)to + begin, (const char *)from + begin, end - begin);
        else
            memcpy((char *)to + begin, (const char *)from + begin, end - begin);
    }
}
