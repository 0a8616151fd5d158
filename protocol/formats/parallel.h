/* Spreads the blocks of a file, such as tiles or chunks, over the cores. */
#pragma once

#include "common/status.h"

#include <stdint.h>

/* How many workers there are for so many blocks: at least one. */
int parallel_workers(int64_t blocks);

/* Calls `task` once for each block. Tasks with the same `worker` never overlap, so they may share scratch memory; an
 * arena is not theirs to use. Stops at an interruption, or with the failure of the earliest block that fails. */
typedef Status BlockTask(void *context, int worker, int64_t block);
Status parallel_blocks(int64_t blocks, int workers, BlockTask *task, void *context);
