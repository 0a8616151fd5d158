/* The encodings of NRRD's data. */
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/nrrd.h"
#include "protocol/formats/gzip.h"

#include <bzlib.h>
#include <ctype.h>
#include <limits.h>

static Status read_text(Cursor *text, Array layout, Object *object)
{
    void *values;
    TRY(cursor_require_words(text, array_count(&layout), 1, "values"));
    TRY(object_add(object, "values", layout, &values));
    for (int64_t i = 0, count = array_count(&layout); i < count; i++) {
        double value = 0;
        TRY(layout.dtype == DTYPE_I64 ? cursor_integer(text, "a value", (int64_t *)values + i)
                                      : cursor_number(text, "a value", &value));
        if (!dtype_holds(layout.dtype, value))
            return INVALID_AT_LINE(text, "%g does not fit the type, %s", value, dtype_name(layout.dtype));
        if (layout.dtype != DTYPE_I64)
            dtype_store(layout.dtype, values, i, value);
    }
    return STATUS_OK;
}

static Status unpack_hex(Cursor *text, Writer *out)
{
    for (int digits = 0, byte = 0; cursor_skip_blanks(text); text->at++) {
        if (!isxdigit(*text->at))
            return INVALID_AT_LINE(text, "expected hexadecimal digits, found \"%s\"", cursor_excerpt(text).text);
        byte = (byte & 15) << 4 | (isdigit(*text->at) ? *text->at - '0' : tolower(*text->at) - 'a' + 10);
        digits ^= 1;
        if (digits == 0)
            WRITER_PUT(out, uint8_t, byte);
    }
    return STATUS_OK;
}

static Status unpack_bzip2(Cursor *data, Writer *out)
{
    enum { STEP_BYTES = 1 << 16 };
    bz_stream stream = {0};
    int outcome = BZ2_bzDecompressInit(&stream, 0, false);
    while (outcome == BZ_OK && (stream.next_out = writer_extend(out, STEP_BYTES))) {
        stream.avail_out = STEP_BYTES;
        stream.next_in = (char *)data->at;
        stream.avail_in = cursor_left(data) < UINT_MAX ? (unsigned)cursor_left(data) : UINT_MAX;
        outcome = BZ2_bzDecompress(&stream);
        data->at = (const uint8_t *)stream.next_in;
        out->size -= stream.avail_out;
        if (outcome == BZ_OK && stream.avail_out > 0 && cursor_left(data) == 0)
            outcome = BZ_UNEXPECTED_EOF;
    }
    BZ2_bzDecompressEnd(&stream);
    TRY(out->status);
    return outcome == BZ_STREAM_END ? STATUS_OK : INVALID_AT_BYTE(data, "the bzip2 data is damaged or cut off");
}

static Status unpack(Arena *arena, Cursor *data, const Cursor *encoding, Buffer **bytes)
{
    if (cursor_is(encoding, "gzip") || cursor_is(encoding, "gz"))
        return gzip_unpack(data->at, cursor_left(data), bytes);
    Writer *out;
    TRY(writer_new(arena, &out));
    if (cursor_is(encoding, "hex"))
        TRY(unpack_hex(data, out));
    else if (cursor_is(encoding, "bzip2") || cursor_is(encoding, "bz2"))
        TRY(unpack_bzip2(data, out));
    else
        return INVALID_AT_LINE(encoding, "the encoding \"%s\" is not supported; save it as raw or gzip",
                               cursor_excerpt(encoding).text);
    return writer_finish(out, bytes);
}

Status nrrd_read_data(Reading *reading, Cursor data, const NrrdEncoding *encoding, Array layout, Object *object)
{
    const Cursor *name = &encoding->name;
    Cursor line;
    for (int64_t i = 0; i < encoding->line_skip && cursor_line(&data, &line);)
        i++;
    Buffer *bytes = reading->content;
    bool is_text = cursor_is(name, "ascii") || cursor_is(name, "text") || cursor_is(name, "txt");
    if (!is_text && !cursor_is(name, "raw")) {
        TRY(unpack(reading->arena, &data, name, &bytes));
        TRY(buffer_defer(reading->arena, bytes));
        data = cursor_over(bytes);
    }
    if (encoding->byte_skip >= 0)
        cursor_take(&data, (size_t)encoding->byte_skip);
    else if (cursor_left(&data) > array_bytes(&layout)) /* -1: the data ends the file */
        data.at = data.end - array_bytes(&layout);
    data.big_endian = encoding->big_endian;
    return is_text ? read_text(&data, layout, object) : cells_load(bytes, &data, layout, object);
}
