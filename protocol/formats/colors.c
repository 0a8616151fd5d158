#include "protocol/formats/colors.h"

#include <math.h>

static double largest(const Array *colors)
{
    double most = 0;
    for (int64_t i = 0, count = array_count(colors); i < count; i++)
        most = array_get(colors, i) > most ? array_get(colors, i) : most;
    return most;
}

double colors_full_scale(const Array *colors)
{
    if (colors->dtype == DTYPE_U8)
        return UINT8_MAX;
    double most = largest(colors); /* LAS files often keep 8-bit colours in their 16 bits */
    return most > UINT8_MAX ? UINT16_MAX : most > 1 || !dtype_is_float(colors->dtype) ? UINT8_MAX : 1;
}

uint8_t color_byte(double value)
{
    return (uint8_t)fmin(fmax(round(value), 0), UINT8_MAX);
}

Status colors_settle_type(Object *object, const char *name)
{
    Array *colors = (Array *)object_find(object, name);
    if (!colors || colors->rank != 2)
        return STATUS_OK;
    for (int64_t i = 0, count = array_count(colors); i < count; i++)
        if (!dtype_holds(DTYPE_U16, array_get(colors, i)))
            return STATUS_OK;
    double most = largest(colors);
    return most == 1 ? STATUS_OK : array_convert(colors, most > UINT8_MAX ? DTYPE_U16 : DTYPE_U8);
}
