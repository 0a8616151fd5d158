/* Reads the fields that are plain values or arrays. */
#pragma once

#include "protocol/message.h"
#include "protocol/method.h"

/* Reads a bool, a number, a string, a choice or a list of names into `member`. What it makes belongs to `arena`. */
Status field_read_plain(const Field *field, const Message *message, const json_t *value, Arena *arena, void *member);

/* Gives `array` the field's shape and type, and checks its elements. */
Status field_fit_array(const Field *field, Array *array);
