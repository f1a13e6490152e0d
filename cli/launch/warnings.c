#include "cli/launch/warnings.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/alloc.h"

static void interrupt(int signal)
{
    (void)signal;
}

/* O_NONBLOCK would reach every process that shares the descriptor, so a timer ends the write. */
static void try_write(const char *text, size_t length)
{
    static const struct itimerval patience = { { 0, 250000 }, { 0, 250000 } };
    struct itimerval timer;
    struct sigaction on_alarm;
    sigset_t raised, inherited, mask;

    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    sigprocmask(SIG_BLOCK, NULL, &inherited);
    sigorset(&mask, &inherited, &raised);
    sigaddset(&mask, SIGTTOU); /* a terminal may stop a background job that writes */
    sigdelset(&mask, SIGALRM);

    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, &on_alarm);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    setitimer(ITIMER_REAL, &patience, &timer);
    (void)!write(STDERR_FILENO, text, length);
    setitimer(ITIMER_REAL, &timer, NULL);
    sigtimedwait(&raised, NULL, &(struct timespec){ 0 });
    sigprocmask(SIG_SETMASK, &inherited, NULL);
    sigaction(SIGALRM, &on_alarm, NULL);
}

void rm_warnings_try_print(const struct rm_findings *warnings)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = rm_allocated(open_memstream(&text, &length));

    rm_warnings_print(warnings, stream);
    fclose(stream);
    if (length)
        try_write(text, length);
    free(text);
}

int rm_warnings_mute(void)
{
    int standard_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int nothing = standard_error < 0 ? -1 : open("/dev/null", O_WRONLY);

    if (nothing >= 0) {
        dup2(nothing, STDERR_FILENO);
        close(nothing);
    }
    return standard_error;
}

void rm_warnings_unmute(int standard_error)
{
    if (standard_error >= 0) {
        dup2(standard_error, STDERR_FILENO);
        close(standard_error);
    }
}
