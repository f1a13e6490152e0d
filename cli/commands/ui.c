/* Executes railmap-ui. The server is separate so that `railmap` links no HTTP library. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/names.h"
#include "cli/commands.h"
#include "cli/ui/options.h"

static const struct rm_option option_table[] = {
    { RM_OPTION("port", INT, struct rm_ui_options, port), .value = "N", .max = 65535,
      .help = "The port on 127.0.0.1. Without it, a free one is chosen." },
    { 0 },
};

/* This process's arguments, and then a NULL. */
static struct rm_words own_arguments(struct rm_names *strings)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    struct rm_words words = { 0 };
    size_t capacity = 0;
    char *word = NULL;

    while (file && getdelim(&word, &capacity, '\0', file) > 0)
        *RM_APPEND(words.items, words.count) = (char *)rm_names_keep(strings, word);
    (void)RM_APPEND(words.items, words.count);
    free(word);
    if (file)
        fclose(file);
    return words;
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    char *program = rm_sibling_program("railmap-ui");
    struct rm_names strings = { 0 };
    struct rm_words words = own_arguments(&strings);

    (void)command;
    (void)values;
    (void)operands;
    if (words.count < 3) {
        rm_fail(err, "cannot read /proc/self/cmdline: run railmap-ui itself, with the same flags");
    } else {
        words.items[1] = program;
        execv(program, words.items + 1);
        rm_fail(err,
                "%s: %s. The UI is built only where libmicrohttpd is found: install it "
                "(libmicrohttpd-dev) and build again",
                program, strerror(errno));
    }
    free(words.items);
    rm_names_clear(&strings);
    free(program);
    return err->status;
}

const struct rm_command rm_ui_command = {
    .name = "ui",
    .summary = "explore a run's verdict, placement and the QP budget in a browser",
    .description =
        "Serves a page with five tabs: a run's verdict, placement, the QP budget, doctor and "
        "explain. It takes the flags of `railmap plan`, and opens on the verdict if it has "
        "--run.\n\n"
        "It listens on 127.0.0.1 only, and answers only requests that carry the random token of "
        "the address that it prints. From another machine, use the ssh tunnel that it prints too.",
    .example = "railmap ui --topo azure-ndv5 --nodes 128\n"
               "railmap ui --run runs/acceptance --port 8600",
    .groups =
        (const struct rm_option_group[]){
            { NULL, option_table, 0 },
            { "Sources", rm_source_option_table, offsetof(struct rm_ui_options, sources) },
            { "Job", rm_job_option_table, offsetof(struct rm_ui_options, job) },
            { 0 },
        },
    .options_size = sizeof(struct rm_ui_options),
    .run = run,
};
