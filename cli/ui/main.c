/* railmap-ui: the program that `railmap ui` executes. */
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/ui/ui.h"

static void announce(const struct rm_server *server)
{
    const struct passwd *user = getpwuid(getuid());
    int port = rm_server_port(server);
    char host[HOST_NAME_MAX + 1] = "this-host";

    gethostname(host, sizeof(host) - 1);
    printf("Open http://127.0.0.1:%d/?token=%s\n\n"
           "From another machine, first run there:\n"
           "  ssh -N -L %d:127.0.0.1:%d %s%s%s\n\n"
           "Anyone with this address can see the page, so do not share it. Ctrl-C stops it.\n",
           port, rm_server_token(server), port, port, user ? user->pw_name : "", user ? "@" : "",
           host);
    fflush(stdout);
}

static void serve(struct rm_ui *ui, struct rm_error *err)
{
    struct rm_server *server;
    sigset_t endings;
    int ending;

    /* Block the signals before the server's thread starts, so that only this thread gets them. */
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    server = rm_server_start(ui->options->port, rm_ui_handle, ui, err);
    if (server) {
        announce(server);
        sigwait(&endings, &ending);
    }
    rm_server_stop(server);
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    struct rm_ui ui = { .options = values };

    (void)command;
    (void)operands;
    if (rm_plan_sources_load(&ui.sources, &ui.options->sources, err) && rm_ui_check_job(&ui, err)) {
        ui.published = rm_model_published();
        ui.analysis = ui.sources.run ? rm_analyze(&ui.sources.runs, NULL) : NULL;
        ui.hosts = ui.analysis ? rm_host_results(ui.analysis) : NULL;
        serve(&ui, err);
    }
    free(ui.hosts);
    rm_analysis_destroy(ui.analysis);
    rm_model_destroy(ui.published);
    rm_plan_sources_clear(&ui.sources);
    return err->status;
}

int main(int argc, char **argv)
{
    struct rm_command command = rm_ui_command;

    command.run = run;
    return rm_command_main("railmap ui", &command, argc, argv);
}
