/* jansson's trees, within the host budget. */
#pragma once

#include "common/arena.h"

#include <jansson.h>

enum { JSON_MOST_DEPTH = 32 };

/* Makes jansson's memory count against the host budget. Call it before any JSON exists. */
void json_use_host_memory(void);

/* Trees are built unchecked, and this is called at the end. It reports whether JSON has outgrown the budget on this
 * thread since the last call. */
Status json_check_memory(void);

/* For a thread that turns to other work, which an earlier overdraft must not fail. */
void json_forget_overdraft(void);

/* The failure for a value that jansson could not make. */
Status json_out_of_memory(void);

/* Parses JSON text of any type. The caller releases `*value`. */
Status json_parse(const void *text, size_t length, json_t **value);

/* For other programs' files, in which an object may have a key twice. */
Status json_parse_last_key_wins(const void *text, size_t length, json_t **value);

/* A JSON number, or null if it is not finite. */
json_t *json_number_or_null(double value);

/* Hands a JSON reference to an arena, even on failure. NULL is taken as a failed allocation. */
Status json_defer(Arena *arena, json_t *value);
