#pragma once

#include "common/buffer.h"

/* A file that came with a request. Its name only tells its format: nothing is ever opened by it. */
typedef struct {
    char name[256];
    Buffer *content;
} File;
