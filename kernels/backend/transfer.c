#include "kernels/backend/transfer.h"

#include "common/clock.h"
#include "kernels/backend/cpu_primitives.h"
#include "kernels/backend/profile.h"

#define backend (the_device.backend)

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

Status transfer_open(bool urgent, size_t staging_bytes, Transfer **opened)
{
    TRY(host_alloc_zeroed(sizeof **opened, opened));
    Transfer *transfer = *opened;
    transfer->piece_bytes = staging_bytes / (2 * PIECES);
    TRY(device_check(backend->stream_new(urgent, &transfer->inward), "creating a stream"));
    TRY(device_check(backend->stream_new(urgent, &transfer->outward), "creating a stream"));
    TRY(device_check(backend->alloc_pinned(staging_bytes, (void **)&transfer->pinned), "pinning memory"));
    if (backend->is_gpu)
        TRY(device_check(backend->alloc_pinned(WINDOW_BYTES, (void **)&transfer->window), "pinning memory"));
    for (int i = 0; i < 2 * PIECES; i++) {
        Piece *piece = i < PIECES ? &transfer->up[i] : &transfer->down[i - PIECES];
        piece->memory = transfer->pinned + (size_t)i * transfer->piece_bytes;
        TRY(device_check(backend->event_new(false, &piece->moved), "creating an event"));
    }
    return STATUS_OK;
}

void transfer_close(Transfer *transfer)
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

bool transfer_is_in_window(const Transfer *transfer, const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)transfer->window < transfer->window_used;
}

void transfer_clear_window(Transfer *transfer)
{
    transfer->window_used = 0;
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
    compute_note(compute, backend->stream_wait(transfer->inward), "uploading");
    compute_note(compute, backend->stream_wait(transfer->outward), "downloading");
    transfer->used_own_streams = false;
}

static size_t piece_size(const Transfer *transfer, size_t bytes, size_t offset)
{
    return bytes - offset < transfer->piece_bytes ? bytes - offset : transfer->piece_bytes;
}

static void move_piece(Compute *compute, Stream *stream, Piece *piece, void *to, const void *from, size_t bytes)
{
    CopyDirection direction = to == piece->memory ? COPY_TO_HOST : COPY_TO_DEVICE;
    compute_note(compute, backend->copy(stream, to, from, bytes, direction), "copying");
    compute_note(compute, backend->event_record(piece->moved, stream), "copying");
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
        cpu_copy(piece->memory, (const uint8_t *)host + offset, size, backend->is_gpu);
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
        cpu_copy((uint8_t *)host + offset, piece->memory, piece_size(transfer, bytes, offset), backend->is_gpu);
    }
    if (bytes)
        profile_host_stage(compute->profile, "download", began);
    return STATUS_OK;
}
