#define COLUMNS ((int)MEDIUM_COLUMNS)
#define PASS(name) name##_medium
#include "kernels/bundle/schur_passes.h"
