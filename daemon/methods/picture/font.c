#include "daemon/methods/picture/font.h"

#include "kernels/math/vec3.h"

enum { BASELINE = 3, CAPITAL_HEIGHT = 10, LETTER_GAP = 3, CURVE_STEPS = 6, MOST_SEGMENTS = 64 };

/* A point is two hexadecimal digits, x and y, and a space lifts the pen. After "~" it only pulls a quadratic curve;
 * between two such points, the curve passes through their middle. Small letters are 7 high. */
static const char *const glyphs[128] = {
    ['0'] = "3d~0d~03~63~6d3d",
    ['1'] = "0b3d33",
    ['2'] = "0b~0d3d~6d6a~68460363",
    ['3'] = "0c~1d3d~6d~6828~68~6333~1304",
    ['4'] = "535d0676",
    ['5'] = "6d1d08~2939~69~6333~1304",
    ['6'] = "5d~0d06~03~63~69~0906",
    ['7'] = "0d6d23",
    ['8'] = "38~08~0d~6d~6838~08~03~63~6838",
    ['9'] = "13~636a~6d~0d~07~676a",
    ['a'] = "19~2a3a~6a6763 6737~07~0333~5365",
    ['b'] = "0d03 3a~0a~03~63~6a3a",
    ['c'] = "59~4a3a~0a~0333~4354",
    ['d'] = "6d63 3a~0a~03~63~6a3a",
    ['e'] = "0767~6a3a~0a~0333~5364",
    ['f'] = "4d~1d1b13 0a4a",
    ['g'] = "6a63~6030~1001 3a~0a~03~63~6a3a",
    ['h'] = "0d03 07~0a3a~6a6763",
    ['i'] = "0a03 0d0d",
    ['j'] = "2a22~2000 2d2d",
    ['k'] = "0d03 5a06 2753",
    ['l'] = "0d05~0313",
    ['m'] = "0a03 07~0a~5a5753 57~5a~aaa7a3",
    ['n'] = "0a03 07~0a3a~6a6763",
    ['o'] = "3a~0a~03~63~6a3a",
    ['p'] = "0a00 3a~0a~03~63~6a3a",
    ['q'] = "6a60 3a~0a~03~63~6a3a",
    ['r'] = "0a03 07~0a3a",
    ['s'] = "59~4a3a~0a~0727~56~5323~1304",
    ['t'] = "1c15~1343 0a4a",
    ['u'] = "0a06~0333~6366 6a63",
    ['v'] = "0a336a",
    ['w'] = "0a235a83aa",
    ['x'] = "0a63 6a03",
    ['y'] = "0a33 6a21~2000",
    ['z'] = "0a5a0353",
    ['A'] = "034d83 1676",
    ['B'] = "030d3d~6d~6838 0838~78~733303",
    ['C'] = "7b~6d4d~0d~0343~6375",
    ['D'] = "030d3d~8d~833303",
    ['E'] = "6d0d0363 0858",
    ['F'] = "6d0d03 0858",
    ['G'] = "7b~6d4d~0d~0343~838858",
    ['H'] = "0d03 7d73 0878",
    ['I'] = "0d03",
    ['J'] = "5d56~5323~0305",
    ['K'] = "0d03 7d07 2973",
    ['L'] = "0d0363",
    ['M'] = "030d458d83",
    ['N'] = "030d737d",
    ['O'] = "4d~0d~03~83~8d4d",
    ['P'] = "030d3d~7d~773707",
    ['Q'] = "4d~0d~03~83~8d4d 5582",
    ['R'] = "030d3d~7d~773707 3773",
    ['S'] = "6c~5d3d~0d~0838~68~6333~1304",
    ['T'] = "0d8d 4d43",
    ['U'] = "0d07~03~73777d",
    ['V'] = "0d438d",
    ['W'] = "0d336c93cd",
    ['X'] = "0d73 7d03",
    ['Y'] = "0d488d 4843",
    ['Z'] = "0d7d0373",
    [' '] = "",
    ['.'] = "0303",
    [','] = "1301",
    ['-'] = "0747",
    ['+'] = "0767 3a34",
    ['_'] = "0161",
    ['/'] = "024d",
    ['('] = "3e~0b08~0431",
    [')'] = "0e~3b38~3401",
    ['?'] = "0b~1d3d~6d~6936 3333",
};

typedef struct {
    Vec3 ends[MOST_SEGMENTS][2];
    int count;
    float width;
} Outline;

static Vec3 point_at(const char *digits)
{
    int x = digits[0] <= '9' ? digits[0] - '0' : digits[0] - 'a' + 10;
    int y = digits[1] <= '9' ? digits[1] - '0' : digits[1] - 'a' + 10;
    return vec3((float)x, (float)(y - BASELINE), 0);
}

static Vec3 between(Vec3 from, Vec3 to, float share)
{
    return vec3_add_scaled(from, vec3_sub(to, from), share);
}

static void line_to(Outline *outline, Vec3 *pen, Vec3 to)
{
    if (outline->count < MOST_SEGMENTS) {
        outline->ends[outline->count][0] = *pen;
        outline->ends[outline->count++][1] = to;
    }
    outline->width = max_f(outline->width, max_f(pen->x, to.x));
    *pen = to;
}

static void outline_of(unsigned char character, Outline *outline)
{
    const char *at = character < COUNT_OF(glyphs) && glyphs[character] ? glyphs[character] : glyphs['?'];
    *outline = (Outline){.width = *at ? 0 : 2};
    Vec3 pen = {0};
    for (bool lifted = true; *at;) {
        if (*at == ' ') {
            lifted = true;
            at++;
        } else if (*at == '~') {
            Vec3 from = pen, pull = point_at(at + 1);
            at += 3;
            Vec3 to = *at == '~' ? between(pull, point_at(at + 1), 0.5f) : point_at(at);
            for (int step = 1; step <= CURVE_STEPS; step++) {
                float t = (float)step / CURVE_STEPS;
                line_to(outline, &pen, between(between(from, pull, t), between(pull, to, t), t));
            }
        } else {
            pen = lifted ? point_at(at) : pen;
            line_to(outline, &pen, point_at(at));
            lifted = false;
            at += 2;
        }
    }
}

static float outline_distance(const Outline *outline, Vec3 point)
{
    float least = INFINITY;
    for (int i = 0; i < outline->count; i++) {
        Vec3 from = outline->ends[i][0], to = outline->ends[i][1], along = vec3_sub(to, from);
        float share = clamp_f(vec3_dot(vec3_sub(point, from), along) / vec3_dot(along, along), 0, 1);
        least = min_f(least, vec3_length(vec3_sub(point, between(from, to, share))));
    }
    return least;
}

double text_width(const char *text, double size)
{
    double units = 0;
    for (Outline outline; *text; text++) {
        outline_of((unsigned char)*text, &outline);
        units += outline.width + (text[1] ? LETTER_GAP : 0);
    }
    return units * size / CAPITAL_HEIGHT;
}

void text_draw(Canvas *canvas, const char *text, double left, double baseline, double size, Color color)
{
    double unit = size / CAPITAL_HEIGHT, pen_radius = fmax(0.62 * unit, 0.55);
    for (Outline outline; *text; text++) {
        outline_of((unsigned char)*text, &outline);
        for (int y = (int)(baseline - 13 * unit); y <= (int)(baseline + 5 * unit); y++)
            for (int x = (int)(left - 2 * unit); x <= (int)(left + (outline.width + 2) * unit); x++) {
                Vec3 point = vec3((float)((x + 0.5 - left) / unit), (float)((baseline - y - 0.5) / unit), 0);
                double cover = pen_radius + 0.5 - outline_distance(&outline, point) * unit;
                canvas_blend(canvas, x, y, color, clamp_f((float)cover, 0, 1));
            }
        left += (outline.width + LETTER_GAP) * unit;
    }
}
