#pragma once

#include "common/buffer.h"

/* A file that came with a request. Its name only tells its format: nothing is ever opened by it. */
typedef struct {
    char name[256];
    Buffer *content;
    size_t unread; /* of a file that was handed over: so many bytes follow `content`, and formats/input.h reads them */
    int descriptor;
} File;

#define FILE_HAS_CHANGED "a file has changed since it was opened; try again once it is complete"

/* What a request says beside a file, as in `scene.crs`. NULL or 0 where it says nothing. */
typedef struct {
    const char *crs, *units, *up;
    const char *columns; /* their names, between commas */
    double spacing[3];
    int spacing_count;
    bool has_lod;
    double lod; /* CityJSON's level of detail */
} FileOptions;
