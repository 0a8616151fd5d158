/* Brings a request's inputs into one frame before its method sees them, and the result back out of it.
 *
 *     as they came  →  the shared frame  →  true lengths  →  the method  →  the result, as its sites came
 *
 * The shared frame is the first input's: the target, or the scene. A raster is never reprojected, so where only a later
 * input is one, it is that one's. What an input does not say of itself, it takes from the others. How far the second
 * step goes is the method's `measure`, and the roles in its table say which fields and outputs hold coordinates. A
 * first input that is a grid skips that step: its method asks frame_ground, cell by cell if need be. */
#pragma once

#include "daemon/engine/frame.h"
#include "kernels/sites/moments.h"
#include "protocol/request.h"

typedef struct Frames Frames;

/* Replaces the objects and coordinates among the request's fields. `*settled`, in the request's arena, is NULL where no
 * input says anything about its frame. */
Status frames_settle(Request *request, Frames **settled);
bool frames_need_settling(const Request *request); /* which may take a pass over the inputs */

/* These take NULL too. */
const Frame *frames_shared(const Frames *frames);

/* What takes the values of a raster among the inputs to heights in the shared frame. */
double frames_height_scale(const Frames *frames, const Object *raster);

/* An input as it came. */
const Object *frames_given(const Frames *frames, const Object *input);

/* Adds `reprojected` to a summary. */
void frames_report(const Frames *frames, json_t *summary);

bool frames_change_result(const Frames *frames);
Status frames_restore(const Frames *frames, Object *result, json_t *summary);

/* Scales the moments of the output `name`, if it holds heights. */
void frames_restore_moments(const Frames *frames, const char *name, Moments *moments);
