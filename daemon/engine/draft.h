/* A job's result while it is computed. A driver shows the object that it is about to fill, and then tells how many of
 * its sites, from the first on, are final. So another thread can write the file meanwhile (queue/write_ahead.h).
 *
 * The draft is only a guess at the result: the method may still add to that, or fail, or start again. */
#pragma once

#include "protocol/arrival.h"
#include "protocol/object.h"

#include <pthread.h>

typedef struct Draft {
    Arrival sites; /* the reader's view of `final_sites` */
    Object *object;
    bool came_true;                /* it was completed, and has the arrays and attributes of the result */
    int interruption;              /* for the reader to watch */
    void (*on_shown)(void *owner); /* on the lane */
    void *owner;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t final_sites;
} Draft;

void draft_init(Draft *draft, void (*on_shown)(void *owner), void *owner);

/* On the lane. A draft is shown once at most. */
void draft_show(Draft *draft, const Object *object, int64_t sites);

/* The rest take NULL for a job without a draft. */
void draft_advance(Draft *draft, int64_t final_sites);

/* After each run, with its result, or NULL if it failed. Stops the reader unless the draft came true. */
void draft_conclude(Draft *draft, const Object *result);

/* From any thread: interrupts the reader. */
void draft_stop(Draft *draft);
