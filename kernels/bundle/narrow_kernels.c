#define COLUMNS ((int)NARROW_COLUMNS)
#define PASS(name) name##_narrow
#include "kernels/bundle/schur_passes.h"
