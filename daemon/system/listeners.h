/* The sockets that the daemon listens on. */
#pragma once

#include "daemon/system/config.h"

typedef struct {
    int descriptor;
    bool is_unix, is_loopback;
    bool owns_path; /* it made the socket's file, and removes it */
    char url[160];
} Listener;

typedef struct {
    Listener all[MOST_LISTENERS + 1];
    int count;
} Listeners;

/* Binds HOST:PORT or unix:PATH. */
Status listeners_bind(Listeners *listeners, const char *text);

/* Takes over a socket that is already listening. */
Status listeners_adopt(Listeners *listeners, int descriptor, bool owns_path);

/* Adds a Unix socket for handovers, if one of the others is on loopback. Its name is abstract and random, so that no
 * other daemon has it, wherever a tunnel leads. */
Status listeners_add_own(Listeners *listeners);

/* That socket as unix:@NAME, or NULL. */
const char *listeners_own_url(void);

void listeners_remove_paths(const Listeners *listeners);
