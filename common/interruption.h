/* Stopping work from outside. A job has one flag, which any thread may raise. The thread that decodes or encodes for it
 * watches that flag, and the cursor and the writer, which all formats share, look at it as they go. */
#pragma once

#include "common/status.h"

#include <stdbool.h>

typedef enum {
    NOT_INTERRUPTED,
    INTERRUPTED_BY_CANCEL,
    INTERRUPTED_BY_HANG_UP,
    INTERRUPTED_BY_SHUTDOWN,
    INTERRUPTED_BY_DEADLINE,
    INTERRUPTED_BY_OVERSTAY, /* in a lane for quick jobs; it will start again in another */
} Interruption;

extern _Thread_local const int *interruption_watched;

/* Returns the flag that this thread watched before. NULL watches none. */
const int *interruption_watch(const int *flag);

static inline bool is_interrupted(const int *flag)
{
    return flag && __atomic_load_n(flag, __ATOMIC_RELAXED);
}

/* The failure that a raised flag stands for. */
Status interruption_status(const int *flag);

/* Fails once the flag that this thread watches is raised. */
static inline Status interruption_check(void)
{
    return is_interrupted(interruption_watched) ? interruption_status(interruption_watched) : STATUS_OK;
}
