/* Objects by handle: stored ones, which live on disk and are cached in memory, and kept results, which live in memory
 * and spill to disk. */
#pragma once

#include "daemon/store/disk.h"
#include "protocol/object.h"

typedef struct {
    char text[48];
} Handle;

void store_open(void);
void store_close(void);

/* A new reference. It may have to read the disk. */
Status store_find(const char *handle, Object **object);

Status store_put(const Object *object, Handle *handle);
Status store_delete(const char *handle);

/* Takes another reference to a new result. With a `folder`, it is written there and does not expire. */
Status store_keep(Object *result, const char *folder, Handle *handle);
Status store_recall_kept(const char *folder, const char *handle); /* after a restart */

/* Gives a folder its own copy of an object, which `delete` does not touch, and reads that back. */
Status store_copy_into(const char *folder, const char *handle, const Object *object);
Status store_read_copy(const char *folder, const char *handle, Object **object);

void store_list(const char *page_token, int page_size, json_t *result);
int store_count(void);

/* Frees the host memory of the least recently used object that no call is using. False if there is none. */
bool store_reclaim(void);

/* Ends kept results that have not been used for an hour. */
void store_expire(void);
