#include "protocol/formats/bundle/colmap_records.h"

#include <inttypes.h>
#include <math.h>

Status colmap_open(const File *file, bool is_text, Records *records)
{
    *records = (Records){.is_text = is_text, .record = cursor_over(file->content)};
    if (is_text)
        return cursor_over_text(file->content, &records->file);
    uint64_t stated = CURSOR_GET(&records->record, uint64_t);
    TRY(cursor_require(&records->record, stated, sizeof(uint64_t), "records"));
    records->stated = (int64_t)stated;
    return STATUS_OK;
}

/* "# Number of images: 8, mean …" is all that shows a text file to be whole. */
static void read_comment(Records *records, Cursor line)
{
    const uint8_t *colon = cursor_skip(&line, "# Number of ") ? memchr(line.at, ':', cursor_left(&line)) : NULL;
    if (!colon)
        return;
    line.at = colon + 1;
    cursor_skip_blanks(&line);
    cursor_take_integer(&line, &records->stated);
}

bool colmap_next(Records *records)
{
    bool found = records->count < records->stated;
    if (records->is_text)
        while ((found = cursor_filled_line(&records->file, &records->record)) && *records->record.at == '#')
            read_comment(records, records->record);
    records->count += found;
    return found;
}

Status colmap_end_record(Records *records)
{
    return records->is_text ? cursor_require_end(&records->record, "the last number of this record") : STATUS_OK;
}

static bool ends_with_line_end(const Records *records)
{
    return records->file.end > records->file.start && (records->file.end[-1] == '\n' || records->file.end[-1] == '\r');
}

bool colmap_is_whole(const Records *records)
{
    return records->count == records->stated && (!records->is_text || ends_with_line_end(records));
}

Status colmap_close(Records *records)
{
    if (records->count < records->stated && !ends_with_line_end(records))
        return INVALID_RECORD(records, "the file is cut off after %" PRId64 " of its %" PRId64 " records",
                              records->count, records->stated);
    if (!records->is_text && cursor_left(&records->record) > 0)
        return INVALID_RECORD(records, "the file goes on after the %" PRId64 " records that it counts", records->count);
    return STATUS_OK;
}

Status colmap_text_integer(Records *records, Dtype dtype, const char *what, int64_t *value)
{
    Cursor *record = &records->record;
    cursor_skip_blanks(record);
    *value = -1;
    if (dtype != DTYPE_I64 || !cursor_skip(record, "18446744073709551615")) /* "no point", printed unsigned */
        TRY(cursor_integer(record, what, value));
    if (dtype != DTYPE_I64 && !dtype_holds(dtype, (double)*value))
        return INVALID_RECORD(records, "%s is %" PRId64 ", out of range", what, *value);
    return STATUS_OK;
}

Status colmap_any_number(Records *records, const char *what, double *value)
{
    if (records->is_text)
        return cursor_number(&records->record, what, value);
    *value = CURSOR_GET(&records->record, double);
    return records->record.overrun ? cursor_check(&records->record, what) : STATUS_OK;
}

Status colmap_numbers(Records *records, const char *what, int count, double *values)
{
    for (int i = 0; i < count; i++) {
        TRY(colmap_any_number(records, what, &values[i]));
        if (!isfinite(values[i]))
            return INVALID_RECORD(records, "%s is %g, and must be finite", what, values[i]);
    }
    return STATUS_OK;
}

Status colmap_name(Records *records, Cursor *name)
{
    Cursor *record = &records->record;
    if (records->is_text) {
        if (!cursor_skip_blanks(record))
            return INVALID_RECORD(records, "the text is cut off: the image's name is missing");
        *name = *record;
        cursor_trim(name);
        return STATUS_OK;
    }
    *name = *record;
    name->end = name->at + strnlen((const char *)name->at, cursor_left(name));
    cursor_take(record, cursor_left(name) + 1);
    return cursor_check(record, "an image's name");
}

Status colmap_list_length(Records *records, const char *what, int words, size_t bytes, int64_t *length)
{
    if (records->is_text) {
        *length = (cursor_count_words(records->record) + words - 1) / words;
        return STATUS_OK;
    }
    TRY(colmap_integer(records, DTYPE_I64, what, length));
    return cursor_require(&records->record, (uint64_t)*length, bytes, what);
}
