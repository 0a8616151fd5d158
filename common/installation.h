/* The files that the daemon needs lie in lib/geomd/, beside its own bin/, so an installation can be moved. */
#pragma once

#include <limits.h>

typedef struct {
    char text[PATH_MAX + 64];
} InstalledPath;

/* The path of lib/geomd/NAME, whether or not it exists. */
InstalledPath installed_path(const char *name);
