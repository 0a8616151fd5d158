/* Attributes as readers set them. */
#pragma once

#include "protocol/object.h"

/* Takes over `value`, which is NULL if there was no memory for it. */
Status object_set_attribute(Object *object, const char *name, json_t *value);

/* An attribute that is a list of strings, to be filled. */
Status object_add_list(Object *object, const char *name, json_t **list);
Status list_add_text(json_t *list, const char *text, size_t length);
