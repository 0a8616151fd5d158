/* The state directory, and the ledger of what it holds. Paths are relative to it.
 *
 *     format     the version of this layout
 *     objects/   one safetensors file for each stored object, named by its handle, which is also its checksum
 *     jobs/      one folder for each background job
 *     temp/      spools, spilled results and unfinished writes; emptied at every start */
#pragma once

#include "protocol/message.h"

enum { DISK_PATH_LIMIT = 160 };

typedef struct {
    char text[DISK_PATH_LIMIT];
} DiskPath;
DiskPath disk_path(const char *format, ...) PRINTF_LIKE(1);
DiskPath disk_temp_path(void); /* a new one each time */

/* Refuses a directory that is in use or of a newer version. A budget of 0 is 80% of the room there is. */
Status disk_open(const char *path, size_t given_budget);
int disk_directory(void); /* its descriptor */
size_t disk_budget(void);
size_t disk_used(void);

Status disk_reserve(size_t bytes);
void disk_unreserve(size_t bytes);

/* Until it is called with NULL, this thread's writes use up room that was reserved earlier before they ask for more. */
void disk_draw_on(size_t *reserved);

/* The status for a failed system call, from errno. */
Status disk_failure(const char *doing);
Status disk_write_all(int descriptor, const void *data, size_t size);

/* The file appears whole or not at all, replacing any other. Outside temp/, it has reached the disk on return. */
Status disk_write(const char *path, const Pieces *content);
Status disk_write_json(const char *path, const json_t *value);

/* `not_found` if there is no such file. What does not fit in memory is mapped. */
Status disk_read(const char *path, Buffer **content);
Status disk_read_json(const char *path, json_t **value);

Status disk_make_folder(const char *path);
Status disk_link(const char *existing, const char *path);

/* Makes an empty file, with nothing but system calls: safe in a signal handler. */
void disk_touch(const char *path);
bool disk_exists(const char *path);

/* A file, or a folder with its files. */
void disk_remove(const char *path);
void disk_sync_parent(const char *path);

/* Calls `visit` with each name in a folder, and its size. */
void disk_list(const char *folder, void (*visit)(void *context, const char *name, size_t bytes), void *context);
