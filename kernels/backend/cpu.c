/* The CPU backend: every call does its work before it returns, on OpenMP's threads. */
#include "common/block_pool.h"
#include "common/clock.h"
#include "kernels/backend/backend.h"
#include "kernels/backend/cpu_primitives.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20, SPANS_PER_THREAD = 64, POISON = 0xcb };

struct Event {
    double ms;
};

static BlockPool freed = {.lock = PTHREAD_MUTEX_INITIALIZER};

static const char *last_error(void)
{
    return "the system has no more memory";
}

static DeviceResult open_cpu(int ordinal, DeviceInfo *info)
{
    *info = (DeviceInfo){.processors = cpu_thread_count(), .shares_host_memory = true};
    snprintf(info->name, sizeof info->name, "CPU, %d threads", info->processors);
    return DEVICE_OK;
}

static DeviceResult enter_thread(void)
{
    return DEVICE_OK;
}

static DeviceResult free_memory(size_t *bytes)
{
    *bytes = (size_t)sysconf(_SC_AVPHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    return DEVICE_OK;
}

static DeviceResult alloc_pinned(size_t bytes, void **memory)
{
    bool huge = bytes >= 2 * HUGE_PAGE;
    if (posix_memalign(memory, huge ? HUGE_PAGE : ALIGNMENT, bytes ? bytes : 1) != 0)
        return DEVICE_OUT_OF_MEMORY;
    if (huge)
        madvise(*memory, bytes, MADV_HUGEPAGE);
    return DEVICE_OK;
}

static void shrink_pool(size_t most)
{
    while (freed.bytes > most)
        free(block_pool_take_oldest(&freed));
}

static DeviceResult alloc(Stream *stream, size_t bytes, size_t spare, void **memory)
{
    *memory = bytes >= POOLED_FROM ? block_pool_take(&freed, bytes, bytes) : NULL;
    shrink_pool(spare);
    DeviceResult result = *memory ? DEVICE_OK : alloc_pinned(bytes, memory);
#ifdef GEOMD_FAULTS
    if (result == DEVICE_OK)
        memset(*memory, POISON, bytes);
#endif
    return result;
}

static void release(Stream *stream, void *memory, size_t bytes, size_t spare)
{
    free(bytes >= POOLED_FROM ? block_pool_give(&freed, memory, bytes) : memory);
    shrink_pool(spare);
}

static void trim(void)
{
    shrink_pool(0);
}

static DeviceResult stream_new(bool urgent, Stream **stream)
{
    *stream = NULL;
    return DEVICE_OK;
}

static void stream_free(Stream *stream)
{
}

static DeviceResult stream_wait(Stream *stream)
{
    return DEVICE_OK;
}

static DeviceResult stream_follow(Stream *stream, Event *event)
{
    return DEVICE_OK;
}

static DeviceResult event_new(bool timed, Event **event)
{
    *event = calloc(1, sizeof **event);
    return *event ? DEVICE_OK : DEVICE_OUT_OF_MEMORY;
}

static DeviceResult event_record(Event *event, Stream *stream)
{
    event->ms = clock_ms();
    return DEVICE_OK;
}

static DeviceResult event_wait(Event *event)
{
    return DEVICE_OK;
}

static DeviceResult event_interval(Event *from, Event *to, double *ms)
{
    *ms = to->ms - from->ms;
    return DEVICE_OK;
}

static DeviceResult copy(Stream *stream, void *to, const void *from, size_t bytes, CopyDirection direction)
{
    cpu_copy(to, from, bytes, false);
    return DEVICE_OK;
}

static DeviceResult fill(Stream *stream, void *memory, int byte, size_t bytes)
{
    memset(memory, byte, bytes);
    return DEVICE_OK;
}

static DeviceResult launch(Stream *stream, Kernel *kernel, const void *args, int64_t count, const int *interruption)
{
    if (kernel->grain == 0 || count <= kernel->grain) {
        kernel->run(args, 0, count);
        return DEVICE_OK;
    }
    int64_t grains = (count + kernel->grain - 1) / kernel->grain;
    int64_t span = kernel->grain * (1 + grains / (SPANS_PER_THREAD * cpu_thread_count()));
#pragma omp parallel for schedule(dynamic)
    for (int64_t begin = 0; begin < count; begin += span)
        if (!is_interrupted(interruption))
            kernel->run(args, begin, begin + span < count ? begin + span : count);
    return is_interrupted(interruption) ? DEVICE_INTERRUPTED : DEVICE_OK;
}

static DeviceResult sort(Stream *stream, SortPairs *pairs, void *scratch, size_t *scratch_bytes)
{
    if (scratch)
        cpu_sort(pairs, scratch);
    else
        *scratch_bytes = cpu_sort_scratch_bytes(pairs->count);
    return is_interrupted(pairs->interruption) ? DEVICE_INTERRUPTED : DEVICE_OK;
}

static DeviceResult scan(Stream *stream, const uint32_t *in, uint32_t *out, int64_t count, void *scratch,
                         size_t *scratch_bytes)
{
    *scratch_bytes = 1;
    uint32_t sum = 0;
    for (int64_t i = 0; scratch && i < count; i++) {
        uint32_t value = in[i];
        out[i] = sum;
        sum += value;
    }
    return DEVICE_OK;
}

const Backend cpu_backend = {
    .name = "cpu",
    .last_error = last_error,
    .open = open_cpu,
    .enter_thread = enter_thread,
    .free_memory = free_memory,
    .alloc = alloc,
    .free = release,
    .trim = trim,
    .alloc_pinned = alloc_pinned,
    .free_pinned = free,
    .stream_new = stream_new,
    .stream_free = stream_free,
    .stream_wait = stream_wait,
    .stream_follow = stream_follow,
    .event_new = event_new,
    .event_free = free,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_interval = event_interval,
    .copy = copy,
    .fill = fill,
    .launch = launch,
    .sort = sort,
    .scan = scan,
};
