/* The records of one file of a COLMAP model, text or binary. */
#pragma once

#include "protocol/file.h"
#include "protocol/formats/cursor.h"

typedef struct {
    bool is_text;
    Cursor file;
    Cursor record;  /* a text record's line; in binary, the rest of the file */
    int64_t stated; /* how many records the file says that it has, or 0 */
    int64_t count;  /* how many have been taken */
} Records;

/* `invalid_argument`, at the line or byte that was reached. */
#define INVALID_RECORD(records, ...) INVALID_AT(&(records)->record, (records)->is_text, __VA_ARGS__)

Status colmap_open(const File *file, bool is_text, Records *records);
bool colmap_next(Records *records);
Status colmap_end_record(Records *records);
Status colmap_close(Records *records);

/* Whether the file has all the records that it counts, and the last one is complete. */
bool colmap_is_whole(const Records *records);

Status colmap_text_integer(Records *records, Dtype dtype, const char *what, int64_t *value);

/* `dtype` is the binary file's: u8, i32, u32 or i64. */
static inline Status colmap_integer(Records *records, Dtype dtype, const char *what, int64_t *value)
{
    Cursor *record = &records->record;
    if (records->is_text)
        return colmap_text_integer(records, dtype, what, value);
    *value = dtype == DTYPE_I64   ? CURSOR_GET(record, int64_t)
             : dtype == DTYPE_U32 ? (int64_t)CURSOR_GET(record, uint32_t)
             : dtype == DTYPE_I32 ? CURSOR_GET(record, int32_t)
                                  : CURSOR_GET(record, uint8_t);
    return record->overrun ? cursor_check(record, what) : STATUS_OK;
}

Status colmap_numbers(Records *records, const char *what, int count, double *values); /* finite ones */
Status colmap_any_number(Records *records, const char *what, double *value);

/* Up to a NUL, or the rest of the line. */
Status colmap_name(Records *records, Cursor *name);

/* The length of the list that ends a record. Each entry has `words` in text, and `bytes` in binary. */
Status colmap_list_length(Records *records, const char *what, int words, size_t bytes, int64_t *length);
