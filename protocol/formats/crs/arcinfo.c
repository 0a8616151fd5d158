#include "protocol/formats/crs/arcinfo.h"

#include "protocol/formats/attributes.h"
#include "protocol/formats/crs/wkt.h"
#include "protocol/formats/frame_note.h"

#include <math.h>

/* The EPSG codes of a datum's degrees, and of what would be its northern UTM zone 0. */
static const struct {
    const char *name;
    int degrees, utm, zones;
} datums[] = {{"WGS84", 4326, 32600, 60}, {"NAD83", 4269, 26900, 23}, {"NAD27", 4267, 26700, 22}};

/* Empty if no line has this keyword. */
static Cursor value_of(Cursor text, const char *keyword)
{
    for (Cursor line, word; cursor_filled_line(&text, &line);)
        if (cursor_word(&line, &word) && cursor_is(&word, keyword) && cursor_word(&line, &word))
            return word;
    return text;
}

static bool says(Cursor text, const char *keyword, const char *value)
{
    Cursor given = value_of(text, keyword);
    return cursor_is(&given, value);
}

static double number_of(Cursor text, const char *keyword)
{
    Cursor given = value_of(text, keyword);
    double number = 0;
    return !cursor_left(&given) || cursor_local_number(&given, keyword, &number) == STATUS_OK ? number : NAN;
}

static int epsg_code(Cursor text)
{
    double zone = number_of(text, "Zone");
    bool is_shifted = number_of(text, "Xshift") != 0 || number_of(text, "Yshift") != 0;
    for (int i = 0; i < COUNT_OF(datums) && !is_shifted; i++) {
        if (!says(text, "Datum", datums[i].name))
            continue;
        if (says(text, "Projection", "GEOGRAPHIC") && says(text, "Units", "DD"))
            return datums[i].degrees;
        if (says(text, "Projection", "UTM") && says(text, "Units", "METERS") && zone >= 1 && zone <= datums[i].zones)
            return datums[i].utm + (int)zone;
    }
    return 0;
}

Status crs_read_arcinfo(Cursor text, Object *object)
{
    int code = epsg_code(text);
    if (!code)
        return INVALID("it is not WKT; give the file's `crs`, such as EPSG:28992");
    const char *heights = units_from_name(value_of(text, "Zunits"));
    if (heights)
        TRY(object_set_attribute(object, "units", json_string(heights)));
    return crs_set_epsg(object, code);
}
