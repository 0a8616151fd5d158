/* The report of `inspect`: one HTML page that needs no network and no script. The result brings the figures in
 * `meta.inspection`, and the pictures in an array. Any client can send such an object, so nothing in it is trusted. */
#pragma once

#include "protocol/formats/format.h"

/* u8 [views, height, width, 3]: from the top, the front, the left, the bottom, the back and the right. */
#define INSPECTION_VIEWS META_ARRAYS "inspection_views"
enum { INSPECTION_VIEW_COUNT = 6 };

enum { COLOR_WITHIN = 0x8fd19e, COLOR_ABOVE = 0xd7301f, COLOR_BELOW = 0x2166c4, COLOR_UNSEEN = 0xe2e4e8 };

extern const Format inspection_format;
