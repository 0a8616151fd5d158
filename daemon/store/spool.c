#include "daemon/store/spool.h"

#include "daemon/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static Status make_room(Spool *spool, size_t more)
{
    if (!spool->is_open) {
        DiskPath path = disk_temp_path();
        spool->descriptor = openat(disk_directory(), path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (spool->descriptor < 0)
            return disk_failure("creating a spool");
        unlinkat(disk_directory(), path.text, 0);
        spool->is_open = true;
    }
    TRY(disk_reserve(more));
    spool->size += more;
    return STATUS_OK;
}

Status spool_append(Spool *spool, const void *data, size_t size)
{
    TRY(make_room(spool, size));
    return disk_write_all(spool->descriptor, data, size);
}

static void release_mapping(Buffer *buffer)
{
    munmap(buffer->data, buffer->size);
    disk_unreserve(buffer->size);
}

Status spool_finish(Spool *spool, Buffer **buffer)
{
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    Status status = buffer_map(spool->descriptor, spool->size, buffer);
    host_set_policy(policy);
    if (status == STATUS_OK && spool->size) {
        (*buffer)->release = release_mapping;
        spool->size = 0;
    }
    spool_discard(spool);
    return status;
}

void spool_discard(Spool *spool)
{
    if (spool->is_open)
        close(spool->descriptor);
    disk_unreserve(spool->size);
    *spool = (Spool){0};
}

Status spool_or_allocate(size_t size, Buffer **buffer)
{
    if (buffer_new(size, buffer) == STATUS_OK)
        return STATUS_OK;
    Spool spool = {0};
    Status status = make_room(&spool, size);
    /* Without its blocks, a full disk would be a SIGBUS. */
    if (status == STATUS_OK && (errno = posix_fallocate(spool.descriptor, 0, (off_t)size)) != 0)
        status = disk_failure("making room");
    if (status != STATUS_OK) {
        spool_discard(&spool);
        return status;
    }
    TRY(spool_finish(&spool, buffer));
    mprotect((*buffer)->data, size, PROT_READ | PROT_WRITE);
    return STATUS_OK;
}
