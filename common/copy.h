/* memcpy for a piece of something large. */
#pragma once

#include <stddef.h>

/* Writes whole cache lines without reading them first, which is nearly twice as fast. The C library does so only for
 * one large copy, never for the same bytes in pieces. */
void copy_past_cache(void *to, const void *from, size_t bytes);
