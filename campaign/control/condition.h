/* A mutex with a condition variable that waits on the monotonic clock. */
#pragma once

#include <pthread.h>

struct rm_condition {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

void rm_condition_init(struct rm_condition *condition);
void rm_condition_clear(struct rm_condition *condition);

/* The caller holds the mutex. It may return early. */
void rm_condition_wait(struct rm_condition *condition, double seconds);

/* Starts a thread, or ends the program as running out of memory does. */
pthread_t rm_thread_start(void *(*work)(void *), void *argument);
