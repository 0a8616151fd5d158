/* SHA-256, for handles and checksums. */
#pragma once

#include "protocol/message.h"

enum { DIGEST_DIGITS = 32 };

/* The first 128 bits, in hexadecimal. */
typedef struct {
    char text[DIGEST_DIGITS + 1];
} Digest;

Status digest_pieces(const Pieces *pieces, Digest *digest);
Digest digest_bytes(const void *data, size_t size);
Digest digest_random(void);

/* Tells one request from another. Unless `whole`, only the ends of large arrays and files count. */
Status digest_message(const char *method, const Message *message, bool whole, Digest *digest);
