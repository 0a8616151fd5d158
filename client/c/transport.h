/* One HTTP exchange with the daemon, on libcurl. */
#pragma once

#include "client/c/internal.h"

typedef struct {
    const char *path;
    const Body *body; /* NULL for a GET */
    void *context;
    Status (*on_tick)(void *context);                   /* optional: about five times a second; a failure ends it */
    Status (*on_data)(void *context, Writer *received); /* optional: may take from the front of a good answer */

    const char *job; /* optional: the id under which the daemon shows the call while its body arrives */

    /* What came. */
    long http_code;
    bool is_safetensors, was_written;
    bool was_prompted;    /* for a handover's descriptors */
    bool was_refused;     /* no connection could be made */
    Writer summary;       /* the header of a file, NUL-ended; no data if there is none */
    size_t summary_bytes; /* if not 0, so many at the end of what was received are the whole summary */
    char file_name[FILE_NAME_LIMIT];
    Writer received;
} Transfer;

/* Fails only if no whole response came. */
Status transport_run(geomd_client *client, Transfer *transfer);
void transfer_release(Transfer *transfer);

/* Whether handovers reach the daemon. That is learnt from its status, if it may be on this machine. */
typedef enum { REACH_UNKNOWN, REACH_BYTES_ONLY, REACH_HANDOVER } Reach;
Reach client_reach(const geomd_client *client);
void client_learn_reach(geomd_client *client, const json_t *status);
void client_forget_reach(geomd_client *client);

int64_t client_retries(const geomd_client *client);
bool client_has_connected(const geomd_client *client);
