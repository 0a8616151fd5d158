/* A device, as a table of functions. Only the files of this folder call them; all others use compute.h. */
#pragma once

#include "kernels/backend/kernel.h"

typedef struct Stream Stream;
typedef struct Event Event;
typedef struct Graph Graph;

typedef enum {
    DEVICE_OK,
    DEVICE_INTERRUPTED, /* a kernel was left unfinished, as its caller asked */
    DEVICE_OUT_OF_MEMORY,
    DEVICE_REFUSED, /* this call failed; the device still works */
    DEVICE_LOST,    /* nothing will work again in this process */
} DeviceResult;

typedef enum { COPY_TO_DEVICE, COPY_TO_HOST, COPY_WITHIN_DEVICE } CopyDirection;

typedef struct {
    char name[256];
    int driver_version, runtime_version; /* as CUDA counts them: 13000 is 13.0 */
    int capability_major, capability_minor;
    int processors;
    bool shares_host_memory; /* the CPU, and GPUs such as Jetson's */
} DeviceInfo;

/* A stable sort by the low `bits` of the keys. The backend may swap each array with its spare. */
typedef struct {
    void *keys, *spare_keys;
    uint32_t *values, *spare_values;
    int key_size; /* 4 or 8 */
    int bits;
    int64_t count;
    const int *interruption; /* as for a launch */
} SortPairs;

typedef struct {
    const char *name;
    bool is_gpu;
    const char *(*last_error)(void); /* this thread's */

    DeviceResult (*open)(int ordinal, DeviceInfo *info);
    DeviceResult (*enter_thread)(void);
    DeviceResult (*free_memory)(size_t *bytes);

    /* `spare` is how much freed memory the backend may hold on to for reuse. */
    DeviceResult (*alloc)(Stream *stream, size_t bytes, size_t spare, void **memory);
    void (*free)(Stream *stream, void *memory, size_t bytes, size_t spare);
    void (*trim)(void); /* gives freed memory back to the system */
    DeviceResult (*alloc_pinned)(size_t bytes, void **memory);
    void (*free_pinned)(void *memory);

    DeviceResult (*stream_new)(bool urgent, Stream **stream);
    void (*stream_free)(Stream *stream);
    DeviceResult (*stream_wait)(Stream *stream);
    DeviceResult (*stream_follow)(Stream *stream, Event *event);

    DeviceResult (*event_new)(bool timed, Event **event);
    void (*event_free)(void *event);
    DeviceResult (*event_record)(Event *event, Stream *stream);
    DeviceResult (*event_wait)(Event *event);
    DeviceResult (*event_interval)(Event *from, Event *to, double *ms);

    DeviceResult (*copy)(Stream *stream, void *to, const void *from, size_t bytes, CopyDirection direction);
    DeviceResult (*fill)(Stream *stream, void *memory, int byte, size_t bytes);
    /* A backend that can may stop early once `*interruption` is not 0. That pointer may be NULL. */
    DeviceResult (*launch)(Stream *stream, Kernel *kernel, const void *args, int64_t count, const int *interruption);

    /* With no `scratch`, these only say how much they need. */
    DeviceResult (*sort)(Stream *stream, SortPairs *pairs, void *scratch, size_t *scratch_bytes);
    DeviceResult (*scan)(Stream *stream, const uint32_t *in, uint32_t *out, int64_t count, void *scratch,
                         size_t *scratch_bytes);

    /* NULL where launches cost nothing. */
    DeviceResult (*graph_begin)(Stream *stream);
    DeviceResult (*graph_end)(Stream *stream, Graph **graph);
    DeviceResult (*graph_launch)(Stream *stream, Graph *graph);
    void (*graph_free)(void *graph);

    /* Memory that another process has exported, for copies within the device. NULL on the CPU. */
    DeviceResult (*map_shared)(int descriptor, size_t bytes, void **memory);
    void (*unmap_shared)(void *memory, size_t bytes);

    /* Host memory that exists already, so that copies need no staging. NULL on the CPU. */
    DeviceResult (*pin)(void *memory, size_t bytes);
    void (*unpin)(void *memory);
} Backend;

extern const Backend cpu_backend;

/* The CUDA module's entry point. `module` is its own handle from dlopen, in which it looks up kernels. */
typedef const Backend *CudaEntry(void *module);
#define CUDA_ENTRY_NAME "geomd_cuda_backend"
