/* Numbers as the shortest text that reads back to the same value. */
#pragma once

#include "common/dtype.h"
#include "protocol/writer.h"

/* Whole numbers get no decimal point. The others are "nan", "inf" and "-inf". */
void write_float(Writer *writer, float value);
void write_double(Writer *writer, double value);
void write_integer(Writer *writer, int64_t value);

/* One element of an array. A bool is 0 or 1. */
void write_element(Writer *writer, Dtype dtype, const void *data, int64_t index);
