/* Serving, draining and restarting, and the clock that reviews connections, queues and the device. */
#pragma once

#include "common/status.h"

#include <stdbool.h>

typedef enum { SERVING, DRAINING, RESTARTING } LifePhase;

void lifecycle_start(void);

/* Runs the loop until the daemon has drained. False if some work would not end, so that nothing may be freed. */
bool lifecycle_run(void);

LifePhase lifecycle_phase(void);

/* `unavailable`, and why, unless the daemon is serving. */
Status lifecycle_check_ready(void);

/* On the loop thread: a call has begun, so the clock should tick fast. */
void lifecycle_note_activity(void);
