#include "daemon/queue/mappings.h"

#include "daemon/system/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>

enum { MOST_MAPPINGS = 6 };

#define LARGEST_MAPPING ((off_t)1 << 34)

typedef struct {
    Buffer *memory; /* while it is mapped, no other memory can get its inode */
    dev_t device;
    ino_t inode;
} Mapping;

struct Mappings {
    Mapping recent[MOST_MAPPINGS]; /* the latest first */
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

static Status map(int descriptor, off_t size, Buffer **memory)
{
    if (size > LARGEST_MAPPING)
        return INVALID("shared memory may have %s at most", size_text(LARGEST_MAPPING).text);
    void *data = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return FAIL(errno == ENOMEM ? STATUS_UNIMPLEMENTED : STATUS_INVALID_ARGUMENT,
                    "the shared memory cannot be mapped for reading and writing: %s", strerror(errno));
    Status status = buffer_borrow(data, (size_t)size, memory);
    if (status == STATUS_OK)
        (*memory)->release = unmap;
    else
        munmap(data, (size_t)size);
    return status;
}

Status mappings_get(Mappings **mappings, int descriptor, const struct stat *facts, Buffer **memory)
{
    if (!*mappings)
        TRY(host_alloc_zeroed(sizeof **mappings, mappings));
    Mapping *recent = (*mappings)->recent, wanted = {NULL, facts->st_dev, facts->st_ino};
    int slot = 0;
    for (; slot < MOST_MAPPINGS && !wanted.memory; slot++)
        if (recent[slot].memory && recent[slot].device == wanted.device && recent[slot].inode == wanted.inode &&
            recent[slot].memory->size == (size_t)facts->st_size)
            wanted = recent[slot];
    if (!wanted.memory) {
        TRY(map(descriptor, facts->st_size, &wanted.memory));
        buffer_release(recent[slot - 1].memory);
    }
    memmove(recent + 1, recent, (size_t)(slot - 1) * sizeof *recent);
    recent[0] = wanted;
    *memory = buffer_retain(wanted.memory);
    return STATUS_OK;
}

static void unmap_all(void *owner)
{
    Mappings *mappings = owner;
    for (int slot = 0; slot < MOST_MAPPINGS; slot++)
        buffer_release(mappings->recent[slot].memory);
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
