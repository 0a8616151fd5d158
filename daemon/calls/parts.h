/* Results that are streamed. The job runs once for each part, and waits in the queue while its reader is behind. */
#pragma once

#include "daemon/calls/call.h"

/* Sets the job's rows for its first run. */
void parts_begin(Call *call);

/* Hands the run's result to the reader, and moves the job's rows on. */
Status parts_send(Call *call, bool *more);

/* Sends the last message: the summary, or the call's error. */
void parts_finish(Call *call);

/* A last message for a stream whose call cannot be waited for. */
Status parts_reply_error(Reply *reply, const Error *error);

/* Whether the job must wait for its reader. */
bool parts_are_waiting(const Call *call);

/* For the reader, on the loop thread: the oldest message, or NULL; and having done with it. */
const Pieces *parts_peek(const Call *call);
void parts_pop(Call *call);
