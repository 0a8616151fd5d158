#include "protocol/writer.h"

#include "common/interruption.h"

#include <stdarg.h>
#include <stdio.h>

static void discard_deferred(void *writer)
{
    writer_discard(writer);
}

Status writer_new(Arena *arena, Writer **writer)
{
    TRY(ARENA_ZEROED(arena, 1, writer));
    return arena_defer(arena, discard_deferred, *writer);
}

Status writer_begin(Arena *arena, Writer **writer)
{
    if (!*writer)
        return writer_new(arena, writer);
    **writer = (Writer){(*writer)->data, .allocated = (*writer)->allocated};
    return STATUS_OK;
}

bool writer_grow(Writer *writer, size_t bytes)
{
    if (writer->status != STATUS_OK)
        return false;
    size_t needed = bytes > SIZE_MAX - writer->size ? SIZE_MAX : writer->size + bytes;
    writer->status = interruption_check();
    if (writer->status == STATUS_OK && (!writer->data || needed > writer->allocated)) {
        /* Large blocks grow by remapping, so small steps cost little and overshoot the budget less. */
        size_t had = writer->allocated, usual = had + (had < (1 << 20) ? had + 256 : had / 8);
        size_t wanted = needed > usual ? needed : usual;
        writer->status = host_resize(wanted, &writer->data);
        writer->allocated = writer->status == STATUS_OK ? wanted : had;
    }
    if (writer->status != STATUS_OK)
        writer->capacity = writer->size;
    else
        writer->capacity = writer->allocated - writer->size > WRITER_STRETCH_BYTES ? writer->size + WRITER_STRETCH_BYTES
                                                                                   : writer->allocated;
    return writer->status == STATUS_OK;
}

void writer_long_bytes(Writer *writer, const uint8_t *data, size_t size)
{
    enum { STEP_BYTES = 8 << 20 };
    for (size_t step; size && writer_grow(writer, size); data += step, size -= step, writer->size += step)
        memcpy(writer->data + writer->size, data, step = size < STEP_BYTES ? size : STEP_BYTES);
}

Status writer_append(Writer *writer, const Writer *more)
{
    if (more->status != STATUS_OK) /* perhaps on another thread, which has the message */
        return interruption_check() != STATUS_OK
                   ? interruption_check()
                   : FAIL(more->status, "there is too little memory to read it; raise --host-memory");
    writer_bytes(writer, more->data, more->size);
    return writer->status;
}

void writer_printf(Writer *writer, const char *format, ...)
{
    size_t room = 128;
    while (writer_grow(writer, room)) {
        va_list arguments;
        va_start(arguments, format);
        size_t length = (size_t)vsnprintf((char *)writer->data + writer->size, room, format, arguments);
        va_end(arguments);
        if (length < room) {
            writer->size += length;
            return;
        }
        room = length + 1;
    }
}

Status writer_finish(Writer *writer, Buffer **buffer)
{
    Status status = writer->status;
    if (status == STATUS_OK && (!writer->data || writer->allocated - writer->size > (1 << 16)))
        status = host_resize(writer->size, &writer->data);
    if (status == STATUS_OK) {
        status = buffer_adopt(writer->data, writer->size, buffer);
        writer->data = NULL;
    }
    writer_discard(writer);
    return status;
}

/* A block that was cut to size would be too small for the next such file, which would then wait for fresh pages. */
Status writer_finish_for_sending(Writer *writer, Buffer **buffer)
{
    if (writer->size > writer->allocated / 4 && writer->allocated < host_limit() / 32)
        writer->allocated = writer->size;
    return writer_finish(writer, buffer);
}

void writer_discard(Writer *writer)
{
    host_free(writer->data);
    *writer = (Writer){0};
}
