#include "daemon/methods/picture/font.h"

#include "kernels/math/scalar.h"

#define STBTT_STATIC
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb/stb_truetype.h>

/* GEOMD_FONT is the path of the TrueType file, at the time of the build. */
__asm__(".pushsection .rodata\n.balign 16\nfont_file:\n.incbin \"" GEOMD_FONT "\"\n.popsection");
extern const unsigned char font_file[] __attribute__((visibility("hidden")));

enum { MOST_GLYPH_SIDE = 256 };

typedef struct {
    stbtt_fontinfo font;
    float scale;
    const unsigned char *rest; /* of the text */
    int glyph;
    double x, end; /* of that glyph, from the text's left */
} Pen;

static Pen pen_for(const char *text, double size)
{
    Pen pen = {.rest = (const unsigned char *)text};
    int capital_height = 1;
    stbtt_InitFont(&pen.font, font_file, 0);
    stbtt_GetCodepointBox(&pen.font, 'H', NULL, NULL, NULL, &capital_height);
    pen.scale = (float)(size / capital_height);
    return pen;
}

static int next_character(const unsigned char **text)
{
    int first = *(*text)++, more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : first >= 0xc0;
    int character = more ? first & (0x3f >> more) : first;
    for (; more > 0 && (**text & 0xc0) == 0x80; more--)
        character = character << 6 | (*(*text)++ & 0x3f);
    return character;
}

static bool next_glyph(Pen *pen)
{
    if (!*pen->rest)
        return false;
    int glyph = stbtt_FindGlyphIndex(&pen->font, next_character(&pen->rest)), advance;
    stbtt_GetGlyphHMetrics(&pen->font, glyph, &advance, NULL);
    pen->x = pen->end + pen->scale * (float)stbtt_GetGlyphKernAdvance(&pen->font, pen->glyph, glyph);
    pen->end = pen->x + pen->scale * (float)advance;
    pen->glyph = glyph;
    return true;
}

double text_width(const char *text, double size)
{
    Pen pen = pen_for(text, size);
    while (next_glyph(&pen))
        continue;
    return pen.end;
}

void text_draw(Canvas *canvas, const char *text, double left, double baseline, double size, Color color)
{
    unsigned char covers[MOST_GLYPH_SIDE][MOST_GLYPH_SIDE];
    for (Pen pen = pen_for(text, size); next_glyph(&pen);) {
        int origin = (int)floor(left + pen.x), x0, y0, x1, y1;
        float shift = (float)(left + pen.x - origin);
        stbtt_GetGlyphBitmapBoxSubpixel(&pen.font, pen.glyph, pen.scale, pen.scale, shift, 0, &x0, &y0, &x1, &y1);
        int width = min_i(x1 - x0, MOST_GLYPH_SIDE), height = min_i(y1 - y0, MOST_GLYPH_SIDE);
        memset(covers, 0, (size_t)height * sizeof *covers);
        stbtt_MakeGlyphBitmapSubpixel(&pen.font, covers[0], width, height, MOST_GLYPH_SIDE, pen.scale, pen.scale, shift,
                                      0, pen.glyph);
        for (int y = 0; y < height; y++)
            for (int x = 0; x < width; x++)
                canvas_blend(canvas, origin + x0 + x, (int)lround(baseline) + y0 + y, color, covers[y][x] / 255.0);
    }
}
