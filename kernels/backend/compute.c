#include "kernels/backend/compute.h"

#include "common/clock.h"
#include "common/fault.h"
#include "kernels/backend/fault_kernels.h"
#include "kernels/backend/profile.h"
#include "kernels/backend/transfer.h"

#include <stdlib.h>
#include <unistd.h>

#define backend (the_device.backend)

Status compute_open(Compute *compute, bool urgent, size_t staging_bytes)
{
    *compute = (Compute){.progress_span = 1};
    TRY(device_check(backend->enter_thread(), "starting a lane"));
    TRY(device_check(backend->stream_new(urgent, &compute->stream), "creating a stream"));
    return transfer_open(urgent, staging_bytes, &compute->transfer);
}

void compute_close(Compute *compute)
{
    transfer_close(compute->transfer);
    backend->stream_free(compute->stream);
}

void compute_begin(Compute *compute, ComputeOwner owner, Profile *profile)
{
    compute->owner = owner;
    compute->profile = profile;
    compute->failure.code = STATUS_OK;
    compute->held_bytes = compute->peak_bytes = 0;
    compute->chunk_count = 0;
    compute_progress_span(compute, 0, 1);
}

Status compute_end(Compute *compute)
{
    profile_stage(compute->profile, compute, NULL);
    transfer_drain(compute);
    Status status = compute_wait(compute);
    profile_settle(compute->profile);
    compute_free_since(compute, 0);
    transfer_clear_window(compute->transfer);
    arena_release(&compute->arena);
    host_free(compute->allocations);
    compute->allocations = NULL;
    compute->allocation_capacity = 0;
    return status;
}

void compute_note(Compute *compute, DeviceResult result, const char *doing)
{
    if (result == DEVICE_OK || compute->failure.code != STATUS_OK)
        return;
    Status status =
        result == DEVICE_INTERRUPTED ? compute->owner.progress(compute->owner.job, 0) : device_check(result, doing);
    if (status != STATUS_OK)
        compute->failure = *error_last();
}

static Status failure(const Compute *compute)
{
    return compute->failure.code == STATUS_OK ? STATUS_OK : error_raise(&compute->failure);
}

static void set_waiting(Compute *compute, bool waiting)
{
    __atomic_store_n(&compute->waiting_since_ms, waiting ? (int64_t)clock_ms() : 0, __ATOMIC_RELAXED);
    while (waiting && fault_strikes(FAULT_DEVICE_STALL))
        pause();
}

Status compute_wait(Compute *compute)
{
    set_waiting(compute, true);
    compute_note(compute, backend->stream_wait(compute->stream), "computing");
    set_waiting(compute, false);
    return failure(compute);
}

Status compute_wait_event(Compute *compute, Event *event)
{
    set_waiting(compute, true);
    compute_note(compute, backend->event_wait(event), "computing");
    set_waiting(compute, false);
    return failure(compute);
}

Status compute_hold(Compute *compute, size_t bytes)
{
    size_t total = bytes > SIZE_MAX - compute->held_bytes ? SIZE_MAX : compute->held_bytes + bytes;
    if (compute->owner.reserve)
        TRY(compute->owner.reserve(compute->owner.job, total));
    compute->held_bytes = total;
    compute->peak_bytes = total > compute->peak_bytes ? total : compute->peak_bytes;
    return STATUS_OK;
}

void compute_unhold(Compute *compute, size_t bytes)
{
    compute->held_bytes -= bytes;
}

Status compute_alloc(Compute *compute, const char *name, size_t bytes, void *pointer)
{
    if (compute->allocation_count == compute->allocation_capacity) {
        int capacity = 2 * compute->allocation_capacity + 16;
        TRY(host_resize((size_t)capacity * sizeof(Allocation), &compute->allocations));
        compute->allocation_capacity = capacity;
    }
    TRY(compute_hold(compute, bytes));
    void *memory;
    Status status = device_alloc(compute, bytes, &memory);
    if (status != STATUS_OK) {
        compute_unhold(compute, bytes);
        return status;
    }
    compute->allocations[compute->allocation_count++] = (Allocation){memory, bytes, compute->next_serial++};
    profile_allocation(compute->profile, name, bytes);
    memcpy(pointer, &memory, sizeof memory);
    return STATUS_OK;
}

static Allocation *find_allocation(const Compute *compute, const void *memory)
{
    for (int i = compute->allocation_count - 1; i >= 0; i--)
        if (compute->allocations[i].memory == memory)
            return &compute->allocations[i];
    abort(); /* not the start of one of this job's allocations */
}

Allocation compute_detach(Compute *compute, const void *memory)
{
    Allocation *slot = find_allocation(compute, memory), allocation = *slot;
    *slot = compute->allocations[--compute->allocation_count];
    return allocation;
}

void compute_free(Compute *compute, const void *memory)
{
    if (!memory || transfer_is_in_window(compute->transfer, memory))
        return;
    Allocation allocation = compute_detach(compute, memory);
    device_free(compute->stream, allocation.memory, allocation.bytes);
    compute_unhold(compute, allocation.bytes);
}

int64_t compute_mark(const Compute *compute)
{
    return compute->next_serial;
}

void compute_free_since(Compute *compute, int64_t mark)
{
    for (int i = compute->allocation_count - 1; i >= 0; i--)
        if (compute->allocations[i].serial >= mark)
            compute_free(compute, compute->allocations[i].memory);
}

void compute_launch(Compute *compute, Kernel *kernel, const void *args, int64_t count)
{
    if (count <= 0 || compute->failure.code != STATUS_OK)
        return;
    inject_device_faults(compute);
    compute_note(compute, backend->launch(compute->stream, kernel, args, count, compute->owner.interruption),
                 kernel->name);
}

void compute_fill(Compute *compute, void *memory, int byte, size_t bytes)
{
    if (bytes)
        compute_note(compute, backend->fill(compute->stream, memory, byte, bytes), "filling memory");
}

void compute_copy(Compute *compute, void *to, const void *from, size_t bytes)
{
    if (bytes)
        compute_note(compute, backend->copy(compute->stream, to, from, bytes, COPY_WITHIN_DEVICE), "copying");
}

Status compute_upload(Compute *compute, void *device, const void *host, size_t bytes)
{
    return transfer_upload(compute, compute->stream, device, host, bytes);
}

Status compute_upload_new(Compute *compute, const char *name, const void *host, size_t bytes, void *pointer)
{
    void *memory;
    TRY(compute_alloc(compute, name, bytes, &memory));
    memcpy(pointer, &memory, sizeof memory);
    return compute_upload(compute, memory, host, bytes);
}

Status compute_download(Compute *compute, void *host, const void *device, size_t bytes)
{
    return bytes ? transfer_download(compute, compute->stream, host, device, bytes) : compute_wait(compute);
}

/* Bounds on what either backend asks for, so that plans need no device. */
size_t compute_sort_bytes(int key_size, int64_t count)
{
    return (size_t)count * ((size_t)key_size + sizeof(uint32_t) + 1) + (32 << 10);
}

size_t compute_scan_bytes(int64_t count)
{
    return (size_t)count / 32 + (4 << 10);
}

/* The sorted array may be the spare: it then stands in for the original, also for compute_free_since. */
static void keep_sorted(Compute *compute, void *pointer, void *sorted, void *spare)
{
    void *original;
    memcpy(&original, pointer, sizeof original);
    int64_t serial = find_allocation(compute, original)->serial;
    find_allocation(compute, sorted)->serial = serial;
    compute_free(compute, spare);
    memcpy(pointer, &sorted, sizeof sorted);
}

Status compute_sort(Compute *compute, void *keys, int key_size, uint32_t **values, int64_t count, int bits)
{
    if (count < 2 || bits == 0)
        return STATUS_OK;
    SortPairs pairs = {.values = *values, .key_size = key_size, .bits = bits, .count = count};
    pairs.interruption = compute->owner.interruption;
    memcpy(&pairs.keys, keys, sizeof pairs.keys);
    TRY(compute_alloc(compute, "sort keys", find_allocation(compute, pairs.keys)->bytes, &pairs.spare_keys));
    TRY(compute_alloc(compute, "sort values", find_allocation(compute, pairs.values)->bytes, &pairs.spare_values));
    void *scratch;
    size_t scratch_bytes = 0;
    compute_note(compute, backend->sort(compute->stream, &pairs, NULL, &scratch_bytes), "sorting");
    TRY(compute_alloc(compute, "sort scratch", scratch_bytes, &scratch));
    TRY(failure(compute));
    compute_note(compute, backend->sort(compute->stream, &pairs, scratch, &scratch_bytes), "sorting");
    compute_free(compute, scratch);
    keep_sorted(compute, keys, pairs.keys, pairs.spare_keys);
    keep_sorted(compute, values, pairs.values, pairs.spare_values);
    return failure(compute);
}

Status compute_scan(Compute *compute, const uint32_t *in, uint32_t *out, int64_t count)
{
    if (count == 0)
        return STATUS_OK;
    void *scratch;
    size_t scratch_bytes = 0;
    compute_note(compute, backend->scan(compute->stream, in, out, count, NULL, &scratch_bytes), "scanning");
    TRY(compute_alloc(compute, "scan scratch", scratch_bytes, &scratch));
    compute_note(compute, backend->scan(compute->stream, in, out, count, scratch, &scratch_bytes), "scanning");
    compute_free(compute, scratch);
    return failure(compute);
}

static void free_graph(void *graph)
{
    backend->graph_free(graph);
}

Status compute_replay(Compute *compute, Graph **graph, void (*record)(Compute *, const void *context),
                      const void *context)
{
    if (!backend->graph_begin) {
        record(compute, context);
        return failure(compute);
    }
    if (!*graph) {
        TRY(device_check(backend->graph_begin(compute->stream), "recording a graph"));
        record(compute, context);
        TRY(device_check(backend->graph_end(compute->stream, graph), "recording a graph"));
        TRY(arena_defer(&compute->arena, free_graph, *graph));
    }
    TRY(failure(compute));
    return device_check(backend->graph_launch(compute->stream, *graph), "launching a graph");
}

Status compute_progress(Compute *compute, double fraction)
{
    TRY(failure(compute));
    if (!compute->owner.progress)
        return STATUS_OK;
    return compute->owner.progress(compute->owner.job, compute->progress_from + fraction * compute->progress_span);
}

void compute_progress_span(Compute *compute, double from, double to)
{
    compute->progress_from = from;
    compute->progress_span = to - from;
}

void compute_stage(Compute *compute, const char *name)
{
    if (compute->owner.stage)
        compute->owner.stage(compute->owner.job, name);
    profile_stage(compute->profile, compute, name);
}
