/* From what a call has computed to what goes out: a reply, a part of a stream, or files in a job's folder. An answer is
 * {result, summary, usage}, or with `format` {file, summary, usage}. */
#pragma once

#include "daemon/queue/call.h"

/* What a call's `encode` may be. */
Status encode_answer(Call *call);        /* in the way of its `delivery` */
Status encode_acceptance(Call *call);    /* stores a background job, and answers 202 */
Status encode_repeat(Call *call);        /* answers 202 for a job that is stored already */
Status encode_stored_answer(Call *call); /* for job_result */

/* Runs `encode`, unless the call has failed. Whatever happens, something is left to deliver. */
void encode_call(Call *call);

/* Roughly how much encode_answer would have to pass over. */
size_t encode_answer_bytes(const Call *call);

/* Whether accepting a background job takes a copy of a large kept result, or a pass over a large object. */
bool acceptance_is_heavy(const Call *call);
