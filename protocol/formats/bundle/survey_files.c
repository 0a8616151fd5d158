#include "protocol/formats/bundle/survey_files.h"

#include "protocol/formats/encoding.h"
#include "protocol/formats/input.h"
#include "protocol/formats/text_cells.h"
#include "protocol/writer.h"

#include <math.h>
#include <stdio.h>

enum { MOST_CELLS = 16, NORTHERN_UTM = 32600, SOUTHERN_UTM = 32700, UTM_ZONES = 60 };

static Status copy_text(Arena *arena, Cursor text, const char **copy)
{
    char *made;
    TRY(ARENA_NEW(arena, cursor_left(&text) + 1, &made));
    memcpy(made, text.at, cursor_left(&text));
    made[cursor_left(&text)] = '\0';
    *copy = made;
    return STATUS_OK;
}

static bool parts_words(uint8_t byte)
{
    return is_blank(byte) || byte == ',' || byte == ';' || byte == '"';
}

static void skip_parting(Cursor *line)
{
    while (line->at < line->end && parts_words(*line->at))
        line->at++;
}

static Cursor take_word(Cursor *line)
{
    Cursor word = *line;
    while (line->at < line->end && !parts_words(*line->at))
        line->at++;
    word.end = line->at;
    skip_parting(line);
    return word;
}

/* "WGS84 UTM 32N", "EPSG:4326", or a PROJ string. A spreadsheet may have quoted it, or put its words into cells. */
static Status read_system(Arena *arena, Cursor line, const char **crs)
{
    skip_parting(&line);
    while (line.end > line.at && parts_words(line.end[-1]))
        line.end--;
    Cursor rest = line, datum = take_word(&rest), projection = take_word(&rest);
    int64_t zone;
    if (cursor_is(&datum, "WGS84") && cursor_is(&projection, "UTM") && cursor_take_integer(&rest, &zone)) {
        skip_parting(&rest);
        if (zone < 1 || zone > UTM_ZONES || !(cursor_is(&rest, "N") || cursor_is(&rest, "S")))
            return INVALID_AT_LINE(&line, "expected a zone from 1 to 60 and N or S, as in WGS84 UTM 32N");
        char *code;
        TRY(ARENA_NEW(arena, sizeof "EPSG:32600", &code));
        snprintf(code, sizeof "EPSG:32600", "EPSG:%d",
                 (uint16_t)(zone + (cursor_is(&rest, "N") ? NORTHERN_UTM : SOUTHERN_UTM)));
        *crs = code;
        return STATUS_OK;
    }
    Cursor code = line;
    if (cursor_skip(&code, "+init=") && !memchr(code.at, '+', cursor_left(&code)))
        line = code;
    TRY(copy_text(arena, line, crs));
    for (char *letter = (char *)*crs; **crs == '+' && *letter; letter++)
        if (parts_words((uint8_t)*letter) && letter[strspn(letter, ",;\"\t")] == '+')
            *letter = ' ';
    if (cursor_is(&line, "WGS84"))
        *crs = "EPSG:4326";
    if (!strpbrk(*crs, ":[+"))
        return INVALID_AT_LINE(&line,
                               "expected the coordinate system, such as EPSG:4326 or WGS84 UTM 32N, found \"%s\"",
                               cursor_excerpt(&line).text);
    return STATUS_OK;
}

static Status read_number(const Row *row, int column, const char *what, bool is_needed, double *value)
{
    *value = NAN;
    const Cursor *cell = &row->cells[column];
    bool is_read =
        column >= row->filled || cell_value(cell, '.', value) != CELL_TEXT || cell_value(cell, ',', value) != CELL_TEXT;
    if (is_read && (isfinite(*value) || (isnan(*value) && !is_needed)))
        return STATUS_OK;
    return INVALID_AT_LINE(&row->line, "expected %s in column %d, found \"%s\"", what, column + 1,
                           column < row->filled ? cursor_excerpt(cell).text : "");
}

static Status read_position(const Row *row, int first, SurveyRow *read)
{
    static const char *const names[] = {"the longitude or easting", "the latitude or northing", "the height"};
    for (int axis = 0; axis < 3; axis++)
        TRY(read_number(row, first + axis, names[axis], axis < 2, &read->position[axis]));
    return STATUS_OK;
}

static Status read_mark(Arena *arena, const Row *row, SurveyRow *read)
{
    TRY(read_position(row, 0, read));
    for (int axis = 0; axis < 2; axis++)
        TRY(read_number(row, 3 + axis, "a pixel coordinate", true, &read->pixel[axis]));
    if (row->filled < 6)
        return INVALID_AT_LINE(&row->line, "the image's name is missing");
    TRY(copy_text(arena, row->cells[5], &read->image));
    return row->filled > 6 ? copy_text(arena, row->cells[6], &read->name) : STATUS_OK;
}

static Status read_fix(Arena *arena, const Row *row, SurveyRow *read)
{
    TRY(read_position(row, 1, read));
    for (int axis = 0; axis < 2 && row->filled > 8; axis++)
        TRY(read_number(row, 7 + axis, "an accuracy", false, &read->accuracy[axis]));
    return copy_text(arena, row->cells[0], &read->image);
}

/* OpenDroneMap takes blanks. A spreadsheet may have saved the file with something else. */
static uint8_t find_delimiter(Cursor text, int least_cells, Row *row)
{
    for (const char *delimiter = "\t; ,"; *delimiter; delimiter++) {
        Cursor first = text;
        if (row_next(&first, (uint8_t)*delimiter, row) && row->filled >= least_cells)
            return (uint8_t)*delimiter;
    }
    return BLANKS;
}

static void skip_column_names(Cursor *text, uint8_t delimiter, Row *row)
{
    Cursor rest = *text;
    bool are_names = row_next(&rest, delimiter, row);
    for (int i = 0; are_names && i < row->filled; i++)
        are_names = cell_kind(&row->cells[i]) != CELL_NUMBER;
    if (are_names)
        *text = rest;
}

static Status read_rows(Arena *arena, const File *file, bool has_marks, SurveyFile *survey)
{
    Cursor text, line, cells[MOST_CELLS];
    File whole = *file;
    Writer *rows;
    TRY(input_load(arena, &whole, SIZE_MAX));
    Buffer *content = whole.content;
    TRY(recode_utf16(arena, &content));
    TRY(cursor_over_text(content, &text));
    do {
        if (!cursor_filled_line(&text, &line))
            return INVALID("the file is empty");
        cursor_trim(&line);
    } while (*line.at == '#');
    TRY(read_system(arena, line, &survey->crs));
    Row row = {cells, MOST_CELLS};
    uint8_t delimiter = find_delimiter(text, has_marks ? 6 : 3, &row);
    skip_column_names(&text, delimiter, &row);
    TRY(writer_new(arena, &rows));
    for (survey->count = 0; row_next(&text, delimiter, &row); survey->count++) {
        SurveyRow read = {0};
        TRY(has_marks ? read_mark(arena, &row, &read) : read_fix(arena, &row, &read));
        writer_bytes(rows, &read, sizeof read);
        TRY(rows->status);
    }
    survey->rows = (SurveyRow *)rows->data;
    return survey->count ? STATUS_OK : INVALID("it has no rows after its coordinate system");
}

Status survey_file_read(Arena *arena, const File *file, bool has_marks, SurveyFile *survey)
{
    Status status = read_rows(arena, file, has_marks, survey);
    if (status != STATUS_OK)
        error_prefix("%s", file->name);
    return status;
}
