#include "common/block_pool.h"

#include <string.h>

static void *remove_slot(BlockPool *pool, int slot)
{
    void *memory = pool->blocks[slot].memory;
    pool->bytes -= pool->blocks[slot].bytes;
    memmove(&pool->blocks[slot], &pool->blocks[slot + 1], (size_t)(--pool->count - slot) * sizeof *pool->blocks);
    return memory;
}

void *block_pool_take(BlockPool *pool, size_t least, size_t most)
{
    pthread_mutex_lock(&pool->lock);
    int best = -1;
    for (int slot = 0; slot < pool->count; slot++)
        if (pool->blocks[slot].bytes >= least && pool->blocks[slot].bytes <= most) {
            best = slot;
            most = pool->blocks[slot].bytes;
        }
    void *memory = best < 0 ? NULL : remove_slot(pool, best);
    pthread_mutex_unlock(&pool->lock);
    return memory;
}

void *block_pool_take_oldest(BlockPool *pool)
{
    pthread_mutex_lock(&pool->lock);
    void *memory = pool->count ? remove_slot(pool, 0) : NULL;
    pthread_mutex_unlock(&pool->lock);
    return memory;
}

void *block_pool_give(BlockPool *pool, void *memory, size_t bytes)
{
    pthread_mutex_lock(&pool->lock);
    void *displaced = pool->count == BLOCK_POOL_SLOTS ? remove_slot(pool, 0) : NULL;
    pool->blocks[pool->count].memory = memory;
    pool->blocks[pool->count++].bytes = bytes;
    pool->bytes += bytes;
    pthread_mutex_unlock(&pool->lock);
    return displaced;
}
