/* EnergyPlus weather files. Each record covers the interval that ends at its hour, in local standard time. PVGIS states
 * an "Irradiance Time Offset" instead: its readings were taken at the record's hour plus that, in UTC. */
#include "protocol/formats/attributes.h"
#include "protocol/formats/format.h"
#include "protocol/formats/text_cells.h"

#include <math.h>
#include <time.h>

enum { YEAR, MONTH, DAY, HOUR, DIRECT_NORMAL = 14, DIFFUSE_HORIZONTAL, MOST_FIELDS = 64 };
enum { LATITUDE = 6, LOCATION_FIELDS = 10 };
enum { MISSING_RADIATION = 9999, SECONDS_PER_HOUR = 3600, HOURS_PER_YEAR = 8760 };

typedef struct {
    Cursor text;
    uint8_t separator;
    Cursor cells[MOST_FIELDS]; /* of the row in hand */
    double utc_offset;
    double time_offset; /* hours, or NaN */
    int64_t per_hour;
    int64_t end_month, end_day; /* 0 if the header's date makes no sense */

    Writer *times, *direct, *diffuse;
    int64_t count, missing;
    int64_t date[4]; /* of the last record */
    bool has_leap_day;
} Weather;

/* Takes the next line that holds anything. */
static bool next_row(Weather *weather, Row *row)
{
    for (row->filled = 0; row->filled == 0 && cursor_left(&weather->text);)
        row_split(&weather->text, weather->separator, row);
    return row->filled > 0;
}

/* What follows the keyword shows the separator. A title may come before it. */
static Status find_location(Weather *weather, Row *row)
{
    Cursor top = weather->text;
    for (Cursor rest = top, line; cursor_filled_line(&rest, &line); weather->text = rest) {
        cursor_skip(&line, "\"");
        Cursor keyword = line;
        keyword.end = cursor_take(&line, strlen("LOCATION")) ? line.at : line.end;
        cursor_skip(&line, "\"");
        while (cursor_skip(&line, " "))
            continue;
        weather->separator = cursor_left(&line) ? *line.at : ',';
        if (cursor_is(&keyword, "LOCATION") && next_row(weather, row) && row->filled >= LOCATION_FIELDS - 1)
            return STATUS_OK;
    }
    return INVALID_AT_LINE(&top, "expected LOCATION, with a place, latitude, longitude and time zone");
}

/* Whether a latitude, a longitude and a time zone begin here. A station's number, such as 000000, is no latitude. */
static bool begins_place(const Cursor *cells)
{
    static const double limits[] = {90, 360, 24};
    for (int i = 0; i < COUNT_OF(limits); i++) {
        Cursor cell = cells[i];
        double value;
        if (cursor_local_number(&cell, "", &value) != STATUS_OK || !(fabs(value) <= limits[i]))
            return false;
    }
    Cursor digits = cells[0];
    return cursor_left(&digits) < 4 || !cursor_take_integer(&digits, &(int64_t){0}) || cursor_left(&digits);
}

static Status read_location(Weather *weather, Object *object)
{
    static const char *const names[] = {"latitude", "longitude", "utc_offset"};
    Row row = {weather->cells, MOST_FIELDS};
    TRY(find_location(weather, &row));
    int first = LATITUDE;
    while (first + 3 < row.filled && !begins_place(&row.cells[first])) /* commas in a name move it on */
        first++;
    Cursor *fields = row.cells + (begins_place(&row.cells[first]) ? first : LATITUDE);
    double values[3];
    for (int i = 0; i < COUNT_OF(names); i++) {
        TRY(cursor_local_number(&fields[i], names[i], &values[i]));
        if (!isfinite(values[i]))
            return INVALID_AT_LINE(&fields[i], "the %s must be finite", names[i]);
        TRY(object_set_attribute(object, names[i], json_real(values[i])));
    }
    weather->utc_offset = values[2];
    return STATUS_OK;
}

/* "12/31", with a year before or after it or none. A spreadsheet may have made anything else of it. */
static void read_end_date(Weather *weather, Cursor date)
{
    int64_t parts[3] = {0};
    for (int i = 0; i < COUNT_OF(parts) && cursor_skip_blanks(&date) && cursor_take_integer(&date, &parts[i]); i++)
        cursor_skip(&date, "/");
    const int64_t *month = parts[0] > 31 ? parts + 1 : parts;
    if (month[0] >= 1 && month[0] <= 12 && month[1] >= 1 && month[1] <= 31) {
        weather->end_month = month[0];
        weather->end_day = month[1];
    }
}

/* "COMMENTS 2,Irradiance Time Offset (h):-0.8239" */
static Status read_time_offset(Weather *weather, Cursor line)
{
    static const char label[] = "Irradiance Time Offset";
    const uint8_t *found = memmem(line.at, cursor_left(&line), label, strlen(label));
    const uint8_t *colon = found ? memchr(found, ':', (size_t)(line.end - found)) : NULL;
    if (!colon)
        return STATUS_OK;
    const uint8_t *end = line.at = colon + 1;
    while (end < line.end && *end != weather->separator && *end != '"')
        end++;
    line.end = end;
    TRY(cursor_local_number(&line, "the irradiance time offset", &weather->time_offset));
    return fabs(weather->time_offset) <= 24 ? STATUS_OK
                                            : INVALID_AT_LINE(&line, "the irradiance time offset is over a day");
}

static Status read_data_periods(Weather *weather)
{
    enum { PER_HOUR = 2 };
    Row row = {weather->cells, MOST_FIELDS};
    for (Cursor line = weather->text; next_row(weather, &row); line = weather->text) {
        line.end = weather->text.at;
        TRY(read_time_offset(weather, line));
        if (cursor_is(&row.cells[0], "DATA PERIODS") && row.filled > PER_HOUR) {
            read_end_date(weather, row.cells[row.filled - 1]);
            return cursor_bounded_integer(&row.cells[PER_HOUR], "the number of records an hour", 1, 60,
                                          &weather->per_hour);
        }
    }
    return INVALID_AT_LINE(&weather->text, "the file is cut off, or its header lacks DATA PERIODS");
}

static Status read_time(Weather *weather, Row *row)
{
    int64_t *date = weather->date, previous_hour = date[HOUR], within_hour = weather->count % weather->per_hour;
    TRY(cursor_bounded_integer(&row->cells[YEAR], "the year", 0, 9999, &date[YEAR]));
    TRY(cursor_bounded_integer(&row->cells[MONTH], "the month", 1, 12, &date[MONTH]));
    TRY(cursor_bounded_integer(&row->cells[DAY], "the day", 1, 31, &date[DAY]));
    TRY(cursor_bounded_integer(&row->cells[HOUR], "the hour", 1, 24, &date[HOUR]));
    int64_t expected = within_hour ? previous_hour : previous_hour % 24 + 1;
    if (weather->count > 0 && date[HOUR] != expected)
        return INVALID_AT_LINE(&row->cells[HOUR], "expected hour %d, found %d: a record is missing or repeated",
                               (int)expected, (int)date[HOUR]);
    weather->has_leap_day |= date[MONTH] == 2 && date[DAY] == 29;
    struct tm start = {.tm_year = (int)(date[YEAR] < 100 ? date[YEAR] : date[YEAR] - 1900),
                       .tm_mon = (int)date[MONTH] - 1,
                       .tm_mday = (int)date[DAY],
                       .tm_hour = (int)date[HOUR] - 1};
    double hours = ((double)within_hour + 0.5) / (double)weather->per_hour +
                   (isnan(weather->time_offset) ? -weather->utc_offset : weather->time_offset + 0.5);
    WRITER_PUT(weather->times, double, (double)timegm(&start) + hours * SECONDS_PER_HOUR);
    return STATUS_OK;
}

static Status read_radiation(Weather *weather, Cursor *field, const char *what, Writer *out)
{
    double value = NAN;
    if (cursor_left(field))
        TRY(cursor_local_number(field, what, &value));
    TRY(cursor_require_end(field, what));
    bool known = value >= 0 && value < MISSING_RADIATION;
    weather->missing += !known;
    WRITER_PUT(out, double, known ? value : NAN);
    return STATUS_OK;
}

static Status read_records(Weather *weather)
{
    Row row = {weather->cells, MOST_FIELDS};
    for (int field_count = 0; next_row(weather, &row); field_count = row.filled, weather->count++) {
        bool ends_file = row.cells[row.filled - 1].end + 1 >= weather->text.end && !is_blank(weather->text.end[-1]);
        if (row.filled <= DIFFUSE_HORIZONTAL || (ends_file && row.filled < field_count))
            return INVALID_AT_LINE(&row.cells[0], "the record is cut off after %d fields", row.filled);
        TRY(read_time(weather, &row));
        TRY(read_radiation(weather, &row.cells[DIRECT_NORMAL], "the direct normal radiation", weather->direct));
        TRY(read_radiation(weather, &row.cells[DIFFUSE_HORIZONTAL], "the diffuse radiation", weather->diffuse));
    }
    const int64_t *date = weather->date;
    bool reaches_end = (date[MONTH] == weather->end_month && date[DAY] == weather->end_day) ||
                       weather->count == (HOURS_PER_YEAR + 24 * weather->has_leap_day) * weather->per_hour;
    if (!reaches_end || date[HOUR] != 24 || weather->count % weather->per_hour != 0)
        return INVALID_AT_LINE(
            &weather->text, "the file is cut off: its records end on %d/%d at hour %d, and not where DATA PERIODS does",
            (int)date[MONTH], (int)date[DAY], (int)date[HOUR]);
    return STATUS_OK;
}

static Status read_epw(Reading *reading, Object *object)
{
    Weather weather = {.time_offset = NAN};
    object->kind = KIND_WEATHER;
    TRY(cursor_over_text(reading->content, &weather.text));
    TRY(writer_new(reading->arena, &weather.times));
    TRY(writer_new(reading->arena, &weather.direct));
    TRY(writer_new(reading->arena, &weather.diffuse));
    TRY(read_location(&weather, object));
    TRY(read_data_periods(&weather));
    TRY(read_records(&weather));
    if (!isnan(weather.time_offset))
        TRY(object_set_meta(object, "irradiance_time_offset", json_real(weather.time_offset)));
    if (weather.missing)
        warn(reading->warnings, "%s lacks %ld of its radiation readings.", reading->name, (long)weather.missing);
    Array layout = ARRAY_OF(DTYPE_F64, weather.count);
    TRY(object_adopt(object, "time", layout, weather.times));
    TRY(object_adopt(object, "direct_normal", layout, weather.direct));
    return object_adopt(object, "diffuse_horizontal", layout, weather.diffuse);
}

const Format epw_format = {
    .extensions = NAMES("epw"),
    .read = read_epw,
};
