/* The daemon's flags, each of which may also be given as GEOMD_NAME in the environment. */
#pragma once

#include "common/status.h"

#include <stdbool.h>
#include <stddef.h>

enum { MOST_LISTENERS = 16, MOST_REPEATS = 256 };

/* Of a flag that may be given several times; in the environment, with commas between them. */
typedef struct {
    const char *values[MOST_REPEATS];
    int count;
} Repeated;

typedef struct {
    Repeated listen, allow, cors;
    const char *device, *state_dir, *token_file, *tls_cert, *tls_key;
    size_t device_memory, host_memory, disk; /* 0 until a default is worked out */
    size_t space_disk;                       /* 0 for no bound but `disk` */
    size_t max_json, max_body, max_connections, max_queue;
    double client_timeout, device_timeout, grace; /* seconds */
    bool insecure;
    const char *device_reason; /* why `device` is what it is, once it is open */
} Config;

/* Constant once the daemon serves. */
extern Config config;

/* --help, --version and --openapi print and exit. */
Status config_read(int argc, char **argv);
