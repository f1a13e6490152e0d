#include "campaign/control/condition.h"

#include <math.h>
#include <time.h>

#include "base/alloc.h"
#include "base/units.h"

void rm_bell_init(struct rm_bell *bell)
{
    pthread_condattr_t attributes;

    pthread_mutex_init(&bell->mutex, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&bell->rung, &attributes);
    pthread_condattr_destroy(&attributes);
}

void rm_bell_clear(struct rm_bell *bell)
{
    pthread_cond_destroy(&bell->rung);
    pthread_mutex_destroy(&bell->mutex);
}

void rm_bell_lock(struct rm_bell *bell)
{
    pthread_mutex_lock(&bell->mutex);
}

void rm_bell_unlock(struct rm_bell *bell)
{
    pthread_mutex_unlock(&bell->mutex);
}

void rm_bell_ring(struct rm_bell *bell)
{
    pthread_cond_broadcast(&bell->rung);
}

void rm_bell_wait(struct rm_bell *bell, double seconds)
{
    double whole, fraction = modf(rm_now_s() + seconds, &whole);
    struct timespec until = { (time_t)whole, (long)(fraction * 1e9) };

    pthread_cond_timedwait(&bell->rung, &bell->mutex, &until);
}

pthread_t rm_thread_start(void *(*work)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, work, argument) != 0)
        rm_allocated(NULL);
    return thread;
}
