/* One thread's use of the device: its stream, and the memory of the job that it is running. All host code that drives
 * kernels is written against this.
 *
 * Work is queued in order and runs later. Calls that return nothing keep their failure for the next call that waits.
 * Memory that is not freed earlier is freed when the job ends, so code may return at any TRY. */
#pragma once

#include "common/arena.h"
#include "kernels/backend/device.h"

typedef struct {
    void *memory;
    size_t bytes;
    int64_t serial;
} Allocation;

/* The job's side of a Compute. */
typedef struct {
    void *job;
    Status (*progress)(void *job, double fraction);
    void (*stage)(void *job, const char *name);
    Status (*reserve)(void *job, size_t bytes); /* the job is about to hold this much */
    const int *interruption;                    /* not 0 once `progress` would fail; other threads set it */
} ComputeOwner;

typedef struct Transfer Transfer;

struct Compute {
    Device *device;
    const Tuning *tuning; /* the device's */
    Stream *stream;
    Transfer *transfer;
    struct Profile *profile; /* NULL unless the call asked for one */
    ComputeOwner owner;
    Arena arena; /* host memory that lasts as long as the job */
    Error failure;
    Allocation *allocations;
    int allocation_count, allocation_capacity;
    int64_t next_serial;
    size_t held_bytes, peak_bytes;
    int64_t chunk_count; /* that pipelines have run */
    double progress_from, progress_span;
    int64_t waiting_since_ms; /* 0 unless the thread is waiting for the device; read by the watchdog */
};

/* `staging_bytes` of pinned memory carry its copies. An urgent Compute's kernels go ahead of others'. */
Status compute_open(Compute *compute, Device *device, bool urgent, size_t staging_bytes);
void compute_close(Compute *compute);

void compute_begin(Compute *compute, ComputeOwner owner, struct Profile *profile);
Status compute_end(Compute *compute); /* waits, then frees all that the job still holds */

/* Memory: 256-byte aligned and not cleared. `name` is a literal, shown by `profile`. */
#define DEVICE_NEW(compute, name, count, pointer) \
    compute_alloc(compute, name, size_product((size_t)(count), sizeof **(pointer)), pointer)
Status compute_alloc(Compute *compute, const char *name, size_t bytes, void *pointer);
void compute_free(Compute *compute, const void *memory); /* NULL is allowed */

/* Frees everything allocated since a mark. */
int64_t compute_mark(const Compute *compute);
void compute_free_since(Compute *compute, int64_t mark);

/* For the cache: takes an allocation out of the job's hands, and counts memory that the job holds but does not own. */
Allocation compute_detach(Compute *compute, const void *memory);
Status compute_hold(Compute *compute, size_t bytes);
void compute_unhold(Compute *compute, size_t bytes);

/* `count` is items for a KERNEL and groups for a GROUP_KERNEL. The last argument points to the kernel's own Args. */
#define LAUNCH(compute, name, count, ...) \
    compute_launch(compute, &kernel_##name, (const name##_args *){__VA_ARGS__}, count)
void compute_launch(Compute *compute, Kernel *kernel, const void *args, int64_t count);

void compute_fill(Compute *compute, void *memory, int byte, size_t bytes);
void compute_copy(Compute *compute, void *to, const void *from, size_t bytes);

/* `host` may be reused as soon as these return. A download waits for all queued work. */
Status compute_upload(Compute *compute, void *device, const void *host, size_t bytes);
Status compute_upload_new(Compute *compute, const char *name, const void *host, size_t bytes, void *pointer);
Status compute_download(Compute *compute, void *host, const void *device, size_t bytes);
Status compute_wait(Compute *compute);

/* Sorts `values` stably by the low `bits` of `keys`, and both with them. Each array must be a whole allocation, and may
 * be replaced by another: `keys` and `values` are the addresses of the pointers. */
#define COMPUTE_SORT(compute, keys, values, count, bits) \
    compute_sort(compute, keys, (int)sizeof **(keys), values, count, bits)
Status compute_sort(Compute *compute, void *keys, int key_size, uint32_t **values, int64_t count, int bits);
size_t compute_sort_bytes(int key_size, int64_t count); /* what it needs besides the two arrays */

/* out[i] = in[0] + … + in[i - 1]. `out` may be `in`. */
Status compute_scan(Compute *compute, const uint32_t *in, uint32_t *out, int64_t count);
size_t compute_scan_bytes(int64_t count);

/* Runs `record`, which may only launch, fill and copy. A GPU runs it once, into a graph, and replays that with the same
 * arguments ever after, so whatever varies must live in device memory. `*graph` starts as NULL, and ends with the job.
 */
Status compute_replay(Compute *compute, Graph **graph, void (*record)(Compute *, const void *context),
                      const void *context);

/* Call this between pieces of about 10 ms: it fails once the job is canceled or out of time. It does not wait.
 * `fraction` counts within the span, which is at first the whole job. */
Status compute_progress(Compute *compute, double fraction);
void compute_progress_span(Compute *compute, double from, double to);

/* Names the work queued from here on, for `job_status` and `profile`. `name` is a literal, or NULL to end a stage. */
void compute_stage(Compute *compute, const char *name);

/* Keeps a backend's failure for the next wait; `doing` is as for device_check. */
void compute_note(Compute *compute, DeviceResult result, const char *doing);
Status compute_wait_event(Compute *compute, Event *event);
Status compute_event_new(Compute *compute, Event **event); /* it ends with the job */

/* Copies between ordinary host memory and the device go through a ring of pinned pieces: while the device moves one
 * piece, the host copies the next. */

/* As compute_alloc, for a buffer that kernels pass over once, and that is uploaded at most once and never kept. While
 * they fit, such buffers lie in a window of pinned memory, which the device and the host both use in place. That spares
 * a small call most of its work in the driver. */
Status transfer_alloc(Compute *compute, const char *name, size_t bytes, void *pointer);
Status transfer_alloc_zeroed(Compute *compute, const char *name, size_t bytes, void *pointer);

/* The same for a buffer that kernels may pass over many times, which lies in the window only if its items are few. */
Status transfer_alloc_items(Compute *compute, const char *name, int64_t count, size_t item_bytes, void *pointer);

/* Streams of their own, for copies that overlap the Compute's kernels. */
Stream *transfer_inward(const Compute *compute);
Stream *transfer_outward(const Compute *compute);

/* An upload returns once `host` has been read; a download, once it has been written. */
Status transfer_upload(Compute *compute, Stream *stream, void *device, const void *host, size_t bytes);
Status transfer_download(Compute *compute, Stream *stream, void *host, const void *device, size_t bytes);

/* The same into memory that is pinned itself. */
Status transfer_download_pinned(Compute *compute, Stream *stream, void *host, const void *device, size_t bytes);

/* Waits for both streams. */
void transfer_drain(Compute *compute);
