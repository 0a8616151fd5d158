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

enum { ROUND_BLOCKS = 64 };

/* A round's blocks are first written apart, and then copied to their places. */
typedef struct {
    int64_t first, count, each;
    WritingTask *task;
    void *context;
    struct {
        _Alignas(64) Writer writer; /* a cache line of its own */
        size_t place;
    } blocks[ROUND_BLOCKS];
    uint8_t *to;
} Round;

static Status write_block(void *context, int worker, int64_t block)
{
    Round *round = context;
    Writer *out = &round->blocks[block].writer;
    int64_t first = round->first + block * round->each;
    out->size = 0;
    round->task(round->context, out, first, span_end(first, round->each, round->count));
    return out->status;
}

static Status place_block(void *context, int worker, int64_t block)
{
    const Round *round = context;
    const Writer *written = &round->blocks[block].writer;
    if (written->size)
        copy_past_cache(round->to + round->blocks[block].place, written->data, written->size);
    return STATUS_OK;
}

static Status write_rounds(Writer *out, Round *round, int workers)
{
    int64_t most = 4 * workers < ROUND_BLOCKS ? 4 * workers : ROUND_BLOCKS;
    for (; round->first < round->count; round->first += most * round->each) {
        int64_t blocks = span_end(0, most, (round->count - round->first + round->each - 1) / round->each);
        TRY(parallel_blocks(blocks, workers, write_block, round));
        size_t size = 0;
        for (int block = 0; block < blocks; size += round->blocks[block++].writer.size)
            round->blocks[block].place = size;
        round->to = writer_extend(out, size);
        TRY(out->status);
        TRY(parallel_blocks(blocks, workers, place_block, round));
    }
    return STATUS_OK;
}

Status parallel_write(Writer *out, int64_t count, int64_t each, WritingTask *task, void *context)
{
    int workers = parallel_workers(count / each);
    if (workers == 1) {
        for (int64_t first = 0; first < count && out->status == STATUS_OK; first += each)
            task(context, out, first, span_end(first, each, count));
        return out->status;
    }
    Round round = {0, count, each, task, context};
    Status status = write_rounds(out, &round, workers);
    for (int block = 0; block < ROUND_BLOCKS; block++)
        writer_discard(&round.blocks[block].writer);
    return status;
}
