#include "daemon/queue/upload.h"

#include "common/copy.h"
#include "daemon/store/disk.h"
#include "daemon/system/config.h"

#include <stdatomic.h>

enum { ALWAYS_IN_MEMORY = 4 << 10, FITS_CACHE_BYTES = 4 << 20 };

/* Of bodies that have not arrived whole: clients that stall must not hold the memory that calls need. */
static atomic_size_t bytes_in_memory;

bool uploads_hold_memory(void)
{
    return bytes_in_memory > host_limit() / 16;
}

static Status check_size(const Upload *upload, size_t size)
{
    if (size > config.max_body)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "the body is larger than the %s of --max-body",
                    size_text(config.max_body).text);
    if (upload->is_json && size > config.max_json)
        return FAIL(STATUS_RESOURCE_EXHAUSTED,
                    "the JSON is larger than the %s of --max-json; send arrays as safetensors or as files",
                    size_text(config.max_json).text);
    return STATUS_OK;
}

static bool grow_in_memory(Upload *upload, size_t more)
{
    Writer *memory = &upload->memory;
    size_t before = memory->allocated, needed = memory->size + more;
    bool is_tiny = needed <= ALWAYS_IN_MEMORY;
    if (needed > before && !is_tiny && (needed > host_limit() / 4 || bytes_in_memory + more > host_limit() / 2))
        return false;
    HostPolicy policy = host_set_policy(is_tiny ? HOST_OVERDRAW : HOST_REFUSE);
    bool grown = writer_grow(memory, more);
    host_set_policy(policy);
    bytes_in_memory += memory->allocated - before;
    return grown;
}

static void discard_memory(Upload *upload)
{
    bytes_in_memory -= upload->memory.allocated;
    writer_discard(&upload->memory);
    bytes_in_memory -= upload->whole ? upload->whole->size : 0;
    buffer_release(upload->whole);
    upload->whole = NULL;
}

static Status move_to_disk(Upload *upload)
{
    Status status = spool_append(&upload->spool, upload->memory.data, upload->memory.size);
    discard_memory(upload);
    return status;
}

Status upload_begin(Upload *upload, size_t claimed, bool is_json)
{
    upload->is_json = is_json;
    TRY(check_size(upload, claimed));
    if (grow_in_memory(upload, claimed))
        return STATUS_OK;
    TRY(disk_reserve(NULL, claimed)); /* only to refuse now what could not be stored later */
    disk_unreserve(NULL, claimed);
    return move_to_disk(upload);
}

Status upload_fix(Upload *upload, size_t claimed)
{
    bytes_in_memory -= upload->memory.allocated;
    upload->memory.size = claimed;
    TRY(writer_finish(&upload->memory, &upload->whole));
    bytes_in_memory += claimed;
    return STATUS_OK;
}

static void copy(void *to, const void *data, size_t size, size_t body_size)
{
    if (body_size > FITS_CACHE_BYTES)
        copy_past_cache(to, data, size);
    else
        memcpy(to, data, size);
}

Status upload_add(Upload *upload, const void *data, size_t size)
{
    upload->received += size;
    TRY(check_size(upload, upload->received));
    if (upload->whole && upload->received > upload->whole->size)
        return INVALID("the body is longer than its Content-Length");
    if (upload->whole) {
        copy(upload->whole->data + upload->received - size, data, size, upload->whole->size);
        return STATUS_OK;
    }
    if (!upload->spool.is_open && !grow_in_memory(upload, size))
        TRY(move_to_disk(upload));
    if (upload->spool.is_open)
        return spool_append(&upload->spool, data, size);
    copy(writer_extend(&upload->memory, size), data, size, upload->memory.allocated);
    return STATUS_OK;
}

Status upload_finish(Upload *upload, Buffer **body)
{
    if (upload->whole && upload->received < upload->whole->size)
        return INVALID("the body is shorter than its Content-Length");
    if (upload->whole) {
        *body = buffer_retain(upload->whole);
        discard_memory(upload);
        return STATUS_OK;
    }
    if (upload->spool.is_open)
        return spool_finish(&upload->spool, body);
    bytes_in_memory -= upload->memory.allocated;
    return writer_finish(&upload->memory, body);
}

void upload_discard(Upload *upload)
{
    discard_memory(upload);
    spool_discard(&upload->spool);
}
