/* The points of Bundler and NVM files: each a position, a colour, and a list of (camera, keypoint, x, y). */
#pragma once

#include "protocol/formats/bundle/arrays.h"
#include "protocol/formats/cursor.h"

Status view_lists_read(Reading *reading, Cursor *text, int64_t point_count, int64_t camera_count, Object *object);

/* `between` follows the position and the colour. */
Status view_lists_write(Writing *writing, const BundleArrays *bundle, char between);

/* Sets a pose's angle-axis from a matrix that was just read from `text`. */
Status pose_set_rotation(const Cursor *text, const double matrix[9], double pose[POSE_SIZE]);
