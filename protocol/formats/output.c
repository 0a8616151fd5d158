#include "protocol/formats/output.h"

#include "common/copy.h"
#include "common/interruption.h"
#include "protocol/formats/parallel.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    STEP_BYTES = 16 << 20, /* between two looks for an interruption */
    BLOCK_BYTES = 512 << 10,
    ROUND_BLOCKS = 32,
};

OutputFile *outputs_find(OutputFiles *outputs, const char *member)
{
    for (int i = 0; outputs && i < outputs->count; i++) {
        const char *own = outputs->list[i].member;
        if (member && own ? strcmp(own, member) == 0 : own == member)
            return &outputs->list[i];
    }
    return NULL;
}

static Status write_at(OutputFile *output, size_t offset, const uint8_t *data, size_t size)
{
    output->size = MAX(output->size, offset + size);
    for (size_t done = 0; done < size;) {
        TRY(interruption_check());
        ssize_t put = pwrite(output->descriptor, data + done, MIN(size - done, STEP_BYTES), (off_t)(offset + done));
        if (put == 0 || (put < 0 && errno != EINTR)) {
            output->error = put ? errno : ENOSPC;
            return FAIL(STATUS_FAILED_PRECONDITION, "cannot write the output: %s", strerror(output->error));
        }
        done += put > 0 ? (size_t)put : 0;
    }
    return STATUS_OK;
}

Status output_append(OutputFile *output, const void *data, size_t size)
{
    return write_at(output, output->size, data, size);
}

Status output_flush(const Writing *writing)
{
    Writer *out = writing->out;
    if (writing->output && out->status == STATUS_OK) {
        out->status = output_append(writing->output, out->data, out->size);
        out->size = 0;
    }
    return out->status;
}

size_t output_size(const Writing *writing)
{
    return (writing->output ? writing->output->size : 0) + writing->out->size;
}

void output_expect(const Writing *writing, size_t bytes)
{
    if (!writing->output)
        writer_grow(writing->out, bytes);
}

Status output_bytes_at(const Writing *writing, size_t offset, const void *data, size_t size)
{
    Writer *out = writing->out;
    TRY(output_flush(writing));
    if (writing->output)
        return out->status = write_at(writing->output, offset, data, size);
    size_t before = out->size;
    writer_extend(out, MAX(offset + size, before) - before);
    TRY(out->status);
    memset(out->data + before, 0, MAX(offset, before) - before);
    parallel_copy(out->data + offset, data, size);
    return interruption_check();
}

Status output_bytes(const Writing *writing, const void *data, size_t size)
{
    return size ? output_bytes_at(writing, output_size(writing), data, size) : writing->out->status;
}

/* ---- Items ----
 *
 * They are made in rounds of a few blocks for each core. Meanwhile the round before is delivered: to memory by all
 * cores, or to the output by one, since the kernel lets only one write to a file at a time. */

typedef struct {
    struct {
        _Alignas(64) Writer writer; /* a cache line of its own */
        size_t place;               /* in `out` */
    } blocks[ROUND_BLOCKS];
    int64_t count;
} Round;

typedef struct {
    const Writing *writing;
    int64_t first, count, each;
    WritingTask *task;
    void *context;
    Round *made, *making;
    int64_t deliveries; /* the tasks that come before those that make */
} Items;

static Status deliver(const Items *items, int64_t task)
{
    const Round *made = items->made;
    const Writer *block = &made->blocks[task].writer;
    if (!items->writing->output && block->size)
        copy_past_cache(items->writing->out->data + made->blocks[task].place, block->data, block->size);
    for (int64_t i = 0; items->writing->output && i < made->count; i++)
        TRY(output_append(items->writing->output, made->blocks[i].writer.data, made->blocks[i].writer.size));
    return STATUS_OK;
}

static Status run_task(void *context, int worker, int64_t task)
{
    const Items *items = context;
    if (task < items->deliveries)
        return deliver(items, task);
    Writer *block = &items->making->blocks[task - items->deliveries].writer;
    int64_t first = items->first + (task - items->deliveries) * items->each;
    block->size = 0;
    items->task(items->context, block, first, MIN(first + items->each, items->count));
    return block->status;
}

static Status write_rounds(Items *items, int workers)
{
    Writer *out = items->writing->out;
    int64_t most = MIN(2 * workers, ROUND_BLOCKS);
    TRY(output_flush(items->writing));
    do {
        Round *round = items->making;
        round->count = MIN(most, (items->count - items->first + items->each - 1) / items->each);
        TRY(parallel_blocks(items->deliveries + round->count, workers, run_task, items));
        for (int64_t i = 0; !items->writing->output && i < round->count; i++) {
            round->blocks[i].place = out->size;
            writer_extend(out, round->blocks[i].writer.size);
        }
        TRY(out->status);
        items->first = MIN(items->first + round->count * items->each, items->count);
        items->deliveries = items->writing->output ? round->count > 0 : round->count;
        items->making = items->made;
        items->made = round;
    } while (items->deliveries > 0);
    return STATUS_OK;
}

Status output_items(const Writing *writing, int64_t count, int64_t each, WritingTask *task, void *context)
{
    int workers = parallel_workers(count / each);
    if (workers == 1) {
        for (int64_t first = 0; first < count; first += each) {
            TRY(output_flush(writing));
            task(context, writing->out, first, MIN(first + each, count));
        }
        return writing->out->status;
    }
    Round rounds[2] = {0};
    Status status = write_rounds(&(Items){writing, 0, count, each, task, context, &rounds[0], &rounds[1]}, workers);
    for (int i = 0; i < 2 * ROUND_BLOCKS; i++)
        writer_discard(&rounds[i % 2].blocks[i / 2].writer);
    return status;
}

typedef struct {
    size_t record_bytes;
    PackingTask *task;
    void *context;
    uint8_t *all;
} Packing;

static void pack_block(void *context, Writer *out, int64_t first, int64_t end)
{
    const Packing *packing = context;
    uint8_t *records = writer_extend(out, (size_t)(end - first) * packing->record_bytes);
    if (records)
        packing->task(packing->context, records, first, end);
}

static void pack_in_place(void *context, int64_t first, int64_t end)
{
    const Packing *packing = context;
    packing->task(packing->context, packing->all + (size_t)first * packing->record_bytes, first, end);
}

Status output_records(const Writing *writing, int64_t count, size_t record_bytes, PackingTask *task, void *context)
{
    Packing packing = {record_bytes, task, context};
    int64_t each = (int64_t)(BLOCK_BYTES / record_bytes) + 1;
    if (writing->output)
        return output_items(writing, count, each, pack_block, &packing);
    packing.all = writer_extend(writing->out, size_product((size_t)count, record_bytes));
    TRY(writing->out->status);
    return parallel_spans(count, each, pack_in_place, &packing);
}
