/* Times project_points at a C client:  load_client SERVER TARGET POINTS.f32 POINTS_PER_CALL THREADS CALLS_PER_THREAD
 * Call k takes the kth run of points, round and round. It prints each call's milliseconds and the mean distance that
 * came back, as JSON. */
#include "common/clock.h"

#include <fcntl.h>
#include <geomd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_THREADS = 256 };

static geomd_client *client;
static const char *target;
static const float *points;
static long point_count, per_call, calls_per_thread;
static double *times, *means;

static void make_call(long number)
{
    double began = clock_ms();
    geomd_request *request = geomd_request_new("project_points");
    geomd_set_string(request, "target", target);
    geomd_set_array(request, "at", GEOMD_F32, 2, (int64_t[]){per_call, 3},
                    points + number % (point_count / per_call) * per_call * 3);
    geomd_answer *answer;
    geomd_array distance = GEOMD_ARRAY_INIT;
    if (geomd_call(client, request, &answer) || geomd_get_array(answer, "result.distance", &distance)) {
        fprintf(stderr, "%s\n", geomd_error_message());
        exit(EXIT_FAILURE);
    }
    times[number] = clock_ms() - began;
    for (int64_t i = 0; i < distance.count; i++)
        means[number] += ((const float *)distance.data)[i] / (double)distance.count;
    geomd_answer_free(answer);
    geomd_request_free(request);
}

static void *make_calls(void *thread)
{
    for (long call = 0; call < calls_per_thread; call++)
        make_call(*(long *)thread * calls_per_thread + call);
    return NULL;
}

static void print_list(const char *name, const double *values, long count)
{
    printf(", \"%s\": [", name);
    for (long i = 0; i < count; i++)
        printf("%s%.9g", i ? "," : "", values[i]);
    printf("]");
}

int main(int argc, char **argv)
{
    geomd_options options = GEOMD_OPTIONS_INIT;
    int file = argc == 7 ? open(argv[3], O_RDONLY) : -1;
    long thread_count = file < 0 ? 0 : strtol(argv[5], NULL, 10);
    options.server = argv[1];
    if (thread_count < 1 || thread_count > MOST_THREADS || geomd_client_new(&options, &client))
        return EXIT_FAILURE;
    size_t bytes = (size_t)lseek(file, 0, SEEK_END);
    points = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    point_count = (long)(bytes / (3 * sizeof(float)));
    target = argv[2];
    per_call = strtol(argv[4], NULL, 10);
    calls_per_thread = strtol(argv[6], NULL, 10);
    long calls = thread_count * calls_per_thread, numbers[MOST_THREADS];
    times = calloc((size_t)calls, sizeof *times);
    means = calloc((size_t)calls, sizeof *means);

    pthread_t threads[MOST_THREADS];
    double began = clock_ms();
    for (long i = 0; i < thread_count; i++) {
        numbers[i] = i;
        pthread_create(&threads[i], NULL, make_calls, &numbers[i]);
    }
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    printf("{\"total_ms\": %.6f", clock_ms() - began);
    print_list("ms", times, calls);
    print_list("means", means, calls);
    puts("}");
    geomd_client_free(client);
    return EXIT_SUCCESS;
}
