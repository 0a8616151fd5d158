/* Reading a file that a client has handed over. It can shrink or change, so its bytes are copied with pread, each once,
 * and never mapped. Most formats get all of them at first. A file that is a header and then only records, as large
 * clouds are, is read a block at a time instead, and never held whole. Such a file is also read while it arrives in a
 * request's body. */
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
