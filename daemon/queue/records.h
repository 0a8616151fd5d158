/* Jobs by id, in each space: what `job_status` knows. A compute call has a record from when its options are read. One
 * with an id of the caller's choosing is remembered for a while afterwards, and a background job for as long as it is
 * on disk. Only the loop thread uses this. */
#pragma once

#include "daemon/queue/call.h"

typedef struct Record {
    StoredJob job; /* of a foreground job: only its id, request and outcome */
    bool is_named, is_background;
    bool is_stored;  /* a background job, once its acceptance has ended */
    bool is_deleted; /* out of the index, and kept only until its call ends */
    bool was_cut_off;
    double not_before;
    Call *call;
    TAILQ_ENTRY(Record) in_line;
} Record;

typedef TAILQ_HEAD(RecordLine, Record) RecordLine;

Status record_find(Space *space, const char *id, Record **record);
json_t *record_describe(const void *untyped);
json_t *call_describe(const Call *call); /* one that has no record yet */

/* Gives the call a record. If it repeats a background job, `*repeated` is that job instead. */
Status record_claim(Call *call, Record **repeated);

/* When a call that does not leave a job on disk has ended, with or without a record. */
void record_conclude(Call *call);

Status record_add(const StoredJob *job, Record **record);
void record_unlist(Record *record);
void record_forget(Record *record); /* one that is not on disk */
void record_free(Record *record);
void records_close(void);
