/* Serving, draining and restarting, and the clock that reviews connections, the queue, the credentials and the device.
 */
#pragma once

#include "daemon/queue/queue.h"

void lifecycle_start(Device *device);

/* Runs the loop until the daemon has drained. False if some work would not end, so that nothing may be freed. */
bool lifecycle_run(void);

/* On the loop thread: a call has begun, so the clock should tick fast. */
void lifecycle_note_activity(void);
