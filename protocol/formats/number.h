/* The number parser of every text format: correctly rounded, and the same in every locale. */
#pragma once

#include <stdint.h>

/* Each returns the byte after the number, or NULL if none starts at `at`. `point` is the decimal mark.
 * "nan" and "inf" are numbers, in any letter case. */
const uint8_t *parse_number(const uint8_t *at, const uint8_t *end, uint8_t point, double *value);
const uint8_t *parse_integer(const uint8_t *at, const uint8_t *end, int64_t *value);
