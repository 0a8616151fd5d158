/* Messages as safetensors: the JSON under `__metadata__.json`, and each array as a tensor named by its dotted path. */
#pragma once

#include "protocol/message.h"

#define SAFETENSORS_MEDIA_TYPE "application/x-safetensors"

/* Aligned tensors share `body`. The header may take `most_json` bytes. */
Status safetensors_decode(Buffer *body, size_t most_json, Message *message);

/* The arrays must be on the host. `flags` are json_text.h's; with JSON_TEXT_SORTED, equal content gives equal bytes. */
Status safetensors_encode(const Message *message, int flags, Pieces *pieces);

/* For a stream of messages: how long the first is, or 0 if `size` bytes do not tell yet. */
Status safetensors_measure(const uint8_t *data, size_t size, size_t *length);

/* The `dtype` and `shape` of one entry of a header. */
Status safetensors_read_layout(const json_t *entry, Array *array);
