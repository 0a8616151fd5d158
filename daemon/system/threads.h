/* Where work runs. The loop thread only moves bytes; two pools decode and encode, so that large bodies never hold up
 * small ones. Any thread may hand work to any of them. */
#pragma once

#include "common/status.h"

#include <uv.h>

typedef enum { ON_LIGHT_POOL, ON_HEAVY_POOL, ON_LOOP } Place;

/* Part of its owner. It may be posted again once `run` has begun. */
typedef struct Work {
    void (*run)(void *owner);
    void *owner;
    struct Work *next;
} Work;

/* Waking a thread that sleeps takes as long as a small call computes. So where cores are plentiful, a thread that has
 * just run out of work watches for more this long before it sleeps; elsewhere this is 0. */
double threads_watch_ms(void);

/* Returns when `*pointer` is not NULL, or after threads_watch_ms. */
void threads_watch(const void *pointer);

Status threads_start(void);
void threads_post(Place place, Work *work);
void threads_stop_pools(void); /* after what was posted has run */
void threads_stop(void);

/* A thread with a stack that is large enough, whatever the limits say, and with the daemon's signals blocked. */
Status thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread);
