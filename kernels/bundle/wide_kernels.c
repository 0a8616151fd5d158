#define COLUMNS ((int)WIDE_COLUMNS)
#define PASS(name) name##_wide

#include "kernels/bundle/camera_passes.h"
#include "kernels/bundle/point_passes.h"

#ifdef __CUDACC__
#include "kernels/bundle/pair_pass_cuda.h"
#else
#include "kernels/bundle/pair_pass_cpu.h"
#endif
