/* Jobs by id: what `job_status` knows. Every compute call has a record while it runs; one with an id of the caller's
 * choosing is remembered for a while afterwards. background.c keeps its jobs here too. */
#pragma once

#include "daemon/calls/call.h"
#include "daemon/store/digest.h"
#include "daemon/system/lock.h"
#include "daemon/system/name_index.h"

enum { JOB_ID_LIMIT = 129 };

typedef struct Record {
    char id[JOB_ID_LIMIT];
    const Method *method;
    Digest request; /* tells a repeat from another request */
    bool is_named, is_background, has_ended;
    Error error; /* how it ended */
    Call *call;  /* while it has one */
    TAILQ_ENTRY(Record) in_line;

    /* A background job's. Times are Unix seconds. */
    DiskPath folder;
    char content_type[256];
    double accepted, deadline, ended, not_before;
    size_t reserved_disk_bytes;
    Handle kept;
    bool is_being_written, is_suspect, is_canceled, is_deleted;
    CallLine waiters;
} Record;

typedef TAILQ_HEAD(RecordLine, Record) RecordLine;

/* Guards the index and every record. */
extern Lock records_lock;
extern NameIndex records;

/* A new record for the call, not yet in the index. */
Status record_new(const Call *call, Record **made);

/* Under the lock. */
Status record_find(const char *id, Record **record);
json_t *record_describe(const void *untyped);

/* Under the lock: adds the record, unless its id is taken. A repeat of a background job gives that job in `*same`. */
Status record_claim(Record *record, Record **same);
void record_forget_foreground(Record *record);

Status record_begin_foreground(Call *call);
void record_end_foreground(Record *record, const Error *error);

void records_interrupt(bool background, Interruption why);
void records_close(void);
