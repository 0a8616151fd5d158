#include "protocol/formats/gzip.h"

#include <isa-l/igzip_lib.h>

/* ISA-L counts in 32 bits, and the writer looks for an interruption as it grows, so both ends are fed in steps. */
enum { STEP_BYTES = 256 << 10, LEAST_STEP_BYTES = 4 << 10 };

enum { MOST_RATIO = 1032 }; /* of deflate */

static uint32_t next_step(const uint8_t *at, const uint8_t *end)
{
    return end - at < STEP_BYTES ? (uint32_t)(end - at) : STEP_BYTES;
}

bool gzip_has_magic(const uint8_t *data, size_t size)
{
    return size >= 3 && memcmp(data, "\x1f\x8b\x08", 3) == 0;
}

static bool begins_member(const Arrival *packed, const uint8_t *at)
{
    return gzip_has_magic(at, (size_t)(packed->data + packed->size - at));
}

/* The last bytes state the last member's size, which mostly is the whole. Growing would cost fresh pages, so what has
 * been inflated moves to a block of that size, if it is the lesser part. */
static void make_room(const Arrival *packed, Writer *out)
{
    uint32_t stated = 0;
    if (packed->is_whole && packed->size > STEP_BYTES && begins_member(packed, packed->data))
        memcpy(&stated, packed->data + packed->size - sizeof stated, sizeof stated);
    if (stated <= packed->size || stated / MOST_RATIO >= packed->size || stated >= host_limit() / 4 ||
        stated / 2 < out->size)
        return;
    Writer larger = {0};
    HostPolicy policy = host_set_policy(HOST_REFUSE);
    if (writer_grow(&larger, stated + (size_t)LEAST_STEP_BYTES)) {
        writer_bytes(&larger, out->data, out->size);
        writer_discard(out);
        *out = larger;
    }
    host_set_policy(policy);
}

static Status await_step(Arrival *packed, const uint8_t *at, Writer *out)
{
    if (packed->is_whole)
        return STATUS_OK;
    TRY(arrival_await(packed, (size_t)(at - packed->data) + STEP_BYTES));
    make_room(packed, out);
    return out->status;
}

/* The step at `*at` has arrived, before and after. */
static Status inflate_member(Arrival *packed, const uint8_t **at, Writer *out)
{
    struct inflate_state state;
    isal_inflate_init(&state);
    state.crc_flag = begins_member(packed, *at) ? ISAL_GZIP : ISAL_ZLIB;
    while (state.block_state != ISAL_BLOCK_FINISH) {
        state.next_in = (uint8_t *)*at;
        state.avail_in = next_step(*at, packed->data + packed->size);
        size_t room = out->allocated - out->size;
        uint32_t step = room >= LEAST_STEP_BYTES && room < STEP_BYTES ? (uint32_t)room : STEP_BYTES;
        state.next_out = writer_extend(out, state.avail_out = step);
        TRY(out->status);
        int outcome = isal_inflate(&state);
        out->size -= state.avail_out;
        bool is_stuck = state.next_in == *at && state.avail_out == step && state.block_state != ISAL_BLOCK_FINISH;
        *at = state.next_in;
        if (outcome != ISAL_DECOMP_OK || is_stuck)
            return INVALID("the gzip data is %s at byte %td", outcome ? "damaged" : "cut off", *at - packed->data);
        TRY(await_step(packed, *at, out));
    }
    return STATUS_OK;
}

Status gzip_unpack_arriving(Arrival *packed, Buffer **content)
{
    Writer out = {0};
    const uint8_t *at = packed->data;
    make_room(packed, &out);
    TRY(await_step(packed, at, &out));
    do /* bgzip and `cat` join several members */
        out.status = inflate_member(packed, &at, &out);
    while (out.status == STATUS_OK && begins_member(packed, at));
    return writer_finish(&out, content);
}

static Status pack(uint16_t wrapper, const uint8_t *data, size_t size, Writer *out)
{
    struct isal_zstream stream;
    isal_deflate_init(&stream);
    stream.gzip_flag = wrapper;
    stream.level = 2;
    stream.next_in = (uint8_t *)data;
    TRY(host_alloc_zeroed(stream.level_buf_size = ISAL_DEF_LVL2_DEFAULT, &stream.level_buf));
    int outcome = COMP_OK;
    while (outcome == COMP_OK && stream.internal_state.state != ZSTATE_END &&
           (stream.next_out = writer_extend(out, stream.avail_out = STEP_BYTES))) {
        stream.avail_in = next_step(stream.next_in, data + size);
        stream.end_of_stream = stream.next_in + stream.avail_in == data + size;
        outcome = isal_deflate(&stream);
        out->size -= stream.avail_out;
    }
    host_free(stream.level_buf);
    return outcome == COMP_OK ? out->status : FAIL(STATUS_INTERNAL, "ISA-L failed to deflate, with code %d", outcome);
}

Status gzip_unpack(const uint8_t *data, size_t size, Buffer **content)
{
    return gzip_unpack_arriving(&(Arrival){data, size, size, .is_whole = true}, content);
}

Status gzip_pack(const uint8_t *data, size_t size, Writer *out)
{
    return pack(IGZIP_GZIP, data, size, out);
}

Status zlib_pack(const uint8_t *data, size_t size, Writer *out)
{
    return pack(IGZIP_ZLIB, data, size, out);
}
