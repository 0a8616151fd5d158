#include "kernels/backend/device.h"

#include "common/fault.h"

#include <dlfcn.h>
#include <stdatomic.h>

static Tuning tuning_for_gpu(int64_t processors)
{
    return (Tuning){
        .processors = (int)processors,
        .has_warps = true,
        .site_slowdown = 1,
        .cell_slowdown = 1,
        .filling_sites = 1 << 17,
        .generated_points = 1 << 22,
        .reduction_groups = MOST_REDUCTION_GROUPS,
        .small_plan_ms = 1,
        .short_plan_ms = 100,
        .joined_spans = INT32_MAX,
        .searched_sites = INT32_MAX,
        .neighbor_entries = 1 << 22,
        .surface_cells = INT32_MAX,
        .winding_ns = 1e7,
        .cells_signed_together = 8,
        .sky_fans = processors << 16, /* about 25 ms, since each launch ends with a wait for its slowest warps */
        .filling_sky_fans = 1 << 19,
        .camera_groups = 3072,
        .cholesky_tile_products = 1 << 20,
        .launch_cost = 3e5,
        .dissection_leaf = 0,
        .replayed_cg_rounds = 8,
        .tap_products = (int64_t)1 << 35,
        .most_taps = 100,
        .fft_batch_bytes = 256 << 20,
    };
}

static Tuning tuning_for_cpu(int64_t processors)
{
    return (Tuning){
        .processors = (int)processors,
        .has_warps = false,
        .site_slowdown = 500,
        .cell_slowdown = 100,
        .filling_sites = processors << 8,
        .generated_points = 1 << 17,
        .reduction_groups = 128,
        .small_plan_ms = 0.05,
        .short_plan_ms = 2,
        .joined_spans = processors << 7,
        .searched_sites = processors << 14,
        .neighbor_entries = 1 << 18,
        .surface_cells = 1 << 25,
        .winding_ns = 3e4,
        .cells_signed_together = 32,
        .sky_fans = processors << 12,
        .filling_sky_fans = processors << 10,
        .camera_groups = 128,
        .cholesky_tile_products = 1 << 13,
        .launch_cost = 0,
        .dissection_leaf = 2048,
        .replayed_cg_rounds = 1,
        .tap_products = 1 << 29,
        .most_taps = 800,
        .fft_batch_bytes = 8 << 20,
    };
}

static Status open_backend(Device *device, const Backend *backend, int ordinal, Tuning (*tuning_for)(int64_t))
{
    device->backend = backend;
    device->budget = SIZE_MAX / 2;
    if (backend->open(ordinal, &device->info) != DEVICE_OK ||
        backend->stream_new(false, &device->idle_stream) != DEVICE_OK)
        return FAIL(STATUS_UNAVAILABLE, "CUDA device %d cannot be used: %s", ordinal, backend->last_error());
    device->tuning = tuning_for(device->info.processors);
    return STATUS_OK;
}

Status device_open_cpu(Device *device)
{
    return open_backend(device, &cpu_backend, 0, tuning_for_cpu);
}

Status device_open_cuda(Device *device, const char *module_path, int ordinal)
{
    void *module = dlopen(module_path, RTLD_NOW | RTLD_LOCAL);
    CudaEntry *entry = module ? (CudaEntry *)dlsym(module, CUDA_ENTRY_NAME) : NULL;
    if (!entry)
        return FAIL(STATUS_UNAVAILABLE, "the CUDA module cannot be loaded: %s", dlerror());
    return open_backend(device, entry(module), ordinal, tuning_for_gpu);
}

void device_close(Device *device)
{
    device->backend->stream_free(device->idle_stream);
}

Status device_check(const Device *device, DeviceResult result, const char *doing)
{
    if (result == DEVICE_OK)
        return STATUS_OK;
    const char *cause = device->backend->last_error();
    if (result == DEVICE_OUT_OF_MEMORY)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "the device ran out of memory while %s, though within --device-memory: another program has taken "
                    "it. Stop that program, or lower --device-memory",
                    doing);
    if (result == DEVICE_REFUSED)
        return FAIL(STATUS_INTERNAL, "the device failed while %s: %s", doing, cause);
    if (device->lost)
        device->lost(cause);
    return FAIL(STATUS_UNAVAILABLE, "the device failed while %s: %s. The daemon is restarting; try again", doing,
                cause);
}

static Status evict_one(const Device *device, bool *evicted)
{
    *evicted = false;
    return device->evict ? device->evict(device->cache, evicted) : STATUS_OK;
}

static Status make_room(Device *device, size_t bytes)
{
    while (atomic_fetch_add(&device->used, bytes) + bytes > device->budget) {
        device->used -= bytes;
        bool evicted;
        TRY(evict_one(device, &evicted));
        if (!evicted && device->used + bytes > device->budget)
            return FAIL(STATUS_UNAVAILABLE, "device memory is busy with other calls; try again");
    }
    return STATUS_OK;
}

static DeviceResult try_alloc(const Device *device, Stream *stream, size_t bytes, void **memory)
{
    if (fault_strikes(FAULT_DEVICE_ALLOCATION))
        return DEVICE_OUT_OF_MEMORY;
    size_t used = device->used;
    return device->backend->alloc(stream, bytes, used < device->budget ? device->budget - used : 0, memory);
}

/* The ledger has room, so another program has the memory, or the pool holds it in the wrong pieces. */
static Status alloc_evicting(const Device *device, Stream *stream, size_t bytes, void **memory)
{
    DeviceResult result = try_alloc(device, stream, bytes, memory);
    for (bool evicted = true; result == DEVICE_OUT_OF_MEMORY && evicted;) {
        TRY(evict_one(device, &evicted));
        TRY(device_check(device, device->backend->stream_wait(stream), "computing"));
        device_trim(device);
        result = try_alloc(device, stream, bytes, memory);
    }
    return device_check(device, result, "allocating");
}

Status device_alloc(Device *device, Stream *stream, size_t bytes, void **memory)
{
    TRY(make_room(device, bytes));
    Status status = alloc_evicting(device, stream, bytes, memory);
    if (status != STATUS_OK)
        device->used -= bytes;
    return status;
}

void device_free(Device *device, Stream *stream, void *memory, size_t bytes)
{
    device->backend->free(stream, memory, bytes, device->budget / 4);
    device->used -= bytes;
}

void device_free_idle(Device *device, void *memory, size_t bytes)
{
    device->backend->enter_thread();
    device_free(device, device->idle_stream, memory, bytes);
}

size_t device_free_bytes(const Device *device)
{
    size_t bytes = 0;
    device->backend->enter_thread();
    device->backend->free_memory(&bytes);
    return bytes;
}

void device_trim(const Device *device)
{
    device->backend->enter_thread();
    device->backend->stream_wait(device->idle_stream);
    device->backend->trim();
}
