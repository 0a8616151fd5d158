#define COLUMNS ((int)WIDE_COLUMNS)
#define PASS(name) name##_wide

#include "kernels/bundle/camera_passes.h"
#include "kernels/bundle/point_passes.h"
