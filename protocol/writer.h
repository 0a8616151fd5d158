/* A growing run of bytes: a file or a message being written, or an array of unknown length being read. */
#pragma once

#include "common/buffer.h"

#include <string.h>

/* Starts as {0}. After a failure, writes do nothing and `status` keeps the cause, so check once, at the end. */
typedef struct {
    uint8_t *data;
    size_t size;
    size_t
        capacity; /* where it next looks up: at most a stretch ahead, so that an interruption stops any writer soon */
    Status status;
    size_t allocated;
} Writer;

/* A writer that is discarded with the arena, unless it was finished. */
Status writer_new(Arena *arena, Writer **writer);

/* Empties `*writer`, or makes it if it is NULL. */
Status writer_begin(Arena *arena, Writer **writer);

/* Makes room for `bytes` more. False after a failure. */
bool writer_grow(Writer *writer, size_t bytes);

/* Adds `bytes` for the caller to fill. NULL after a failure. */
static inline void *writer_extend(Writer *writer, size_t bytes)
{
    if ((!writer->data || writer->size > writer->capacity || bytes > writer->capacity - writer->size) &&
        !writer_grow(writer, bytes))
        return NULL;
    writer->size += bytes;
    return writer->data + writer->size - bytes;
}

enum { WRITER_STRETCH_BYTES = 128 << 10 };

void writer_long_bytes(Writer *writer, const uint8_t *data, size_t size);

static inline void writer_bytes(Writer *writer, const void *data, size_t size)
{
    if (size > WRITER_STRETCH_BYTES) {
        writer_long_bytes(writer, data, size);
        return;
    }
    void *room = size ? writer_extend(writer, size) : NULL;
    if (room)
        memcpy(room, data, size);
}

static inline void writer_text(Writer *writer, const char *text)
{
    writer_bytes(writer, text, strlen(text));
}

/* Appends a value's own bytes, which are little-endian: WRITER_PUT(writer, uint32_t, count). */
#define WRITER_PUT(writer, type, value) writer_bytes(writer, &(type){value}, sizeof(type))

/* Reports the failure of either. */
Status writer_append(Writer *writer, const Writer *more);

void writer_printf(Writer *writer, const char *format, ...) PRINTF_LIKE(2);

/* Hands the bytes over, or reports the failure. Either way the writer is empty afterwards. */
Status writer_finish(Writer *writer, Buffer **buffer);
Status writer_finish_for_sending(Writer *writer, Buffer **buffer); /* keeps room that is partly used, for the pool */
void writer_discard(Writer *writer);
