/* The one shape that an object has in a request, in an answer and on disk. */
#pragma once

#include "protocol/message.h"
#include "protocol/object.h"

/* Fills a new object from a JSON object or a bare array. It still has to pass object_check. */
Status object_from_message(const Message *message, const json_t *value, Object *object);

/* Adds the object's kind, attributes and arrays to `json`, a JSON object in the message's tree. */
Status object_to_message(const Object *object, Message *message, json_t *json);

/* Adds only the attributes, a grid's included. */
void object_attributes_to_json(const Object *object, json_t *json);

/* An object alone, as a safetensors file. `flags` are json_text.h's. */
Status object_encode(const Object *object, int flags, Pieces *pieces);
Status object_decode(Buffer *content, Object *object);
