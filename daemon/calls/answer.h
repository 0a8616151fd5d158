/* From what a call has computed to its answer: {result, summary, usage}, or {file, summary, usage} with `format`. */
#pragma once

#include "daemon/calls/call.h"

/* Adds `summary` and `usage`. */
void answer_add_report(const Call *call, json_t *json);

/* The whole answer. A result is kept now, if that was asked for: in `folder`, unless that is NULL. */
Status answer_build(Call *call, const char *folder, Message *answer, Handle *kept);

Status answer_encode(const Message *answer, bool as_safetensors, Reply *reply);

/* Fills the call's reply, unless it has one: with its answer, or with its error, which this may set. */
void answer_reply(Call *call);
