/* Runs a kernel on the calling thread: one block at a time, with each of its threads as a fibre.
 *
 * A thread runs until it ends or must wait, and then hands over to the next lane of its warp. Once no lane can run, the
 * shuffle, ballot or reduction that they wait at is worked out for all of them, and the ring goes round again. A warp
 * runs as far as it can before the next one starts, so a missing barrier shows as stale or poisoned data. A thread that
 * ends leaves its stack to the next, so a kernel that never waits is a plain loop. */
#include "emulator.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <deque>
#include <pthread.h>
#include <sys/mman.h>
#include <vector>

/* Saves the registers that a call must keep, stores the stack pointer, and resumes the stack `to`. swapcontext would
 * make a system call each time. */
extern "C" void switch_stack(void **from, void *to);
enum { SAVED_REGISTERS = 6 };
asm(".pushsection .text; switch_stack:"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret; .popsection");

namespace emulator
{

enum { STACK_BYTES = (256 << 10) + 320 }; /* not a power of two, or the stacks would share their cache sets */

struct Thread {
    void *stack; /* NULL until it first waits */
    dim3 index;
    Collective collective;
    uint32_t mask;
    int source;
    int64_t value, result;
};

/* A bit for each lane. One that is alive, but neither runnable nor at the barrier, waits at a collective. */
struct Warp {
    uint32_t alive, runnable, at_barrier;
};

/* For a loop over the lanes of a mask. It is its own iterator. */
struct LanesOf {
    uint32_t mask;

    LanesOf begin() const
    {
        return *this;
    }
    LanesOf end() const
    {
        return {0};
    }
    bool operator!=(LanesOf other) const
    {
        return mask != other.mask;
    }
    int operator*() const
    {
        return __builtin_ctz(mask);
    }
    void operator++()
    {
        mask &= mask - 1;
    }
};

struct Copy {
    void *to;
    const void *from;
    size_t bytes, zeros, batch;
};

struct CopyQueue {
    std::deque<Copy> copies;
    size_t ended_batches;
};

dim3 thread_index, block_index, block_size, grid_size;
uintptr_t failed_instruction;

static Thread threads[MOST_THREADS];
static Warp warps[MOST_THREADS / WARP_LANES];
static CopyQueue copy_queues[MOST_THREADS];
static unsigned thread_count, warp_count, running;
static int barrier_count, last_barrier_count;
static bool has_copied;
static std::vector<void *> declared;

static const Work *body;
static Outcome outcome;
static void *host_stack;
static pthread_t host_thread;
static struct sigaction host_action;

void stop_kernel(Outcome reason)
{
    outcome = reason;
    void *abandoned;
    switch_stack(&abandoned, host_stack);
    __builtin_unreachable();
}

/* ---- Collectives ---- */

static int64_t combine(Collective collective, int64_t a, int64_t b)
{
    switch (collective) {
    case SUM:
        return a + b;
    case LEAST:
        return std::min(a, b);
    case MOST:
        return std::max(a, b);
    case ALL_BITS:
        return a & b;
    case ODD_BITS:
        return a ^ b;
    default:
        return a | b;
    }
}

static void work_out(Collective collective, Thread *lanes, uint32_t group)
{
    int64_t result = 0;
    if (collective == SHUFFLE) {
        for (int i : LanesOf{group})
            lanes[i].result = group >> lanes[i].source & 1 ? lanes[lanes[i].source].value : -1;
        return;
    }
    if (collective == MATCH) {
        for (int i : LanesOf{group}) {
            lanes[i].result = 0;
            for (int other : LanesOf{group})
                lanes[i].result |= (int64_t)(lanes[other].value == lanes[i].value) << other;
        }
        return;
    }
    if (collective == BALLOT) {
        for (int i : LanesOf{group})
            result |= (int64_t)(lanes[i].value != 0) << i;
    } else if (collective != SYNC) {
        result = lanes[__builtin_ctz(group)].value;
        for (int i : LanesOf{group & (group - 1)})
            result = combine(collective, result, lanes[i].value);
    }
    for (int i : LanesOf{group})
        lanes[i].result = result;
}

/* Finds lanes that all wait at the same collective with the same mask, and lets them go on. */
static bool release_lanes(unsigned number)
{
    Warp &warp = warps[number];
    Thread *lanes = &threads[number * WARP_LANES];
    uint32_t waiting = warp.alive & ~warp.at_barrier;
    for (int first : LanesOf{waiting}) {
        uint32_t group = lanes[first].mask & warp.alive;
        bool agree = group >> first & 1 && !(group & ~waiting);
        for (int i : LanesOf{group})
            agree &= lanes[i].mask == lanes[first].mask && lanes[i].collective == lanes[first].collective;
        if (agree) {
            work_out(lanes[first].collective, lanes, group);
            warp.runnable = group;
            return true;
        }
    }
    if (waiting)
        stop_kernel(DEADLOCK);
    return false;
}

static void release_barrier()
{
    for (unsigned i = 0; i < warp_count; i++) {
        warps[i].runnable = warps[i].at_barrier;
        warps[i].at_barrier = 0;
    }
    last_barrier_count = barrier_count;
    barrier_count = 0;
}

/* ---- Fibres ---- */

/* For when the running warp has no runnable lane. It does not return once the block has ended. */
static unsigned next_warp()
{
    unsigned own = running / WARP_LANES;
    if (release_lanes(own))
        return own;
    for (unsigned i = own + 1; i < warp_count; i++)
        if (warps[i].runnable)
            return i;
    release_barrier();
    for (unsigned i = 0; i < warp_count; i++)
        if (warps[i].runnable)
            return i;
    stop_kernel(FINISHED);
}

static inline void choose_next_thread()
{
    unsigned warp = running / WARP_LANES;
    if (!(warps[warp].runnable &= ~(1u << lane())))
        warp = next_warp();
    running = warp * WARP_LANES + __builtin_ctz(warps[warp].runnable);
    thread_index = threads[running].index;
}

static void run_threads()
{
    do {
        body->run();
        warps[running / WARP_LANES].alive &= ~(1u << lane());
        choose_next_thread();
    } while (!threads[running].stack);
    void *abandoned;
    switch_stack(&abandoned, threads[running].stack);
}

/* A stack on which switch_stack "returns" into run_threads. */
static void *new_stack(unsigned thread)
{
    static char *const stacks = (char *)mmap(nullptr, (size_t)MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    void **top = (void **)(stacks + (size_t)(thread + 1) * STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = (void *)run_threads;
    return top - 2 - SAVED_REGISTERS;
}

static inline void wait_for_others()
{
    Thread *own = &threads[running];
    choose_next_thread();
    Thread *next = &threads[running];
    if (next != own)
        switch_stack(&own->stack, next->stack ? next->stack : new_stack(running));
}

int lane()
{
    return running % WARP_LANES;
}

int64_t across_warp(Collective collective, uint32_t mask, int64_t value, int source)
{
    Thread &own = threads[running];
    own.collective = collective;
    own.mask = mask;
    own.value = value;
    own.source = source;
    wait_for_others();
    return own.result;
}

int count_across_block(bool counted)
{
    barrier_count += counted;
    warps[running / WARP_LANES].at_barrier |= 1u << lane();
    wait_for_others();
    return last_barrier_count;
}

/* ---- Shared memory ---- */

void declare_shared(void *variable, size_t bytes)
{
    if (std::find(declared.begin(), declared.end(), variable) != declared.end())
        return;
    declared.push_back(variable);
    memset(variable, POISON, bytes);
}

void copy_later(void *to, const void *from, size_t bytes, size_t zeros)
{
    if (((uintptr_t)to | (uintptr_t)from) % bytes)
        stop_kernel(MISALIGNED_ADDRESS);
    memset(to, POISON, bytes); /* a real copy may arrive at any time from now on */
    copy_queues[running].copies.push_back({to, from, bytes, zeros, copy_queues[running].ended_batches});
    has_copied = true;
}

void end_batch()
{
    copy_queues[running].ended_batches++;
}

void await_batches(size_t left_in_flight)
{
    auto &[copies, ended_batches] = copy_queues[running];
    for (; !copies.empty() && copies.front().batch + left_in_flight < ended_batches; copies.pop_front()) {
        const Copy &copy = copies.front();
        memset(mempcpy(copy.to, copy.from, copy.bytes - copy.zeros), 0, copy.zeros);
    }
}

/* ---- Kernels ---- */

static void run_block()
{
    for (unsigned i = 0; i < thread_count; i++)
        threads[i].stack = nullptr;
    for (unsigned i = 0; i < warp_count; i++) {
        uint32_t lanes = ~0u >> (WARP_LANES - std::min<unsigned>(thread_count - i * WARP_LANES, WARP_LANES));
        warps[i] = {lanes, lanes, 0};
    }
    declared.clear();
    running = barrier_count = 0;
    thread_index = threads[0].index;
    switch_stack(&host_stack, new_stack(0));
    for (unsigned i = 0; has_copied && i < thread_count; i++)
        copy_queues[i].copies.clear();
    has_copied = false;
}

static void on_illegal_address(int number, siginfo_t *, void *context)
{
    if (pthread_equal(pthread_self(), host_thread)) {
        failed_instruction = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
        stop_kernel(ILLEGAL_ADDRESS);
    }
    sigaction(number, &host_action, nullptr);
    raise(number);
}

Outcome run_kernel(dim3 blocks, dim3 size, const Work *each_thread)
{
    grid_size = blocks;
    block_size = size;
    body = each_thread;
    thread_count = size.x * size.y * size.z;
    warp_count = (thread_count + WARP_LANES - 1) / WARP_LANES;
    for (unsigned i = 0; i < thread_count; i++)
        threads[i].index = {i % size.x, i / size.x % size.y, i / size.x / size.y};

    struct sigaction action = {};
    action.sa_sigaction = on_illegal_address;
    action.sa_flags = SA_SIGINFO | SA_NODEFER; /* the handler does not return */
    host_thread = pthread_self();
    sigaction(SIGSEGV, &action, &host_action);
    outcome = FINISHED;
    /* Backwards, since no kernel may count on their order. */
    for (uint64_t i = (uint64_t)blocks.x * blocks.y * blocks.z; i-- > 0 && outcome == FINISHED;) {
        block_index = dim3(i % blocks.x, i / blocks.x % blocks.y, i / blocks.x / blocks.y);
        run_block();
    }
    sigaction(SIGSEGV, &host_action, nullptr);
    return outcome;
}

} // namespace emulator
