/* Large blocks that wait to be used again, because fresh pages cost more than a copy. For any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(GEOMD_FUZZING)
#define POOLED_FROM SIZE_MAX /* sanitizers see only what malloc gives and free takes */
#else
#define POOLED_FROM ((size_t)256 << 10)
#endif

enum { BLOCK_POOL_SLOTS = 256 };

typedef struct {
    pthread_mutex_t lock;
    atomic_size_t bytes;
    int count;
    struct {
        void *memory;
        size_t bytes;
    } blocks[BLOCK_POOL_SLOTS]; /* oldest first */
} BlockPool;

/* The smallest block within these sizes, or NULL. */
void *block_pool_take(BlockPool *pool, size_t least, size_t most);

/* NULL if the pool is empty. */
void *block_pool_take_oldest(BlockPool *pool);

/* Returns the block that had to make room, or NULL. */
void *block_pool_give(BlockPool *pool, void *memory, size_t bytes);
