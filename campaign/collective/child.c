#include "campaign/collective/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/input.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"

enum { POLL_MS = 50, GRACE_S = 10 };

/* Libraries can log lines of any length to standard output. Longer lines are truncated. */
#define LINE_LIMIT_BYTES (16 * RM_MIB)

struct reader {
    const char *format;
    struct rm_buffer line;
    json_t *document;
};

/* Launchers may put a prefix before each line. */
static void end_line(struct reader *reader)
{
    const char *start = strchr(rm_buffer_text(&reader->line), '{');
    json_t *value = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;

    if (!reader->document && rm_text_equal(rm_json_get_string(value, "format"), reader->format))
        reader->document = json_incref(value);
    json_decref(value);
    rm_buffer_clear(&reader->line);
}

/* False at the end of the output. */
static bool read_output(struct reader *reader, int descriptor)
{
    char bytes[4096];
    ssize_t length = read(descriptor, bytes, sizeof(bytes));

    for (ssize_t i = 0; i < length; i++) {
        if (bytes[i] == '\n')
            end_line(reader);
        else if (reader->line.length < LINE_LIMIT_BYTES)
            rm_buffer_add_bytes(&reader->line, &bytes[i], 1);
    }
    return length > 0 || (length < 0 && errno == EINTR);
}

static bool start(char *const *argv, pid_t *child, int *output, struct rm_error *err)
{
    posix_spawn_file_actions_t actions;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return rm_fail(err, "cannot make a pipe: %s", strerror(errno));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);

    int cause = posix_spawnp(child, argv[0], &actions, NULL, argv, environ);

    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    *output = ends[0];
    if (cause == 0)
        return true;
    close(ends[0]);
    return rm_reject(err, "cannot run %s: %s", argv[0], strerror(cause));
}

/* Reads until the child ends. One that overruns gets SIGTERM, to end its ranks, then SIGKILL. */
static int wait_for_child(struct reader *reader, pid_t child, int output, double deadline_s,
                          bool *late)
{
    struct pollfd source = { output, POLLIN, 0 };
    int status = 0;

    for (bool ended = false;;) {
        bool readable = poll(&source, 1, ended ? 0 : POLL_MS) > 0;

        if (readable && !read_output(reader, output))
            source.fd = -1;
        if (ended && (!readable || rm_now_s() > deadline_s))
            return status;
        ended = ended || waitpid(child, &status, WNOHANG) != 0;
        if (!ended && rm_now_s() > deadline_s) {
            kill(child, *late ? SIGKILL : SIGTERM);
            *late = true;
            deadline_s += GRACE_S;
        }
    }
}

json_t *rm_child_document(char *const *argv, const char *format, double timeout_s,
                          struct rm_error *err)
{
    struct reader reader = { format };
    bool late = false;
    pid_t child;
    int output;

    if (!start(argv, &child, &output, err))
        return NULL;

    int status = wait_for_child(&reader, child, output, rm_now_s() + timeout_s, &late);

    close(output);
    end_line(&reader);
    if (reader.document)
        return reader.document;
    if (late)
        rm_fail(err, "%s gave no result in %s, and was stopped", argv[0],
                rm_show_time(timeout_s).text);
    else
        rm_fail(err, "%s gave no result, and ended with %s %d", argv[0],
                WIFEXITED(status) ? "status" : "signal",
                WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    return NULL;
}
