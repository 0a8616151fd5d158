#include "daemon/store/store.h"

#include "common/clock.h"
#include "daemon/store/cache.h"
#include "daemon/store/checked_file.h"
#include "daemon/store/digest.h"
#include "daemon/system/lock.h"
#include "daemon/system/name_index.h"
#include "protocol/json_text.h"
#include "protocol/object_message.h"

#include <stdio.h>

#define KEPT_FOR_MS 3600e3

typedef struct {
    Handle handle;
    bool stored, expires;
    size_t bytes;
    Object *object; /* NULL while it is on disk alone */
    DiskPath path;  /* empty while it is in memory alone */
    double used_ms;
} Item;

static Lock lock = LOCK_INITIALIZER;
static NameIndex items;

/* Held across a `put` or a `delete` of one handle, so that its file and its item change together. */
static pthread_mutex_t writers[16] = {[0 ... 15] = PTHREAD_MUTEX_INITIALIZER};

static pthread_mutex_t *writer_of(const char *handle)
{
    return &writers[*handle ? (unsigned char)handle[strlen(handle) - 1] % COUNT_OF(writers) : 0];
}

static Kind kind_in(const char *handle)
{
    return kind_from_name(handle, strcspn(handle, "-"));
}

static Handle make_handle(Kind kind, Digest digest)
{
    Handle handle;
    snprintf(handle.text, sizeof handle.text, "%s-%s", kind_name(kind), digest.text);
    return handle;
}

static DiskPath stored_path(const char *folder, const char *handle)
{
    return disk_path("%s/%s" STORED_SUFFIX, folder, handle);
}

static Status unknown(const char *handle)
{
    if (kind_in(handle) == KIND_NONE)
        return FAIL(STATUS_NOT_FOUND,
                    "\"%.100s\" is not a handle. The daemon opens no paths: send the file itself, or "
                    "the handle that `put` gave",
                    handle);
    return FAIL(STATUS_NOT_FOUND,
                "there is no object %.100s: it was deleted, or never put here, or was a kept result "
                "that has ended. Put it again",
                handle);
}

/* Does nothing if the handle is there already. The item takes its own reference. */
static Status add_item(Item given)
{
    lock_take(&lock);
    Item *item = NULL;
    Status status = STATUS_OK;
    if (!name_index_find(&items, given.handle.text) && (status = host_alloc(sizeof *item, &item)) == STATUS_OK) {
        *item = given;
        item->used_ms = clock_ms();
        if ((status = name_index_add(&items, item)) != STATUS_OK)
            host_free(item);
        else if (item->object)
            object_retain(item->object);
    }
    lock_drop(&lock);
    return status;
}

static void end_item(Item *item)
{
    if (item->path.text[0])
        disk_remove(item->path.text);
    if (item->stored)
        disk_sync_parent(item->path.text);
    object_release(item->object);
    host_free(item);
}

static void recall_stored(void *context, const char *name, size_t bytes)
{
    Item item = {.stored = true, .bytes = bytes};
    const char *dash = strchr(name, '-');
    if (kind_in(name) == KIND_NONE || !dash || strlen(dash + 1) < DIGEST_DIGITS ||
        strcmp(dash + 1 + DIGEST_DIGITS, STORED_SUFFIX) != 0)
        return;
    memcpy(item.handle.text, name, strlen(name) - strlen(STORED_SUFFIX));
    item.path = stored_path("objects", item.handle.text);
    add_item(item);
}

void store_open(void)
{
    disk_list("objects", recall_stored, NULL);
}

void store_close(void)
{
    for (int i = 0; i < items.count; i++) {
        object_release(((Item *)items.items[i])->object);
        host_free(items.items[i]);
    }
    name_index_release(&items);
}

/* Marks the item as used and gives its object. `loaded`, if any, becomes that object unless it has one by now. */
static bool use_item(const char *handle, Object *loaded, Object **object, DiskPath *path)
{
    lock_take(&lock);
    Item *item = name_index_find(&items, handle);
    if (item) {
        item->used_ms = clock_ms();
        if (!item->object && loaded)
            item->object = object_retain(loaded);
        *path = item->path;
    }
    *object = item && item->object ? object_retain(item->object) : NULL;
    lock_drop(&lock);
    return item != NULL;
}

Status store_find(const char *handle, Object **object)
{
    DiskPath path;
    if (!use_item(handle, NULL, object, &path))
        return unknown(handle);
    if (*object)
        return STATUS_OK;
    Object *loaded = NULL;
    Status status = checked_read_object(path.text, &loaded);
    bool still_there = use_item(handle, status == STATUS_OK ? loaded : NULL, object, &path);
    if (status == STATUS_OK)
        object_release(loaded);
    if (*object)
        return STATUS_OK;
    if (status == STATUS_DATA_LOSS)
        error_prefix("%s is lost; put it again to mend it", handle);
    return still_there && status != STATUS_OK ? status : unknown(handle);
}

static bool file_is_sound(const char *path, const Pieces *content)
{
    Buffer *file;
    if (disk_read(path, &file) != STATUS_OK)
        return false;
    bool same = file->size == content->size;
    for (size_t i = 0, offset = 0; same && i < (size_t)content->count; offset += content->pieces[i++]->size)
        same = memcmp(file->data + offset, content->pieces[i]->data, content->pieces[i]->size) == 0;
    buffer_release(file);
    return same;
}

/* What is stored is decoded from its own bytes, so that it is the same object before and after a restart. */
static Status twin_of(const Pieces *content, Object **twin)
{
    Buffer *joined;
    TRY(buffer_new(content->size, &joined));
    for (size_t i = 0, offset = 0; i < (size_t)content->count; offset += content->pieces[i++]->size)
        memcpy(joined->data + offset, content->pieces[i]->data, content->pieces[i]->size);
    Status status = object_new(KIND_NONE, twin);
    if (status == STATUS_OK && (status = object_decode(joined, *twin)) != STATUS_OK)
        object_release(*twin);
    buffer_release(joined);
    return status;
}

static Status put_encoded(Kind kind, const Pieces *content, Handle *handle)
{
    Digest digest;
    TRY(digest_pieces(content, &digest));
    *handle = make_handle(kind, digest);
    Item item = {*handle, .stored = true, .bytes = content->size, .path = stored_path("objects", handle->text)};
    if (content->size > host_limit() / 4 || twin_of(content, &item.object) != STATUS_OK)
        item.object = NULL; /* it will be read from the disk when it is needed */
    else
        item.object->has_handle = true;

    pthread_mutex_lock(writer_of(handle->text));
    Status status = file_is_sound(item.path.text, content) ? STATUS_OK : disk_write(item.path.text, content);
    if (status == STATUS_OK)
        status = add_item(item);
    pthread_mutex_unlock(writer_of(handle->text));
    object_release(item.object);
    return status;
}

Status store_put(const Object *object, Handle *handle)
{
    Pieces content = {0};
    Status status = object_encode(object, JSON_TEXT_SORTED, &content);
    if (status == STATUS_OK)
        status = put_encoded(object->kind, &content, handle);
    pieces_release(&content);
    return status;
}

Status store_delete(const char *handle)
{
    pthread_mutex_lock(writer_of(handle));
    lock_take(&lock);
    Item *item = name_index_find(&items, handle);
    if (item)
        name_index_remove(&items, item);
    lock_drop(&lock);
    Status status = item ? STATUS_OK : unknown(handle);
    if (item)
        end_item(item);
    pthread_mutex_unlock(writer_of(handle));
    return status;
}

Status store_keep(Object *result, const char *folder, Handle *handle)
{
    *handle = make_handle(result->kind, digest_random());
    Item item = {*handle, .expires = !folder, .bytes = object_bytes(result), .object = result};
    result->has_handle = true;
    if (folder) {
        item.path = disk_path("%s/%s", folder, handle->text);
        TRY(sealed_write_object(item.path.text, result));
    }
    return add_item(item);
}

static void recall_if_named(void *context, const char *name, size_t bytes)
{
    Item *item = context;
    if (strcmp(name, item->handle.text) == 0)
        item->bytes = bytes;
}

Status store_recall_kept(const char *folder, const char *handle)
{
    Item item = {.path = disk_path("%s/%s", folder, handle)};
    snprintf(item.handle.text, sizeof item.handle.text, "%s", handle);
    disk_list(folder, recall_if_named, &item);
    return item.bytes ? add_item(item) : STATUS_OK;
}

Status store_copy_into(const char *folder, const char *handle, const Object *object)
{
    DiskPath linked = stored_path(folder, handle), written = disk_path("%s/%s", folder, handle);
    if (disk_exists(linked.text) || disk_link(stored_path("objects", handle).text, linked.text) == STATUS_OK)
        return STATUS_OK;
    return sealed_write_object(written.text, object);
}

Status store_read_copy(const char *folder, const char *handle, Object **object)
{
    DiskPath linked = stored_path(folder, handle), written = disk_path("%s/%s", folder, handle);
    return checked_read_object(disk_exists(linked.text) ? linked.text : written.text, object);
}

static bool has_array_on_host(const Object *object)
{
    for (int i = 0; object && i < object->member_count; i++)
        if (buffer_is_on_host(object->members[i].array.buffer))
            return true;
    return object && object->member_count == 0;
}

static json_t *describe_item(const void *untyped)
{
    const Item *item = untyped;
    bool on_device = false;
    for (int i = 0; item->object && i < item->object->member_count; i++)
        on_device |= cache_has_buffer(item->object->members[i].array.buffer);
    return json_pack("{ss ss sI sb s[s*s*s*]}", "handle", item->handle.text, "kind",
                     kind_name(kind_in(item->handle.text)), "bytes", (json_int_t)item->bytes, "stored", item->stored,
                     "resident", on_device ? "device" : NULL, has_array_on_host(item->object) ? "host" : NULL,
                     item->path.text[0] ? "disk" : NULL);
}

void store_list(const char *page_token, int page_size, json_t *result)
{
    lock_take(&lock);
    name_index_page(&items, page_token, page_size, describe_item, "objects", result);
    lock_drop(&lock);
}

int store_count(void)
{
    lock_take(&lock);
    int count = items.count;
    lock_drop(&lock);
    return count;
}

static Item *least_recently_used(bool must_be_on_disk)
{
    Item *oldest = NULL;
    for (int i = 0; i < items.count; i++) {
        Item *item = items.items[i];
        if (item->object && (!oldest || item->used_ms < oldest->used_ms) && (item->path.text[0] || !must_be_on_disk) &&
            __atomic_load_n(&item->object->references, __ATOMIC_RELAXED) == 1 && has_array_on_host(item->object))
            oldest = item;
    }
    return oldest;
}

/* Runs inside a failing allocation, so it must not reclaim in turn. */
static bool spill(const Handle *handle, Object *object)
{
    DiskPath path = disk_temp_path();
    HostPolicy policy = host_set_policy(HOST_REFUSE);
    bool written = object_fetch(object) == STATUS_OK;
    host_set_policy(HOST_OVERDRAW);
    written = written && sealed_write_object(path.text, object) == STATUS_OK;
    host_set_policy(policy);

    lock_take(&lock);
    Item *item = name_index_find(&items, handle->text);
    if (item && written)
        item->path = path;
    lock_drop(&lock);
    if (!item && written)
        disk_remove(path.text);
    object_release(object);
    return written;
}

static bool reclaim(bool must_be_on_disk)
{
    lock_take(&lock);
    Item *item = least_recently_used(must_be_on_disk);
    Handle handle = item ? item->handle : (Handle){""};
    bool on_disk = item && item->path.text[0];
    Object *object = !item ? NULL : on_disk ? item->object : object_retain(item->object);
    if (on_disk)
        item->object = NULL;
    lock_drop(&lock);
    if (object && !on_disk)
        return spill(&handle, object); /* the next call finds it on disk, and drops it */
    object_release(object);
    return on_disk;
}

bool store_reclaim(void)
{
    return reclaim(false) || reclaim(true);
}

void store_expire(void)
{
    double oldest_kept = clock_ms() - KEPT_FOR_MS;
    lock_take(&lock);
    for (int i = items.count - 1; i >= 0; i--) {
        Item *item = items.items[i];
        if (item->expires && item->used_ms < oldest_kept) {
            name_index_remove(&items, item);
            end_item(item);
        }
    }
    lock_drop(&lock);
}
