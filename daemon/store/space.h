/* Spaces, and the ledger of the disk that they share. A space's objects and jobs are invisible to every other, and no
 * file or buffer belongs to two. */
#pragma once

#include "daemon/system/name_index.h"

#include <stdbool.h>

#define DEFAULT_SPACE "default"

enum { SPACE_NAME_LIMIT = 65 };

/* Lasts as long as the process. */
typedef struct Space {
    char name[SPACE_NAME_LIMIT];
    _Atomic size_t used; /* against --space-disk */
    NameIndex objects;   /* store.c's */
    NameIndex jobs;      /* the queue's */
    struct Space *next;
} Space;

/* Letters, digits and ._-@+, beginning with a letter or a digit: it is safe as a folder's name and in the log. */
bool space_name_is_valid(const char *name, size_t length);

/* Finds a space, or adds it. Only for the loop thread. */
Status space_named(const char *name, Space **space);

Space *spaces(void); /* the first, for any thread */
void spaces_close(void);

/* The ledger counts whole blocks. A NULL space stands for temporary files, which count only against --disk. */
size_t disk_blocks(size_t bytes);
void disk_set_budget(size_t bytes);
size_t disk_budget(void);
size_t disk_used(void);
Status disk_reserve(Space *space, size_t bytes);
void disk_unreserve(Space *space, size_t bytes);

/* Until it is called with NULL, this thread's writes use up room that was reserved earlier before they ask for more.
 * Returns the room that it drew on before. */
size_t *disk_draw_on(size_t *reserved);

/* Counts against the space alone what is not, or not yet, on disk. */
Status space_charge(Space *space, size_t bytes);
void space_discharge(Space *space, size_t bytes);
