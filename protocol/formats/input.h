/* Reading a file that a client has handed over. It can shrink or change, so its bytes are copied with pread, each once,
 * and never mapped. Most formats get all of them at first. A file that is a header and then only records, as large
 * clouds are, is read a block at a time instead, and never held whole. Such a file is also read while it arrives in a
 * request's body, and so is one that a single cursor reads from its front to its end. */
#pragma once

#include "protocol/formats/cursor.h"
#include "protocol/formats/format.h"

/* On all cores. */
Status input_read(int descriptor, size_t offset, size_t size, void *to);

/* Reads on until `content` has the first `size` bytes, or all if there are fewer. The arena owns it. */
Status input_load(Arena *arena, File *file, size_t size);

/* The size of a file that ends with `count` records at `cursor`, or 0 if no file is that large. */
size_t input_size_with(const Cursor *cursor, size_t count, size_t record_bytes);

/* Calls `task` on all cores for the `count` records at `cursor`, a stretch at a time, and moves the cursor past them.
 * The caller has checked that the file has them. */
typedef void RecordsTask(void *context, const uint8_t *records, int64_t first, int64_t count);
Status input_records(const Reading *reading, Cursor *cursor, int64_t count, size_t record_bytes, RecordsTask *task,
                     void *context);

/* A reader with Format.reads_from_front calls input_follow before each step, such as a line, and input_await_all before
 * it asks how much is left. Both move the cursor's end to what has arrived, and do nothing if the file is whole.
 *
 * They fail if the last step came within INPUT_PEEK_BYTES of that end, which it might have taken for the file's. So a
 * step may be of any length, but must look no further than that beyond the place where it leaves the cursor. */
enum { INPUT_PEEK_BYTES = 32 << 10 };

Status input_await(const Reading *reading, Cursor *cursor, size_t size);

static inline Status input_follow(const Reading *reading, Cursor *cursor)
{
    bool is_far = !reading->arriving || cursor_left(cursor) >= 2 * INPUT_PEEK_BYTES;
    return is_far ? STATUS_OK : input_await(reading, cursor, cursor_offset(cursor) + 2 * INPUT_PEEK_BYTES);
}

static inline Status input_await_all(const Reading *reading, Cursor *cursor)
{
    return input_await(reading, cursor, SIZE_MAX);
}

/* Whether more may follow the cursor's end. */
static inline bool input_is_open(const Reading *reading)
{
    return reading->arriving && !reading->partly_read && !reading->arriving->is_whole;
}
