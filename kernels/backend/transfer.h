/* Copies between ordinary host memory and the device, through a ring of pinned pieces: while the device moves one
 * piece, the host copies the next. */
#pragma once

#include "kernels/backend/compute.h"

typedef struct Transfer Transfer;

Status transfer_open(bool urgent, size_t staging_bytes, Transfer **opened);
void transfer_close(Transfer *transfer);

/* As compute_alloc, for a buffer that kernels pass over once, and that is uploaded at most once and never kept. While
 * they fit, such buffers lie in a window of pinned memory, which the device and the host both use in place. That spares
 * a small call most of its work in the driver. */
Status transfer_alloc(Compute *compute, const char *name, size_t bytes, void *pointer);
Status transfer_alloc_zeroed(Compute *compute, const char *name, size_t bytes, void *pointer);

/* The same for a buffer that kernels may pass over many times, which lies in the window only if its items are few. */
Status transfer_alloc_items(Compute *compute, const char *name, int64_t count, size_t item_bytes, void *pointer);

bool transfer_is_in_window(const Transfer *transfer, const void *memory);
void transfer_clear_window(Transfer *transfer); /* once the job's work has ended */

/* Streams of their own, for copies that overlap the Compute's kernels. */
Stream *transfer_inward(const Compute *compute);
Stream *transfer_outward(const Compute *compute);

/* An upload returns once `host` has been read; a download, once it has been written. */
Status transfer_upload(Compute *compute, Stream *stream, void *device, const void *host, size_t bytes);
Status transfer_download(Compute *compute, Stream *stream, void *host, const void *device, size_t bytes);

/* Waits for both streams. */
void transfer_drain(Compute *compute);
