/* LAS 1.0 to 1.4 (ASPRS, "LAS Specification 1.4 R15"), with point formats 0 to 10. */
#pragma once

#include "protocol/formats/geometry/table.h"

typedef struct __attribute__((packed)) {
    char signature[4];
    uint16_t source_id, global_encoding;
    uint8_t project_id[16], major, minor;
    char system[32], software[32];
    uint16_t day, year, header_size;
    uint32_t points_offset, record_count;
    uint8_t point_format;
    uint16_t point_size;
    uint32_t legacy_count, legacy_by_return[5];
    double scale[3], offset[3], bounds[3][2]; /* the greatest, then the least */
    uint64_t waveform_offset;                 /* from 1.3 on */
    uint64_t extended_offset;                 /* from 1.4 on */
    uint32_t extended_count;
    uint64_t count, by_return[15];
} LasHeader;

/* The start of a variable-length record. Its length and a description follow. */
typedef struct __attribute__((packed)) {
    uint16_t reserved;
    char user[16];
    uint16_t id;
} LasRecord;

/* What some of a point's extra bytes are. */
typedef struct __attribute__((packed)) {
    uint8_t reserved[2], type, options;
    char name[32];
    uint8_t unused[4], no_data[3][8], least[3][8], greatest[3][8];
    double scale[3], offset[3];
    char description[32];
} LasExtra;

enum { LAS_DESCRIPTION_BYTES = 32, LAS_EXTRAS_RECORD = 4, LAS_WKT_RECORD = 2112 };
#define LAS_LASZIP_USER "laszip encoded"
#define LAS_OUR_USER "geomd"
enum { LAS_FRAME_NOTE_RECORD = 1, LAS_LASZIP_RECORD = 22204, LAS_COMPRESSED = 0x80 };
enum { LAS_EXTRA_HAS_NO_DATA = 1, LAS_EXTRA_HAS_SCALE = 8, LAS_EXTRA_HAS_OFFSET = 16 };
enum { LAS_STANDARD_GPS_TIME = 1, LAS_HAS_WAVEFORMS = 2, LAS_CRS_IS_WKT = 16 };
enum { LAS_FIRST_MODERN_FORMAT = 6, LAS_LAST_FORMAT = 10, LAS_MOST_DIMENSIONS = 24, LAS_EXTRA_TYPES = 10 };

/* Extra bytes called this, and then a standard dimension's name, hold values that the dimension could not. */
#define LAS_EXACT_PREFIX "exact_"

/* Withheld points have NaN for a position, so that they take part in nothing. Their own are kept here, [K, 3], and
 * hold for as long as the first of the other points is still at `meta.las.first_point`. */
#define LAS_WITHHELD_POINTS META_ARRAYS "withheld_points"

/* A standard part of a point, other than its position. The names are laspy's. */
typedef struct {
    const char *name;
    Dtype dtype;
    int offset;
    int shift, bits; /* within its byte; no bits for a whole value */
    bool is_flag;    /* a field only if some point has it set */
    double unit;     /* of a value that is not stored as it is meant; else 0 */
} LasDimension;

typedef struct {
    LasDimension dimensions[LAS_MOST_DIMENSIONS];
    int count;
    int time, color, infrared; /* offsets; 0 if it has none */
    int size;                  /* without extra bytes */
} LasLayout;

LasLayout las_layout(int point_format);

/* By the code of an extra's type, less one. u64 is read as i64. */
extern const Dtype las_extra_types[LAS_EXTRA_TYPES];

/* What stands before and after the points. A record that is absent has no `at`. */
typedef struct {
    LasHeader header;
    bool compressed;
    Cursor points, extras, wkt, geo_keys, geo_doubles, geo_text, laszip, frame_note;
} LasFile;

Status las_open(const Reading *reading, LasFile *file);
Status las_read_crs(Reading *reading, const LasFile *file, Object *object);

size_t las_size_with_points(const Reading *start);
Status las_read(Reading *reading, Object *object);
