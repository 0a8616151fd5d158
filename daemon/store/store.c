#include "daemon/store/store.h"

#include "common/clock.h"
#include "common/interruption.h"
#include "daemon/store/checked_file.h"
#include "daemon/store/digest.h"
#include "daemon/system/lock.h"
#include "protocol/formats/parallel.h"
#include "protocol/json_text.h"
#include "protocol/object_message.h"
#include "protocol/text.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/queue.h>

#define KEPT_FOR_MS 3600e3

/* What an object takes beside its arrays: in memory, and as the header of a file. */
enum { OBJECT_OVERHEAD_BYTES = 2 << 10, HEADER_BYTES = 8 << 10 };

enum { LARGE_BYTES = 1 << 20 };

/* What was promised to a kept result. It has either memory or disk until it is spilled, and so it can always be
 * fetched. */
typedef struct {
    size_t quota, memory, disk;
} Room;

typedef struct Item {
    Handle handle;
    Space *space;
    bool stored, expires;
    size_t bytes;
    Object *object; /* NULL while it is on disk alone */
    DiskPath path;  /* empty while it is in memory alone */
    Room room;
    double used_ms;
    ObjectName name;
    TAILQ_ENTRY(Item) in_memory;
} Item;

/* Guards each space's index of objects, and what follows. */
static Lock lock = LOCK_INITIALIZER;
static TAILQ_HEAD(, Item) in_memory = TAILQ_HEAD_INITIALIZER(in_memory); /* least recently used first */
static int in_memory_count;
static _Atomic size_t promised_memory;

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

static DiskPath stored_path(DiskPath folder, const char *handle)
{
    char name[DISK_PATH_LIMIT];
    snprintf(name, sizeof name, "%s" STORED_SUFFIX, handle);
    return disk_within(folder, name);
}

static DiskPath name_path(Space *space, const char *handle)
{
    return disk_path(space, "objects/%s.name", handle);
}

bool store_names_object(const char *name, const char *suffix)
{
    const char *digits = strchr(name, '-');
    return kind_in(name) != KIND_NONE && digits && strspn(++digits, "0123456789abcdef") == DIGEST_DIGITS &&
           strcmp(digits + DIGEST_DIGITS, suffix) == 0;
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

/* Under the lock. Returns the object that the item had, whose reference is the caller's now. */
static Object *set_object(Item *item, Object *object)
{
    Object *former = item->object;
    if (former)
        TAILQ_REMOVE(&in_memory, item, in_memory);
    if (object)
        TAILQ_INSERT_TAIL(&in_memory, item, in_memory);
    in_memory_count += !!object - !!former;
    item->object = object;
    return former;
}

/* Does nothing if the handle is there already. The item takes its own reference. */
static Status add_item(Item given)
{
    lock_take(&lock);
    Item *item = NULL;
    NameIndex *index = &given.space->objects;
    Status status = STATUS_OK;
    if (!name_index_find(index, given.handle.text) && (status = host_alloc(sizeof *item, &item)) == STATUS_OK) {
        *item = given;
        item->object = NULL;
        item->used_ms = clock_ms();
        if ((status = name_index_add(index, item)) != STATUS_OK)
            host_free(item);
        else if (given.object)
            set_object(item, object_retain(given.object));
    }
    lock_drop(&lock);
    return status;
}

static void give_back(Space *space, Room room)
{
    space_discharge(space, room.quota);
    promised_memory -= room.memory;
    disk_unreserve(NULL, room.disk);
}

/* Under the lock. The item keeps its object, for end_item. */
static void unlist(Item *item)
{
    name_index_remove(&item->space->objects, item);
    item->object = set_object(item, NULL);
}

static void end_item(Item *item)
{
    if (item->stored) /* first, so that a crash leaves no name without its object */
        disk_remove(name_path(item->space, item->handle.text));
    if (item->path.text[0])
        disk_remove(item->path);
    if (item->stored)
        disk_sync_parent(item->path);
    give_back(item->space, item->room);
    object_release(item->object);
    host_free(item);
}

static void recall_stored(void *context, DiskPath folder, const char *name)
{
    if (!store_names_object(name, STORED_SUFFIX))
        return;
    Item item = {.space = folder.space, .stored = true, .path = disk_within(folder, name)};
    item.bytes = disk_size(item.path);
    memcpy(item.handle.text, name, strlen(name) - strlen(STORED_SUFFIX));
    Buffer *text;
    if (disk_read(name_path(item.space, item.handle.text), &text) == STATUS_OK) {
        memcpy(item.name.text, text->data, text->size < sizeof item.name.text ? text->size : 0);
        buffer_release(text);
    }
    add_item(item);
}

void store_open(void)
{
    for (Space *space = spaces(); space; space = space->next)
        disk_list(disk_path(space, "objects"), recall_stored, NULL);
}

void store_close(void)
{
    for (Space *space = spaces(); space; space = space->next)
        for (int i = 0; i < space->objects.count; i++) {
            object_release(((Item *)space->objects.items[i])->object);
            host_free(space->objects.items[i]);
        }
}

/* Marks the item as used and gives its object. `loaded`, if any, becomes that object unless it has one by now. */
static bool use_item(Space *space, const char *handle, Object *loaded, Object **object, DiskPath *path)
{
    lock_take(&lock);
    Item *item = name_index_find(&space->objects, handle);
    if (item) {
        item->used_ms = clock_ms();
        set_object(item, item->object || !loaded ? item->object : object_retain(loaded));
        *path = item->path;
    }
    *object = item && item->object ? object_retain(item->object) : NULL;
    lock_drop(&lock);
    return item != NULL;
}

Status store_find_in_memory(Space *space, const char *handle, Object **object)
{
    return use_item(space, handle, NULL, object, &(DiskPath){0}) ? STATUS_OK : unknown(handle);
}

Status store_find(Space *space, const char *handle, Object **object)
{
    DiskPath path;
    if (!use_item(space, handle, NULL, object, &path))
        return unknown(handle);
    if (*object)
        return STATUS_OK;
    Object *loaded = NULL;
    Status status = checked_read_object(path, &loaded);
    bool still_there = use_item(space, handle, status == STATUS_OK ? loaded : NULL, object, &path);
    if (status == STATUS_OK)
        object_release(loaded);
    if (*object)
        return STATUS_OK;
    if (status == STATUS_DATA_LOSS)
        error_prefix("%s is lost; put it again to mend it", handle);
    return still_there && status != STATUS_OK ? status : unknown(handle);
}

static bool file_is_sound(DiskPath path, const Pieces *content)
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

/* The three passes over a large object's bytes, which need not wait for each other. */
typedef struct {
    Space *space;
    const Pieces *content;
    Digest digest;
    Object *twin; /* NULL if it will be read from the disk when it is needed */
    bool has_draft;
    DiskPath draft;
} Putting;

/* Otherwise the object is new for certain, and can be written before its name is known. */
static bool holds_one_of_size(const Space *space, size_t bytes)
{
    bool found = false;
    lock_take(&lock);
    for (int i = 0; i < space->objects.count && !found; i++)
        found = ((const Item *)space->objects.items[i])->bytes == bytes;
    lock_drop(&lock);
    return found;
}

static Status run_pass(void *context, int worker, int64_t pass)
{
    Putting *putting = context;
    const Pieces *content = putting->content;
    if (pass == 0)
        return digest_pieces(content, &putting->digest);
    if (pass == 1 && content->size >= LARGE_BYTES && !holds_one_of_size(putting->space, content->size)) {
        TRY(disk_write_draft(putting->space, content, &putting->draft));
        putting->has_draft = true;
    }
    if (pass == 2 && (content->size > host_limit() / 4 || twin_of(content, &putting->twin) != STATUS_OK))
        putting->twin = NULL;
    return STATUS_OK;
}

static Status put_encoded(Space *space, Kind kind, const Pieces *content, Handle *handle)
{
    Putting putting = {space, content};
    TRY(disk_prepare(space));
    Status status = parallel_blocks(3, content->size >= LARGE_BYTES ? parallel_workers(3) : 1, run_pass, &putting);
    if (status != STATUS_OK) {
        if (putting.has_draft)
            disk_end_draft(putting.draft, NULL, content->size);
        object_release(putting.twin);
        return status;
    }
    *handle = make_handle(kind, putting.digest);
    Item item = {*handle, space, .stored = true, .bytes = content->size,
                 .path = stored_path(disk_path(space, "objects"), handle->text)};
    if ((item.object = putting.twin))
        item.object->has_handle = true;

    pthread_mutex_lock(writer_of(handle->text));
    bool is_sound = file_is_sound(item.path, content);
    if (putting.has_draft)
        status = disk_end_draft(putting.draft, is_sound ? NULL : &item.path, content->size);
    else if (!is_sound)
        status = disk_write(item.path, content);
    if (status == STATUS_OK)
        status = add_item(item);
    pthread_mutex_unlock(writer_of(handle->text));
    object_release(item.object);
    return status;
}

Status store_put(Space *space, const Object *object, Handle *handle)
{
    Pieces content = {0};
    Status status = object_encode(object, JSON_TEXT_SORTED, &content);
    if (status == STATUS_OK)
        status = put_encoded(space, object->kind, &content, handle);
    pieces_release(&content);
    return status;
}

Status store_delete(Space *space, const char *handle)
{
    pthread_mutex_lock(writer_of(handle));
    lock_take(&lock);
    Item *item = name_index_find(&space->objects, handle);
    if (item)
        unlist(item);
    lock_drop(&lock);
    Status status = item ? STATUS_OK : unknown(handle);
    if (item)
        end_item(item);
    pthread_mutex_unlock(writer_of(handle));
    return status;
}

ObjectName store_name(const Space *space, const char *handle)
{
    lock_take(&lock);
    const Item *item = name_index_find(&space->objects, handle);
    ObjectName name = item ? item->name : (ObjectName){""};
    lock_drop(&lock);
    return name;
}

static void name_item(Space *space, const char *handle, const ObjectName *name)
{
    lock_take(&lock);
    Item *item = name_index_find(&space->objects, handle);
    if (item)
        item->name = *name;
    lock_drop(&lock);
}

Status store_set_name(Space *space, const char *handle, const ObjectName *name)
{
    if (!store_is_stored(space, handle)) { /* so a kept result never waits for a writer */
        name_item(space, handle, name);
        return STATUS_OK;
    }
    Buffer *text = &(Buffer){(uint8_t *)name->text, strlen(name->text)};
    Status status = STATUS_OK;
    pthread_mutex_lock(writer_of(handle));
    if (store_is_stored(space, handle) && strcmp(store_name(space, handle).text, name->text) != 0)
        status = disk_write(name_path(space, handle), &(Pieces){&text, 1, text->size});
    if (status == STATUS_OK)
        name_item(space, handle, name);
    pthread_mutex_unlock(writer_of(handle));
    return status;
}

/* A file's header holds them as a string, in which each byte may need an escape. */
size_t store_attribute_bytes(const Object *object)
{
    return json_object_size(object->attributes) ? 2 * json_dumpb(object->attributes, NULL, 0, JSON_COMPACT) : 0;
}

/* Kept results may claim half of the host's memory, which leaves the rest for the calls that fetch them. */
static Status promise_room(Space *space, size_t bytes, Room *room)
{
    TRY(space_charge(space, disk_blocks(bytes)));
    *room = (Room){.quota = disk_blocks(bytes), .memory = bytes + OBJECT_OVERHEAD_BYTES};
    if (atomic_fetch_add(&promised_memory, room->memory) + room->memory <= host_limit() / 2)
        return STATUS_OK;
    promised_memory -= room->memory;
    *room = (Room){.quota = room->quota, .disk = disk_blocks(bytes + HEADER_BYTES)};
    Status status = disk_reserve(NULL, room->disk);
    if (status != STATUS_OK) {
        space_discharge(space, room->quota);
        error_prefix("kept results may take half of --host-memory, and beyond that they need room on disk");
    }
    return status;
}

Status store_keep(Space *space, Object *result, Handle *handle)
{
    Item item = {make_handle(result->kind, digest_random()), space, .expires = true, .bytes = object_bytes(result),
                 .object = result};
    TRY(promise_room(space, item.bytes + store_attribute_bytes(result), &item.room));
    result->has_handle = true;
    Status status = add_item(item);
    if (status == STATUS_OK)
        *handle = item.handle;
    else
        give_back(space, item.room);
    return status;
}

Status store_keep_in(DiskPath folder, Object *result, Handle *handle)
{
    *handle = make_handle(result->kind, digest_random());
    Item item = {*handle, folder.space, .bytes = object_bytes(result), .object = result,
                 .path = disk_within(folder, handle->text)};
    result->has_handle = true;
    TRY(sealed_write_object(item.path, result));
    return add_item(item);
}

Status store_recall_kept(DiskPath folder, Handle handle)
{
    Item item = {handle, folder.space, .path = disk_within(folder, handle.text)};
    item.bytes = disk_size(item.path);
    return item.bytes ? add_item(item) : STATUS_OK;
}

Status store_copy_into(DiskPath folder, const char *handle, const Object *object)
{
    DiskPath linked = stored_path(folder, handle);
    if (disk_exists(linked) || disk_link(stored_path(disk_path(folder.space, "objects"), handle), linked) == STATUS_OK)
        return STATUS_OK;
    return sealed_write_object(disk_within(folder, handle), object);
}

Status store_read_copy(DiskPath folder, const char *handle, Object **object)
{
    DiskPath linked = stored_path(folder, handle);
    return checked_read_object(disk_exists(linked) ? linked : disk_within(folder, handle), object);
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
        on_device |= buffer_is_on_device(item->object->members[i].array.buffer);
    json_t *name = item->name.text[0] ? text_to_json(item->name.text, strlen(item->name.text)) : NULL;
    return json_pack("{ss so* ss sI sb s[s*s*s*]}", "handle", item->handle.text, "name", name, "kind",
                     kind_name(kind_in(item->handle.text)), "bytes", (json_int_t)item->bytes, "stored", item->stored,
                     "resident", on_device ? "device" : NULL, has_array_on_host(item->object) ? "host" : NULL,
                     item->path.text[0] ? "disk" : NULL);
}

void store_list(Space *space, const char *page_token, int page_size, json_t *result)
{
    lock_take(&lock);
    name_index_page(&space->objects, page_token, page_size, describe_item, "objects", result);
    lock_drop(&lock);
}

bool store_is_stored(const Space *space, const char *handle)
{
    lock_take(&lock);
    const Item *item = name_index_find(&space->objects, handle);
    bool is_stored = item && item->stored;
    lock_drop(&lock);
    return is_stored;
}

int store_count(const Space *space)
{
    lock_take(&lock);
    int count = space->objects.count;
    lock_drop(&lock);
    return count;
}

/* Under the lock. Those that cannot go are moved to the back, so that the next search does not meet them again. */
static Item *least_recently_used(bool needs_no_new_room)
{
    for (int tried = 0; tried < in_memory_count; tried++) {
        Item *item = TAILQ_FIRST(&in_memory);
        if ((item->path.text[0] || item->room.disk || !needs_no_new_room) &&
            __atomic_load_n(&item->object->references, __ATOMIC_RELAXED) == 1 && has_array_on_host(item->object))
            return item;
        set_object(item, item->object);
    }
    return NULL;
}

/* Runs inside a failing allocation, so it must not reclaim in turn, nor end with the call that made it. */
static bool write_spill(DiskPath path, const Object *object, size_t *reserved)
{
    const int *watched = interruption_watch(NULL);
    size_t *credit = disk_draw_on(reserved);
    HostPolicy policy = host_set_policy(HOST_REFUSE);
    bool written = object_fetch(object) == STATUS_OK;
    host_set_policy(HOST_OVERDRAW);
    written = written && sealed_write_object(path, object) == STATUS_OK;
    host_set_policy(policy);
    disk_draw_on(credit);
    interruption_watch(watched);
    return written;
}

/* `taken` is a copy of the item, with a reference of its own and the item's room on disk. */
static bool spill(Item *taken)
{
    DiskPath path = disk_temp_path();
    bool written = write_spill(path, taken->object, &taken->room.disk);
    lock_take(&lock);
    Item *item = name_index_find(&taken->space->objects, taken->handle.text);
    if (item && written) {
        item->path = path;
        promised_memory -= item->room.memory;
        item->room.memory = 0;
    } else if (item) {
        item->room.disk = taken->room.disk;
        taken->room.disk = 0;
    }
    lock_drop(&lock);
    disk_unreserve(NULL, taken->room.disk);
    if (!item && written)
        disk_remove(path);
    object_release(taken->object);
    return written;
}

static bool reclaim(bool needs_no_new_room)
{
    lock_take(&lock);
    Item *item = least_recently_used(needs_no_new_room), taken = item ? *item : (Item){0};
    if (taken.path.text[0]) {
        set_object(item, NULL);
    } else if (item) {
        object_retain(item->object);
        item->room.disk = 0;
    }
    lock_drop(&lock);
    if (item && !taken.path.text[0])
        return spill(&taken); /* the next call finds it on disk, and drops it */
    object_release(taken.object);
    return item != NULL;
}

bool store_reclaim(void)
{
    return reclaim(false) || reclaim(true);
}

void store_expire(void)
{
    double oldest_kept = clock_ms() - KEPT_FOR_MS;
    lock_take(&lock);
    for (Space *space = spaces(); space; space = space->next)
        for (int i = space->objects.count - 1; i >= 0; i--) {
            Item *item = space->objects.items[i];
            if (item->expires && item->used_ms < oldest_kept) {
                unlist(item);
                end_item(item);
            }
        }
    lock_drop(&lock);
}
