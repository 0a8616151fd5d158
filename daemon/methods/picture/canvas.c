#include "daemon/methods/picture/canvas.h"

#include "kernels/math/scalar.h"

Color color_mix(Color from, Color to, double share)
{
    for (int i = 0; i < 3; i++)
        from.channels[i] = (uint8_t)(from.channels[i] + share * (to.channels[i] - from.channels[i]) + 0.5);
    return from;
}

static Color color_at(const Canvas *canvas, int x, int y, Color color)
{
    int period = max_i(canvas->width / 250, 3) * 2;
    return color.hatched ? color_dimmed(color, (x + y) % period < period / 3 ? 0.55 : 0.84) : color;
}

static uint8_t *pixel_at(Canvas *canvas, int x, int y)
{
    bool inside = x >= 0 && y >= 0 && x < canvas->width && y < canvas->height;
    return inside ? &canvas->pixels[3 * ((size_t)y * (size_t)canvas->width + (size_t)x)] : NULL;
}

void canvas_blend(Canvas *canvas, int x, int y, Color color, double cover)
{
    uint8_t *pixel = pixel_at(canvas, x, y);
    if (pixel) {
        Color mixed = color_mix((Color){{pixel[0], pixel[1], pixel[2]}}, color_at(canvas, x, y, color), cover);
        memcpy(pixel, mixed.channels, 3);
    }
}

void canvas_fill(Canvas *canvas, Area area, Color color)
{
    for (int y = area.top; y < area.top + area.height; y++)
        for (int x = area.left; x < area.left + area.width; x++)
            canvas_blend(canvas, x, y, color, 1);
}

void canvas_outline(Canvas *canvas, Area area, Color color)
{
    canvas_fill(canvas, (Area){area.left - 1, area.top - 1, area.width + 2, 1}, color);
    canvas_fill(canvas, (Area){area.left - 1, area.top + area.height, area.width + 2, 1}, color);
    canvas_fill(canvas, (Area){area.left - 1, area.top, 1, area.height}, color);
    canvas_fill(canvas, (Area){area.left + area.width, area.top, 1, area.height}, color);
}

void mixture_add(Mixture *mixture, const Canvas *canvas, int x, int y, Color color)
{
    color = color_at(canvas, x, y, color);
    for (int i = 0; i < 3; i++)
        mixture->sums[i] += (float)color.channels[i];
    mixture->count++;
}

void mixture_put(const Mixture *mixture, Canvas *canvas, int x, int y)
{
    uint8_t *pixel = pixel_at(canvas, x, y);
    for (int i = 0; pixel && i < 3; i++)
        pixel[i] = (uint8_t)(mixture->sums[i] / (float)mixture->count + 0.5f);
}
