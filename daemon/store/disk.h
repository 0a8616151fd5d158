/* The state directory:
 *
 *     format         the version of this layout
 *     objects/       one safetensors file for each stored object, named by its handle, which is also its checksum;
 *                    and beside it HANDLE.name, if people have a name for it
 *     jobs/          one folder for each background job
 *     spaces/NAME/   objects/ and jobs/ of each space but the default one
 *     temp/          spools, spilled results and unfinished writes, named by numbers; removed at every start
 *
 * Nothing here removes a folder with its content: whoever owns a folder names each file that is to go. */
#pragma once

#include "daemon/store/space.h"
#include "protocol/message.h"

enum { DISK_PATH_LIMIT = 192 };

/* Relative to the state directory. Its file counts against `space`. An empty `text` is no path. */
typedef struct {
    Space *space;
    char text[DISK_PATH_LIMIT];
} DiskPath;

DiskPath disk_path(Space *space, const char *format, ...) PRINTF_LIKE(2);
DiskPath disk_within(DiskPath folder, const char *name);
DiskPath disk_temp_path(void); /* a new one each time */

/* Refuses a directory that is in use, is somebody else's, or is of a newer version. Finds the spaces that it holds. A
 * budget of 0 is 80% of the room there is. */
Status disk_open(const char *path, size_t given_budget);
int disk_directory(void); /* its descriptor */

/* Makes the space's folders, before its first file. */
Status disk_prepare(Space *space);

/* The status for a failed system call, from errno. */
Status disk_failure(const char *doing);
Status disk_write_all(int descriptor, const void *data, size_t size);

/* The file appears whole or not at all, replacing any other. Outside temp/, it has reached the disk on return. */
Status disk_write(DiskPath path, const Pieces *content);

/* The same in two steps, for a file whose name is not known yet. The second gives the draft its name, or with a NULL
 * `path` drops it. */
Status disk_write_draft(Space *space, const Pieces *content, DiskPath *draft);
Status disk_end_draft(DiskPath draft, const DiskPath *path, size_t size);

/* `not_found` if there is no such file. What does not fit in memory is mapped. */
Status disk_read(DiskPath path, Buffer **content);

Status disk_make_folder(DiskPath path);
Status disk_link(DiskPath existing, DiskPath path); /* which takes no more room */

/* Makes an empty file, with nothing but system calls: safe in a signal handler. */
void disk_touch(const DiskPath *path);
bool disk_exists(DiskPath path);
size_t disk_size(DiskPath path); /* 0 unless it is a regular file */

void disk_remove(DiskPath path);
void disk_remove_empty_folder(DiskPath path);
void disk_sync_parent(DiskPath path);

void disk_list(DiskPath folder, void (*visit)(void *context, DiskPath folder, const char *name), void *context);
