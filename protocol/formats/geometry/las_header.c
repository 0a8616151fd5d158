/* A LAS file's header and variable-length records. */
#include "protocol/formats/crs/geokeys.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/frame_note.h"
#include "protocol/formats/geometry/las.h"

#include <math.h>

enum { COMPRESSION_BITS = 0xc0 };

static Status read_header(Cursor cursor, LasHeader *header)
{
    size_t first_size = offsetof(LasHeader, waveform_offset);
    if (!cursor_starts_with(cursor, "LASF"))
        return INVALID_AT_BYTE(&cursor, "this is not a LAS file, which begins with \"LASF\"");
    cursor_read(&cursor, header, first_size);
    if (header->minor >= 4 && header->header_size >= sizeof *header)
        cursor_read(&cursor, (uint8_t *)header + first_size, sizeof *header - first_size);
    TRY(cursor_check(&cursor, "its header"));
    header->count = header->count ? header->count : header->legacy_count;
    if (header->major != 1 || header->header_size < first_size || header->points_offset < header->header_size)
        return INVALID("byte 24: the header is damaged, or its version, %d.%d, is not 1.x", header->major,
                       header->minor);
    for (int axis = 0; axis < 3; axis++)
        if (!isfinite(header->scale[axis]) || header->scale[axis] == 0 || !isfinite(header->offset[axis]))
            return INVALID("byte %zu: the scale or the offset of %c is not usable", offsetof(LasHeader, scale),
                           "xyz"[axis]);
    return STATUS_OK;
}

static void note_record(LasFile *file, const LasRecord *record, Cursor content)
{
    const struct {
        const char *user;
        int id;
        Cursor *content;
    } known[] = {
        {"LASF_Spec", LAS_EXTRAS_RECORD, &file->extras},
        {"LASF_Projection", LAS_WKT_RECORD, &file->wkt},
        {"LASF_Projection", 34735, &file->geo_keys},
        {"LASF_Projection", 34736, &file->geo_doubles},
        {"LASF_Projection", 34737, &file->geo_text},
        {LAS_LASZIP_USER, LAS_LASZIP_RECORD, &file->laszip},
        {LAS_OUR_USER, LAS_FRAME_NOTE_RECORD, &file->frame_note},
    };
    for (int i = 0; i < COUNT_OF(known); i++)
        if (record->id == known[i].id && strncmp(record->user, known[i].user, sizeof record->user) == 0)
            *known[i].content = content;
}

/* False if they do not all fit in `cursor`. */
static bool read_records(LasFile *file, Cursor *cursor, uint32_t count, bool extended)
{
    for (uint32_t i = 0; i < count && !cursor->overrun; i++) {
        LasRecord record = CURSOR_GET(cursor, LasRecord);
        uint64_t length = extended ? CURSOR_GET(cursor, uint64_t) : CURSOR_GET(cursor, uint16_t);
        cursor_take(cursor, LAS_DESCRIPTION_BYTES);
        const uint8_t *content = cursor_take(cursor, length);
        if (!cursor->overrun)
            note_record(file, &record, (Cursor){cursor->start, content, cursor->at});
    }
    return !cursor->overrun;
}

Status las_open(const Reading *reading, LasFile *file)
{
    *file = (LasFile){.points = cursor_over(reading->content)};
    LasHeader *header = &file->header;
    TRY(read_header(file->points, header));
    file->compressed = header->point_format & COMPRESSION_BITS;
    header->point_format &= ~COMPRESSION_BITS;
    if (header->point_format > LAS_LAST_FORMAT || header->point_size < las_layout(header->point_format).size)
        return INVALID("byte %zu: points of format %d and %d bytes are not in the LAS specification",
                       offsetof(LasHeader, point_format), header->point_format, header->point_size);
    Cursor after = file->points;
    cursor_take(&file->points, header->points_offset);
    TRY(cursor_check(&file->points, "the records before its points"));
    Cursor before = {after.start, after.start + header->header_size, file->points.at};
    if (!read_records(file, &before, header->record_count, false))
        warn(reading->warnings, "%s has fewer variable-length records than it claims.", reading->name);
    if (header->extended_count == 0 || header->extended_offset < header->points_offset)
        return STATUS_OK;
    cursor_take(&after, header->extended_offset);
    file->points.end = after.at;
    read_records(file, &after, header->extended_count, true);
    return cursor_check(&after, "its points or the records after them");
}

static Status aligned_copy(Arena *arena, const Cursor *content, void *pointer)
{
    void *copy;
    TRY(arena_alloc(arena, cursor_left(content), &copy));
    if (content->at)
        memcpy(copy, content->at, cursor_left(content));
    memcpy(pointer, &copy, sizeof copy);
    return STATUS_OK;
}

Status las_read_crs(Reading *reading, const LasFile *file, Object *object)
{
    TRY(frame_note_read(file->frame_note, object));
    size_t length = file->wkt.at ? strnlen((const char *)file->wkt.at, cursor_left(&file->wkt)) : 0;
    bool has_wkt = length && memchr(file->wkt.at, '[', length); /* PDAL writes '' for none */
    if (has_wkt && (file->header.global_encoding & LAS_CRS_IS_WKT || !file->geo_keys.at))
        return crs_read_wkt((const char *)file->wkt.at, length, object);
    if (!file->geo_keys.at)
        return STATUS_OK;
    GeoKeys keys = {.ascii = (const char *)file->geo_text.at,
                    .directory_count = cursor_left(&file->geo_keys) / sizeof(uint16_t),
                    .double_count = cursor_left(&file->geo_doubles) / sizeof(double),
                    .ascii_length = cursor_left(&file->geo_text)};
    TRY(aligned_copy(reading->arena, &file->geo_keys, &keys.directory));
    TRY(aligned_copy(reading->arena, &file->geo_doubles, &keys.doubles));
    return geokeys_read(reading, &keys, object);
}
