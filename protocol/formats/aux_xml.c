#include "protocol/formats/aux_xml.h"

#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/grid/cells.h"
#include "protocol/formats/grid/lattice.h"

#include <stdio.h>

/* The text of the first element of this name, which has no children. */
static bool find_element(Cursor xml, const char *name, Cursor *text)
{
    char tag[32];
    size_t length = (size_t)snprintf(tag, sizeof tag, "<%s", name);
    for (const uint8_t *found; (found = memmem(xml.at, cursor_left(&xml), tag, length));) {
        xml.at = found + length;
        if (!cursor_left(&xml) || (*xml.at != '>' && !is_blank(*xml.at)))
            continue;
        const uint8_t *open = memchr(xml.at, '>', cursor_left(&xml));
        const uint8_t *close = open ? memchr(open, '<', (size_t)(xml.end - open)) : NULL;
        *text = (Cursor){xml.start, close ? open + 1 : xml.end, close ? close : xml.end};
        return cursor_skip_blanks(text);
    }
    return false;
}

static Status read_crs(Arena *arena, Cursor text, Object *raster)
{
    static const char *const entities[] = {"&quot;\"", "&apos;'", "&lt;<", "&gt;>", "&amp;&"};
    char *wkt;
    TRY(ARENA_NEW(arena, cursor_left(&text), &wkt));
    size_t length = 0;
    for (cursor_trim(&text); cursor_left(&text); length++) {
        size_t taken = 1;
        wkt[length] = (char)*text.at;
        for (int i = 0; i < COUNT_OF(entities); i++) {
            size_t size = strlen(entities[i]) - 1;
            if (size <= cursor_left(&text) && memcmp(text.at, entities[i], size) == 0)
                taken = size, wkt[length] = entities[i][size];
        }
        text.at += taken;
    }
    return crs_read_wkt(wkt, length, raster);
}

/* For x and then y: the outer corner, the step to the next column, and the step to the next row. */
static Status read_place(Cursor text, Grid *grid)
{
    double pairs[3][2];
    for (int world = 0; world < 2; world++) {
        for (int i = 0; i < 3; i++) {
            Cursor number = text;
            const uint8_t *comma = memchr(text.at, ',', cursor_left(&text));
            number.end = comma ? comma : text.end;
            text.at = comma ? comma + 1 : text.end;
            TRY(cursor_local_number(&number, "one of GeoTransform's six numbers", &pairs[(i + 2) % 3][world]));
        }
        pairs[2][world] += (pairs[0][world] + pairs[1][world]) / 2;
    }
    return lattice_place_raster(pairs, grid);
}

static Status decode_band(Cursor xml, Object *raster)
{
    Scaling scaling = {1, 0};
    Coding coding = {.scalings = &scaling, .channels = 1};
    Cursor text;
    if ((coding.has_nodata = find_element(xml, "NoDataValue", &text)))
        TRY(cursor_local_number(&text, "NoDataValue", &coding.nodata));
    if (find_element(xml, "Scale", &text))
        TRY(cursor_local_number(&text, "Scale", &scaling.scale));
    if (find_element(xml, "Offset", &text))
        TRY(cursor_local_number(&text, "Offset", &scaling.offset));
    return cells_decode(raster, &coding);
}

Status aux_xml_apply(Reading *reading, Cursor xml, Object *raster)
{
    Cursor text;
    if (find_element(xml, "SRS", &text))
        TRY(read_crs(reading->arena, text, raster));
    if (find_element(xml, "GeoTransform", &text)) {
        TRY(read_place(text, &raster->grid));
        reading->lacks_spacing = false;
    }
    const Array *values = object_find(raster, "values");
    return values && values->rank == 2 ? decode_band(xml, raster) : STATUS_OK;
}
