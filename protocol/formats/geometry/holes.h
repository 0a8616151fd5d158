#pragma once

#include "protocol/writer.h"

/* Makes one ring of a flat polygon with holes, by a cut from each hole to a corner that it sees. `corners` has the
 * int32 vertices of the outline and then of each hole, and `ends` where each of those rings ends. It is replaced. */
Status holes_bridge(const double (*vertices)[3], const size_t *ends, size_t ring_count, Writer *corners);
