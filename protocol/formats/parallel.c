#include "protocol/formats/parallel.h"

#include "common/interruption.h"

#ifdef _OPENMP
int omp_get_max_threads(void); /* GCC's omp.h is not one that clang-tidy can read */
#else
#define omp_get_max_threads() 1
#endif

int parallel_workers(int64_t blocks)
{
    int cores = omp_get_max_threads();
    return blocks < 1 ? 1 : blocks < cores ? (int)blocks : cores;
}

Status parallel_blocks(int64_t blocks, int workers, BlockTask *task, void *context)
{
    const int *flag = interruption_watched;
    int64_t next = 0, failed = blocks;
    Error error;
#pragma omp parallel for schedule(static, 1) if (workers > 1)
    for (int worker = 0; worker < workers; worker++) {
        const int *before = interruption_watch(flag);
        for (int64_t block;
             (block = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < __atomic_load_n(&failed, __ATOMIC_RELAXED);) {
            if (interruption_check() == STATUS_OK && task(context, worker, block) == STATUS_OK)
                continue;
#pragma omp critical(parallel_failure)
            if (block < failed) {
                __atomic_store_n(&failed, block, __ATOMIC_RELAXED);
                error = *error_last();
            }
        }
        interruption_watch(before);
    }
    return failed < blocks ? error_raise(&error) : STATUS_OK;
}
