/* A lock, and a way for its holder to sleep until another thread rings. */
#pragma once

#include <pthread.h>

struct rm_bell {
    pthread_mutex_t mutex;
    pthread_cond_t rung;
};

void rm_bell_init(struct rm_bell *bell);
void rm_bell_clear(struct rm_bell *bell);
void rm_bell_lock(struct rm_bell *bell);
void rm_bell_unlock(struct rm_bell *bell);
void rm_bell_ring(struct rm_bell *bell);

/* With the lock held. It may return early for no reason. */
void rm_bell_wait(struct rm_bell *bell, double seconds);

/* Starts a thread, or ends the program as running out of memory does. */
pthread_t rm_thread_start(void *(*work)(void *), void *argument);
