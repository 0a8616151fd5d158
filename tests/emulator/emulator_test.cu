/* The emulated GPU itself: right code gives what CUDA defines, and each kind of bug gives something else. */
#include <check.h>
#include <cuda_pipeline_primitives.h>

enum { THREADS = 64, POISONED = -1 };
static const unsigned ALL = ~0u;

static int results[THREADS];

static cudaStream_t new_stream(void)
{
    cudaStream_t stream;
    cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0);
    return stream;
}

template <typename Function> static __global__ void each_thread(Function function)
{
    results[threadIdx.x] = function((int)threadIdx.x);
}

/* Runs one block, and keeps what each of its threads returns. */
template <typename Function> static cudaError_t run_block(Function function)
{
    cudaStream_t stream = new_stream();
    each_thread<Function><<<1, THREADS, 0, stream>>>(function);
    return cudaStreamSynchronize(stream);
}

/* Both expressions are of the thread `t`. */
#define ASSERT_THREADS(computed, expected)                                     \
    do {                                                                       \
        ck_assert_int_eq(run_block([](int t) -> int { return computed; }), 0); \
        for (int t = 0; t < THREADS; t++)                                      \
            ck_assert_int_eq(results[t], (int)(expected));                     \
    } while (0)

START_TEST(collectives_follow_cuda)
{
    ASSERT_THREADS(__shfl_sync(ALL, t, t + 33), t / 32 * 32 + (t + 1) % 32);
    ASSERT_THREADS(__shfl_sync(ALL, t + 0.5, 3, 8) * 2, (t / 8 * 8 + 3) * 2 + 1);
    ASSERT_THREADS(__shfl_up_sync(ALL, t, 3), t % 32 < 3 ? t : t - 3);
    ASSERT_THREADS(__shfl_down_sync(ALL, t, 3, 16), t % 16 > 12 ? t : t + 3);
    ASSERT_THREADS(__shfl_xor_sync(ALL, t, 5), t ^ 5);
    ASSERT_THREADS(__ballot_sync(ALL, t % 4 == 1 && t < 40), t < 32 ? 0x22222222 : 0x22);
    ASSERT_THREADS(__match_any_sync(ALL, t / 4), 0xfu << t % 32 / 4 * 4);
    ASSERT_THREADS(__reduce_min_sync(ALL, t - 40), t < 32 ? -40 : -8);
    ASSERT_THREADS(__reduce_max_sync(ALL, t - 40u), t < 32 ? -9 : -1);
    ASSERT_THREADS(__reduce_add_sync(0x55555555u << t % 2, t % 2 + 1), t % 2 ? 32 : 16);
    ASSERT_THREADS(t < 50 ? __syncthreads_count(t % 2) : 25, 25);
}
END_TEST

static int warp_sum(int value, int farthest)
{
    for (int apart = farthest; apart > 0; apart /= 2)
        value += __shfl_xor_sync(ALL, value, apart);
    return value;
}

START_TEST(a_wrong_shuffle_gives_a_wrong_sum)
{
    ASSERT_THREADS(warp_sum(t % 32, 16), 496);
    ASSERT_THREADS(warp_sum(t % 32, 8), t % 32 < 16 ? 120 : 376);
}
END_TEST

START_TEST(a_shuffle_from_a_lane_that_has_ended_gives_poison)
{
    ASSERT_THREADS(t % 32 ? __shfl_sync(ALL, t, 0) : POISONED, POISONED);
}
END_TEST

START_TEST(a_shuffle_that_some_lanes_skip_is_an_error)
{
    auto diverging = [](int t) { return t % 2 ? __shfl_sync(ALL, t, 1) : __syncthreads_or(t); };
    ck_assert_int_eq(run_block(diverging), cudaErrorLaunchTimeout);
}
END_TEST

static int reversed(int t, bool waits)
{
    __shared__ int cells[THREADS];
    cells[t] = t;
    waits ? __syncthreads() : __syncwarp();
    return cells[THREADS - 1 - t];
}

START_TEST(a_missing_barrier_reads_poison)
{
    ASSERT_THREADS(reversed(t, true), THREADS - 1 - t);
    ASSERT_THREADS(reversed(t, false), t < 32 ? POISONED : THREADS - 1 - t);
}
END_TEST

static int copied(int t, int left_in_flight)
{
    __shared__ int cells[THREADS];
    __pipeline_memcpy_async(&cells[t], &t, sizeof t);
    __pipeline_commit();
    __pipeline_wait_prior(left_in_flight);
    return cells[t];
}

START_TEST(a_copy_that_is_not_awaited_reads_poison)
{
    ASSERT_THREADS(copied(t, 0), t);
    ASSERT_THREADS(copied(t, 1), POISONED);
}
END_TEST

/* One stream clears a word, and another downloads it. */
static int handed_over(bool waits)
{
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t cleared;
    cudaEventCreateWithFlags(&cleared, cudaEventDisableTiming);
    void *word;
    cudaMalloc(&word, sizeof(int));
    cudaMemsetAsync(word, 0, sizeof(int), first);
    cudaEventRecord(cleared, first);
    cudaMemsetAsync(word, 1, sizeof(int), first);
    if (waits)
        cudaStreamWaitEvent(second, cleared);
    int seen = 7;
    cudaMemcpyAsync(&seen, word, sizeof seen, cudaMemcpyDeviceToHost, second);
    ck_assert_int_eq(seen, 7);
    cudaStreamSynchronize(second);
    return seen;
}

START_TEST(a_missing_stream_wait_reads_poison)
{
    ck_assert_int_eq(handed_over(true), 0);
    ck_assert_int_eq(handed_over(false), POISONED);
}
END_TEST

START_TEST(a_graph_runs_once_for_each_launch_and_only_when_awaited)
{
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    auto count = [](int t) { return results[t] + 1; };
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
    each_thread<decltype(count)><<<1, 1, 0, stream>>>(count);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiateWithFlags(&instance, graph, 0);
    cudaGraphLaunch(instance, stream);
    cudaGraphLaunch(instance, stream);
    ck_assert_int_eq(results[0], 0);
    cudaStreamSynchronize(stream);
    ck_assert_int_eq(results[0], 2);
}
END_TEST

START_TEST(an_illegal_address_fails_all_that_follows)
{
    static int *volatile nowhere;
    ck_assert_int_eq(run_block([](int) { return *nowhere; }), cudaErrorIllegalAddress);
    ck_assert_int_eq(run_block([](int) { return 0; }), cudaErrorIllegalAddress);
}
END_TEST

int main(void)
{
    const TTest *tests[] = {
        collectives_follow_cuda,
        a_wrong_shuffle_gives_a_wrong_sum,
        a_shuffle_from_a_lane_that_has_ended_gives_poison,
        a_shuffle_that_some_lanes_skip_is_an_error,
        a_missing_barrier_reads_poison,
        a_copy_that_is_not_awaited_reads_poison,
        a_missing_stream_wait_reads_poison,
        a_graph_runs_once_for_each_launch_and_only_when_awaited,
        an_illegal_address_fails_all_that_follows,
    };
    TCase *cases = tcase_create("all");
    tcase_set_timeout(cases, 0);
    for (const TTest *test : tests)
        tcase_add_test(cases, test);
    Suite *suite = suite_create("emulator");
    suite_add_tcase(suite, cases);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK); /* so that each test has a fresh device */
    srunner_run_all(runner, CK_NORMAL);
    return srunner_ntests_failed(runner) > 0;
}
