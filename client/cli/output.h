/* What -o names: whether it may be written, in which format, and as a file or as a model's folder. */
#pragma once

#include "client/cli/command.h"

/* Refuses now, before any work, a place that cannot be written, or that is one of the command's inputs. */
Status output_check(const Command *command);

/* Whether --skip-existing finds the file, or a model in the folder. An input is not taken for its own output. */
Status output_is_skipped(const Command *command, bool *is_skipped);

/* Makes the folders that lead to a file. */
Status output_make_folder(const char *name);

Status output_write(const char *name, const void *content, size_t size);

bool output_is_folder(const char *name);

/* Unpacks the tar of a COLMAP model. Its files are replaced together, and the folder's other files stay. */
Status output_unpack(const char *folder, const void *tar, size_t size);

/* Nameless files that a daemon on this machine fills itself: one for -o, or one for each file that a model may have. */
typedef struct {
    int count, descriptors[5];
    char members[5][16];
} Drafts;

void output_offer(const Command *command, const char *format, Drafts *drafts);

/* Makes the output of those that were written, if `outcome` is a success, and closes them all. Returns the outcome. */
Status output_take(const Command *command, Drafts *drafts, bool were_written, Status outcome);

/* The `format` that a file's name asks for. A .txt depends on what it will hold. */
typedef struct {
    char text[64];
} FormatName;
Status output_format(const Command *command, bool holds_bundle, FormatName *format);
