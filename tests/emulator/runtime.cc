/* The CUDA runtime of the emulated GPU.
 *
 * A stream only queues its work. The thread that waits for a stream or an event does that work, and of other streams'
 * work only what events order before it. So a missing wait always reads stale or poisoned memory.
 *
 * GEOMD_EMULATED_CARD      "integrated" or "without pools"
 * GEOMD_EMULATED_ERROR     the number of the error to report for an illegal address
 * GEOMD_EMULATED_LAUNCHES  a file to which the addresses of all kernels, and of those that run, are added */
#include <chrono>
#include <cstdio>
#include <deque>
#include <dlfcn.h>
#include <fcntl.h>
#include <functional>
#include <malloc.h>
#include <memory>
#include <mutex>
#include <set>
#include <sys/mman.h>
#include <sys/stat.h>
#include <utility>
#include <vector>

#include "cuda.h"
#include "cuda_runtime.h"

using Task = std::function<void()>;
using Clock = std::chrono::steady_clock;

struct CUgraph_st {
    std::vector<Task> tasks;
};

struct CUstream_st {
    std::deque<Task> tasks;
    cudaGraph_t captured;
};

/* One recording of an event. A wait is for the recording that was the latest when it was asked for. */
struct Mark {
    cudaStream_t stream; /* NULL once it has been passed */
    Clock::time_point passed_at;
};

struct CUevent_st {
    std::shared_ptr<Mark> mark;
    bool is_timed;
};

enum { PROCESSORS = 2, ALIGNMENT = 256, VERSION = 12000 };
static const size_t MEMORY_BYTES = (size_t)4 << 30;

static std::recursive_mutex device_mutex;
static std::set<cudaStream_t> streams;
static cudaError_t fatal_error; /* once a kernel has failed, so does all that follows */
static thread_local cudaError_t last_error;

#define LOCK_DEVICE() std::lock_guard locked(device_mutex)

static cudaError_t report(cudaError_t error)
{
    if (error)
        last_error = error;
    return error;
}

cudaError_t cudaGetLastError()
{
    return std::exchange(last_error, cudaSuccess);
}

const char *cudaGetErrorName(cudaError_t error)
{
#define NAME(name, number) error == name ? #name:
    return EMULATED_ERRORS(NAME) "unknown";
}

const char *cudaGetErrorString(cudaError_t)
{
    return "an error of the emulated GPU";
}

/* ---- The device ---- */

static bool card_is(const char *kind)
{
    const char *card = getenv("GEOMD_EMULATED_CARD");
    return card && strcmp(card, kind) == 0;
}

cudaError_t cudaSetDevice(int ordinal)
{
    return report(ordinal == 0 ? cudaSuccess : cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int ordinal)
{
    *properties = {"Emulated GPU", __CUDA_ARCH__ / 100, 0, PROCESSORS, card_is("integrated")};
    return cudaSetDevice(ordinal);
}

cudaError_t cudaDeviceGetAttribute(int *has_pools, cudaDeviceAttr, int)
{
    *has_pools = !card_is("without pools");
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    return cudaDriverGetVersion(version);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, void (*)())
{
    return cudaSuccess;
}

/* ---- Streams ---- */

static cudaError_t add_task(cudaStream_t stream, Task task)
{
    LOCK_DEVICE();
    if (stream->captured)
        stream->captured->tasks.push_back(std::move(task));
    else
        stream->tasks.push_back(std::move(task));
    return report(fatal_error);
}

/* For work that touches memory, which stops with the first fatal error. */
static cudaError_t add_work(cudaStream_t stream, Task work)
{
    return add_task(stream, [work = std::move(work)] { fatal_error ? void() : work(); });
}

static void run_next_task(cudaStream_t stream)
{
    Task task = std::move(stream->tasks.front());
    stream->tasks.pop_front();
    task();
}

static void run_all_tasks(cudaStream_t stream)
{
    while (!stream->tasks.empty())
        run_next_task(stream);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *lowest, int *highest)
{
    *lowest = *highest = 0;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned, int)
{
    LOCK_DEVICE();
    streams.insert(*stream = new CUstream_st());
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    LOCK_DEVICE();
    if (stream->captured)
        return report(cudaErrorStreamCaptureUnsupported);
    run_all_tasks(stream);
    return report(fatal_error);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    LOCK_DEVICE();
    run_all_tasks(stream);
    streams.erase(stream);
    delete stream;
    return cudaSuccess;
}

/* ---- Kernels ---- */

/* The linker's list of all that is marked __global__. */
extern const void *const __start___patchable_function_entries[], *const __stop___patchable_function_entries[];

static Dl_info this_module()
{
    Dl_info module;
    dladdr(&streams, &module);
    return module;
}

static uintptr_t within_module(const void *address)
{
    return (uintptr_t)address - (uintptr_t)this_module().dli_fbase;
}

static void log_launch(const void *kernel)
{
    static std::set<const void *> logged;
    static const char *const path = getenv("GEOMD_EMULATED_LAUNCHES");
    FILE *log = path && logged.insert(kernel).second ? fopen(path, "ae") : nullptr;
    if (!log)
        return;
    setlinebuf(log); /* other daemons write to it too */
    if (logged.size() == 1)
        for (auto entry = __start___patchable_function_entries; entry < __stop___patchable_function_entries; entry++)
            fprintf(log, "has %zx\n", within_module(*entry));
    fprintf(log, "ran %zx\n", within_module(kernel));
    fclose(log);
}

static cudaError_t error_of(emulator::Outcome outcome)
{
    const char *number = getenv("GEOMD_EMULATED_ERROR");
    if (outcome == emulator::ILLEGAL_ADDRESS)
        return number ? (cudaError_t)atoi(number) : cudaErrorIllegalAddress;
    return outcome == emulator::MISALIGNED_ADDRESS ? cudaErrorMisalignedAddress : cudaErrorLaunchTimeout;
}

void emulator::enqueue(cudaStream_t stream, Work *work)
{
    add_work(stream, [owned = std::shared_ptr<Work>(work)] { owned->run(); });
}

void emulator::enqueue_kernel(cudaStream_t stream, dim3 blocks, dim3 threads, const void *kernel, Work *each_thread)
{
    std::shared_ptr<Work> owned(each_thread);
    if (blocks.x - 1 >= INT32_MAX || blocks.y - 1 >= UINT16_MAX || blocks.z - 1 >= UINT16_MAX ||
        (uint64_t)threads.x * threads.y * threads.z - 1 >= MOST_THREADS) {
        report(cudaErrorInvalidConfiguration);
        return;
    }
    add_work(stream, [=] {
        log_launch(kernel);
        Outcome outcome = run_kernel(blocks, threads, owned.get());
        if (outcome == FINISHED)
            return;
        fatal_error = error_of(outcome);
        fprintf(stderr, "%s in block %u, thread %u, at `addr2line -Cfie %s %zx`\n",
                outcome == DEADLOCK ? "Lanes wait for others that never come" : cudaGetErrorName(fatal_error),
                blockIdx.x, threadIdx.x, this_module().dli_fname,
                within_module(outcome == ILLEGAL_ADDRESS ? (void *)failed_instruction : kernel));
    });
}

/* ---- Events ---- */

static void run_up_to(const std::shared_ptr<Mark> &mark)
{
    while (mark && mark->stream)
        run_next_task(mark->stream);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    *event = new CUevent_st{nullptr, !(flags & cudaEventDisableTiming)};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    LOCK_DEVICE();
    if (stream->captured)
        return report(cudaErrorStreamCaptureUnsupported);
    event->mark = std::make_shared<Mark>(Mark{stream, {}});
    return add_task(stream, [mark = event->mark] { *mark = {nullptr, Clock::now()}; });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event)
{
    LOCK_DEVICE();
    return add_task(stream, [mark = event->mark] { run_up_to(mark); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    LOCK_DEVICE();
    run_up_to(event->mark);
    return report(fatal_error);
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t from, cudaEvent_t to)
{
    LOCK_DEVICE();
    if (!from->is_timed || !to->is_timed || !from->mark || !to->mark)
        return report(cudaErrorInvalidValue);
    if (from->mark->stream || to->mark->stream)
        return cudaErrorNotReady;
    *ms = std::chrono::duration<float, std::milli>(to->mark->passed_at - from->mark->passed_at).count();
    return cudaSuccess;
}

/* ---- Graphs ---- */

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode)
{
    LOCK_DEVICE();
    stream->captured = new CUgraph_st;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    LOCK_DEVICE();
    *graph = std::exchange(stream->captured, nullptr);
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *instance, cudaGraph_t graph, unsigned long long)
{
    *instance = new CUgraph_st(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream)
{
    LOCK_DEVICE();
    for (const Task &task : instance->tasks)
        add_task(stream, task);
    return report(fatal_error);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance)
{
    return cudaGraphDestroy(instance);
}

/* ---- Memory ---- */

static void poison(void *memory)
{
    memset(memory, emulator::POISON, malloc_usable_size(memory));
    asm volatile("" : : "r"(memory) : "memory"); /* or the compiler may drop it before a free */
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = *total_bytes = MEMORY_BYTES;
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **memory, size_t bytes)
{
    return report(bytes > MEMORY_BYTES || posix_memalign(memory, ALIGNMENT, bytes) ? cudaErrorMemoryAllocation
                                                                                   : cudaSuccess);
}

cudaError_t cudaMalloc(void **memory, size_t bytes)
{
    cudaError_t error = cudaMallocHost(memory, bytes);
    if (!error)
        poison(*memory);
    return error;
}

/* It waits for the whole device, as the real one does. */
cudaError_t cudaFree(void *memory)
{
    LOCK_DEVICE();
    for (cudaStream_t stream : streams)
        run_all_tasks(stream);
    free(memory);
    return report(fatal_error);
}

cudaError_t cudaFreeHost(void *memory)
{
    return cudaFree(memory);
}

static cudaError_t need_pools()
{
    return report(card_is("without pools") ? cudaErrorNotSupported : cudaSuccess);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *)
{
    *pool = (cudaMemPool_t)&streams; /* any address will do */
    return need_pools();
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void *)
{
    return need_pools();
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t)
{
    return need_pools();
}

/* The memory is the caller's only once the stream has come this far, so what another stream writes earlier is lost. */
cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream)
{
    if (cudaError_t error = pool ? cudaMalloc(memory, bytes) : report(cudaErrorInvalidValue))
        return error;
    return add_work(stream, [allocated = *memory] { poison(allocated); });
}

/* An idle stream frees at once, since nothing may ever wait for it. */
cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream)
{
    if (cudaError_t error = need_pools())
        return error;
    LOCK_DEVICE();
    cudaError_t error = add_task(stream, [=] {
        poison(memory);
        free(memory);
    });
    if (stream->tasks.size() == 1)
        run_next_task(stream);
    return error;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind, cudaStream_t stream)
{
    return add_work(stream, [=] { memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes, cudaStream_t stream)
{
    return add_work(stream, [=] { memset(memory, byte, bytes); });
}

/* ---- Memory of another process ---- */

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *descriptor, int)
{
    *handle = (uintptr_t)descriptor;
    return fcntl((int)*handle, F_GET_SEALS) > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle)
{
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t, CUdeviceptr, unsigned long long)
{
    *address = (uintptr_t)mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return (void *)*address == MAP_FAILED ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    return munmap((void *)address, size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t, CUmemGenericAllocationHandle handle, unsigned long long)
{
    struct stat facts;
    bool fits = fstat((int)handle, &facts) == 0 && (size_t)facts.st_size == size &&
                mmap((void *)address, size, PROT_NONE, MAP_SHARED | MAP_FIXED, (int)handle, 0) != MAP_FAILED;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    return mprotect((void *)address, size, PROT_NONE) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *, size_t)
{
    return mprotect((void *)address, size, PROT_READ | PROT_WRITE) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

cudaError_t cudaHostRegister(void *, size_t, unsigned)
{
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *)
{
    return cudaSuccess;
}
