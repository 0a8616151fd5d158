#include "daemon/store/spool.h"

#include "daemon/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static Status open_nameless(int *descriptor)
{
    DiskPath path = disk_temp_path();
    *descriptor = openat(disk_directory(), path.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (*descriptor < 0)
        return disk_failure("creating a spool");
    unlinkat(disk_directory(), path.text, 0);
    return STATUS_OK;
}

Status spool_append(Spool *spool, const void *data, size_t size)
{
    if (!spool->is_open)
        TRY(open_nameless(&spool->descriptor));
    spool->is_open = true;
    TRY(disk_reserve(NULL, size));
    spool->size += size;
    return disk_write_all(spool->descriptor, data, size);
}

static void release_mapping(Buffer *buffer)
{
    munmap(buffer->data, buffer->size);
    disk_unreserve(NULL, buffer->size);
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
    disk_unreserve(NULL, spool->size);
    *spool = (Spool){0};
}

Status spool_or_allocate(size_t size, Buffer **buffer)
{
    if (buffer_new(size, buffer) == STATUS_OK)
        return STATUS_OK;
    int file;
    TRY(open_nameless(&file));
    HostPolicy policy = host_set_policy(HOST_OVERDRAW);
    /* Without its blocks, a full disk would be a SIGBUS. */
    Status status = (errno = posix_fallocate(file, 0, (off_t)size)) == 0 ? buffer_map(file, size, buffer)
                                                                         : disk_failure("making room");
    host_set_policy(policy);
    close(file);
    if (status == STATUS_OK)
        mprotect((*buffer)->data, size, PROT_READ | PROT_WRITE);
    return status;
}
