#include "daemon/queue/mappings.h"

#include "daemon/system/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>

enum { MOST_MAPPINGS = 6 };

#define LARGEST_MAPPING ((size_t)1 << 34)

typedef struct {
    Buffer *memory; /* while it is mapped, no other memory can get its inode */
    dev_t device;
    ino_t inode;
    size_t pinned;
} Mapping;

struct Mappings {
    Mapping recent[MOST_MAPPINGS]; /* the latest first */
    Buffer *gpu_memory;
    uint64_t gpu_id;
    Work work;
};

bool is_sealed_memory(int descriptor)
{
    int seals = fcntl(descriptor, F_GET_SEALS);
    struct statfs system;
    /* Huge pages can run out when they are touched. */
    return seals > 0 && seals & F_SEAL_SHRINK && fstatfs(descriptor, &system) == 0 && system.f_type != HUGETLBFS_MAGIC;
}

static void unmap(Buffer *memory)
{
    munmap(memory->data, memory->size);
}

static Status map(int descriptor, size_t size, Buffer **memory)
{
    if (size > LARGEST_MAPPING)
        return INVALID("shared memory may have %s at most", size_text(LARGEST_MAPPING).text);
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return FAIL(errno == ENOMEM ? STATUS_UNIMPLEMENTED : STATUS_INVALID_ARGUMENT,
                    "the shared memory cannot be mapped for reading and writing: %s", strerror(errno));
    Status status = buffer_borrow(data, size, memory);
    if (status == STATUS_OK)
        (*memory)->release = unmap;
    else
        munmap(data, size);
    return status;
}

static const Backend *_Atomic gpu;

static _Atomic size_t pinned_everywhere;

static void unpin(Mapping *mapping)
{
    if (!mapping->memory || !mapping->pinned)
        return;
    gpu->enter_thread();
    gpu->unpin(mapping->memory->data);
    pinned_everywhere -= mapping->pinned;
    mapping->pinned = 0;
}

size_t mappings_pin(Mappings *mappings, const Device *device, const Buffer *memory, size_t bytes)
{
    Mapping *mapping = mappings->recent;
    while (mapping < mappings->recent + MOST_MAPPINGS && mapping->memory != memory)
        mapping++;
    if (mapping == mappings->recent + MOST_MAPPINGS || !device->backend->pin || bytes > memory->size)
        return 0;
    if (bytes <= mapping->pinned)
        return bytes;
    gpu = device->backend;
    unpin(mapping);
    if (atomic_fetch_add(&pinned_everywhere, bytes) + bytes <= host_limit() / 16 && gpu->enter_thread() == DEVICE_OK &&
        gpu->pin(memory->data, bytes) == DEVICE_OK)
        mapping->pinned = bytes;
    else
        pinned_everywhere -= bytes;
    return mapping->pinned;
}

static void drop(Mapping *mapping)
{
    unpin(mapping);
    buffer_release(mapping->memory);
}

static void unmap_gpu(Buffer *memory)
{
    gpu->enter_thread();
    gpu->unmap_shared(memory->data, memory->size);
}

static Status map_gpu(int descriptor, size_t size, Buffer **memory)
{
    void *data;
    if (!gpu->map_shared)
        return FAIL(STATUS_UNIMPLEMENTED, "this daemon has no GPU; send the bytes");
    if (gpu->enter_thread() != DEVICE_OK || gpu->map_shared(descriptor, size, &data) != DEVICE_OK)
        return FAIL(STATUS_UNIMPLEMENTED, "the descriptor is not %zu bytes of this GPU's memory (%s); send the bytes",
                    size, gpu->last_error());
    Status status = buffer_borrow(data, size, memory);
    if (status != STATUS_OK) {
        gpu->unmap_shared(data, size);
        return status;
    }
    (*memory)->release = unmap_gpu;
    (*memory)->is_gpu_memory = true;
    return STATUS_OK;
}

Status mappings_get(Mappings **mappings, int descriptor, const struct stat *facts, Buffer **memory)
{
    if (!*mappings)
        TRY(host_alloc_zeroed(sizeof **mappings, mappings));
    Mapping *recent = (*mappings)->recent, wanted = {NULL, facts->st_dev, facts->st_ino};
    int slot = 0; /* ends at the same memory, or at the oldest */
    while (slot < MOST_MAPPINGS - 1 && !(recent[slot].device == wanted.device && recent[slot].inode == wanted.inode))
        slot++;
    if (recent[slot].memory && recent[slot].device == wanted.device && recent[slot].inode == wanted.inode &&
        recent[slot].memory->size == (size_t)facts->st_size) {
        wanted = recent[slot];
    } else {
        TRY(map(descriptor, (size_t)facts->st_size, &wanted.memory));
        drop(&recent[slot]);
    }
    memmove(recent + 1, recent, (size_t)slot * sizeof *recent);
    recent[0] = wanted;
    *memory = buffer_retain(wanted.memory);
    return STATUS_OK;
}

Status mappings_get_gpu(Mappings **mappings, const Device *device, int descriptor, uint64_t id, size_t size,
                        Buffer **memory)
{
    gpu = device->backend;
    if (!*mappings)
        TRY(host_alloc_zeroed(sizeof **mappings, mappings));
    Mappings *kept = *mappings;
    if (!kept->gpu_memory || kept->gpu_id != id || kept->gpu_memory->size != size) {
        if (descriptor < 0)
            return FAIL(STATUS_UNIMPLEMENTED, "this connection holds no GPU memory of that id and size; send its "
                                              "descriptor, or the bytes");
        Buffer *mapped;
        TRY(map_gpu(descriptor, size, &mapped));
        buffer_release(kept->gpu_memory);
        kept->gpu_memory = mapped;
        kept->gpu_id = id;
    }
    *memory = buffer_retain(kept->gpu_memory);
    return STATUS_OK;
}

static void unmap_all(void *owner)
{
    Mappings *mappings = owner;
    for (int slot = 0; slot < MOST_MAPPINGS; slot++)
        drop(&mappings->recent[slot]);
    buffer_release(mappings->gpu_memory);
}

void mappings_release(Mappings *mappings, bool may_wait)
{
    if (!mappings)
        return;
    mappings->work = (Work){unmap_all, host_free, mappings, .is_heavy = true};
    if (may_wait) {
        pool_run(&mappings->work);
    } else {
        unmap_all(mappings);
        host_free(mappings);
    }
}
