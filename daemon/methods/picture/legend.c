#include "daemon/methods/picture/legend.h"

#include "daemon/methods/picture/font.h"
#include "kernels/math/scalar.h"

#include <stdio.h>
#include <stdlib.h>

/* The height of the lettering, which is the unit of the layout. */
static int letter_size(int canvas_width)
{
    return max_i(canvas_width / 72, 7);
}

int legend_height(const Paint *paint, int canvas_width)
{
    return paint_has_scale(paint) ? 7 * letter_size(canvas_width) : 0;
}

/* An end comes to a point if there are values beyond it. */
static void draw_bar(Canvas *canvas, const Paint *paint, Area bar)
{
    for (int x = 0; x < bar.width; x++)
        canvas_fill(canvas, (Area){bar.left + x, bar.top, 1, bar.height}, paint_step(paint, (x + 0.5) / bar.width));
    for (int y = 0; y < bar.height; y++)
        for (int out = 0; out < bar.height; out++) {
            float cover = clamp_f((float)(bar.height - out - abs(2 * y + 1 - bar.height)) / 2 + 0.25f, 0, 1);
            if (paint->spread.least < paint->low)
                canvas_blend(canvas, bar.left - 1 - out, bar.top + y, paint_step(paint, 0), cover);
            if (paint->spread.most > paint->high)
                canvas_blend(canvas, bar.left + bar.width + out, bar.top + y, paint_step(paint, 1), cover);
        }
    canvas_fill(canvas, (Area){bar.left, bar.top + bar.height, bar.width, 1}, INK);
}

typedef struct {
    char text[32];
} Label;

/* With the digits that tell it from its neighbours. */
static Label tick_label(double value, double step)
{
    Label label;
    int digits = value == 0 ? 1 : (int)(floor(log10(fabs(value)) + 1e-9) - floor(log10(step) + 1e-9)) + 1;
    snprintf(label.text, sizeof label.text, "%.*g", min_i(max_i(digits, fabs(value) < 1e7 ? 7 : 1), 17), value + 0.0);
    return label;
}

/* The least of 1, 2 or 5 times a power of ten whose labels have room. */
static double tick_step(const Paint *paint, Area bar, int size)
{
    double span = paint->high - paint->low, power = pow(10, floor(log10(span)) - 1), step = power;
    const double multiples[] = {1, 2, 5, 10, 20, 50, 100};
    for (int i = 0; i < COUNT_OF(multiples); i++) {
        step = power * multiples[i];
        double widest = 0;
        for (int tick = 0; tick < 2; tick++) {
            widest = fmax(widest, text_width(tick_label((ceil(paint->low / step) + tick) * step, step).text, size));
            widest = fmax(widest, text_width(tick_label((floor(paint->high / step) - tick) * step, step).text, size));
        }
        bool splits_whole_numbers = step < 1 && span >= 1 && !dtype_is_float(paint->array.dtype);
        if (span / step <= 11 && bar.width * (step / span) > widest + 1.5 * size && !splits_whole_numbers)
            break;
    }
    return step;
}

static void draw_ticks(Canvas *canvas, const Paint *paint, Area bar, int size)
{
    if (!isnormal(paint->high - paint->low))
        return;
    double step = tick_step(paint, bar, size), first = ceil(paint->low / step - 1e-3);
    for (int tick = 0; tick < 12 && (first + tick) * step <= paint->high + 1e-3 * step; tick++) {
        double value = (first + tick) * step;
        float share = clamp_f((float)((value - paint->low) / (paint->high - paint->low)), 0, 1);
        int x = bar.left + (int)(share * (float)(bar.width - 1)), bottom = bar.top + bar.height;
        canvas_fill(canvas, (Area){x, bottom, max_i(size / 12, 1), size / 2}, INK);
        Label label = tick_label(value, step);
        double width = text_width(label.text, size), left = fmax(fmin(x - width / 2, canvas->width - width - 2), 2);
        text_draw(canvas, label.text, left, bottom + 2 * size, size, INK);
    }
}

void legend_draw(Canvas *canvas, const Paint *paint, const char *note)
{
    if (!paint_has_scale(paint))
        return;
    int size = letter_size(canvas->width), top = canvas->height - legend_height(paint, canvas->width);
    int margin = min_i(3 * size, canvas->width / 8);
    Area bar = {margin, top + 3 * size - size / 4, canvas->width - 2 * margin, size + size / 4};
    char title[MEMBER_NAME_LIMIT + 100];
    snprintf(title, sizeof title, *note ? "%s%s  (%s)" : "%s%s",
             paint->channels > 1 && paint->kind != PAINT_Z ? "length of " : "", paint->name, note);
    text_draw(canvas, title, bar.left, top + 2 * size, size, INK);
    if (paint->spread.any_missing) {
        const char *label = "no answer";
        int width = (int)text_width(label, size);
        Area swatch = {bar.left + bar.width - width, bar.top, width, bar.height};
        canvas_fill(canvas, swatch, MISSING);
        text_draw(canvas, label, swatch.left, bar.top + bar.height + 2 * size, size, INK);
        bar.width = max_i(bar.width - width - 3 * size, 1);
    }
    draw_bar(canvas, paint, bar);
    draw_ticks(canvas, paint, bar, size);
}
