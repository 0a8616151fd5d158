/* Host memory, counted against one budget. Large blocks are pooled, because fresh pages cost more than a copy. */
#pragma once

#include "common/status.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t limit;
    bool (*reclaim)(void);          /* frees something that is only cached; false when nothing is left */
    bool (*others_will_free)(void); /* whether waiting could help, which makes a refusal `unavailable` */
} HostBudget;

/* What this thread's allocations do when the budget is spent. */
typedef enum {
    HOST_RECLAIM,  /* evict, which may block, then fail */
    HOST_REFUSE,   /* fail at once */
    HOST_OVERDRAW, /* succeed: for small bookkeeping under a lock that eviction needs, and for error replies */
} HostPolicy;

void host_set_budget(HostBudget budget);       /* there is no limit until this is called */
HostPolicy host_set_policy(HostPolicy policy); /* returns the policy it replaces */
size_t host_limit(void);
size_t host_used(void); /* the pool left out */

/* `pointer` is the address of any pointer variable. Memory is 16-byte aligned and not cleared. */
Status host_alloc(size_t bytes, void *pointer);
Status host_alloc_zeroed(size_t bytes, void *pointer);
Status host_resize(size_t bytes, void *pointer); /* keeps the content; on failure the old block stands */
void host_free(void *memory);

/* Counts memory that something else allocates, such as a library or the CPU backend. */
Status host_charge(size_t bytes);
void host_discharge(size_t bytes);

/* Returns the pool to the system. */
void host_trim(void);

/* count × size, or SIZE_MAX, which no allocation grants, when that overflows. */
static inline size_t size_product(size_t count, size_t size)
{
    size_t product;
    return __builtin_mul_overflow(count, size, &product) ? (size_t)-1 : product;
}

/* "1.5 GiB", for messages: printf("%s", size_text(bytes).text). */
typedef struct {
    char text[24];
} SizeText;
SizeText size_text(size_t bytes);
