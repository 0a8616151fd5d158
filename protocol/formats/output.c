#include "protocol/formats/output.h"

#include "common/copy.h"
#include "common/interruption.h"
#include "protocol/formats/parallel.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    STEP_BYTES = 16 << 20, /* between two looks for an interruption */
    AWAITED_BYTES = 4 << 20,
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

static Status refuse(OutputFile *output, int error)
{
    output->error = error;
    return FAIL(STATUS_FAILED_PRECONDITION, "cannot write the output: %s", strerror(error));
}

/* Uses up the pieces. Few, large writes let the kernel take its cache in large folios. */
static Status write_pieces(OutputFile *output, size_t offset, struct iovec *pieces, int count)
{
    size_t end = offset;
    for (int i = 0; i < count; i++)
        end += pieces[i].iov_len;
    output->size = MAX(output->size, end);
    while (offset < end) {
        TRY(interruption_check());
        ssize_t put = pwritev(output->descriptor, pieces, count, (off_t)offset);
        if (put == 0 || (put < 0 && errno != EINTR))
            return refuse(output, put ? errno : ENOSPC);
        size_t done = put > 0 ? (size_t)put : 0;
        offset += done;
        for (; count > 1 && done >= pieces->iov_len; count--)
            done -= pieces++->iov_len;
        *pieces = (struct iovec){(uint8_t *)pieces->iov_base + done, pieces->iov_len - done};
    }
    return STATUS_OK;
}

static Status write_at(OutputFile *output, size_t offset, const uint8_t *data, size_t size)
{
    output->size = MAX(output->size, offset + size);
    for (size_t done = 0; done < size; done += STEP_BYTES)
        TRY(write_pieces(output, offset + done, &(struct iovec){(void *)(data + done), MIN(size - done, STEP_BYTES)},
                         1));
    return STATUS_OK;
}

Status output_append(OutputFile *output, const void *data, size_t size)
{
    return write_at(output, output->size, data, size);
}

Status output_empty(OutputFile *output)
{
    if (output->size > 0 && ftruncate(output->descriptor, 0) != 0)
        return refuse(output, errno);
    output->size = 0;
    output->error = 0;
    return STATUS_OK;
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

Status output_await(const Writing *writing, int64_t end, int64_t count)
{
    Arrival *sites = writing->sites;
    if (!sites || count == 0)
        return STATUS_OK;
    size_t each = (size_t)count / sites->most;
    return arrival_await(sites, (size_t)count % sites->most ? SIZE_MAX : ((size_t)end + each - 1) / each);
}

Status output_array(const Writing *writing, const Array *array)
{
    size_t size = array_bytes(array), step = writing->sites ? AWAITED_BYTES : size;
    for (size_t done = 0; done < size; done += step) {
        TRY(output_await(writing, (int64_t)MIN(done + step, size), (int64_t)size));
        TRY(output_bytes(writing, array->buffer->data + done, MIN(step, size - done)));
    }
    return writing->out->status;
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
    ItemList list;
    int64_t first;
    Round rounds[2], *made, *making;
    int64_t deliveries; /* the tasks for what is `made` */
} Items;

typedef struct {
    Items *begin, *end;
} Files;

static Status deliver(const Items *items, int64_t task)
{
    const Writing *writing = items->list.writing;
    const Round *made = items->made;
    const Writer *block = &made->blocks[task].writer;
    if (!writing->output && block->size)
        copy_past_cache(writing->out->data + made->blocks[task].place, block->data, block->size);
    if (!writing->output)
        return STATUS_OK;
    struct iovec pieces[ROUND_BLOCKS];
    for (int64_t i = 0; i < made->count; i++)
        pieces[i] = (struct iovec){made->blocks[i].writer.data, made->blocks[i].writer.size};
    return write_pieces(writing->output, writing->output->size, pieces, (int)made->count);
}

static Status make(const Items *items, int64_t task)
{
    const ItemList *list = &items->list;
    Writer *block = &items->making->blocks[task].writer;
    int64_t first = items->first + task * list->each;
    block->size = 0;
    writer_grow(block, list->room);
    list->task(list->context, block, first, MIN(first + list->each, list->count));
    return block->status;
}

/* The deliveries come first, since they take longest. */
static Status run_task(void *context, int worker, int64_t task)
{
    const Files *files = context;
    const Items *items;
    for (items = files->begin; items < files->end; task -= items++->deliveries)
        if (task < items->deliveries)
            return deliver(items, task);
    for (items = files->begin; task >= items->making->count; items++)
        task -= items->making->count;
    return make(items, task);
}

static Status end_round(Items *items)
{
    const Writing *writing = items->list.writing;
    Round *round = items->making;
    for (int64_t i = 0; !writing->output && i < round->count; i++) {
        round->blocks[i].place = writing->out->size;
        writer_extend(writing->out, round->blocks[i].writer.size);
    }
    items->first = MIN(items->first + round->count * items->list.each, items->list.count);
    items->deliveries = writing->output ? round->count > 0 : round->count;
    items->making = items->made;
    items->made = round;
    return writing->out->status;
}

static Status write_rounds(Files files, int workers)
{
    int64_t most = MIN(2 * workers, ROUND_BLOCKS);
    for (Items *items = files.begin; items < files.end; items++)
        TRY(output_flush(items->list.writing));
    for (;;) {
        int64_t tasks = 0;
        for (Items *items = files.begin; items < files.end; items++) {
            const ItemList *list = &items->list;
            items->making->count = MIN(most, (list->count - items->first + list->each - 1) / list->each);
            tasks += items->deliveries + items->making->count;
            TRY(output_await(list->writing, MIN(items->first + most * list->each, list->count), list->count));
        }
        if (tasks == 0)
            return STATUS_OK;
        TRY(parallel_blocks(tasks, workers, run_task, &files));
        for (Items *items = files.begin; items < files.end; items++)
            TRY(end_round(items));
    }
}

static Status write_in_turn(const ItemList *lists, int count)
{
    for (const ItemList *list = lists; list < lists + count; list++) {
        for (int64_t first = 0; first < list->count; first += list->each) {
            TRY(output_flush(list->writing));
            TRY(output_await(list->writing, MIN(first + list->each, list->count), list->count));
            list->task(list->context, list->writing->out, first, MIN(first + list->each, list->count));
        }
        TRY(list->writing->out->status);
    }
    return STATUS_OK;
}

Status output_item_lists(const ItemList *lists, int count)
{
    int64_t blocks = 0;
    for (int i = 0; i < count; i++)
        blocks += lists[i].count / lists[i].each;
    int workers = parallel_workers(blocks);
    if (workers == 1)
        return write_in_turn(lists, count);
    Items all[MOST_ITEM_LISTS];
    for (int i = 0; i < count; i++)
        all[i] = (Items){lists[i], .made = &all[i].rounds[0], .making = &all[i].rounds[1]};
    Status status = write_rounds((Files){all, all + count}, workers);
    for (Items *items = all; items < all + count; items++)
        for (int i = 0; i < 2 * ROUND_BLOCKS; i++)
            writer_discard(&items->rounds[i % 2].blocks[i / 2].writer);
    return status;
}

Status output_items(const Writing *writing, int64_t count, int64_t each, WritingTask *task, void *context)
{
    return output_item_lists(&(ItemList){writing, count, each, task, context}, 1);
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
