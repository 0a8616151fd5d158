#include "protocol/formats/frame_note.h"

#include "protocol/formats/attributes.h"
#include "protocol/text.h"

#include <stdio.h>

enum { LONGEST_CODE = 17 }; /* "EPSG:" and two codes */

/* The first of each is ours. */
static const char *const *const unit_spellings[] = {
    NAMES("m", "metre", "metres", "meter", "meters"),
    NAMES("km", "kilometre", "kilometer"),
    NAMES("dm"),
    NAMES("cm", "centimetre", "centimetres", "centimeter", "centimeters"),
    NAMES("mm", "millimetre", "millimetres", "millimeter", "millimeters"),
    NAMES("um", "micron", "microns", "micrometre", "micrometer", "micrometers", "µm", "μm", "\xb5m", "\\u00b5m",
          "&#181;m"),
    NAMES("nm", "nanometre", "nanometer", "nanometers"),
    NAMES("angstrom", "angstroms", "Å"),
    NAMES("in", "inch", "inches"),
    NAMES("ft", "foot", "feet"),
    NAMES("us-ft", "ftus", "us survey foot", "us survey feet", "foot_us"),
    NAMES("yd", "yard", "yards"),
};

const char *units_from_name(Cursor name)
{
    for (int i = 0; i < COUNT_OF(unit_spellings); i++)
        for (const char *const *spelling = unit_spellings[i]; *spelling; spelling++)
            if (cursor_is(&name, *spelling))
                return unit_spellings[i][0];
    return NULL;
}

FrameNote frame_note(const Object *object, bool with_crs)
{
    static const char *const words[][2] = {{"SPACE", "space"}, {"UP", "up"}, {"UNITS", "units"}, {"CRS", "crs"}};
    FrameNote note = {""};
    for (int i = 0; i < COUNT_OF(words); i++) {
        const char *value = object_text(object, words[i][1]);
        size_t used = strlen(note.text);
        if (value && (i < 3 || (with_crs && strncmp(value, "EPSG:", 5) == 0 && strlen(value) <= LONGEST_CODE &&
                                !value[5 + strspn(value + 5, "0123456789+")])))
            snprintf(note.text + used, sizeof note.text - used, " %s=%s", words[i][0], value);
    }
    return note;
}

Status frame_note_read(Cursor comment, Object *object)
{
    const uint8_t *end = cursor_left(&comment) ? memchr(comment.at, '\0', cursor_left(&comment)) : NULL;
    comment.end = end ? end : comment.end;
    cursor_trim(&comment);
    for (Cursor word; cursor_word(&comment, &word);)
        if (cursor_is(&word, "SPACE=RAS") || cursor_is(&word, "SPACE=LPS")) {
            TRY(object_set_attribute(object, "space", json_string(cursor_is(&word, "SPACE=RAS") ? "RAS" : "LPS")));
        } else if (cursor_is(&word, "UP=y") || cursor_is(&word, "UP=z")) {
            TRY(object_set_attribute(object, "up", json_string(cursor_is(&word, "UP=y") ? "y" : "z")));
        } else if (cursor_skip(&word, "UNITS=")) {
            if (units_from_name(word))
                TRY(object_set_attribute(object, "units", json_string(units_from_name(word))));
        } else if (cursor_skip(&word, "CRS=")) {
            word.end = cursor_starts_with(word, "EPSG:") ? word.end : comment.end;
            if (cursor_starts_with(word, "EPSG:") || memchr(word.at, '[', cursor_left(&word)))
                return object_set_attribute(object, "crs", text_to_json((const char *)word.at, cursor_left(&word)));
        }
    return STATUS_OK;
}
