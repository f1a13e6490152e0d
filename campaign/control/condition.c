#include "campaign/control/condition.h"

#include <math.h>
#include <time.h>

#include "base/alloc.h"
#include "base/units.h"

void rm_condition_init(struct rm_condition *condition)
{
    pthread_condattr_t attributes;

    pthread_mutex_init(&condition->mutex, NULL);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition->changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

void rm_condition_clear(struct rm_condition *condition)
{
    pthread_cond_destroy(&condition->changed);
    pthread_mutex_destroy(&condition->mutex);
}

void rm_condition_wait(struct rm_condition *condition, double seconds)
{
    double whole, fraction = modf(rm_now_s() + seconds, &whole);
    struct timespec until = { (time_t)whole, (long)(fraction * 1e9) };

    pthread_cond_timedwait(&condition->changed, &condition->mutex, &until);
}

pthread_t rm_thread_start(void *(*work)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, work, argument) != 0)
        rm_out_of_memory();
    return thread;
}
