/* What -o names: whether it may be written, in which format, and as a file or as a model's folder. */
#pragma once

#include "client/cli/command.h"

/* Refuses now, before any work, a place that cannot be written, or that is one of the command's inputs. */
Status output_check(const Command *command);

Status output_write(const char *name, const void *content, size_t size);

bool output_is_folder(const char *name);

/* Unpacks the tar of a COLMAP model. Its files are replaced together, and the folder's other files stay. */
Status output_unpack(const char *folder, const void *tar, size_t size);

/* The `format` that a file's name asks for. A .txt depends on what it will hold. */
typedef struct {
    char text[64];
} FormatName;
Status output_format(const Command *command, bool holds_bundle, FormatName *format);
