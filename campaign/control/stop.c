#include "campaign/control/stop.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"

static atomic_int requested, interrupts;

void rm_stop_request(int signal_number)
{
    int none = 0;

    atomic_compare_exchange_strong(&requested, &none, signal_number);
}

static void on_stop(int signal_number)
{
    if (signal_number == SIGINT && atomic_fetch_add(&interrupts, 1) > 0)
        _exit(RM_UNFINISHED);
    rm_stop_request(signal_number);
}

/* Unlike SIG_IGN, a handler is not passed on to the programs that this one starts. */
static void on_failed_write(int signal_number)
{
    (void)signal_number;
}

void rm_stop_catch_signals(void)
{
    struct sigaction stop = { .sa_handler = on_stop, .sa_flags = SA_RESTART }, hangup;
    struct sigaction ignore = { .sa_handler = on_failed_write, .sa_flags = SA_RESTART };

    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGTERM, &stop, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaction(SIGHUP, &stop, NULL);
    sigaction(SIGPIPE, &ignore, NULL);
    sigaction(SIGXFSZ, &ignore, NULL);
}

int rm_stop_requested(void)
{
    return atomic_load(&requested);
}

const char *rm_stop_cause(void)
{
    int number = rm_stop_requested();

    return number == SIGINT ? "Ctrl-C" : number == SIGHUP ? "SIGHUP" : "SIGTERM";
}

void rm_sleep_s(double seconds)
{
    time_t whole = (time_t)seconds;

    nanosleep(&(struct timespec){ whole, (long)((seconds - (double)whole) * 1e9) }, NULL);
}
