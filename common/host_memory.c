#include "common/host_memory.h"

#include "common/block_pool.h"
#include "common/fault.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096, MALLOC_OVERHEAD = 16 };
enum { CREDITS = 32, CREDIT_BYTES = 32 << 10, CACHE_LINE = 64 };
#define LARGEST_BLOCK ((size_t)1 << 46)

/* Stands before every block. */
typedef struct {
    size_t capacity; /* the header included */
    size_t size;
} Header;

static HostBudget budget = {.limit = LARGEST_BLOCK};
static _Thread_local HostPolicy thread_policy;
static atomic_size_t charged; /* the pool and the credits included */

/* A call makes hundreds of tiny allocations, and one counter for all threads would cost more than they do. So each
 * thread is charged a little ahead, and spends that. */
static struct {
    _Alignas(CACHE_LINE) atomic_size_t bytes;
} credits[CREDITS];

static BlockPool pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

void host_set_budget(HostBudget new_budget)
{
    budget = new_budget;
}

HostPolicy host_set_policy(HostPolicy policy)
{
    HostPolicy previous = thread_policy;
    thread_policy = policy;
    return previous;
}

size_t host_limit(void)
{
    return budget.limit;
}

size_t host_used(void)
{
    size_t idle = pool.bytes, all = charged;
    for (int i = 0; i < CREDITS; i++)
        idle += credits[i].bytes;
    return all > idle ? all - idle : 0;
}

static void unmap(Header *block)
{
    host_discharge(block->capacity);
    munmap(block, block->capacity);
}

static bool pool_drop_oldest(void)
{
    Header *block = block_pool_take_oldest(&pool);
    if (block)
        unmap(block);
    return block != NULL;
}

/* A pooled block that wastes at most a quarter. */
static Header *pool_take(size_t capacity)
{
    return block_pool_take(&pool, capacity, capacity + capacity / 4);
}

static void pool_give(Header *block)
{
    Header *displaced = block_pool_give(&pool, block, block->capacity);
    if (displaced)
        unmap(displaced);
    while (pool.bytes > budget.limit / 4 && pool_drop_oldest())
        continue;
}

void host_trim(void)
{
    while (pool_drop_oldest())
        continue;
}

static Status refuse(size_t bytes)
{
    if (bytes <= budget.limit && budget.others_will_free && budget.others_will_free())
        return FAIL(STATUS_UNAVAILABLE, "host memory is busy with other calls (--host-memory leaves %s); try again",
                    size_text(budget.limit).text);
    return FAIL(STATUS_RESOURCE_EXHAUSTED,
                "this needs %s more host memory, and %s of the %s that --host-memory leaves is in use; "
                "raise it, or ask for less at a time",
                size_text(bytes).text, size_text(host_used()).text, size_text(budget.limit).text);
}

static atomic_size_t *own_credit(void)
{
    static atomic_uint threads;
    static _Thread_local atomic_size_t *own;
    if (!own)
        own = &credits[threads++ % CREDITS].bytes;
    return own;
}

static bool recall_credit(atomic_size_t *credit)
{
    size_t bytes = atomic_exchange(credit, 0);
    charged -= bytes;
    return bytes > 0;
}

static bool recall_credits(void)
{
    bool recalled = false;
    for (int i = 0; i < CREDITS; i++)
        recalled |= recall_credit(&credits[i].bytes);
    return recalled;
}

static bool try_charge(size_t bytes)
{
    bool fits = atomic_fetch_add(&charged, bytes) + bytes <= budget.limit;
    if (!fits)
        charged -= bytes;
    return fits;
}

static bool spend_credit(size_t bytes)
{
    atomic_size_t *credit = own_credit();
    for (size_t left = *credit; left >= bytes;)
        if (atomic_compare_exchange_weak(credit, &left, left - bytes))
            return true;
    if (bytes > CREDIT_BYTES || !try_charge(CREDIT_BYTES))
        return false;
    *credit += CREDIT_BYTES - bytes;
    return true;
}

static bool make_room(void)
{
    return pool_drop_oldest() || recall_credits() ||
           (thread_policy == HOST_RECLAIM && budget.reclaim && budget.reclaim());
}

Status host_charge(size_t bytes)
{
    if (bytes > (thread_policy == HOST_OVERDRAW ? LARGEST_BLOCK : budget.limit))
        return refuse(bytes);
    if (thread_policy != HOST_OVERDRAW && fault_strikes(FAULT_HOST_ALLOCATION))
        return refuse(bytes);
    if (spend_credit(bytes))
        return STATUS_OK;
    if (thread_policy == HOST_OVERDRAW) {
        charged += bytes;
        return STATUS_OK;
    }
    while (!try_charge(bytes))
        if (!make_room())
            return refuse(bytes);
    return STATUS_OK;
}

void host_discharge(size_t bytes)
{
    atomic_size_t *credit = own_credit();
    if (atomic_fetch_add(credit, bytes) + bytes > 2 * CREDIT_BYTES)
        recall_credit(credit);
}

static size_t capacity_for(size_t bytes)
{
    if (bytes > LARGEST_BLOCK)
        return bytes;
    size_t capacity = bytes + sizeof(Header);
    return capacity < POOLED_FROM ? capacity : (capacity + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static size_t charge_for(size_t capacity)
{
    return capacity < POOLED_FROM && capacity <= LARGEST_BLOCK ? capacity + MALLOC_OVERHEAD : capacity;
}

static Header *map(size_t capacity)
{
    void *memory = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, capacity, MADV_HUGEPAGE);
    return memory;
}

static Status system_refused(size_t bytes)
{
    host_discharge(bytes);
    return FAIL(STATUS_RESOURCE_EXHAUSTED, "the system has no %s of memory to give", size_text(bytes).text);
}

static void hand_out(Header *block, size_t bytes, void *pointer)
{
    block->size = bytes;
    void *memory = block + 1;
    memcpy(pointer, &memory, sizeof memory);
}

Status host_alloc(size_t bytes, void *pointer)
{
    size_t capacity = capacity_for(bytes);
    Header *block = capacity >= POOLED_FROM && bytes <= LARGEST_BLOCK ? pool_take(capacity) : NULL;
    if (!block) {
        TRY(host_charge(charge_for(capacity)));
        block = capacity < POOLED_FROM ? malloc(capacity) : map(capacity);
        if (!block)
            return system_refused(charge_for(capacity));
        block->capacity = capacity;
    }
    hand_out(block, bytes, pointer);
    return STATUS_OK;
}

Status host_alloc_zeroed(size_t bytes, void *pointer)
{
    void *memory;
    TRY(host_alloc(bytes, &memory));
    memset(memory, 0, bytes);
    memcpy(pointer, &memory, sizeof memory);
    return STATUS_OK;
}

/* Moves pages, not bytes, so that a growing array is never held twice. */
static Status remap(Header *block, size_t bytes, void *pointer)
{
    size_t before = block->capacity, after = capacity_for(bytes), growth = after > before ? after - before : 0;
    TRY(host_charge(growth));
    block = mremap(block, before, after, MREMAP_MAYMOVE);
    if (block == MAP_FAILED)
        return system_refused(growth);
    host_discharge(before + growth - after);
    block->capacity = after;
    hand_out(block, bytes, pointer);
    return STATUS_OK;
}

Status host_resize(size_t bytes, void *pointer)
{
    void *old, *memory;
    memcpy(&old, pointer, sizeof old);
    if (!old)
        return host_alloc(bytes, pointer);
    Header *block = (Header *)old - 1;
    if (block->capacity >= POOLED_FROM && capacity_for(bytes) >= POOLED_FROM)
        return remap(block, bytes, pointer);
    TRY(host_alloc(bytes, &memory));
    memcpy(memory, old, bytes < block->size ? bytes : block->size);
    host_free(old);
    memcpy(pointer, &memory, sizeof memory);
    return STATUS_OK;
}

void host_free(void *memory)
{
    if (!memory)
        return;
    Header *block = (Header *)memory - 1;
    if (block->capacity >= POOLED_FROM) {
        pool_give(block);
        return;
    }
    host_discharge(charge_for(block->capacity));
    free(block);
}

SizeText size_text(size_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    SizeText result;
    snprintf(result.text, sizeof result.text, "%.4g %s", amount, units[unit]);
    return result;
}
