/* The positions of the ray methods' outputs. The method table and the kernels both index by these. */
#pragma once

enum { CAST_DISTANCE, CAST_HIT, CAST_INDEX, CAST_WEIGHTS, CAST_NORMAL, CAST_OUTPUTS };
enum { MAP_HEIGHT = CAST_HIT, MAP_DEPTH = CAST_OUTPUTS, MAP_OUTPUTS }; /* a distance map's others are a cast's */
enum { SAMPLE_POINTS, SAMPLE_NORMALS, SAMPLE_AREA, SAMPLE_INDEX, SAMPLE_ARRAYS };
