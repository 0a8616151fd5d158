/* A background job on disk. Its folder under jobs/ holds:
 *
 *     job.json      what the job is. It is written last and removed first: a folder without it is litter
 *     body          the request as it came, and a copy of each object that it named, until the job ends
 *     outcome.json  how it ended; written after
 *     answer        the answer, and the object of a kept result
 *     suspect, guilty, canceled   empty marks: it ran during a fault; it did so again, alone; it was canceled */
#pragma once

#include "daemon/jobs/records.h"

Status job_files_write_request(const Record *record, const Call *call);
Status job_files_read_body(const Record *record, Buffer **body);

/* `*kept` gets the handle of a kept result. */
Status job_files_write_answer(const Record *record, Call *call, Handle *kept);
Status job_files_read_answer(const char *folder, bool as_safetensors, Reply *reply);

/* Ends the job on disk, and removes what it needed only to run. */
Status job_files_write_outcome(const Record *record, const Error *error, const Handle *kept, double ended);

/* Fills a zeroed record from its folder. `not_found` means that the folder is litter. */
Status job_files_read_record(const char *name, Record *record);

DiskPath job_file(const Record *record, const char *name);
void job_files_disown(const Record *record); /* from now on it is litter */
void job_files_remove(const Record *record);
