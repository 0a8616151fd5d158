/* What GET reaches. Pages are made on the loop thread, so they never queue. */
#pragma once

#include "daemon/http/access.h"

typedef struct {
    const char *path;
    const Connection *connection;
    const Space *space;
} Visit;

typedef struct {
    const char *path;
    Audience audience;
    Status (*serve)(const Visit *visit, Reply *reply);
} Page;

const Page *page_find(const char *path);
