/* Spreads the blocks of a file, such as tiles or chunks, over the cores. */
#pragma once

#include "common/status.h"

#include <stddef.h>
#include <stdint.h>

/* How many workers there are for so many blocks: at least one. */
int parallel_workers(int64_t blocks);

/* Calls `task` once for each block. Tasks with the same `worker` never overlap, so they may share scratch memory; an
 * arena is not theirs to use. Stops at an interruption, or with the failure of the earliest block that fails. */
typedef Status BlockTask(void *context, int worker, int64_t block);
Status parallel_blocks(int64_t blocks, int workers, BlockTask *task, void *context);

/* Calls `task` for stretches of `each` items, which together are all `count`. It fails only at an interruption. */
typedef void SpanTask(void *context, int64_t first, int64_t end);
Status parallel_spans(int64_t count, int64_t each, SpanTask *task, void *context);

/* The same with one long stretch for each core, for tasks whose neighbours would write to the same cache lines. */
Status parallel_shares(int64_t count, int64_t least, SpanTask *task, void *context);

void parallel_copy(void *to, const void *from, size_t size); /* an interruption leaves it unfinished */
