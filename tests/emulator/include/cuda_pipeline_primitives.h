/* Stands in for the toolkit's header of asynchronous copies. */
#pragma once

#include "emulator.h"

static inline void __pipeline_memcpy_async(void *shared, const void *global, size_t bytes, size_t zeros = 0)
{
    emulator::copy_later(shared, global, bytes, zeros);
}

#define __pipeline_commit emulator::end_batch
#define __pipeline_wait_prior emulator::await_batches
