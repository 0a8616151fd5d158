#include "protocol/formats/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum { STEP_BYTES = 1 << 16, GZIP_WRAPPER = 16, ANY_WRAPPER = 32, DEFAULT_MEMORY_LEVEL = 8 };

bool gzip_has_magic(const uint8_t *data, size_t size)
{
    return size >= 3 && data[0] == 0x1f && data[1] == 0x8b && data[2] == Z_DEFLATED;
}

/* zlib counts in 32 bits, so both ends are fed in steps. */
static int step(z_stream *stream, const uint8_t *end, Writer *out, bool packing)
{
    size_t left = (size_t)(end - stream->next_in);
    stream->avail_in = left < STEP_BYTES ? (uInt)left : STEP_BYTES;
    stream->next_out = writer_extend(out, STEP_BYTES);
    stream->avail_out = STEP_BYTES;
    if (!stream->next_out)
        return Z_MEM_ERROR;
    int outcome = packing ? deflate(stream, left <= STEP_BYTES ? Z_FINISH : Z_NO_FLUSH) : inflate(stream, Z_NO_FLUSH);
    out->size -= stream->avail_out;
    return outcome;
}

static Status no_memory(const Writer *out)
{
    TRY(out->status);
    return FAIL(STATUS_RESOURCE_EXHAUSTED, "no memory is left for gzip");
}

Status gzip_unpack(const uint8_t *data, size_t size, Buffer **content)
{
    Writer out = {0};
    z_stream stream = {.next_in = data};
    int outcome = inflateInit2(&stream, MAX_WBITS + ANY_WRAPPER);
    while (outcome == Z_OK) {
        outcome = step(&stream, data + size, &out, false);
        if (outcome == Z_STREAM_END && gzip_has_magic(stream.next_in, (size_t)(data + size - stream.next_in)))
            outcome = inflateReset(&stream); /* bgzip and `cat` join several members */
    }
    Status status;
    if (outcome == Z_STREAM_END)
        status = writer_finish(&out, content);
    else if (outcome == Z_MEM_ERROR)
        status = no_memory(&out);
    else
        status = INVALID("the gzip data is %s at byte %zu", outcome == Z_BUF_ERROR ? "cut off" : "damaged",
                         (size_t)(stream.next_in - data));
    inflateEnd(&stream);
    writer_discard(&out);
    return status;
}

Status gzip_pack(const uint8_t *data, size_t size, Writer *out)
{
    z_stream stream = {.next_in = data};
    int outcome = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, DEFAULT_MEMORY_LEVEL,
                               Z_DEFAULT_STRATEGY);
    while (outcome == Z_OK)
        outcome = step(&stream, data + size, out, true);
    deflateEnd(&stream);
    return outcome == Z_STREAM_END ? STATUS_OK : no_memory(out);
}
