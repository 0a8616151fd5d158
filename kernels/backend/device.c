#include "kernels/backend/device.h"

#include "common/fault.h"
#include "common/host_memory.h"
#include "kernels/backend/compute.h"

#include <dlfcn.h>
#include <stdatomic.h>

Device the_device;

static atomic_size_t used;
static Stream *idle_stream; /* frees what no lane is using */

static Status open_backend(const Backend *backend, int ordinal)
{
    the_device.backend = backend;
    the_device.budget = SIZE_MAX / 2;
    if (backend->open(ordinal, &the_device.info) != DEVICE_OK || backend->stream_new(false, &idle_stream) != DEVICE_OK)
        return FAIL(STATUS_UNAVAILABLE, "CUDA device %d cannot be used: %s", ordinal, backend->last_error());
    return STATUS_OK;
}

Status device_open_cpu(void)
{
    return open_backend(&cpu_backend, 0);
}

Status device_open_cuda(const char *module_path, int ordinal)
{
    void *module = dlopen(module_path, RTLD_NOW | RTLD_LOCAL);
    CudaEntry *entry = module ? (CudaEntry *)dlsym(module, CUDA_ENTRY_NAME) : NULL;
    if (!entry)
        return FAIL(STATUS_UNAVAILABLE, "the CUDA module cannot be loaded: %s", dlerror());
    return open_backend(entry(module), ordinal);
}

void device_close(void)
{
    the_device.backend->stream_free(idle_stream);
}

Status device_check(DeviceResult result, const char *doing)
{
    if (result == DEVICE_OK)
        return STATUS_OK;
    const char *cause = the_device.backend->last_error();
    if (result == DEVICE_OUT_OF_MEMORY)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "the device ran out of memory while %s, though within --device-memory: another program has taken "
                    "it. Stop that program, or lower --device-memory",
                    doing);
    if (result == DEVICE_REFUSED)
        return FAIL(STATUS_INTERNAL, "the device failed while %s: %s", doing, cause);
    if (the_device.lost)
        the_device.lost(cause);
    return FAIL(STATUS_UNAVAILABLE, "the device failed while %s: %s. The daemon is restarting; try again", doing,
                cause);
}

static Status evict_one(Compute *compute, bool *evicted)
{
    *evicted = false;
    return the_device.evict ? the_device.evict(compute, evicted) : STATUS_OK;
}

static Status make_room(Compute *compute, size_t bytes)
{
    while (atomic_fetch_add(&used, bytes) + bytes > the_device.budget) {
        used -= bytes;
        bool evicted;
        TRY(evict_one(compute, &evicted));
        if (!evicted && used + bytes > the_device.budget)
            return FAIL(STATUS_UNAVAILABLE, "device memory is busy with other calls; try again");
    }
    return STATUS_OK;
}

static DeviceResult try_alloc(Compute *compute, size_t bytes, void **memory)
{
    if (fault_strikes(FAULT_DEVICE_ALLOCATION))
        return DEVICE_OUT_OF_MEMORY;
    return the_device.backend->alloc(compute->stream, bytes, memory);
}

/* The ledger has room, so another program has the memory, or the pool holds it in the wrong pieces. */
static Status alloc_evicting(Compute *compute, size_t bytes, void **memory)
{
    DeviceResult result = try_alloc(compute, bytes, memory);
    for (bool evicted = true; result == DEVICE_OUT_OF_MEMORY && evicted;) {
        TRY(evict_one(compute, &evicted));
        TRY(compute_wait(compute));
        device_trim();
        result = try_alloc(compute, bytes, memory);
    }
    return device_check(result, "allocating");
}

Status device_alloc(Compute *compute, size_t bytes, void **memory)
{
    TRY(make_room(compute, bytes));
    Status status = alloc_evicting(compute, bytes, memory);
    if (status != STATUS_OK)
        used -= bytes;
    return status;
}

void device_free(Stream *stream, void *memory, size_t bytes)
{
    the_device.backend->free(stream, memory, bytes);
    used -= bytes;
}

void device_free_idle(void *memory, size_t bytes)
{
    the_device.backend->enter_thread();
    device_free(idle_stream, memory, bytes);
}

size_t device_used(void)
{
    return used;
}

size_t device_free_bytes(void)
{
    size_t bytes = 0;
    the_device.backend->enter_thread();
    the_device.backend->free_memory(&bytes);
    return bytes;
}

void device_trim(void)
{
    the_device.backend->enter_thread();
    the_device.backend->stream_wait(idle_stream);
    the_device.backend->trim();
}
