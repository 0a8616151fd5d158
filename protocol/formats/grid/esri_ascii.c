/* ESRI's ASCII raster, with GDAL's dx and dy for oblong cells. */
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/numeric_text.h"
#include "protocol/formats/stretches.h"

#include <math.h>

typedef enum { COLUMNS, ROWS, X_CORNER, Y_CORNER, X_CENTER, Y_CENTER, CELL_SIZE, DX, DY, NODATA, KEY_COUNT } Key;

static const char *const key_names[KEY_COUNT] = {"ncols",     "nrows",    "xllcorner", "yllcorner", "xllcenter",
                                                 "yllcenter", "cellsize", "dx",        "dy",        "nodata_value"};

typedef struct {
    double values[KEY_COUNT];
    bool given[KEY_COUNT];
} Header;

/* KEY_COUNT, with nothing taken, if no key comes next. */
static Key take_key(Cursor *text)
{
    Cursor rest = *text, word;
    cursor_word(&rest, &word);
    int key = 0;
    while (key < KEY_COUNT && !cursor_is(&word, key_names[key]))
        key++;
    if (key < KEY_COUNT)
        *text = rest;
    return (Key)key;
}

/* Point tables have these extensions too. */
static bool recognize_esri_ascii(const Reading *reading)
{
    TextStart start;
    Cursor text = numeric_text_peek(reading, &start);
    double number;
    return take_key(&text) != KEY_COUNT && cursor_number(&text, "", &number) == STATUS_OK;
}

static Status read_header(Cursor *text, Header *header)
{
    *header = (Header){.values[NODATA] = -9999};
    for (Key key; (key = take_key(text)) != KEY_COUNT; header->given[key] = true)
        TRY(cursor_number(text, key_names[key], &header->values[key]));
    for (int axis = 0; axis < 2; axis++) {
        double count = header->values[COLUMNS + axis];
        if (!header->given[DX + axis])
            header->values[DX + axis] = header->values[CELL_SIZE];
        if (!(count >= 1) || count != floor(count))
            return INVALID_AT_LINE(text, "the header needs %s, a whole number from 1", key_names[COLUMNS + axis]);
        if (!header->given[X_CORNER + axis] && !header->given[X_CENTER + axis])
            return INVALID_AT_LINE(text, "the header lacks %s", key_names[X_CORNER + axis]);
        if (!(header->values[DX + axis] > 0))
            return INVALID_AT_LINE(text, "the header gives no usable cell size: cellsize must be above 0");
    }
    return STATUS_OK;
}

static void place(const Header *header, Grid *grid)
{
    const double *values = header->values;
    for (int axis = 0; axis < 2; axis++) {
        double before = axis == 0 ? 0 : values[ROWS] - 1, size = values[DX + axis]; /* the first row is the top one */
        grid->origin[axis] = header->given[X_CENTER + axis] ? values[X_CENTER + axis] + before * size
                                                            : values[X_CORNER + axis] + (before + 0.5) * size;
        grid->spacing[axis] = axis == 0 ? size : -size;
    }
}

static Status read_cell(void *values, Cursor *text, int64_t cell)
{
    return cursor_number(text, "a cell's value", (double *)values + cell);
}

static Status read_esri_ascii(Reading *reading, Object *object)
{
    Cursor text;
    Header header;
    TRY(numeric_text_open(reading, &text));
    TRY(read_header(&text, &header));
    Array layout =
        ARRAY_OF(DTYPE_F64, (int64_t)fmin(header.values[ROWS], 1e18), (int64_t)fmin(header.values[COLUMNS], 1e18));
    TRY(cells_check_size(&layout));
    TRY(cursor_require_words(&text, array_count(&layout), 1, "cells"));
    double *values;
    TRY(object_add(object, "values", layout, &values));
    TRY(stretches_read_items(&text, ITEMS_ARE_WORDS, array_count(&layout), read_cell, values));
    TRY(cursor_require_end(&text, "the last of the ncols x nrows cells"));
    object->kind = KIND_GRID;
    place(&header, &object->grid);
    return cells_decode(object, &(Coding){.has_nodata = true, .nodata = header.values[NODATA], .channels = 1});
}

const Format esri_ascii_format = {
    .extensions = NAMES("asc", "txt", "grd"),
    .recognize = recognize_esri_ascii,
    .read = read_esri_ascii,
};
