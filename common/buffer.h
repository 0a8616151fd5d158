/* Bytes shared by reference count. Once shared, they never change. */
#pragma once

#include "common/arena.h"

#include <stdint.h>

typedef struct Buffer Buffer;

/* Whoever keeps copies of buffers elsewhere: the daemon's device cache. */
typedef struct {
    Status (*fetch)(Buffer *buffer);   /* sets `data` */
    void (*forget)(Buffer *buffer);    /* the buffer is about to end */
    bool (*has)(const Buffer *buffer); /* a copy of it, or something made from it */
} BufferKeeper;

struct Buffer {
    uint8_t *data; /* NULL while the bytes are on the device alone, or in a client's memory: see buffer_fetch */
    size_t size;
    BufferKeeper *keeper;
    int references;
    bool is_gpu_memory;              /* a client's, so `data` is not for the host to read */
    Buffer *parent;                  /* of a slice */
    Buffer *lender;                  /* a slice of a client's memory, until the keeper has copied the bytes from it */
    void (*release)(Buffer *buffer); /* frees `data` */
};

Status buffer_new(size_t size, Buffer **buffer);
Status buffer_copy(const void *data, size_t size, Buffer **buffer);

/* Takes over memory from host_alloc, even on failure. `memory` may be NULL, for a keeper to fill later. */
Status buffer_adopt(void *memory, size_t size, Buffer **buffer);

/* Uses memory that the caller keeps alive for longer than the buffer. */
Status buffer_borrow(const void *data, size_t size, Buffer **buffer);

/* Maps an open file for reading. The descriptor may be closed afterwards. */
Status buffer_map(int descriptor, size_t size, Buffer **buffer);

/* A part of `parent`, without a copy. */
Status buffer_slice(Buffer *parent, size_t offset, size_t size, Buffer **buffer);

Buffer *buffer_retain(Buffer *buffer);
void buffer_release(Buffer *buffer); /* NULL is allowed */

/* Hands a reference to an arena, even on failure. */
Status buffer_defer(Arena *arena, Buffer *buffer);

/* Makes `data` readable on the host. */
Status buffer_fetch(Buffer *buffer);
bool buffer_is_on_host(const Buffer *buffer);
bool buffer_is_on_device(const Buffer *buffer);
