#include "daemon/store/space.h"

#include "common/host_memory.h"
#include "daemon/system/config.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK_BYTES = 4096 };

static Space *_Atomic first;
static size_t budget = SIZE_MAX / 2;
static atomic_size_t used;
static _Thread_local size_t *credit;

bool space_name_is_valid(const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)name[i]) && !(i > 0 && name[i] && strchr("._-@+", name[i])))
            return false;
    return length > 0 && length < SPACE_NAME_LIMIT;
}

Space *spaces(void)
{
    return first;
}

Status space_named(const char *name, Space **space)
{
    for (*space = first; *space; *space = (*space)->next)
        if (strcmp((*space)->name, name) == 0)
            return STATUS_OK;
    TRY(host_alloc_zeroed(sizeof **space, space));
    snprintf((*space)->name, SPACE_NAME_LIMIT, "%s", name);
    (*space)->next = first;
    first = *space;
    return STATUS_OK;
}

void spaces_close(void)
{
    for (Space *space; (space = first);) {
        first = space->next;
        name_index_release(&space->objects);
        name_index_release(&space->jobs);
        host_free(space);
    }
}

size_t disk_blocks(size_t bytes)
{
    return bytes > SIZE_MAX / 2 ? bytes : (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

void disk_set_budget(size_t bytes)
{
    budget = bytes;
}

size_t disk_budget(void)
{
    return budget;
}

size_t disk_used(void)
{
    return used;
}

size_t *disk_draw_on(size_t *reserved)
{
    size_t *before = credit;
    credit = reserved;
    return before;
}

static bool add_within(atomic_size_t *sum, size_t bytes, size_t limit)
{
    for (size_t now = *sum; bytes == 0 || (now <= limit && bytes <= limit - now);)
        if (atomic_compare_exchange_weak(sum, &now, now + bytes))
            return true;
    return false;
}

Status space_charge(Space *space, size_t bytes)
{
    if (!space || add_within(&space->used, bytes, config.space_disk ? config.space_disk : SIZE_MAX))
        return STATUS_OK;
    return FAIL(STATUS_RESOURCE_EXHAUSTED,
                "this needs %s more, and the space \"%s\" holds %s of the %s of --space-disk; delete objects, kept "
                "results or jobs",
                size_text(bytes).text, space->name, size_text(space->used).text, size_text(config.space_disk).text);
}

void space_discharge(Space *space, size_t bytes)
{
    if (space)
        space->used -= bytes;
}

Status disk_reserve(Space *space, size_t bytes)
{
    size_t held = credit ? *credit : 0, more = bytes > held ? bytes - held : 0;
    TRY(space_charge(space, more));
    if (!add_within(&used, more, budget)) {
        space_discharge(space, more);
        return FAIL(
            STATUS_RESOURCE_EXHAUSTED,
            "this needs %s of disk, and %s of the %s of --disk is in use; delete objects or jobs, or raise --disk",
            size_text(bytes).text, size_text(used).text, size_text(budget).text);
    }
    if (credit)
        *credit -= bytes - more;
    return STATUS_OK;
}

void disk_unreserve(Space *space, size_t bytes)
{
    space_discharge(space, bytes);
    used -= bytes;
}
