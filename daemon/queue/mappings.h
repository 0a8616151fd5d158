/* A client's shared memory, as the daemon has mapped it. Clients use the same few blocks again and again, and mapping
 * one costs more than copying it, so a connection keeps its mappings from call to call. One thread has them at a time.
 */
#pragma once

#include "common/buffer.h"
#include "kernels/backend/device.h"

#include <sys/stat.h>

typedef struct Mappings Mappings; /* starts as NULL */

/* Whether it is a memfd that cannot shrink, and so can be mapped without the risk of a SIGBUS. */
bool is_sealed_memory(int descriptor);

/* The whole of such memory. The client can change it at any time. `*memory` is a reference for the caller. */
Status mappings_get(Mappings **mappings, int descriptor, const struct stat *facts, Buffer **memory);

/* Pins the first `bytes` of memory that mappings_get has given, within a limit for all clients together. Returns how
 * many bytes are pinned. */
size_t mappings_pin(Mappings *mappings, const Device *device, const Buffer *memory, size_t bytes);

/* As mappings_get, for memory on the GPU. Its descriptors cannot be told
 * apart, so the client gives each block an id. Only the last is kept, and for that `descriptor` may be -1. */
Status mappings_get_gpu(Mappings **mappings, const Device *device, int descriptor, uint64_t id, size_t size,
                        Buffer **memory);

/* On the loop. Unmapping takes long, so the pool does it if `may_wait`. */
void mappings_release(Mappings *mappings, bool may_wait);
