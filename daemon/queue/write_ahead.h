/* Writing a job's file into the client's output while the job still runs, on one of the pool's spare threads.
 *
 * It only anticipates. Encoding takes the file if the result is what its draft showed (engine/draft.h). Otherwise, and
 * after any failure, the output is emptied and written as always. So no answer depends on whether a thread was free. */
#pragma once

#include "daemon/engine/job.h"
#include "daemon/system/pool.h"

#include <stdatomic.h>

/* Part of its call. Starts as {0}. */
typedef struct {
    Draft draft;
    const char *format;
    OutputFile *output;
    json_t *warnings;
    bool is_written;

    Work work;
    atomic_bool is_busy;
    Work *waiting;
} WriteAhead;

/* On the loop, before the job is submitted. Gives it a draft, if its file can be written from the front. */
void write_ahead_offer(WriteAhead *ahead, Job *job, OutputFiles *outputs);

/* On the loop, once the job has ended. False if the thread has ended too; otherwise `then->after` is called when it
 * has. */
bool write_ahead_delays(WriteAhead *ahead, Work *then);

/* After that. Sets `outputs->were_written` if the file is that of the job's result, and else leaves them empty. */
Status write_ahead_take(WriteAhead *ahead, const Job *job, OutputFiles *outputs);

void write_ahead_end(WriteAhead *ahead);
