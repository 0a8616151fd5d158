#include "daemon/system/threads.h"

#include "common/clock.h"
#include "protocol/json_tree.h"

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

enum { POOL_THREADS = 4, STACK_BYTES = 8 << 20, PLENTY_OF_CORES = 8 };

#define WATCH_MS 0.5

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    Work *_Atomic first;
    Work *last;
    bool stopping, is_watched;
    pthread_t threads[POOL_THREADS];
} Queue;

static Queue queues[ON_LOOP + 1] = {[0 ... ON_LOOP] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}};
static uv_async_t loop_bell;
static double watch_ms;

double threads_watch_ms(void)
{
    return watch_ms;
}

void threads_watch(const void *pointer)
{
    for (double until = clock_ms() + watch_ms;
         !__atomic_load_n((void *const *)pointer, __ATOMIC_RELAXED) && clock_ms() < until;)
        continue;
}

Status thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread)
{
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGHUP);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int error = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(*thread, name);
    return STATUS_OK;
}

void threads_post(Place place, Work *work)
{
    Queue *queue = &queues[place];
    work->next = NULL;
    pthread_mutex_lock(&queue->lock);
    bool will_be_seen = queue->is_watched && !queue->first;
    if (queue->first)
        queue->last->next = work;
    else
        queue->first = work;
    queue->last = work;
    pthread_mutex_unlock(&queue->lock);
    if (place == ON_LOOP)
        uv_async_send(&loop_bell);
    else if (!will_be_seen)
        pthread_cond_signal(&queue->posted);
}

static bool run_next(Queue *queue, bool wait)
{
    pthread_mutex_lock(&queue->lock);
    if (wait && !queue->first && !queue->is_watched && watch_ms > 0) {
        queue->is_watched = true;
        pthread_mutex_unlock(&queue->lock);
        threads_watch((const void *)&queue->first);
        pthread_mutex_lock(&queue->lock);
        queue->is_watched = false;
    }
    while (wait && !queue->first && !queue->stopping)
        pthread_cond_wait(&queue->posted, &queue->lock);
    Work *work = queue->first;
    if (work)
        queue->first = work->next;
    pthread_mutex_unlock(&queue->lock);
    if (!work)
        return false;
    json_forget_overdraft();
    work->run(work->owner);
    return true;
}

static void *serve_pool(void *queue)
{
    while (run_next(queue, true))
        continue;
    return NULL;
}

static void serve_loop(uv_async_t *bell)
{
    while (run_next(&queues[ON_LOOP], false))
        continue;
}

Status threads_start(void)
{
    cpu_set_t cores;
    watch_ms = sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) >= PLENTY_OF_CORES ? WATCH_MS : 0;
    uv_async_init(uv_default_loop(), &loop_bell, serve_loop);
    for (int pool = 0; pool < ON_LOOP; pool++)
        for (int i = 0; i < POOL_THREADS; i++)
            TRY(thread_start(pool == ON_LIGHT_POOL ? "geomd-light" : "geomd-heavy", serve_pool, &queues[pool],
                             &queues[pool].threads[i]));
    return STATUS_OK;
}

void threads_stop_pools(void)
{
    for (Queue *queue = queues; queue < queues + ON_LOOP; queue++) {
        pthread_mutex_lock(&queue->lock);
        queue->stopping = true;
        pthread_mutex_unlock(&queue->lock);
        pthread_cond_broadcast(&queue->posted);
        for (int i = 0; i < POOL_THREADS; i++)
            pthread_join(queue->threads[i], NULL);
    }
}

void threads_stop(void)
{
    serve_loop(&loop_bell);
    uv_close((uv_handle_t *)&loop_bell, NULL);
}
