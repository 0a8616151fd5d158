#include "common/block_pool.h"
#include "common/copy.h"
#include "unit.h"

#include <pthread.h>

UNIT_TEST(copying_past_the_cache_touches_only_its_bytes)
{
    uint8_t from[320], to[400], expected[400];
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (uint8_t)(i % 251 + 1);
    int wrong = 0;
    for (size_t offset = 0; offset < 70; offset++)
        for (size_t bytes = 0; bytes < 300; bytes++) {
            memset(to, 0, sizeof to);
            memset(expected, 0, sizeof expected);
            copy_past_cache(to + offset, from + offset % 7, bytes);
            memcpy(expected + offset, from + offset % 7, bytes);
            wrong += memcmp(to, expected, sizeof to) != 0;
        }
    ck_assert_int_eq(wrong, 0);
}

static void *charge_a_little(void *status)
{
    *(Status *)status = host_charge(100);
    return NULL;
}

UNIT_TEST(what_threads_were_charged_ahead_neither_counts_nor_stands_in_the_way)
{
    enum { THREADS = 5, ROOM = 1 << 20 };
    size_t before = host_used(), limit = host_limit();
    host_set_budget((HostBudget){before + ROOM});
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        Status status;
        pthread_create(&thread, NULL, charge_a_little, &status);
        pthread_join(thread, NULL);
        ASSERT_OK(status);
    }
    ck_assert_uint_eq(host_used(), before + THREADS * 100);
    ASSERT_OK(host_charge(ROOM - THREADS * 100));
    ck_assert_int_eq(host_charge(1), STATUS_RESOURCE_EXHAUSTED);
    host_discharge(ROOM);
    ck_assert_uint_eq(host_used(), before);
    host_set_budget((HostBudget){limit});
}

UNIT_TEST(a_pool_gives_the_smallest_block_that_fits_and_loses_the_oldest_first)
{
    static BlockPool pool = {.lock = PTHREAD_MUTEX_INITIALIZER};
    char blocks[BLOCK_POOL_SLOTS + 1];
    for (int i = 0; i < BLOCK_POOL_SLOTS; i++)
        ck_assert_ptr_null(block_pool_give(&pool, &blocks[i], 1000 - 10 * (size_t)i));
    ck_assert_ptr_eq(block_pool_give(&pool, &blocks[BLOCK_POOL_SLOTS], 1), &blocks[0]);
    ck_assert_ptr_null(block_pool_take(&pool, 951, 959));
    ck_assert_ptr_eq(block_pool_take(&pool, 951, 2000), &blocks[4]);
    ck_assert_ptr_eq(block_pool_take_oldest(&pool), &blocks[1]);
    while (block_pool_take_oldest(&pool))
        continue;
    ck_assert_uint_eq(pool.bytes, 0);
}
