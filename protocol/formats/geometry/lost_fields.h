#pragma once

#include "protocol/formats/format.h"

/* Warns of the fields that a format has no place for: all but those in `kept`. */
void warn_of_lost_fields(const Writing *writing, const Object *object, const char *format, const char *const *kept);
void warn_of_lost_face_fields(const Writing *writing, const Object *object, const char *format);
