/* A device, and the ledger of its memory. */
#pragma once

#include "common/status.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/tuning.h"

/* Set up before any other thread uses it. Afterwards only `used` changes. */
typedef struct {
    const Backend *backend;
    DeviceInfo info;
    Tuning tuning;
    size_t budget;
    _Atomic size_t used;
    Stream *idle_stream; /* frees what no lane is using */

    void *cache;
    Status (*evict)(void *cache, bool *evicted); /* frees one cached thing that no job holds */
    void (*lost)(const char *cause);             /* called on every failure that only a new process cures */
} Device;

Status device_open_cpu(Device *device);
Status device_open_cuda(Device *device, const char *module_path, int ordinal);
void device_close(Device *device);

/* Turns a backend's result into a status. `doing` completes "the device failed while …". */
Status device_check(const Device *device, DeviceResult result, const char *doing);

/* Counts the memory against the budget, evicting as needed. Use compute_alloc. */
Status device_alloc(Device *device, Stream *stream, size_t bytes, void **memory);
void device_free(Device *device, Stream *stream, void *memory, size_t bytes);

/* For memory that no stream uses any more; any thread may call it. */
void device_free_idle(Device *device, void *memory, size_t bytes);

size_t device_free_bytes(const Device *device); /* as the driver or the system sees it */
void device_trim(const Device *device);
