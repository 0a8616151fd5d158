/* Requests as multipart/form-data (RFC 7578). libmicrohttpd's own parser loses parts that browsers and clients send. */
#pragma once

#include "protocol/arrival.h"
#include "protocol/message.h"

/* Files share `body`. The other parts may take `most_json` bytes in all. */
Status multipart_decode(Buffer *body, const char *content_type, size_t most_json, Message *message);

/* A file that a client has handed over, and whose bytes the body lacks. */
typedef struct {
    size_t at; /* where they would begin */
    size_t size;
    int descriptor;
} MissingFile;

/* The same for such a body. It fails unless each of the files, in order, is the whole content of a file's part. */
Status multipart_decode_around(Buffer *body, const char *content_type, size_t most_json, const MissingFile *missing,
                               int missing_count, Message *message);

/* Calls `visit` for each file of a body that is arriving, as soon as its headers are there. It judges nothing, and
 * trusts the lengths that parts state, so only multipart_decode tells what the form holds. */
typedef Status FileVisitor(void *context, const char *path, const char *name, Arrival *content);
Status multipart_follow(Arrival *body, const char *content_type, FileVisitor *visit, void *context);
