/* Where host work runs. The loop thread only moves bytes and keeps the books, and libuv's pool does the rest. Heavy
 * work, which may take long, leaves two of the pool's threads to light work, so that this never waits behind it. Work
 * that waits for a client or for a running job has a few spare threads beyond those, and so holds up neither. */
#pragma once

#include "common/status.h"

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

/* Part of its owner. It may be used again once `after` has begun. */
typedef struct Work {
    void (*run)(void *owner);   /* on the pool */
    void (*after)(void *owner); /* then on the loop */
    void *owner;
    bool is_heavy, is_spare;

    bool is_held_back;
    TAILQ_ENTRY(Work) in_line;
    uv_work_t request;
} Work;

void pool_start(void);
void pool_stop(void); /* after all work has ended */

/* On the loop. */
void pool_run(Work *work);
void pool_hurry(Work *work); /* makes it light if it is held back: for work that will only fail */
bool pool_has_spare(void);   /* which spare work must ask first */
bool pool_uses_spare(void);

/* From any thread: has `after` called on the loop. */
void loop_post(Work *work);

/* A thread with a stack that is large enough, whatever the limits say. */
Status thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread);
