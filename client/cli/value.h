#pragma once

#include "protocol/method.h"

#include <geomd.h>

/* Sets a field from its text on the command line: a file, a folder, a handle, JSON or a comma-separated list. */
Status value_set(geomd_request *request, const Field *field, const char *path, const char *text);

bool value_is_text(const Field *field); /* so that it never names a file */
bool value_is_object(const Field *field);
bool value_is_file_option(const char *name); /* as `crs` in --scene.crs */

/* A whole file, NUL-ended. The caller frees it. */
Status read_text_file(const char *name, char **text);

bool has_extension(const char *name, const char *extension); /* in any letter case */

/* Takes the library's last error as this thread's. */
Status from_library(geomd_code code);

/* `name` with dashes for underscores. */
typedef struct {
    char text[128];
} Dashed;
Dashed dashed(const char *name);
Dashed replaced(const char *name, size_t length, char from, char to);
