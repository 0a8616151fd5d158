#include "daemon/system/threads.h"

#include <signal.h>
#include <stdbool.h>
#include <string.h>

enum { POOL_THREADS = 4, STACK_BYTES = 8 << 20 };

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t posted;
    Work *first, *last;
    bool stopping;
    pthread_t threads[POOL_THREADS];
} Queue;

static Queue queues[ON_LOOP + 1] = {[0 ... ON_LOOP] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}};
static uv_async_t loop_bell;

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
    *(queue->first ? &queue->last->next : &queue->first) = work;
    queue->last = work;
    pthread_mutex_unlock(&queue->lock);
    if (place == ON_LOOP)
        uv_async_send(&loop_bell);
    else
        pthread_cond_signal(&queue->posted);
}

static bool run_next(Queue *queue, bool wait)
{
    pthread_mutex_lock(&queue->lock);
    while (wait && !queue->first && !queue->stopping)
        pthread_cond_wait(&queue->posted, &queue->lock);
    Work *work = queue->first;
    if (work)
        queue->first = work->next;
    pthread_mutex_unlock(&queue->lock);
    if (work)
        work->run(work->owner);
    return work != NULL;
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
    uv_async_init(uv_default_loop(), &loop_bell, serve_loop);
    for (int pool = 0; pool < ON_LOOP; pool++)
        for (int i = 0; i < POOL_THREADS; i++)
            TRY(thread_start(pool == ON_LIGHT_POOL ? "geomd-light" : "geomd-heavy", serve_pool, &queues[pool], &queues[pool].threads[i]));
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
