/* Copies between ordinary host memory and the device, through a ring of pinned pieces: while the device moves one
 * piece, the host copies the next. */
#pragma once

#include "kernels/backend/compute.h"

typedef struct Transfer Transfer;

Status transfer_open(bool urgent, size_t staging_bytes, Transfer **opened);
void transfer_close(Transfer *transfer);

/* Streams of their own, for copies that overlap the Compute's kernels. */
Stream *transfer_inward(const Compute *compute);
Stream *transfer_outward(const Compute *compute);

/* An upload returns once `host` has been read; a download, once it has been written. */
Status transfer_upload(Compute *compute, Stream *stream, void *device, const void *host, size_t bytes);
Status transfer_download(Compute *compute, Stream *stream, void *host, const void *device, size_t bytes);

/* Waits for both streams. */
void transfer_drain(Compute *compute);
