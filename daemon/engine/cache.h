/* What stays on the device between calls: copies of arrays, kept results, and what was derived from them. An entry
 * lives as long as the buffers that it came from. It is evicted, least recently used first, only while no job holds it;
 * a job holds what it asked for until it ends. */
#pragma once

#include "daemon/engine/job.h"

typedef struct {
    const char *name;        /* of the kind of thing: a literal */
    const Array *sources[3]; /* what it is made from; NULL where there are fewer */
    const void *parameters;  /* anything else that it depends on, compared as bytes, so without padding */
    size_t parameter_bytes;  /* at most CACHE_MOST_PARAMETER_BYTES */
} CacheKey;

enum { CACHE_MOST_PARAMETER_BYTES = 256 };

/* Fills `value`, a zeroed struct on the host. Whatever device memory it allocates and does not free becomes the
 * entry's. It may use the cache itself, but `value` must not point into other entries. */
typedef Status CacheBuilder(Job *job, const void *context, void *value);

/* Points `*value_pointer` at the entry's struct, building it first if need be. */
Status cache_derive(Job *job, const CacheKey *key, size_t value_bytes, CacheBuilder *build, const void *context,
                    void *value_pointer);

/* For a plan's guess at its time; never for its bytes, which must not depend on what happens to be cached. */
bool cache_contains(const Job *job, const CacheKey *key);

/* Points `*device_pointer` at the array on the device, uploading it if need be. Kernels must not write to it. */
Status cache_array(Job *job, const Array *array, void *device_pointer);

/* Ends one hold early, to make room: `held` is what cache_derive or cache_array gave. Waits for queued work. */
Status cache_let_go(Job *job, const void *held);

/* Makes a whole allocation of the job's the only copy of an array whose dtype and shape are set. The job holds it. */
Status cache_adopt(Job *job, const void *device, Array *array);

/* Makes an array whose dtype and shape are set stand for bytes in a client's memory, on the host or the GPU. The client
 * can change those at any time, so nothing reads them in place: cache_array or buffer_fetch, whichever is first, takes
 * a copy, and that is the array from then on. */
Status cache_borrow(Cache *cache, Buffer *memory, size_t offset, Array *array);

/* Takes that copy of each array that has none yet, for an object that outlasts its call. */
Status cache_stop_borrowing(const Object *object);

/* Begins a copy into device memory that is not the daemon's, which must last until the second has returned. */
Status cache_export(Cache *cache, const Buffer *buffer, void *device);
Status cache_await_exports(Cache *cache);

/* The rest is for the engine. */
Status cache_open(Device *device, size_t staging_bytes, Cache **opened);
void cache_close(Cache *cache);
void cache_release_job(Job *job); /* after its work has ended */

typedef struct {
    size_t bytes;
    uint64_t hits, misses, evictions;
} CacheCounts;
CacheCounts cache_counts(Cache *cache);
