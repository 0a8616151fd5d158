#define COLUMNS ((int)WIDE_COLUMNS)
#define PASS(name) name##_wide
#include "kernels/bundle/schur_passes.h"
