#include "kernels/backend/compute.h"

#include "common/clock.h"
#include "common/fault.h"
#include "kernels/backend/cpu_primitives.h"
#include "kernels/backend/fault_kernels.h"
#include "kernels/backend/profile.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { PIECES = 3, WINDOW_BYTES = 64 << 10, WINDOW_ALIGNMENT = 256, FEW_ITEMS = 32 };

typedef struct {
    uint8_t *memory;
    Event *moved; /* the device has finished with `memory` */
} Piece;

/* Each direction has its own ring, so that neither waits for the other. */
struct Transfer {
    Stream *inward, *outward;
    bool used_own_streams;
    uint8_t *pinned;
    size_t piece_bytes;
    Piece up[PIECES], down[PIECES];
    int next_up;
    uint8_t *window; /* NULL on the CPU, where it would only hide overruns from sanitizers */
    size_t window_used;
};

static Status transfer_open(const Device *device, bool urgent, size_t staging_bytes, Transfer **opened)
{
    const Backend *backend = device->backend;
    TRY(host_alloc_zeroed(sizeof **opened, opened));
    Transfer *transfer = *opened;
    transfer->piece_bytes = staging_bytes / (2 * PIECES);
    TRY(device_check(device, backend->stream_new(urgent, &transfer->inward), "creating a stream"));
    TRY(device_check(device, backend->stream_new(urgent, &transfer->outward), "creating a stream"));
    TRY(device_check(device, backend->alloc_pinned(staging_bytes, (void **)&transfer->pinned), "pinning memory"));
    if (backend->is_gpu)
        TRY(device_check(device, backend->alloc_pinned(WINDOW_BYTES, (void **)&transfer->window), "pinning memory"));
    for (int i = 0; i < 2 * PIECES; i++) {
        Piece *piece = i < PIECES ? &transfer->up[i] : &transfer->down[i - PIECES];
        piece->memory = transfer->pinned + (size_t)i * transfer->piece_bytes;
        TRY(device_check(device, backend->event_new(false, &piece->moved), "creating an event"));
    }
    return STATUS_OK;
}

static void transfer_close(const Backend *backend, Transfer *transfer)
{
    for (int i = 0; i < PIECES; i++) {
        backend->event_free(transfer->up[i].moved);
        backend->event_free(transfer->down[i].moved);
    }
    backend->free_pinned(transfer->pinned);
    backend->free_pinned(transfer->window);
    backend->stream_free(transfer->inward);
    backend->stream_free(transfer->outward);
    host_free(transfer);
}

static bool transfer_is_in_window(const Transfer *transfer, const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)transfer->window < transfer->window_used;
}

Status compute_open(Compute *compute, Device *device, bool urgent, size_t staging_bytes)
{
    *compute = (Compute){.device = device, .tuning = &device->tuning, .progress_span = 1};
    TRY(device_check(compute->device, compute->device->backend->enter_thread(), "starting a lane"));
    TRY(device_check(compute->device, compute->device->backend->stream_new(urgent, &compute->stream),
                     "creating a stream"));
    return transfer_open(device, urgent, staging_bytes, &compute->transfer);
}

void compute_close(Compute *compute)
{
    transfer_close(compute->device->backend, compute->transfer);
    compute->device->backend->stream_free(compute->stream);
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
    compute_stage(compute, NULL);
    transfer_drain(compute);
    Status status = compute_wait(compute);
    profile_settle(compute->profile, compute->device->backend);
    compute_free_since(compute, 0);
    compute->transfer->window_used = 0;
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
    Status status = result == DEVICE_INTERRUPTED ? compute->owner.progress(compute->owner.job, 0)
                                                 : device_check(compute->device, result, doing);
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
    compute_note(compute, compute->device->backend->stream_wait(compute->stream), "computing");
    set_waiting(compute, false);
    return failure(compute);
}

Status compute_wait_event(Compute *compute, Event *event)
{
    set_waiting(compute, true);
    compute_note(compute, compute->device->backend->event_wait(event), "computing");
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
    Status status = device_alloc(compute->device, compute->stream, bytes, &memory);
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
    device_free(compute->device, compute->stream, allocation.memory, allocation.bytes);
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

static void inject_device_faults(Compute *compute)
{
#ifdef GEOMD_FAULTS
    if (fault_strikes(FAULT_CRASH))
        raise(SIGSEGV);
    if (!fault_strikes(FAULT_DEVICE_ERROR))
        return;
    const Backend *backend = compute->device->backend;
    int *nowhere = NULL; /* a real illegal access on a GPU, and its outcome on the CPU */
    compute_note(compute,
                 backend->is_gpu ? backend->launch(compute->stream, &kernel_write_through, &nowhere, 1, NULL)
                                 : DEVICE_LOST,
                 "running an injected fault");
#endif
}

void compute_launch(Compute *compute, Kernel *kernel, const void *args, int64_t count)
{
    if (count <= 0 || compute->failure.code != STATUS_OK)
        return;
    inject_device_faults(compute);
    compute_note(compute,
                 compute->device->backend->launch(compute->stream, kernel, args, count, compute->owner.interruption),
                 kernel->name);
}

void compute_fill(Compute *compute, void *memory, int byte, size_t bytes)
{
    if (bytes)
        compute_note(compute, compute->device->backend->fill(compute->stream, memory, byte, bytes), "filling memory");
}

void compute_copy(Compute *compute, void *to, const void *from, size_t bytes)
{
    if (bytes)
        compute_note(compute, compute->device->backend->copy(compute->stream, to, from, bytes, COPY_WITHIN_DEVICE),
                     "copying");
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
    compute_note(compute, compute->device->backend->sort(compute->stream, &pairs, NULL, &scratch_bytes), "sorting");
    TRY(compute_alloc(compute, "sort scratch", scratch_bytes, &scratch));
    TRY(failure(compute));
    compute_note(compute, compute->device->backend->sort(compute->stream, &pairs, scratch, &scratch_bytes), "sorting");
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
    compute_note(compute, compute->device->backend->scan(compute->stream, in, out, count, NULL, &scratch_bytes),
                 "scanning");
    TRY(compute_alloc(compute, "scan scratch", scratch_bytes, &scratch));
    compute_note(compute, compute->device->backend->scan(compute->stream, in, out, count, scratch, &scratch_bytes),
                 "scanning");
    compute_free(compute, scratch);
    return failure(compute);
}

Status compute_event_new(Compute *compute, Event **event)
{
    const Backend *backend = compute->device->backend;
    TRY(device_check(compute->device, backend->event_new(false, event), "creating an event"));
    return arena_defer(&compute->arena, backend->event_free, *event);
}

Status compute_replay(Compute *compute, Graph **graph, void (*record)(Compute *, const void *context),
                      const void *context)
{
    if (!compute->device->backend->graph_begin) {
        record(compute, context);
        return failure(compute);
    }
    if (!*graph) {
        TRY(device_check(compute->device, compute->device->backend->graph_begin(compute->stream), "recording a graph"));
        record(compute, context);
        TRY(device_check(compute->device, compute->device->backend->graph_end(compute->stream, graph),
                         "recording a graph"));
        TRY(arena_defer(&compute->arena, compute->device->backend->graph_free, *graph));
    }
    TRY(failure(compute));
    return device_check(compute->device, compute->device->backend->graph_launch(compute->stream, *graph),
                        "launching a graph");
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
    if (compute->owner.stage && name)
        compute->owner.stage(compute->owner.job, name);
    profile_stage(compute->profile, compute->device->backend, compute->stream, name);
}

/* ---- Copies ---- */

Status transfer_alloc(Compute *compute, const char *name, size_t bytes, void *pointer)
{
    Transfer *transfer = compute->transfer;
    if (!transfer->window || bytes >= WINDOW_BYTES - transfer->window_used)
        return compute_alloc(compute, name, bytes, pointer);
    void *memory = transfer->window + transfer->window_used;
    transfer->window_used += (bytes / WINDOW_ALIGNMENT + 1) * WINDOW_ALIGNMENT;
    memcpy(pointer, &memory, sizeof memory);
    return STATUS_OK;
}

Status transfer_alloc_zeroed(Compute *compute, const char *name, size_t bytes, void *pointer)
{
    void *memory;
    TRY(transfer_alloc(compute, name, bytes, &memory));
    if (transfer_is_in_window(compute->transfer, memory))
        memset(memory, 0, bytes);
    else
        compute_fill(compute, memory, 0, bytes);
    memcpy(pointer, &memory, sizeof memory);
    return STATUS_OK;
}

Status transfer_alloc_items(Compute *compute, const char *name, int64_t count, size_t item_bytes, void *pointer)
{
    return (count <= FEW_ITEMS ? transfer_alloc : compute_alloc)(compute, name, (size_t)count * item_bytes, pointer);
}

Stream *transfer_inward(const Compute *compute)
{
    compute->transfer->used_own_streams = true;
    return compute->transfer->inward;
}

Stream *transfer_outward(const Compute *compute)
{
    compute->transfer->used_own_streams = true;
    return compute->transfer->outward;
}

void transfer_drain(Compute *compute)
{
    Transfer *transfer = compute->transfer;
    if (!transfer->used_own_streams)
        return;
    compute_note(compute, compute->device->backend->stream_wait(transfer->inward), "uploading");
    compute_note(compute, compute->device->backend->stream_wait(transfer->outward), "downloading");
    transfer->used_own_streams = false;
}

static size_t piece_size(const Transfer *transfer, size_t bytes, size_t offset)
{
    return bytes - offset < transfer->piece_bytes ? bytes - offset : transfer->piece_bytes;
}

static void move_piece(Compute *compute, Stream *stream, Piece *piece, void *to, const void *from, size_t bytes)
{
    CopyDirection direction = to == piece->memory ? COPY_TO_HOST : COPY_TO_DEVICE;
    compute_note(compute, compute->device->backend->copy(stream, to, from, bytes, direction), "copying");
    compute_note(compute, compute->device->backend->event_record(piece->moved, stream), "copying");
}

Status transfer_upload(Compute *compute, Stream *stream, void *device, const void *host, size_t bytes)
{
    Transfer *transfer = compute->transfer;
    double began = clock_ms();
    size_t in_place = transfer_is_in_window(transfer, device) ? bytes : 0;
    if (in_place)
        memcpy(device, host, bytes);
    for (size_t offset = in_place; offset < bytes; offset += transfer->piece_bytes) {
        Piece *piece = &transfer->up[transfer->next_up];
        transfer->next_up = (transfer->next_up + 1) % PIECES;
        size_t size = piece_size(transfer, bytes, offset);
        TRY(compute_wait_event(compute, piece->moved));
        cpu_copy(piece->memory, (const uint8_t *)host + offset, size, compute->device->backend->is_gpu);
        move_piece(compute, stream, piece, (uint8_t *)device + offset, piece->memory, size);
    }
    profile_host_stage(compute->profile, "upload", began);
    return STATUS_OK;
}

Status transfer_download(Compute *compute, Stream *stream, void *host, const void *device, size_t bytes)
{
    Transfer *transfer = compute->transfer;
    size_t step = transfer->piece_bytes, asked = 0;
    double began = 0;
    size_t in_place = transfer_is_in_window(transfer, device) ? bytes : 0;
    if (in_place) {
        TRY(compute_wait(compute));
        began = clock_ms();
        memcpy(host, device, bytes);
    }
    for (size_t offset = in_place; offset < bytes; offset += step) {
        for (; asked < bytes && asked < offset + PIECES * step; asked += step) {
            Piece *piece = &transfer->down[asked / step % PIECES];
            move_piece(compute, stream, piece, piece->memory, (const uint8_t *)device + asked,
                       piece_size(transfer, bytes, asked));
        }
        Piece *piece = &transfer->down[offset / step % PIECES];
        TRY(compute_wait_event(compute, piece->moved));
        if (offset == 0) /* until now it was waiting for kernels */
            began = clock_ms();
        cpu_copy((uint8_t *)host + offset, piece->memory, piece_size(transfer, bytes, offset),
                 compute->device->backend->is_gpu);
    }
    if (bytes)
        profile_host_stage(compute->profile, "download", began);
    return STATUS_OK;
}

Status transfer_download_pinned(Compute *compute, Stream *stream, void *host, const void *device, size_t bytes)
{
    if (transfer_is_in_window(compute->transfer, device))
        return transfer_download(compute, stream, host, device, bytes);
    Event *moved = compute->transfer->down[0].moved;
    double began = clock_ms();
    compute_note(compute, compute->device->backend->copy(stream, host, device, bytes, COPY_TO_HOST), "copying");
    compute_note(compute, compute->device->backend->event_record(moved, stream), "copying");
    TRY(compute_wait_event(compute, moved));
    profile_host_stage(compute->profile, "download", began);
    return STATUS_OK;
}
