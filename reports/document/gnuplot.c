#include "reports/document/gnuplot.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

enum { DEADLINE_S = 30 };

/* The script and the messages pass through files in memory, so only one pipe needs draining. */
struct channels {
    int script, messages, output[2];
};

static bool open_channels(struct channels *channels, const char *script, struct rm_error *err)
{
    channels->script = memfd_create("script", MFD_CLOEXEC);
    channels->messages = memfd_create("messages", MFD_CLOEXEC);
    if (channels->script < 0 || channels->messages < 0 || pipe2(channels->output, O_CLOEXEC) != 0)
        return rm_fail(err, "gnuplot cannot be started: %s", strerror(errno));
    return rm_file_append(channels->script, "gnuplot's script", script, strlen(script), err) &&
           lseek(channels->script, 0, SEEK_SET) == 0;
}

static void close_channel(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

static bool start(struct channels *channels, pid_t *pid, struct rm_error *err)
{
    char *const arguments[] = { "gnuplot", "--default-settings", NULL };
    posix_spawn_file_actions_t actions;
    int failure;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channels->script, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channels->output[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channels->messages, STDERR_FILENO);
    failure = posix_spawnp(pid, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close_channel(&channels->output[1]);
    if (failure == ENOENT)
        return rm_fail(err, "gnuplot is not installed");
    return failure == 0 || rm_fail(err, "gnuplot cannot be started: %s", strerror(failure));
}

static bool drain(int descriptor, struct rm_buffer *output, struct rm_error *err)
{
    double deadline_s = rm_now_s() + DEADLINE_S;
    char bytes[1 << 14];

    while (rm_now_s() < deadline_s) {
        ssize_t length;

        if (poll(&(struct pollfd){ .fd = descriptor, .events = POLLIN }, 1, 1000) <= 0)
            continue;
        length = read(descriptor, bytes, sizeof(bytes));
        if (length == 0)
            return true;
        if (length > 0)
            rm_buffer_add_bytes(output, bytes, length);
    }
    return rm_fail(err, "gnuplot did not finish in %d s", DEADLINE_S);
}

/* Reports the last line of gnuplot's standard error. */
static bool explain_failure(int messages, struct rm_error *err)
{
    char text[400] = "";
    off_t end = lseek(messages, 0, SEEK_END), room = sizeof(text) - 1;
    const char *said, *last;

    if (pread(messages, text, room, end > room ? end - room : 0) <= 0)
        return rm_fail(err, "gnuplot failed");
    said = rm_text_trim(text);
    last = strrchr(said, '\n');
    last = last ? last + 1 : said;
    return rm_fail(err, "gnuplot failed (%s)", last + strspn(last, " \t"));
}

static bool finish(const struct channels *channels, pid_t pid, struct rm_buffer *output,
                   struct rm_error *err)
{
    bool drained = drain(channels->output[0], output, err);
    int status = 0;

    if (!drained)
        kill(pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (drained && WIFSIGNALED(status))
        return rm_fail(err, "gnuplot was ended by a signal (%s)", strsignal(WTERMSIG(status)));
    return drained && (status == 0 || explain_failure(channels->messages, err));
}

char *rm_gnuplot(const char *script, struct rm_error *err)
{
    struct channels channels = { -1, -1, { -1, -1 } };
    struct rm_buffer output = { 0 };
    pid_t pid = -1;
    bool drawn = open_channels(&channels, script, err) && start(&channels, &pid, err) &&
                 finish(&channels, pid, &output, err);

    close_channel(&channels.script);
    close_channel(&channels.messages);
    close_channel(&channels.output[0]);
    close_channel(&channels.output[1]);
    if (drawn)
        return rm_buffer_take(&output);
    rm_buffer_clear(&output);
    return NULL;
}
