#include "daemon/engine/cache.h"

#include "common/interruption.h"
#include "daemon/store/spool.h"
#include "daemon/system/lock.h"
#include "protocol/formats/parallel.h"

#include <sys/queue.h>

enum { SOURCES = 3, BUCKETS = 4096 };

typedef struct Entry Entry;

/* An entry is in the bucket of each of its sources, so that it is found when any of them ends. */
typedef struct Link {
    LIST_ENTRY(Link) in_bucket;
    Entry *entry;
    Buffer *source; /* not counted as a reference */
} Link;

struct Entry {
    const char *name;
    Link links[SOURCES];
    uint8_t parameters[CACHE_MOST_PARAMETER_BYTES];
    size_t parameter_bytes;
    void *value; /* a derived thing's struct; NULL for an array */
    Allocation *allocations;
    int allocation_count;
    size_t bytes;
    int holders;
    bool listed; /* it can be found; otherwise it ends with its last holder */
    TAILQ_ENTRY(Entry) in_idle;
};

typedef struct CacheHold {
    struct CacheHold *next;
    Entry *entry;
    int count;
} CacheHold;

struct Cache {
    BufferKeeper keeper; /* first, so that a buffer leads to its cache */
    Device *device;
    Lock lock;
    LIST_HEAD(, Link) buckets[BUCKETS];
    TAILQ_HEAD(, Entry) idle; /* listed and not held, least recently used first */
    int fetches;
    pthread_cond_t fetch_ended;
    size_t bytes;
    uint64_t hits, misses, evictions;

    pthread_mutex_t fetcher_lock;
    Compute fetcher; /* for downloads that belong to no lane */
};

static const char array_name[] = "array";

static size_t bucket_of(const Buffer *source)
{
    return (size_t)((uintptr_t)source * 0x9e3779b97f4a7c15u >> 52) % BUCKETS;
}

static Buffer *source_of(const CacheKey *key, int which)
{
    return key->sources[which] ? key->sources[which]->buffer : NULL;
}

static bool matches(const Entry *entry, const CacheKey *key)
{
    for (int i = 0; i < SOURCES; i++)
        if (entry->links[i].source != source_of(key, i))
            return false;
    return strcmp(entry->name, key->name) == 0 && entry->parameter_bytes == key->parameter_bytes &&
           (!key->parameter_bytes || memcmp(entry->parameters, key->parameters, key->parameter_bytes) == 0);
}

static Entry *find(Cache *cache, const CacheKey *key)
{
    Link *link;
    LIST_FOREACH (link, &cache->buckets[bucket_of(source_of(key, 0))], in_bucket)
        if (matches(link->entry, key))
            return link->entry;
    return NULL;
}

static Entry *find_array(Cache *cache, const Buffer *buffer)
{
    return find(cache, &(CacheKey){array_name, {&(Array){.buffer = (Buffer *)buffer}}});
}

static void destroy(Cache *cache, Entry *entry)
{
    for (int i = 0; i < entry->allocation_count; i++)
        device_free_idle(cache->device, entry->allocations[i].memory, entry->allocations[i].bytes);
    host_free(entry->allocations);
    host_free(entry->value);
    host_free(entry);
}

static void unlist(Cache *cache, Entry *entry)
{
    for (int i = 0; i < SOURCES; i++)
        if (entry->links[i].entry)
            LIST_REMOVE(&entry->links[i], in_bucket);
    entry->listed = false;
    cache->bytes -= entry->bytes;
    if (entry->holders == 0) {
        TAILQ_REMOVE(&cache->idle, entry, in_idle);
        destroy(cache, entry);
    }
}

static void hold(Cache *cache, Entry *entry)
{
    if (entry->holders++ == 0)
        TAILQ_REMOVE(&cache->idle, entry, in_idle);
}

static void unhold(Cache *cache, Entry *entry)
{
    if (--entry->holders > 0)
        return;
    if (entry->listed)
        TAILQ_INSERT_TAIL(&cache->idle, entry, in_idle);
    else
        destroy(cache, entry);
}

static void forget(Buffer *buffer)
{
    Cache *cache = (Cache *)buffer->keeper;
    lock_take(&cache->lock);
    for (Link *link = LIST_FIRST(&cache->buckets[bucket_of(buffer)]); link;) {
        bool ends = link->source == buffer;
        if (ends)
            unlist(cache, link->entry);
        link = ends ? LIST_FIRST(&cache->buckets[bucket_of(buffer)]) : LIST_NEXT(link, in_bucket);
    }
    pthread_cond_broadcast(&cache->fetch_ended);
    lock_drop(&cache->lock);
}

/* Only its own call knows a borrowed buffer, so this needs no lock. */
static void leave_lender(Buffer *buffer)
{
    buffer_release(buffer->lender);
    buffer->lender = NULL;
}

static void settle_in(Buffer *buffer, Buffer *room)
{
    buffer->parent = buffer_retain(room);
    __atomic_store_n(&buffer->data, room->data, __ATOMIC_RELEASE);
}

static Status download(Cache *cache, Buffer *buffer, const void *device, Buffer *room)
{
    pthread_mutex_lock(&cache->fetcher_lock);
    Status status = STATUS_OK;
    if (!buffer_is_on_host(buffer)) {
        cache->device->backend->enter_thread();
        compute_begin(&cache->fetcher, (ComputeOwner){0}, NULL);
        status = compute_download(&cache->fetcher, room->data, device, buffer->size);
        if (status == STATUS_OK)
            settle_in(buffer, room);
    }
    pthread_mutex_unlock(&cache->fetcher_lock);
    return status;
}

static Status fetch_borrowed(Cache *cache, Buffer *buffer, Buffer *room)
{
    if (buffer->lender->parent->is_gpu_memory) {
        TRY(download(cache, buffer, buffer->lender->data, room));
    } else {
        parallel_copy(room->data, buffer->lender->data, buffer->size);
        TRY(interruption_check());
        settle_in(buffer, room);
    }
    leave_lender(buffer);
    return STATUS_OK;
}

/* Holds the array's entry, outside any job. A buffer that has none is on the host, or borrowed. */
static Entry *begin_fetch(Cache *cache, const Buffer *buffer)
{
    lock_take(&cache->lock);
    Entry *entry = find_array(cache, buffer);
    if (entry) {
        hold(cache, entry);
        cache->fetches++;
    }
    lock_drop(&cache->lock);
    return entry;
}

static void end_fetch(Cache *cache, Entry *entry)
{
    if (entry) {
        lock_take(&cache->lock);
        unhold(cache, entry);
        cache->fetches--;
        pthread_cond_broadcast(&cache->fetch_ended);
        lock_drop(&cache->lock);
    }
}

static Status fetch(Buffer *buffer)
{
    Cache *cache = (Cache *)buffer->keeper;
    Buffer *room;
    TRY(spool_or_allocate(buffer->size, &room));
    Entry *entry = begin_fetch(cache, buffer);
    Status status = entry            ? download(cache, buffer, entry->allocations[0].memory, room)
                    : buffer->lender ? fetch_borrowed(cache, buffer, room)
                                     : STATUS_OK;
    buffer_release(room);
    end_fetch(cache, entry);
    return status;
}

/* Fails for a buffer whose last reference is gone, and which is on its way to forget(). */
static bool try_retain(Buffer *buffer)
{
    int references = __atomic_load_n(&buffer->references, __ATOMIC_RELAXED);
    while (references > 0)
        if (__atomic_compare_exchange_n(&buffer->references, &references, references + 1, true, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            return true;
    return false;
}

static Status spill(Cache *cache, Buffer *buffer)
{
    Status status = buffer_fetch(buffer);
    if (status == STATUS_OK) {
        lock_take(&cache->lock);
        Entry *entry = find_array(cache, buffer);
        if (entry && entry->holders == 0)
            unlist(cache, entry);
        lock_drop(&cache->lock);
    } else {
        error_prefix("kept results fill the device, and cannot be moved off it (delete some)");
    }
    buffer_release(buffer);
    return status;
}

static Status evict(void *context, bool *evicted)
{
    Cache *cache = context;
    lock_take(&cache->lock);
    Entry *entry = TAILQ_FIRST(&cache->idle);
    Buffer *only_copy = NULL;
    *evicted = entry || cache->fetches > 0;
    cache->evictions += entry != NULL;
    if (entry && entry->name == array_name && !buffer_is_on_host(entry->links[0].source) &&
        try_retain(entry->links[0].source))
        only_copy = entry->links[0].source;
    else if (entry)
        unlist(cache, entry);
    else if (cache->fetches > 0) /* what they hold is in no job's reservation, and is soon free */
        lock_wait(&cache->lock, &cache->fetch_ended);
    lock_drop(&cache->lock);
    return only_copy ? spill(cache, only_copy) : STATUS_OK;
}

static void let_go(Job *job, CacheHold **place)
{
    Cache *cache = job->cache;
    CacheHold *held = *place;
    *place = held->next;
    compute_unhold(job->compute, held->entry->bytes);
    lock_take(&cache->lock);
    unhold(cache, held->entry);
    lock_drop(&cache->lock);
    host_free(held);
}

/* Holds the entry for the job. `*found` is NULL if there is none. */
static Status take(Job *job, const CacheKey *key, Entry **found)
{
    Cache *cache = job->cache;
    lock_take(&cache->lock);
    Entry *entry = *found = find(cache, key);
    *(entry ? &cache->hits : &cache->misses) += 1;
    CacheHold *held = job->holds;
    while (entry && held && held->entry != entry)
        held = held->next;
    if (entry && !held)
        hold(cache, entry);
    lock_drop(&cache->lock);
    if (!entry)
        return STATUS_OK;
    if (held) {
        held->count++;
        return STATUS_OK;
    }
    Status status = host_alloc(sizeof *held, &held);
    if (status == STATUS_OK && (status = compute_hold(job->compute, entry->bytes)) == STATUS_OK) {
        *held = (CacheHold){job->holds, entry, 1};
        job->holds = held;
        return STATUS_OK;
    }
    host_free(held);
    lock_take(&cache->lock);
    unhold(cache, entry);
    lock_drop(&cache->lock);
    return status;
}

/* A new entry that the job holds, with room for `allocation_count` allocations, and that nobody else can find yet. */
static Status begin_entry(Job *job, int allocation_count, Entry **made)
{
    Entry *entry = NULL;
    CacheHold *held = NULL;
    Status status;
    if ((status = host_alloc_zeroed(sizeof *entry, &entry)) || (status = host_alloc(sizeof *held, &held)) ||
        (status = host_alloc((size_t)allocation_count * sizeof(Allocation), &entry->allocations))) {
        host_free(entry);
        host_free(held);
        return status;
    }
    entry->holders = 1;
    *held = (CacheHold){job->holds, entry, 1};
    job->holds = held;
    *made = entry;
    return STATUS_OK;
}

static void give_allocation(Job *job, Entry *entry, const void *device)
{
    Allocation allocation = compute_detach(job->compute, device);
    entry->allocations[entry->allocation_count++] = allocation;
    entry->bytes += allocation.bytes;
}

/* Its work must have ended, since other lanes read it at once. If another job was first, this copy stays private. */
static void publish(Cache *cache, Entry *entry, const CacheKey *key)
{
    entry->name = key->name;
    entry->parameter_bytes = key->parameter_bytes;
    if (key->parameter_bytes)
        memcpy(entry->parameters, key->parameters, key->parameter_bytes);
    lock_take(&cache->lock);
    entry->listed = !find(cache, key);
    for (int i = 0; i < SOURCES && entry->listed; i++) {
        Link *link = &entry->links[i];
        link->source = source_of(key, i);
        if (link->source && !link->source->keeper)
            __atomic_store_n(&link->source->keeper, &cache->keeper, __ATOMIC_RELEASE);
        if (link->source || i == 0) {
            link->entry = entry;
            LIST_INSERT_HEAD(&cache->buckets[bucket_of(link->source)], link, in_bucket);
        }
    }
    cache->bytes += entry->listed ? entry->bytes : 0;
    lock_drop(&cache->lock);
}

static Status build_entry(Job *job, const CacheKey *key, CacheBuilder *build, const void *context, void *value,
                          Entry **entry)
{
    Compute *compute = job->compute;
    int64_t mark = compute_mark(compute);
    TRY(build(job, context, value));
    TRY(compute_wait(compute));
    TRY(begin_entry(job, compute->allocation_count, entry));
    for (int i = compute->allocation_count - 1; i >= 0; i--)
        if (compute->allocations[i].serial >= mark)
            give_allocation(job, *entry, compute->allocations[i].memory);
    (*entry)->value = value;
    publish(job->cache, *entry, key);
    return STATUS_OK;
}

Status cache_derive(Job *job, const CacheKey *key, size_t value_bytes, CacheBuilder *build, const void *context,
                    void *value_pointer)
{
    Entry *entry;
    TRY(take(job, key, &entry));
    if (!entry) {
        void *value;
        TRY(host_alloc_zeroed(value_bytes, &value));
        Status status = build_entry(job, key, build, context, value, &entry);
        if (status != STATUS_OK) {
            host_free(value);
            return status;
        }
    }
    memcpy(value_pointer, &entry->value, sizeof(void *));
    return STATUS_OK;
}

static Status publish_array(Job *job, const Array *array, const void *device)
{
    Entry *entry;
    TRY(compute_wait(job->compute));
    TRY(begin_entry(job, 1, &entry));
    give_allocation(job, entry, device);
    publish(job->cache, entry, &(CacheKey){array_name, {array}});
    return STATUS_OK;
}

Status cache_array(Job *job, const Array *array, void *device_pointer)
{
    Entry *entry;
    void *device;
    TRY(take(job, &(CacheKey){array_name, {array}}, &entry));
    if (entry) {
        device = entry->allocations[0].memory;
    } else if (array->buffer->lender) {
        TRY(compute_alloc(job->compute, "input array", array_bytes(array), &device));
        compute_copy(job->compute, device, array->buffer->lender->data, array_bytes(array));
        TRY(publish_array(job, array, device));
        leave_lender(array->buffer);
    } else {
        TRY(compute_upload_new(job->compute, "input array", array_data(array), array_bytes(array), &device));
        TRY(publish_array(job, array, device));
    }
    memcpy(device_pointer, &device, sizeof device);
    return STATUS_OK;
}

Status cache_adopt(Job *job, const void *device, Array *array)
{
    TRY(buffer_borrow(NULL, array_bytes(array), &array->buffer));
    Status status = publish_array(job, array, device);
    if (status != STATUS_OK)
        array_release(array);
    return status;
}

Status cache_borrow(Cache *cache, Buffer *memory, size_t offset, Array *array)
{
    TRY(buffer_borrow(NULL, array_bytes(array), &array->buffer));
    Status status = buffer_slice(memory, offset, array_bytes(array), &array->buffer->lender);
    if (status == STATUS_OK)
        array->buffer->keeper = &cache->keeper;
    else
        array_release(array);
    return status;
}

Status cache_stop_borrowing(const Object *object)
{
    for (const Member *member = object->members; member < object->members + object->member_count; member++)
        if (member->array.buffer->lender)
            TRY(buffer_fetch(member->array.buffer));
    return STATUS_OK;
}

/* The entry may end before the copy does, since its memory is freed on the same stream. */
Status cache_export(Cache *cache, const Buffer *buffer, void *device)
{
    const Backend *backend = cache->device->backend;
    backend->enter_thread();
    Entry *entry = begin_fetch(cache, buffer);
    const void *from = entry ? entry->allocations[0].memory : (buffer->lender ? buffer->lender : buffer)->data;
    DeviceResult copied = backend->copy(cache->device->idle_stream, device, from, buffer->size, COPY_WITHIN_DEVICE);
    end_fetch(cache, entry);
    TRY(device_check(cache->device, copied, "copying"));
    return entry ? STATUS_OK : cache_await_exports(cache);
}

Status cache_await_exports(Cache *cache)
{
    return device_check(cache->device, cache->device->backend->stream_wait(cache->device->idle_stream), "copying");
}

Status cache_let_go(Job *job, const void *held)
{
    TRY(compute_wait(job->compute));
    for (CacheHold **place = &job->holds; *place; place = &(*place)->next) {
        const Entry *entry = (*place)->entry;
        if ((entry->value ? entry->value : entry->allocations[0].memory) != held)
            continue;
        if (--(*place)->count == 0)
            let_go(job, place);
        break;
    }
    return STATUS_OK;
}

void cache_release_job(Job *job)
{
    while (job->holds)
        let_go(job, &job->holds);
}

bool cache_contains(const Job *job, const CacheKey *key)
{
    Cache *cache = job->cache;
    lock_take(&cache->lock);
    bool found = find(cache, key) != NULL;
    lock_drop(&cache->lock);
    return found;
}

static bool has(const Buffer *buffer)
{
    Cache *cache = (Cache *)buffer->keeper;
    lock_take(&cache->lock);
    Link *link;
    LIST_FOREACH (link, &cache->buckets[bucket_of(buffer)], in_bucket)
        if (link->source == buffer)
            break;
    lock_drop(&cache->lock);
    return link != NULL;
}

CacheCounts cache_counts(Cache *cache)
{
    lock_take(&cache->lock);
    CacheCounts counts = {cache->bytes, cache->hits, cache->misses, cache->evictions};
    lock_drop(&cache->lock);
    return counts;
}

Status cache_open(Device *device, size_t staging_bytes, Cache **opened)
{
    TRY(host_alloc(sizeof **opened, opened));
    Cache *cache = *opened;
    *cache = (Cache){{fetch, forget, has},
                     device,
                     LOCK_INITIALIZER,
                     .idle = TAILQ_HEAD_INITIALIZER(cache->idle),
                     .fetch_ended = PTHREAD_COND_INITIALIZER,
                     .fetcher_lock = PTHREAD_MUTEX_INITIALIZER};
    device->cache = cache;
    device->evict = evict;
    TRY(host_charge(staging_bytes));
    return compute_open(&cache->fetcher, device, false, staging_bytes);
}

void cache_close(Cache *cache)
{
    while (!TAILQ_EMPTY(&cache->idle))
        unlist(cache, TAILQ_FIRST(&cache->idle));
    compute_close(&cache->fetcher);
    host_free(cache);
}
