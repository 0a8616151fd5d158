#include "kernels/sites/moments.h"

enum { THREADS = 256, LOADS_IN_FLIGHT = 8 };

template <typename Real> static __global__ void __launch_bounds__(THREADS) gather(MomentsArgs args)
{
    const Real *values = (const Real *)args.values;
    Real least = INFINITY, most = -INFINITY;
    double sum = 0, squares = 0;
    int seen = 0, answered = 0;
    int64_t stride = (int64_t)args.groups * THREADS * LOADS_IN_FLIGHT;
    for (int64_t first = (int64_t)blockIdx.x * THREADS * LOADS_IN_FLIGHT + threadIdx.x; first < args.count;
         first += stride) {
        Real loaded[LOADS_IN_FLIGHT];
        UNROLL
        for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
            bool inside = first + k * THREADS < args.count;
            loaded[k] = inside ? values[first + k * THREADS] : (Real)NAN;
            seen += inside;
        }
        UNROLL
        for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
            double counted = isnan(loaded[k]) ? (Real)0 : loaded[k];
            answered += !isnan(loaded[k]);
            least = fmin(least, loaded[k]);
            most = fmax(most, loaded[k]);
            sum += counted;
            squares = fma(counted, counted, squares);
        }
    }

    __shared__ Moments shared[THREADS];
    shared[threadIdx.x] = Moments{answered, seen - answered, least, most, sum, squares};
    moments_merge_group(shared, THREADS);
    if (threadIdx.x == 0)
        args.partials[blockIdx.x] = moments_merge(args.partials[blockIdx.x], shared[0]);
}

CUDA_LAUNCHER(gather_moments, args, count, stream)
{
    (args->is_double ? gather<double> : gather<float>)<<<(unsigned)count, THREADS, 0, stream>>>(*args);
    return cudaGetLastError();
}
