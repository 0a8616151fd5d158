/* As much of the POSIX tar format as a folder of a few plain files needs. */
#pragma once

#include "protocol/formats/format.h"

/* Lists an archive's plain files, without their folders. They share its bytes, and end with the reading's arena. */
Status tar_list(const Reading *reading, const File **files, int *count);

/* Write a file's content to `out` between these two. */
size_t tar_begin_file(Writer *out);
Status tar_end_file(Writer *out, size_t begin, const char *name);
void tar_finish(Writer *out);
