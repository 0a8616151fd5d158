#include "daemon/system/pool.h"

#include "protocol/json_tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LIGHT_THREADS = 2, SPARE_THREADS = 4, LEAST_HEAVY_THREADS = 6, MOST_HEAVY_THREADS = 32, STACK_BYTES = 8 << 20 };

typedef TAILQ_HEAD(, Work) WorkLine;

static WorkLine held_back = TAILQ_HEAD_INITIALIZER(held_back), posted = TAILQ_HEAD_INITIALIZER(posted);
static pthread_mutex_t posted_lock = PTHREAD_MUTEX_INITIALIZER;
static uv_async_t bell;
static int heavy_room, spare_room = SPARE_THREADS;

static void run(uv_work_t *request)
{
    Work *work = request->data;
    json_forget_overdraft();
    work->run(work->owner);
}

static void release_held(Work *work)
{
    TAILQ_REMOVE(&held_back, work, in_line);
    work->is_held_back = false;
    pool_run(work);
}

static void after_run(uv_work_t *request, int status)
{
    Work *work = request->data;
    heavy_room += work->is_heavy;
    spare_room += work->is_spare;
    if (work->is_heavy && !TAILQ_EMPTY(&held_back))
        release_held(TAILQ_FIRST(&held_back));
    work->after(work->owner);
}

void pool_run(Work *work)
{
    if (work->is_heavy && heavy_room == 0) {
        work->is_held_back = true;
        TAILQ_INSERT_TAIL(&held_back, work, in_line);
        return;
    }
    heavy_room -= work->is_heavy;
    spare_room -= work->is_spare;
    work->request.data = work;
    uv_queue_work(uv_default_loop(), &work->request, run, after_run);
}

void pool_hurry(Work *work)
{
    if (work->is_held_back) {
        work->is_heavy = false;
        release_held(work);
    }
}

bool pool_has_spare(void)
{
    return spare_room > 0;
}

bool pool_uses_spare(void)
{
    return spare_room < SPARE_THREADS;
}

void loop_post(Work *work)
{
    pthread_mutex_lock(&posted_lock);
    TAILQ_INSERT_TAIL(&posted, work, in_line);
    pthread_mutex_unlock(&posted_lock);
    uv_async_send(&bell);
}

static void on_bell(uv_async_t *handle)
{
    WorkLine taken = TAILQ_HEAD_INITIALIZER(taken);
    pthread_mutex_lock(&posted_lock);
    TAILQ_CONCAT(&taken, &posted, in_line);
    pthread_mutex_unlock(&posted_lock);
    for (Work *work = TAILQ_FIRST(&taken), *next; work; work = next) {
        next = TAILQ_NEXT(work, in_line);
        work->after(work->owner);
    }
}

void pool_start(void)
{
    heavy_room = MIN(MAX((int)uv_available_parallelism(), LEAST_HEAVY_THREADS), MOST_HEAVY_THREADS);
    char size[16];
    snprintf(size, sizeof size, "%d", heavy_room + LIGHT_THREADS + SPARE_THREADS);
    setenv("UV_THREADPOOL_SIZE", size, true);
    uv_async_init(uv_default_loop(), &bell, on_bell);
}

void pool_stop(void)
{
    uv_close((uv_handle_t *)&bell, NULL);
}

Status thread_start(const char *name, void *(*run_thread)(void *), void *argument, pthread_t *thread)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(thread, &attributes, run_thread, argument);
    pthread_attr_destroy(&attributes);
    if (error)
        return FAIL(STATUS_RESOURCE_EXHAUSTED, "cannot start a thread: %s", strerror(error));
    pthread_setname_np(*thread, name);
    return STATUS_OK;
}
