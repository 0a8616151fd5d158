/* Requests as multipart/form-data (RFC 7578). libmicrohttpd's own parser loses parts that browsers and clients send. */
#pragma once

#include "protocol/message.h"

/* Files share `body`. The other parts may take `most_json` bytes in all. */
Status multipart_decode(Buffer *body, const char *content_type, size_t most_json, Message *message);
