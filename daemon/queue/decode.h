/* From a call's body to a planned job, on the pool.
 *
 * It takes up to two passes. The first decodes the message and reads the options, which have the job's id and its
 * timeout. If the rest is light, it goes on; otherwise it returns, so that the job can be watched and stopped, and the
 * second pass is heavy work. Heavy is any file, any handle that is not in memory, and any large body. */
#pragma once

#include "daemon/queue/call.h"

/* Sets `is_decoded` unless another pass is needed, and `wants_heavy` if that one is heavy. */
Status decode_call(Call *call);

/* Whether it is a query of a few sites, whose first pass takes less time than waking a thread of the pool. */
bool decode_suits_loop(const Call *call);

bool content_type_is_form(const char *content_type);
bool content_type_is_json(const char *content_type);
