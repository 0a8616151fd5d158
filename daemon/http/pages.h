/* What GET reaches. Pages are made on the loop thread, so they never queue. */
#pragma once

#include "daemon/calls/reply.h"

#include <microhttpd.h>

typedef struct {
    const char *path;
    bool is_public; /* it needs no token */
    Status (*serve)(const char *path, struct MHD_Connection *http, Reply *reply);
} Page;

const Page *page_find(const char *path);
