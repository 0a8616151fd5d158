#pragma once

#include "protocol/arrival.h"
#include "protocol/writer.h"

bool gzip_has_magic(const uint8_t *data, size_t size);

/* Takes gzip or zlib data. What it grows to counts against the host budget. */
Status gzip_unpack(const uint8_t *data, size_t size, Buffer **content);
Status gzip_unpack_arriving(Arrival *packed, Buffer **content);

Status gzip_pack(const uint8_t *data, size_t size, Writer *out);
Status zlib_pack(const uint8_t *data, size_t size, Writer *out);
