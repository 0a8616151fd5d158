/* What the emulated GPU's headers need from blocks.cc, which runs kernels, and runtime.cc, which keeps the streams.
 *
 * Only one kernel runs at a time, and only one of its threads, so kernels need no locks and atomics are plain. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z)
    {
    }
};

typedef struct CUstream_st *cudaStream_t;

namespace emulator
{

enum { WARP_LANES = 32, MOST_THREADS = 1024 };
enum { POISON = 0xff }; /* as a float it is NaN, and as an index far out of bounds */

/* A function with copies of its arguments. */
struct Work {
    virtual void run() const = 0;
    virtual ~Work() = default;
};

template <typename Function> Work *work_of(const Function &function)
{
    struct Closure : Work {
        Function function;
        Closure(const Function &given) : function(given)
        {
        }
        void run() const override
        {
            function();
        }
    };
    return new Closure(function);
}

/* Both take over the work, and do it when something waits for the stream. */
void enqueue(cudaStream_t stream, Work *work);
void enqueue_kernel(cudaStream_t stream, dim3 blocks, dim3 threads, const void *kernel, Work *each_thread);

/* rewrite.sed turns `kernel<<<shape>>>(arguments)` into `kernel % Launch(shape)(arguments)`. */
struct Launch {
    dim3 blocks, threads;
    cudaStream_t stream;

    Launch(dim3 blocks, dim3 threads, size_t, cudaStream_t stream) : blocks(blocks), threads(threads), stream(stream)
    {
    }

    template <typename... Arguments> auto operator()(const Arguments &...arguments) const
    {
        return [&](auto kernel) {
            enqueue_kernel(stream, blocks, threads, (const void *)kernel, work_of([=] { kernel(arguments...); }));
        };
    }
};

template <typename... Parameters, typename Start> void operator%(void (*kernel)(Parameters...), Start start)
{
    start(kernel);
}

/* ---- Inside a kernel ---- */

enum Outcome { FINISHED, ILLEGAL_ADDRESS, MISALIGNED_ADDRESS, DEADLOCK };

Outcome run_kernel(dim3 blocks, dim3 threads, const Work *each_thread);
[[noreturn]] void stop_kernel(Outcome outcome);
extern uintptr_t failed_instruction; /* after an illegal address */

extern dim3 thread_index, block_index, block_size, grid_size;
int lane();

/* These wait for the other lanes of `mask`, or for the whole block. Only a shuffle has a `source` lane. */
enum Collective { SYNC, SHUFFLE, BALLOT, MATCH, SUM, LEAST, MOST, ALL_BITS, ANY_BITS, ODD_BITS };
int64_t across_warp(Collective collective, uint32_t mask, int64_t value, int source = 0);
int count_across_block(bool counted);

/* Poisons the variable when the block first comes to it. */
void declare_shared(void *variable, size_t bytes);

/* A thread's asynchronous copies arrive only when it waits for their batch. */
void copy_later(void *to, const void *from, size_t bytes, size_t zeros);
void end_batch();
void await_batches(size_t left_in_flight);

} // namespace emulator
