/* Sorting and copying on all of the host's threads. */
#pragma once

#include "common/interruption.h"
#include "kernels/backend/backend.h"

int cpu_thread_count(void);

size_t cpu_sort_scratch_bytes(int64_t count);
void cpu_sort(SortPairs *pairs, void *scratch); /* an interruption leaves the pairs spoilt */

/* memcpy. One core moves only a fraction of what memory and the bus to the GPU can. */
void cpu_copy(void *to, const void *from, size_t bytes, bool beside_gpu);
