/* A background job on disk. Its folder under jobs/ holds:
 *
 *     job.json      what the job is. It is written last and removed first: a folder without it is litter
 *     body          the request as it came, and a copy of each object that it named, until the job ends
 *     outcome.json  how it ended; written after
 *     answer        the answer, and the object of a kept result
 *     suspect, guilty, canceled   empty marks: it ran during a fault; it did so again, alone; it was canceled
 *
 * The folder's name begins with the digest of the job's id, so that a job whose job.json is damaged can still be found.
 * A damaged job counts as failed, with `data_loss`, and its files stay until it is deleted. */
#pragma once

#include "daemon/store/digest.h"
#include "daemon/store/store.h"
#include "protocol/method.h"

enum { JOB_ID_LIMIT = 129, CONTENT_TYPE_LIMIT = 256 };

/* Every job on disk has one in memory, so it is kept small. Times are Unix seconds. */
typedef struct {
    char id[JOB_ID_LIMIT];
    char folder[DIGEST_DIGITS + 10];
    Digest request; /* tells a repeat from another request; empty if it is not known */
    Handle kept;
    bool is_short, is_suspect, is_canceled, has_ended;
    Status code;
    char *failure; /* the error, as JSON text from host_alloc */
    Space *space;
    const Method *method; /* NULL if job.json is damaged */
    double accepted, deadline, ended;
    size_t reserved_bytes; /* of disk, for its answer */
} StoredJob;

DiskPath job_folder(const StoredJob *job);
DiskPath job_file(const StoredJob *job, const char *name);

/* The id under which a job is listed if its own could not be read. */
void job_id_if_damaged(const char *id, char damaged[JOB_ID_LIMIT]);

/* How it ended, in memory alone. */
void job_set_outcome(StoredJob *job, const Error *error, double ended);
Status job_raise_outcome(const StoredJob *job);

/* A new job is its folder, then the copies of its inputs, then its request. */
Status job_make_folder(StoredJob *job);
Status job_write_request(const StoredJob *job, const char *content_type, Buffer *body);
Status job_read_request(const StoredJob *job, char content_type[CONTENT_TYPE_LIMIT], Buffer **body);

Status job_write_answer(const StoredJob *job, const Message *answer);
Status job_read_answer(const StoredJob *job, Message *answer);

/* Ends the job on disk, and removes what it needed only to run. */
Status job_write_outcome(const StoredJob *job, const Error *error, double ended);

void job_disown(const StoredJob *job); /* from now on it is litter */
void job_remove(const StoredJob *job);

/* Reads the jobs of every space, and removes the litter. `take` gets each job, and owns its `failure`. */
void jobs_recall(void (*take)(const StoredJob *job));
