/* Objects by handle: stored ones, which live on disk and are cached in memory, and kept results, which live in memory
 * and spill to disk. */
#pragma once

#include "daemon/store/disk.h"
#include "protocol/object.h"

typedef struct {
    char text[48];
} Handle;

/* What people call an object. It is no part of the content, so it changes no handle. Empty if there is none. */
typedef struct {
    char text[256];
} ObjectName;

void store_open(void);
void store_close(void);

/* A new reference. The first may have to read the disk, where the second gives NULL. */
Status store_find(Space *space, const char *handle, Object **object);
Status store_find_in_memory(Space *space, const char *handle, Object **object);

Status store_put(Space *space, const Object *object, Handle *handle);
Status store_delete(Space *space, const char *handle);

/* A stored object's name goes to disk; a kept result's lasts as long as the process. */
Status store_set_name(Space *space, const char *handle, const ObjectName *name);
ObjectName store_name(const Space *space, const char *handle);

/* Each takes another reference to a new result. One in a job's folder is written there, and does not expire. */
Status store_keep(Space *space, Object *result, Handle *handle);
Status store_keep_in(DiskPath folder, Object *result, Handle *handle);
Status store_recall_kept(DiskPath folder, Handle handle); /* after a restart */

size_t store_attribute_bytes(const Object *object); /* the most that its `meta`, names and the like take in a file */

/* Gives a folder its own copy of an object, which `delete` does not touch, and reads that back. */
Status store_copy_into(DiskPath folder, const char *handle, const Object *object);
Status store_read_copy(DiskPath folder, const char *handle, Object **object);

/* Whether a file's name is a handle and then `suffix`. */
bool store_names_object(const char *name, const char *suffix);

void store_list(Space *space, const char *page_token, int page_size, json_t *result);
bool store_is_stored(const Space *space, const char *handle); /* and so a folder's copy of it is only a link */
int store_count(const Space *space);

/* Frees the host memory of the least recently used object that no call is using. False if there is none. */
bool store_reclaim(void);

/* Ends kept results that have not been used for an hour. */
void store_expire(void);
