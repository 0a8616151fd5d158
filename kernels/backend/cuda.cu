/* The CUDA backend: a module that the daemon opens at run time. */
#include "kernels/backend/cuda_primitives.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef cudaError_t Launcher(const void *args, int64_t count, cudaStream_t stream);

/* Newer than the oldest toolkit that builds this, which a newer driver may still report. */
enum { ERROR_CONTAINED = 226, ERROR_TENSOR_MEMORY_LEAK = 721 };

static void *this_module;
static int device_ordinal;
static cudaMemPool_t pool; /* NULL on a card that has none, such as a fraction of a virtual GPU */
static thread_local char error_text[256];

static const char *last_error(void)
{
    return error_text;
}

static DeviceResult judge(cudaError_t error)
{
    if (error == cudaSuccess)
        return DEVICE_OK;
    snprintf(error_text, sizeof error_text, "%s (%s)", cudaGetErrorString(error), cudaGetErrorName(error));
    cudaGetLastError();
    switch ((int)error) {
    case cudaErrorMemoryAllocation:
        return DEVICE_OUT_OF_MEMORY;
    case cudaErrorAssert:
    case cudaErrorECCUncorrectable:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorExternalDevice:
    case cudaErrorMpsClientTerminated:
    case cudaErrorUnknown:
    case ERROR_CONTAINED:
    case ERROR_TENSOR_MEMORY_LEAK:
        return DEVICE_LOST;
    default:
        return DEVICE_REFUSED;
    }
}

#define CHECK(call)                          \
    do {                                     \
        DeviceResult checked_ = judge(call); \
        if (checked_ != DEVICE_OK)           \
            return checked_;                 \
    } while (0)

static __global__ void probe()
{
}

static DeviceResult create_pool(void)
{
    int has_pools;
    CHECK(cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, device_ordinal));
#ifdef GEOMD_FAULTS
    has_pools &= !getenv("GEOMD_FAULT_NO_POOLS");
#endif
    if (!has_pools)
        return DEVICE_OK;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device_ordinal};
    CHECK(cudaMemPoolCreate(&pool, &properties));
    uint64_t keep_everything = UINT64_MAX;
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything));
    int never = 0; /* or a small call could be made to wait for a long one's memory */
    return judge(cudaMemPoolSetAttribute(pool, cudaMemPoolReuseAllowInternalDependencies, &never));
}

static DeviceResult open_cuda(int ordinal, DeviceInfo *info)
{
    cudaDeviceProp properties;
    CHECK(cudaGetDeviceProperties(&properties, ordinal));
    CHECK(cudaSetDevice(ordinal));
    device_ordinal = ordinal;
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, probe)); /* fails if the module has no code for this GPU */

    snprintf(info->name, sizeof info->name, "%s", properties.name);
    info->capability_major = properties.major;
    info->capability_minor = properties.minor;
    info->processors = properties.multiProcessorCount;
    info->shares_host_memory = properties.integrated;
    CHECK(cudaDriverGetVersion(&info->driver_version));
    CHECK(cudaRuntimeGetVersion(&info->runtime_version));
    return create_pool();
}

static DeviceResult enter_thread(void)
{
    return judge(cudaSetDevice(device_ordinal));
}

static DeviceResult free_memory(size_t *bytes)
{
    size_t total;
    return judge(cudaMemGetInfo(bytes, &total));
}

static DeviceResult alloc(Stream *stream, size_t bytes, size_t, void **memory)
{
    bytes = bytes ? bytes : 1;
    return judge(pool ? cudaMallocFromPoolAsync(memory, bytes, pool, (cudaStream_t)stream) : cudaMalloc(memory, bytes));
}

static void release(Stream *stream, void *memory, size_t, size_t)
{
    if (!pool)
        judge(cudaStreamSynchronize((cudaStream_t)stream));
    judge(pool ? cudaFreeAsync(memory, (cudaStream_t)stream) : cudaFree(memory));
}

static void trim(void)
{
    if (pool)
        judge(cudaMemPoolTrimTo(pool, 0));
}

static DeviceResult alloc_pinned(size_t bytes, void **memory)
{
    return judge(cudaMallocHost(memory, bytes));
}

static void free_pinned(void *memory)
{
    judge(cudaFreeHost(memory));
}

static DeviceResult pin(void *memory, size_t bytes)
{
    return judge(cudaHostRegister(memory, bytes, cudaHostRegisterDefault));
}

static void unpin(void *memory)
{
    judge(cudaHostUnregister(memory));
}

static DeviceResult stream_new(bool urgent, Stream **stream)
{
    int lowest, highest;
    CHECK(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    return judge(
        cudaStreamCreateWithPriority((cudaStream_t *)stream, cudaStreamNonBlocking, urgent ? highest : lowest));
}

static void stream_free(Stream *stream)
{
    judge(cudaStreamDestroy((cudaStream_t)stream));
}

static DeviceResult stream_wait(Stream *stream)
{
    return judge(cudaStreamSynchronize((cudaStream_t)stream));
}

static DeviceResult stream_follow(Stream *stream, Event *event)
{
    return judge(cudaStreamWaitEvent((cudaStream_t)stream, (cudaEvent_t)event));
}

static DeviceResult event_new(bool timed, Event **event)
{
    return judge(cudaEventCreateWithFlags((cudaEvent_t *)event, timed ? cudaEventDefault : cudaEventDisableTiming));
}

static void event_free(void *event)
{
    judge(cudaEventDestroy((cudaEvent_t)event));
}

static DeviceResult event_record(Event *event, Stream *stream)
{
    return judge(cudaEventRecord((cudaEvent_t)event, (cudaStream_t)stream));
}

static DeviceResult event_wait(Event *event)
{
    return judge(cudaEventSynchronize((cudaEvent_t)event));
}

static DeviceResult event_interval(Event *from, Event *to, double *ms)
{
    float elapsed;
    CHECK(cudaEventElapsedTime(&elapsed, (cudaEvent_t)from, (cudaEvent_t)to));
    *ms = elapsed;
    return DEVICE_OK;
}

static DeviceResult copy(Stream *stream, void *to, const void *from, size_t bytes, CopyDirection direction)
{
    static const cudaMemcpyKind kinds[] = {cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDefault};
    return judge(cudaMemcpyAsync(to, from, bytes, kinds[direction], (cudaStream_t)stream));
}

static DeviceResult fill(Stream *stream, void *memory, int byte, size_t bytes)
{
    return judge(cudaMemsetAsync(memory, byte, bytes, (cudaStream_t)stream));
}

static DeviceResult launch(Stream *stream, Kernel *kernel, const void *args, int64_t count, const int *)
{
    void *launcher = __atomic_load_n(&kernel->launcher, __ATOMIC_RELAXED);
    if (!launcher) {
        char symbol[128];
        snprintf(symbol, sizeof symbol, "geomd_launch_%s", kernel->name);
        launcher = dlsym(this_module, symbol);
        if (!launcher)
            return judge(cudaErrorSymbolNotFound);
        __atomic_store_n(&kernel->launcher, launcher, __ATOMIC_RELAXED);
    }
    return judge(((Launcher *)launcher)(args, count, (cudaStream_t)stream));
}

static DeviceResult sort(Stream *stream, SortPairs *pairs, void *scratch, size_t *scratch_bytes)
{
    return judge(cuda_sort((cudaStream_t)stream, pairs, scratch, scratch_bytes));
}

static DeviceResult scan(Stream *stream, const uint32_t *in, uint32_t *out, int64_t count, void *scratch,
                         size_t *scratch_bytes)
{
    return judge(cuda_scan((cudaStream_t)stream, in, out, count, scratch, scratch_bytes));
}

static DeviceResult graph_begin(Stream *stream)
{
    return judge(cudaStreamBeginCapture((cudaStream_t)stream, cudaStreamCaptureModeThreadLocal));
}

static DeviceResult graph_end(Stream *stream, Graph **graph)
{
    cudaGraph_t captured;
    CHECK(cudaStreamEndCapture((cudaStream_t)stream, &captured));
    cudaError_t error = cudaGraphInstantiateWithFlags((cudaGraphExec_t *)graph, captured, 0);
    cudaGraphDestroy(captured);
    return judge(error);
}

static DeviceResult graph_launch(Stream *stream, Graph *graph)
{
    return judge(cudaGraphLaunch((cudaGraphExec_t)graph, (cudaStream_t)stream));
}

static void graph_free(void *graph)
{
    judge(cudaGraphExecDestroy((cudaGraphExec_t)graph));
}

/* The runtime has no calls for shared memory. It has loaded the driver, which the module does not link. */
#ifndef DRIVER
static void *driver_function(const char *name)
{
    static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return dlsym(driver, name);
}
#define DRIVER(name) ((decltype(&name))driver_function(#name))
#endif

static void unmap_shared(void *memory, size_t bytes)
{
    DRIVER(cuMemUnmap)((CUdeviceptr)memory, bytes);
    DRIVER(cuMemAddressFree)((CUdeviceptr)memory, bytes);
}

/* The mapping keeps the memory alive, whatever becomes of the process that made it. */
static DeviceResult map_shared(int descriptor, size_t bytes, void **memory)
{
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address = 0;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device_ordinal}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = DRIVER(cuMemImportFromShareableHandle)(&handle, (void *)(intptr_t)descriptor,
                                                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (result == CUDA_SUCCESS) {
        bool is_reserved = (result = DRIVER(cuMemAddressReserve)(&address, bytes, 0, 0, 0)) == CUDA_SUCCESS;
        if (is_reserved && ((result = DRIVER(cuMemMap)(address, bytes, 0, handle, 0)) != CUDA_SUCCESS ||
                            (result = DRIVER(cuMemSetAccess)(address, bytes, &access, 1)) != CUDA_SUCCESS))
            unmap_shared((void *)address, bytes);
        DRIVER(cuMemRelease)(handle);
    }
    *memory = (void *)address;
    snprintf(error_text, sizeof error_text, "the driver's error %d", (int)result);
    return result == CUDA_SUCCESS ? DEVICE_OK : DEVICE_REFUSED;
}

extern "C" __attribute__((visibility("default"))) const Backend *geomd_cuda_backend(void *module)
{
    static const Backend backend = {
        .name = "cuda",
        .is_gpu = true,
        .last_error = last_error,
        .open = open_cuda,
        .enter_thread = enter_thread,
        .free_memory = free_memory,
        .alloc = alloc,
        .free = release,
        .trim = trim,
        .alloc_pinned = alloc_pinned,
        .free_pinned = free_pinned,
        .stream_new = stream_new,
        .stream_free = stream_free,
        .stream_wait = stream_wait,
        .stream_follow = stream_follow,
        .event_new = event_new,
        .event_free = event_free,
        .event_record = event_record,
        .event_wait = event_wait,
        .event_interval = event_interval,
        .copy = copy,
        .fill = fill,
        .launch = launch,
        .sort = sort,
        .scan = scan,
        .graph_begin = graph_begin,
        .graph_end = graph_end,
        .graph_launch = graph_launch,
        .graph_free = graph_free,
        .map_shared = map_shared,
        .unmap_shared = unmap_shared,
        .pin = pin,
        .unpin = unpin,
    };
    this_module = module;
    return &backend;
}
