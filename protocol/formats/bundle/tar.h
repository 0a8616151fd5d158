/* A tar archive of plain files, by libarchive. */
#pragma once

#include "protocol/formats/format.h"

/* Lists an archive's plain files, without their folders. They share its bytes, and end with the reading's arena. */
Status tar_list(const Reading *reading, const File **files, int *count);

Status tar_write(const Writing *writing, const File *files, int count);
