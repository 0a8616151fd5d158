/* The one device that this process owns, and the ledger of its memory. */
#pragma once

#include "common/status.h"
#include "kernels/backend/backend.h"

typedef struct Compute Compute;

typedef struct {
    const Backend *backend;
    DeviceInfo info;
    size_t budget;
    Status (*evict)(Compute *compute, bool *evicted); /* frees one cached thing that no job holds */
    void (*lost)(const char *cause);                  /* called on every failure that only a new process cures */
} Device;

/* Set up before any other thread starts, and constant afterwards. */
extern Device the_device;

Status device_open_cpu(void);
Status device_open_cuda(const char *module_path, int ordinal);

/* Turns a backend's result into a status. `doing` completes "the device failed while …". */
Status device_check(DeviceResult result, const char *doing);

/* Counts the memory against the budget, evicting as needed. Use compute_alloc. */
Status device_alloc(Compute *compute, size_t bytes, void **memory);

/* For memory that no stream uses any more; any thread may call it. */
void device_free_idle(void *memory, size_t bytes);
void device_free(Stream *stream, void *memory, size_t bytes);

size_t device_used(void);
size_t device_free_bytes(void); /* as the driver or the system sees it */
void device_trim(void);
void device_close(void);
