/* The handover: how a client on a Unix socket gives open files and shared memory in place of bytes. docs/handover.md
 * has the whole of it.
 *
 *     client                                            daemon
 *     POST, with the header, and a body with gaps  →
 *                                                  ←    HANDOVER_PROMPT
 *     one byte, with the descriptors (SCM_RIGHTS)  →
 *                                                  ←    the response, perhaps with the header, and with gaps
 *
 * A gap is [at, size, descriptor, offset]: the whole body's `size` bytes from `at` on are those at `offset` in that
 * descriptor, which is counted from 0. The prompt is there because an HTTP server's own reads would drop descriptors.
 */
#pragma once

#define HANDOVER_HEADER "Geomd-Handover"
#define HANDOVER_PROMPT "HTTP/1.1 102 Processing\r\n\r\n"

/* The `field` of an error about the handover. If its code is `unimplemented`, the same call will work as bytes. */
#define HANDOVER_FIELD "handover"

enum { HANDOVER_MOST_DESCRIPTORS = 32, HANDOVER_MOST_GAPS = 64 };
