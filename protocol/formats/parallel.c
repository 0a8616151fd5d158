#include "protocol/formats/parallel.h"

#include "common/copy.h"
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

typedef struct {
    int64_t count, each;
    SpanTask *task;
    void *context;
} Spans;

static int64_t span_end(int64_t first, int64_t each, int64_t count)
{
    return count - first < each ? count : first + each;
}

static Status run_span(void *context, int worker, int64_t block)
{
    const Spans *spans = context;
    spans->task(spans->context, block * spans->each, span_end(block * spans->each, spans->each, spans->count));
    return STATUS_OK;
}

Status parallel_spans(int64_t count, int64_t each, SpanTask *task, void *context)
{
    int64_t blocks = (count + each - 1) / each;
    if (blocks != 1)
        return parallel_blocks(blocks, parallel_workers(blocks), run_span, &(Spans){count, each, task, context});
    task(context, 0, count);
    return interruption_check();
}

Status parallel_shares(int64_t count, int64_t least, SpanTask *task, void *context)
{
    enum { MOST_ITEMS = 1 << 20 }; /* between two looks for an interruption */
    int64_t each = count / parallel_workers(count / least) + 1;
    return parallel_spans(count, each < MOST_ITEMS ? each : MOST_ITEMS, task, context);
}

typedef struct {
    uint8_t *to;
    const uint8_t *from;
} Copy;

static void copy_span(void *context, int64_t first, int64_t end)
{
    const Copy *copy = context;
    copy_past_cache(copy->to + first, copy->from + first, (size_t)(end - first));
}

void parallel_copy(void *to, const void *from, size_t size)
{
    parallel_spans((int64_t)size, 1 << 20, copy_span, &(Copy){to, from});
}
