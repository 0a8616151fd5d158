/* Writing what -o names. A file appears whole or not at all, so a failure never costs the one that was there. */
#pragma once

#include "client/cli/command.h"

#include <stdio.h>

typedef struct {
    FILE *stream;
    char name[4096], unfinished[4200];
} OutputFile;

Status output_open(const char *name, OutputFile *file);
Status output_close(OutputFile *file, Status outcome); /* keeps the file only after success; returns the outcome */
Status output_write(const char *name, const void *content, size_t size);

/* Refuses now, before any work, a place that cannot be written. */
Status output_check(const char *name);

bool output_is_folder(const char *name);

/* Unpacks the tar of a COLMAP model. */
Status output_unpack(const char *folder, const void *tar, size_t size);

/* The `format` that a file's name asks for. A .txt depends on what it will hold. */
typedef struct {
    char text[64];
} FormatName;
Status output_format(const Command *command, bool holds_bundle, FormatName *format);
