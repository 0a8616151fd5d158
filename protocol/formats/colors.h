/* `colors` run from 0 to 1 as floats, and over the whole range of a u8 or u16. */
#pragma once

#include "protocol/object.h"

/* The value that stands for full brightness. Other types are judged by the largest value they hold. */
double colors_full_scale(const Array *colors);

/* The nearest of 0 to 255. */
uint8_t color_byte(double value);

/* Text declares no type: makes colours that are whole numbers u8 or u16. */
Status colors_settle_type(Object *object, const char *name);
