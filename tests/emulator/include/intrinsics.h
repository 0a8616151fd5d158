/* What nvcc builds into the language of kernels, as for a Hopper card. Add an intrinsic here when a kernel needs it. */
#pragma once

#include "emulator.h"

#include <math.h>
#include <string.h>

#define __CUDACC__ 1
#define __CUDA_ARCH__ 900
#undef __AVX2__ /* which would choose the CPU backend's code */

#define __host__
#define __device__
#define __global__ __attribute__((patchable_function_entry(1))) /* which lists it in a section */
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

static const dim3 &threadIdx = emulator::thread_index, &blockIdx = emulator::block_index;
static const dim3 &blockDim = emulator::block_size, &gridDim = emulator::grid_size;

#define EMULATED_VECTORS(name, Type)                                               \
    struct alignas(2 * sizeof(Type)) name##2                                       \
    {                                                                              \
        Type x, y;                                                                 \
    };                                                                             \
    struct alignas(4 * sizeof(Type)) name##4                                       \
    {                                                                              \
        Type x, y, z, w;                                                           \
    };                                                                             \
    constexpr auto make_##name##2 = [](Type x, Type y) { return name##2 {x, y}; }; \
    constexpr auto make_##name##4 = [](Type x, Type y, Type z, Type w) { return name##4 {x, y, z, w}; };

EMULATED_VECTORS(uchar, unsigned char)
EMULATED_VECTORS(ushort, unsigned short)
EMULATED_VECTORS(int, int)
EMULATED_VECTORS(uint, unsigned)
EMULATED_VECTORS(float, float)
EMULATED_VECTORS(double, double)

/* The macros below keep each intrinsic to one line. */
#define INTRINSIC(declaration, ...) \
    static inline declaration       \
    {                               \
        return __VA_ARGS__;         \
    }
#define GENERIC(declaration, ...) template <typename T> INTRINSIC(declaration, __VA_ARGS__)

/* ---- Arithmetic ---- */

/* With a NaN, these give the other operand. The C library's are not inlined. */
GENERIC(T emulated_least(T a, T b), a < b || b != b ? a : b)
GENERIC(T emulated_most(T a, T b), a > b || b != b ? a : b)
#define fminf emulated_least<float>
#define fmaxf emulated_most<float>
INTRINSIC(auto min(auto a, auto b), emulated_least<decltype(a + b)>(a, b))
INTRINSIC(auto max(auto a, auto b), emulated_most<decltype(a + b)>(a, b))

INTRINSIC(float rsqrtf(float x), 1 / sqrtf(x))
INTRINSIC(double rsqrt(double x), 1 / sqrt(x))
INTRINSIC(float __saturatef(float x), fminf(fmaxf(x, 0), 1))
INTRINSIC(float __fadd_rn(float a, float b), a + b)
INTRINSIC(float __fsub_rn(float a, float b), a - b)
INTRINSIC(float __fmul_rn(float a, float b), (a * b))
INTRINSIC(float __fmaf_rn(float a, float b, float c), fmaf(a, b, c))
INTRINSIC(float __fdividef(float a, float b), a / b)
INTRINSIC(float __frcp_rn(float x), 1 / x)
INTRINSIC(float __fsqrt_rn(float x), sqrtf(x))
INTRINSIC(double __dadd_rn(double a, double b), a + b)
INTRINSIC(double __dmul_rn(double a, double b), (a * b))
INTRINSIC(int __float2int_rz(float x), x != x ? 0 : x >= 0x1p31f ? INT32_MAX : (int)fmaxf(x, -0x1p31f))
INTRINSIC(int __float2int_rd(float x), __float2int_rz(floorf(x)))
INTRINSIC(int __float2int_ru(float x), __float2int_rz(ceilf(x)))
INTRINSIC(int __float2int_rn(float x), __float2int_rz(rintf(x)))

/* glibc declares these names, but does not export them. */
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __sincosf sincosf

/* ---- Bits ---- */

INTRINSIC(int __float_as_int(float x), __builtin_bit_cast(int, x))
INTRINSIC(unsigned __float_as_uint(float x), __builtin_bit_cast(unsigned, x))
INTRINSIC(float __int_as_float(int x), __builtin_bit_cast(float, x))
INTRINSIC(float __uint_as_float(unsigned x), __builtin_bit_cast(float, x))
INTRINSIC(long long __double_as_longlong(double x), __builtin_bit_cast(long long, x))
INTRINSIC(double __longlong_as_double(long long x), __builtin_bit_cast(double, x))

INTRINSIC(int __popc(unsigned x), __builtin_popcount(x))
INTRINSIC(int __popcll(unsigned long long x), __builtin_popcountll(x))
INTRINSIC(int __ffs(int x), __builtin_ffs(x))
INTRINSIC(int __ffsll(long long x), __builtin_ffsll(x))
INTRINSIC(int __clz(int x), x ? __builtin_clz(x) : 32)
INTRINSIC(int __clzll(long long x), x ? __builtin_clzll(x) : 64)
INTRINSIC(unsigned __brev(unsigned x), x ? x << 31 | __brev(x >> 1) >> 1 : 0)
INTRINSIC(unsigned __umulhi(unsigned a, unsigned b), ((uint64_t)a * b) >> 32)
INTRINSIC(unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by),
          ((uint64_t)high << 32 | low) << by % 32 >> 32)
INTRINSIC(unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by), ((uint64_t)high << 32 | low) >> by % 32)

/* ---- Memory ---- */

template <typename T> static inline T __ldg(const T *address)
{
    if ((uintptr_t)address % alignof(T))
        emulator::stop_kernel(emulator::MISALIGNED_ADDRESS);
    return *address;
}

#define __builtin_assume(condition) ((void)0)

INTRINSIC(void __threadfence(), void())
INTRINSIC(void __threadfence_block(), void())

/* Shared memory is static, so it lies within 2 GiB of any other variable of the module. */
INTRINSIC(size_t __cvta_generic_to_shared(const void *address), (uint32_t)((uintptr_t)address - (uintptr_t)&gridDim))
INTRINSIC(void *__cvta_shared_to_generic(size_t offset), (void *)((uintptr_t)&gridDim + (int32_t)offset))

template <typename T> static inline T atomicExch(T *target, decltype(T()) value)
{
    T old = *target;
    *target = value;
    return old;
}

GENERIC(T atomicAdd(T *target, decltype(T()) value), atomicExch(target, *target + value))
GENERIC(T atomicSub(T *target, decltype(T()) value), atomicExch(target, *target - value))
GENERIC(T atomicMin(T *target, decltype(T()) value), atomicExch(target, min(*target, value)))
GENERIC(T atomicMax(T *target, decltype(T()) value), atomicExch(target, max(*target, value)))
GENERIC(T atomicAnd(T *target, decltype(T()) value), atomicExch(target, (*target & value)))
GENERIC(T atomicOr(T *target, decltype(T()) value), atomicExch(target, *target | value))
GENERIC(T atomicXor(T *target, decltype(T()) value), atomicExch(target, *target ^ value))
GENERIC(T atomicCAS(T *target, decltype(T()) expected, decltype(T()) value),
        atomicExch(target, *target == expected ? value : *target))

/* ---- Blocks and warps ---- */

INTRINSIC(void __syncthreads(), (void)emulator::count_across_block(false))
INTRINSIC(int __syncthreads_count(int predicate), emulator::count_across_block(predicate))
INTRINSIC(int __syncthreads_or(int predicate), emulator::count_across_block(predicate) > 0)
INTRINSIC(int __syncthreads_and(int predicate), emulator::count_across_block(!predicate) == 0)

INTRINSIC(unsigned __activemask(), 1u << emulator::lane()) /* CUDA promises no more */
INTRINSIC(void __syncwarp(unsigned mask = ~0u), (void)across_warp(emulator::SYNC, mask, 0))
INTRINSIC(unsigned __ballot_sync(unsigned mask, int predicate), across_warp(emulator::BALLOT, mask, predicate))
INTRINSIC(int __any_sync(unsigned mask, int predicate), __ballot_sync(mask, predicate) != 0)
INTRINSIC(int __all_sync(unsigned mask, int predicate), __ballot_sync(mask, !predicate) == 0)

GENERIC(T __reduce_add_sync(unsigned mask, T value), across_warp(emulator::SUM, mask, value))
GENERIC(T __reduce_min_sync(unsigned mask, T value), across_warp(emulator::LEAST, mask, value))
GENERIC(T __reduce_max_sync(unsigned mask, T value), across_warp(emulator::MOST, mask, value))
INTRINSIC(unsigned __reduce_and_sync(unsigned mask, unsigned value), across_warp(emulator::ALL_BITS, mask, value))
INTRINSIC(unsigned __reduce_or_sync(unsigned mask, unsigned value), across_warp(emulator::ANY_BITS, mask, value))
INTRINSIC(unsigned __reduce_xor_sync(unsigned mask, unsigned value), across_warp(emulator::ODD_BITS, mask, value))

namespace emulator
{

template <typename T> static inline int64_t bits_of(T value)
{
    int64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

/* A warp is cut into segments of `width` lanes. With a `source` outside its segment, a lane keeps its own value. */
template <typename T> static inline T shuffle(unsigned mask, T value, int source, int width)
{
    int own = lane();
    int64_t bits =
        across_warp(SHUFFLE, mask, bits_of(value), (unsigned)(source ^ own) < (unsigned)width ? source : own);
    memcpy(&value, &bits, sizeof value);
    return value;
}

} // namespace emulator

GENERIC(unsigned __match_any_sync(unsigned mask, T value), across_warp(emulator::MATCH, mask, emulator::bits_of(value)))
GENERIC(T __shfl_sync(unsigned mask, T value, int source, int width = 32),
        emulator::shuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)), width))
GENERIC(T __shfl_up_sync(unsigned mask, T value, unsigned apart, int width = 32),
        emulator::shuffle(mask, value, emulator::lane() - apart % 32, width))
GENERIC(T __shfl_down_sync(unsigned mask, T value, unsigned apart, int width = 32),
        emulator::shuffle(mask, value, emulator::lane() + apart % 32, width))
/* This one may also read from earlier segments. */
GENERIC(T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32),
        emulator::shuffle(mask, value, emulator::lane() ^ (flipped & 31),
                          (emulator::lane() ^ (flipped & 31)) < emulator::lane() ? 32 : width))

#undef INTRINSIC
#undef GENERIC

/* ---- Inline PTX ---- */

namespace emulator
{

/* Subnormal numbers become zero. */
static inline float flushed(float x)
{
    return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x;
}

/* D += A B, for A of 16 × 4 and B of 4 × 8. Lane 4 g + t has A[g][t], A[g + 8][t] and B[t][g], and in D the columns 2 t
 * and 2 t + 1 of the rows g and g + 8. */
static inline void multiply_add(double &d0, double &d1, double &d2, double &d3, double a0, double a1, double b)
{
    static double lanes[1024][3]; /* far fewer turns than shuffles would take */
    double(*warp)[3] = lanes + (threadIdx.x - lane());
    warp[lane()][0] = a0, warp[lane()][1] = a1, warp[lane()][2] = b;
    __syncwarp();
    double *sums[] = {&d0, &d1, &d2, &d3};
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 4; k++)
            *sums[i] = fma(warp[lane() / 4 * 4 + k][i / 2], warp[lane() % 4 * 8 + i % 2 * 4 + k][2], *sums[i]);
    __syncwarp();
}

/* Each statement is known by its whole text, so that a new or a changed one does not compile until it is added. */
template <typename Text> static inline void ptx(Text, auto &&first, auto &&...others)
{
    constexpr auto is = [](const char *text) { return __builtin_strcmp(Text()(), text) == 0; };
    if constexpr (is("") || is("prefetch.global.L2 [%0];"))
        return;
    else if constexpr (is("rcp.approx.ftz.f32 %0, %0;"))
        first = flushed(1 / flushed(first));
    else if constexpr (is("sqrt.approx.ftz.f32 %0, %0;"))
        first = sqrtf(flushed(first));
    else if constexpr (is("mov.u32 %0, %%lanemask_lt;"))
        first = (1u << lane()) - 1;
    else if constexpr (is("cp.async.ca.shared.global [%0], [%1], 16;"))
        copy_later(__cvta_shared_to_generic(first), others..., 16, 0);
    else if constexpr (is("{ .reg .s32 other; .reg .pred exists;"
                          "  shfl.sync.up.b32 other|exists, %0, %1, 0, -1; @exists add.s32 %0, %0, other; }"))
        first += __shfl_up_sync(~0u, first, others...) * (lane() >= (others, ...));
    else if constexpr (is("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
                          "{%0, %1, %2, %3};"))
        multiply_add(first, others...);
    else
        static_assert(!sizeof(Text), "add this asm statement to tests/emulator/include/intrinsics.h");
}

} // namespace emulator

#define PTX(text, ...) emulator::ptx([] { return text; }, __VA_ARGS__)
