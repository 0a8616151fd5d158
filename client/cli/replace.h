/* Replacing files so that a failure never costs the ones that were there. The new content is written beside its file,
 * flushed, and only then renamed over it. A link stays, and its target is replaced. A pipe, a device or an inherited
 * descriptor (/dev/stdout) is written in place, and is never truncated. */
#pragma once

#include "common/status.h"

#include <limits.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    char target[PATH_MAX];
    char draft[PATH_MAX];  /* the new content; empty if it is written in place */
    char former[PATH_MAX]; /* the old content, while several files change places */
} Replacement;

/* Refuses now, before any work, a file that could not be replaced. */
Status replace_check(const char *name);

Status replace_begin(const char *name, Replacement *file);

/* An empty file without a name, for new content that another process writes. Whatever happens to geom, nothing of it
 * is left behind. It is in the folder of `name`, or in the nearest one above that exists. Negative if there can be
 * none. */
int replace_open_nameless(const char *name);

/* As replace_begin, with such a file as the new content. It takes over the descriptor if it succeeds. */
Status replace_adopt(const char *name, int nameless, Replacement *file);

/* If `outcome` is a success, all the files take their places, or else none does. Returns the outcome. */
Status replace_end(Replacement *files, int count, Status outcome);

Status cannot_write(const char *name); /* from errno */
