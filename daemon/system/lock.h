/* A mutex that eviction may need. Whoever holds it may overdraw host memory, since evicting would deadlock. */
#pragma once

#include "common/host_memory.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t mutex;
    HostPolicy holders_policy;
} Lock;

#define LOCK_INITIALIZER          \
    {                             \
        PTHREAD_MUTEX_INITIALIZER \
    }

static inline void lock_take(Lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    lock->holders_policy = host_set_policy(HOST_OVERDRAW);
}

static inline void lock_drop(Lock *lock)
{
    host_set_policy(lock->holders_policy);
    pthread_mutex_unlock(&lock->mutex);
}

static inline void lock_wait(Lock *lock, pthread_cond_t *condition)
{
    HostPolicy policy = lock->holders_policy;
    pthread_cond_wait(condition, &lock->mutex);
    lock->holders_policy = policy;
}
