/* What a client has handed over in place of bytes (protocol/handover.h).
 *
 * Nothing of it is trusted. Inputs are copied, so all that is checked, kept or stored later is the daemon's own memory:
 * the files of a form by their readers (formats/input.h), and any other gaps at first, into the whole body. Files are
 * read and written with pread and pwrite, since they can shrink; only sealed memory is mapped. Any use of a descriptor
 * may block, so all but handover_new and handover_take belongs on the pool. */
#pragma once

#include "daemon/engine/outlet.h"
#include "daemon/queue/mappings.h"
#include "daemon/queue/reply.h"
#include "protocol/formats/format.h"
#include "protocol/handover.h"
#include "protocol/multipart.h"

typedef struct {
    size_t at, size;
    int descriptor;
    size_t offset;
} Gap;

typedef struct {
    int number;
    struct stat facts;
    Buffer *memory; /* if it is sealed memory */
    bool is_output, is_gpu;
    json_int_t stays;   /* so many bytes at the front of sealed memory keep their pages, and may be pinned */
    const char *member; /* an output for that file of a tar alone */
} Handed;

typedef struct {
    json_t *header;
    json_t *gpu, *uploads; /* parts of the header, for gpu_arrays.h */
    Buffer *gpu_memory;
    Handed descriptors[HANDOVER_MOST_DESCRIPTORS];
    int count, open_count;
    Gap gaps[HANDOVER_MOST_GAPS];
    int gap_count;
    size_t gap_bytes;
    bool is_filled;
    OutputFile output_list[HANDOVER_MOST_DESCRIPTORS];
    OutputFiles outputs; /* those that are files */
    Mappings *mappings;
    Outlet outlet;       /* the output, if that is memory */
    int outlet_position; /* of its descriptor; -1 if none came */
} Handover;

Status handover_new(const char *header, Handover **handover);

/* Takes over the descriptors, even on failure. */
Status handover_take(Handover *handover, const int *numbers, int count);

/* Checks the descriptors, and the gaps against the `sent_bytes` of the body. */
Status handover_check(Handover *handover, const Device *device, size_t sent_bytes);

/* Lists the gaps, if all are files that may be left to their readers. Returns how many, or 0. */
int handover_list_files(const Handover *handover, MissingFile files[HANDOVER_MOST_GAPS]);

/* Otherwise this replaces `*body` with the whole one. */
Status handover_fill(Handover *handover, Buffer **body);

/* Fails if a file that was left to its reader has changed; what was read of it then means nothing. Takes NULL. */
Status handover_check_unchanged(const Handover *handover);

/* Moves what suits the outputs out of a good reply, and gives that the header which tells so. */
Status handover_write(Handover *handover, Reply *reply);

/* After a failure. It fails in turn if the cause was an output that could not be written. Takes NULL. */
Status handover_empty_outputs(Handover *handover);

/* How many of the object's bytes the host would have to fetch or copy for handover_write. */
size_t handover_bytes_to_write(const Handover *handover, const Object *result);

/* These take NULL. The first leaves only `mappings`, which the second leaves to the caller. */
void handover_close(Handover *handover);
void handover_free(Handover *handover);
