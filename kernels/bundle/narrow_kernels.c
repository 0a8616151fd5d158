#define COLUMNS ((int)NARROW_COLUMNS)
#define PASS(name) name##_narrow

#include "kernels/bundle/camera_passes.h"
#include "kernels/bundle/point_passes.h"
