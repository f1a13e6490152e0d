#include "lab/softnic/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "lab/softnic/direct.h"
#include "lab/softnic/real.h"
#include "lab/softnic/softnic.h"

/* A poster may poll 1,024 times between two readings, and takes a gap of 2 ms for a pause. */
static const double POLL_S = 1e-6;

static _Thread_local double thread_s;
static _Thread_local struct softnic_meeting *joined; /* NULL in real time */

static int read_real_clock(clockid_t clock, struct timespec *now)
{
    static int (*_Atomic real)(clockid_t, struct timespec *);

    if (!real)
        real = REAL(clock_gettime);

    int result = real(clock, now);

    if (clock == CLOCK_MONOTONIC)
        thread_s = now->tv_sec + now->tv_nsec * 1e-9;
    return result;
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    softnic_serve_direct();
    if (clock != CLOCK_MONOTONIC || !joined)
        return read_real_clock(clock, now);
    now->tv_sec = (time_t)thread_s;
    now->tv_nsec = (long)((thread_s - (double)now->tv_sec) * 1e9);
    return 0;
}

int pthread_barrier_wait(pthread_barrier_t *barrier)
{
    for (double seen_s = 0; joined && seen_s < thread_s;)
        atomic_compare_exchange_weak(&joined->latest_s, &seen_s, thread_s);

    int result = REAL(pthread_barrier_wait)(barrier);

    if (joined)
        thread_s = joined->latest_s;

    /* Every thread has read the time before any can bring a later one to the next barrier. */
    REAL(pthread_barrier_wait)(barrier);
    return result;
}

double softnic_now_s(void)
{
    if (!joined)
        read_real_clock(CLOCK_MONOTONIC, &(struct timespec){ 0 });
    return thread_s;
}

void softnic_clock_join(struct softnic_meeting *meeting)
{
    joined = softnic.virtual_clock ? meeting : NULL;
}

void softnic_clock_tick(void)
{
    thread_s += POLL_S;
}
