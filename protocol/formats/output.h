/* Writing the bulk of a file. Where a client has handed over its output, the bytes go there as they are made, and the
 * file is never held whole; otherwise they collect in `writing->out`. So after any of these calls, a format must not
 * look back into `out`, nor take its size for the file's. */
#pragma once

#include "protocol/formats/format.h"

/* Of all that has been written. */
size_t output_size(const Writing *writing);

/* Makes room for so many more bytes, if they are to stay in memory. */
void output_expect(const Writing *writing, size_t bytes);

Status output_bytes(const Writing *writing, const void *data, size_t size);

/* The values of a field, as its sites become final. */
Status output_array(const Writing *writing, const Array *array);

/* Of `count` items, of which each site has equally many, waits until those before `end` are final. The calls below do
 * so by themselves. */
Status output_await(const Writing *writing, int64_t end, int64_t count);

static inline Status output_await_all(const Writing *writing)
{
    return output_await(writing, 1, 1);
}

/* Replaces earlier bytes, or adds to them. Any that lie between are zeros. */
Status output_bytes_at(const Writing *writing, size_t offset, const void *data, size_t size);

/* Writes `count` items on all cores, `each` at a time. A task gets a writer of its own, and the file gets what they
 * wrote, in order. */
typedef void WritingTask(void *context, Writer *out, int64_t first, int64_t end);
Status output_items(const Writing *writing, int64_t count, int64_t each, WritingTask *task, void *context);

/* The same for several files at once, which the kernel can take side by side. */
typedef struct {
    const Writing *writing;
    int64_t count, each;
    WritingTask *task;
    void *context;
    size_t room; /* that each task's writer starts with, or 0. One that need not grow comes from the pool */
} ItemList;
enum { MOST_ITEM_LISTS = 5 };
Status output_item_lists(const ItemList *lists, int count);

/* As output_items, for items of one size. `records` has room for those from `first` to `end`. */
typedef void PackingTask(void *context, uint8_t *records, int64_t first, int64_t end);
Status output_records(const Writing *writing, int64_t count, size_t record_bytes, PackingTask *task, void *context);

/* Moves what `out` holds to the output, if there is one. */
Status output_flush(const Writing *writing);

/* The output for that file of a tar, or with NULL for a whole file. NULL if there is none. `outputs` may be NULL. */
OutputFile *outputs_find(OutputFiles *outputs, const char *member);

Status output_append(OutputFile *output, const void *data, size_t size);

/* Takes back all that was written, and forgets any failure. */
Status output_empty(OutputFile *output);
