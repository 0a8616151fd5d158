#include "protocol/writer.h"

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

bool writer_grow(Writer *writer, size_t bytes)
{
    if (writer->status != STATUS_OK)
        return false;
    if (writer->data && bytes <= writer->capacity - writer->size)
        return true;
    size_t needed = bytes > SIZE_MAX - writer->size ? SIZE_MAX : writer->size + bytes;
    /* Large blocks grow by remapping, so small steps cost little and overshoot the budget less. */
    size_t usual = writer->capacity + (writer->capacity < (1 << 20) ? writer->capacity + 256 : writer->capacity / 8);
    size_t capacity = needed > usual ? needed : usual;
    writer->status = host_resize(capacity, &writer->data);
    writer->capacity = writer->status == STATUS_OK ? capacity : writer->size;
    return writer->status == STATUS_OK;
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
    if (status == STATUS_OK && (!writer->data || writer->capacity - writer->size > (1 << 16)))
        status = host_resize(writer->size, &writer->data);
    if (status == STATUS_OK) {
        status = buffer_adopt(writer->data, writer->size, buffer);
        writer->data = NULL;
    }
    writer_discard(writer);
    return status;
}

void writer_discard(Writer *writer)
{
    host_free(writer->data);
    *writer = (Writer){0};
}
