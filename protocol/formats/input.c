#include "protocol/formats/input.h"

#include "protocol/formats/parallel.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

enum { BLOCK_BYTES = 1 << 20 };

static Status read_fully(int descriptor, size_t offset, size_t size, uint8_t *to)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(descriptor, to + done, size - done, (off_t)(offset + done));
        if (got == 0)
            return FAIL(STATUS_FAILED_PRECONDITION, FILE_HAS_CHANGED);
        if (got < 0 && errno != EINTR)
            return FAIL(STATUS_FAILED_PRECONDITION, "a file cannot be read: %s", strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return STATUS_OK;
}

typedef struct {
    int descriptor;
    size_t offset, size;
    uint8_t *to;
} Copy;

static Status copy_block(void *context, int worker, int64_t block)
{
    const Copy *copy = context;
    size_t at = (size_t)block * BLOCK_BYTES;
    return read_fully(copy->descriptor, copy->offset + at, MIN(BLOCK_BYTES, copy->size - at), copy->to + at);
}

Status input_read(int descriptor, size_t offset, size_t size, void *to)
{
    int64_t blocks = (int64_t)((size + BLOCK_BYTES - 1) / BLOCK_BYTES);
    return parallel_blocks(blocks, parallel_workers(blocks / 2), copy_block, &(Copy){descriptor, offset, size, to});
}

Status input_load(Arena *arena, File *file, size_t size)
{
    const Buffer *start = file->content;
    size_t more = size > start->size ? MIN(size - start->size, file->unread) : 0;
    if (more == 0)
        return STATUS_OK;
    Buffer *longer;
    TRY(buffer_new(start->size + more, &longer));
    TRY(buffer_defer(arena, longer));
    memcpy(longer->data, start->data, start->size);
    TRY(input_read(file->descriptor, start->size, more, longer->data + start->size));
    file->content = longer;
    file->unread -= more;
    return STATUS_OK;
}

size_t input_size_with(const Cursor *cursor, size_t count, size_t record_bytes)
{
    size_t bytes = size_product(count, record_bytes);
    return bytes < SIZE_MAX / 2 ? cursor_offset(cursor) + bytes : 0;
}

typedef struct {
    const File *file;     /* if the records are still in it */
    const uint8_t *bytes; /* otherwise, of the whole file */
    size_t offset;        /* of the first record */
    int64_t first, end, each;
    size_t record_bytes;
    RecordsTask *task;
    void *context;
    uint8_t *blocks; /* one for each worker */
} Records;

static Status take_block(void *context, int worker, int64_t block)
{
    const Records *records = context;
    int64_t first = records->first + block * records->each, count = MIN(records->each, records->end - first);
    size_t at = records->offset + (size_t)first * records->record_bytes;
    if (!records->file) {
        records->task(records->context, records->bytes + at, first, count);
        return STATUS_OK;
    }
    uint8_t *own = records->blocks + (size_t)(worker * records->each) * records->record_bytes;
    TRY(read_fully(records->file->descriptor, at, (size_t)count * records->record_bytes, own));
    records->task(records->context, own, first, count);
    return STATUS_OK;
}

/* Each round takes the blocks that have arrived. */
static Status take_arriving(Arrival *file, Records *records)
{
    int64_t count = records->end;
    for (records->bytes = file->data; records->first < count; records->first = records->end) {
        size_t needed = records->offset + (size_t)MIN(records->first + records->each, count) * records->record_bytes;
        TRY(arrival_await(file, needed));
        if (file->size < needed)
            return INVALID("the file is cut off");
        records->end = MIN((int64_t)((file->size - records->offset) / records->record_bytes), count);
        int64_t blocks = (records->end - records->first + records->each - 1) / records->each;
        TRY(parallel_blocks(blocks, parallel_workers(blocks / 4), take_block, records));
    }
    return STATUS_OK;
}

Status input_records(const Reading *reading, Cursor *cursor, int64_t count, size_t record_bytes, RecordsTask *task,
                     void *context)
{
    Records records = {reading->arriving ? NULL : reading->partly_read,
                       cursor->start,
                       cursor_offset(cursor),
                       .end = count,
                       (int64_t)(BLOCK_BYTES / record_bytes) + 1,
                       record_bytes,
                       task,
                       context};
    int64_t blocks = (count + records.each - 1) / records.each;
    int workers = parallel_workers(blocks);
    if (records.file)
        TRY(ARENA_NEW(reading->arena, (size_t)(workers * MIN(records.each, count)) * record_bytes, &records.blocks));
    cursor->at += MIN((size_t)count * record_bytes, cursor_left(cursor));
    return reading->arriving ? take_arriving(reading->arriving, &records)
                             : parallel_blocks(blocks, workers, take_block, &records);
}

Status input_await(const Reading *reading, Cursor *cursor, size_t size)
{
    if (!input_is_open(reading))
        return STATUS_OK;
    Arrival *file = reading->arriving;
    if (cursor->start != file->data || cursor_left(cursor) < INPUT_PEEK_BYTES) /* a recoded text lies elsewhere */
        return INVALID("it cannot be read while it arrives");
    TRY(arrival_await(file, size));
    cursor->end = file->data + file->size;
    return STATUS_OK;
}
