/* One instruction each, which on a GPU may be wrong in the last bit or two. */
#pragma once

#include "kernels/math/scalar.h"

PORTABLE float quick_inverse(float value)
{
#ifdef __CUDA_ARCH__
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#else
    return 1 / value;
#endif
}

PORTABLE float quick_root(float value)
{
#ifdef __CUDA_ARCH__
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#else
    return sqrtf(value);
#endif
}

PORTABLE float quick_inverse_root(float value)
{
#ifdef __CUDA_ARCH__
    return rsqrtf(value);
#else
    return 1 / sqrtf(value);
#endif
}
