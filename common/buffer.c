#include "common/buffer.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

Status buffer_borrow(const void *data, size_t size, Buffer **buffer)
{
    TRY(host_alloc(sizeof **buffer, buffer));
    **buffer = (Buffer){.data = (uint8_t *)data, .size = size, .references = 1};
    return STATUS_OK;
}

static void free_data(Buffer *buffer)
{
    host_free(buffer->data);
}

Status buffer_adopt(void *memory, size_t size, Buffer **buffer)
{
    Status status = buffer_borrow(memory, size, buffer);
    if (status != STATUS_OK)
        host_free(memory);
    else
        (*buffer)->release = free_data;
    return status;
}

Status buffer_new(size_t size, Buffer **buffer)
{
    void *memory;
    TRY(host_alloc(size, &memory));
    return buffer_adopt(memory, size, buffer);
}

Status buffer_copy(const void *data, size_t size, Buffer **buffer)
{
    TRY(buffer_new(size, buffer));
    if (size)
        memcpy((*buffer)->data, data, size);
    return STATUS_OK;
}

static void unmap_data(Buffer *buffer)
{
    munmap(buffer->data, buffer->size);
}

Status buffer_map(int descriptor, size_t size, Buffer **buffer)
{
    if (size == 0)
        return buffer_new(0, buffer);
    void *memory = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "cannot map %s of a file: %s", size_text(size).text, strerror(errno));
    Status status = buffer_borrow(memory, size, buffer);
    if (status != STATUS_OK)
        munmap(memory, size);
    else
        (*buffer)->release = unmap_data;
    return status;
}

Status buffer_slice(Buffer *parent, size_t offset, size_t size, Buffer **buffer)
{
    TRY(buffer_borrow(parent->data + offset, size, buffer));
    (*buffer)->parent = buffer_retain(parent);
    return STATUS_OK;
}

Buffer *buffer_retain(Buffer *buffer)
{
    if (buffer)
        __atomic_add_fetch(&buffer->references, 1, __ATOMIC_RELAXED);
    return buffer;
}

void buffer_release(Buffer *buffer)
{
    if (!buffer || __atomic_sub_fetch(&buffer->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    if (buffer->keeper)
        buffer->keeper->forget(buffer);
    if (buffer->release)
        buffer->release(buffer);
    buffer_release(buffer->parent);
    buffer_release(buffer->lender);
    host_free(buffer);
}

static void release_deferred(void *buffer)
{
    buffer_release(buffer);
}

Status buffer_defer(Arena *arena, Buffer *buffer)
{
    return arena_defer(arena, release_deferred, buffer);
}

bool buffer_is_on_host(const Buffer *buffer)
{
    return __atomic_load_n(&buffer->data, __ATOMIC_ACQUIRE) != NULL;
}

bool buffer_is_on_device(const Buffer *buffer)
{
    const BufferKeeper *keeper = __atomic_load_n(&buffer->keeper, __ATOMIC_ACQUIRE);
    return keeper && keeper->has(buffer);
}

Status buffer_fetch(Buffer *buffer)
{
    return buffer_is_on_host(buffer) ? STATUS_OK : buffer->keeper->fetch(buffer);
}
