#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "cli/launch/binding.h"

struct options {
    struct rm_seat_options seat;
    bool json;
};

static void present(const struct rm_seat *seat, const struct options *options)
{
    if (options->json) {
        rm_json_print_new(rm_seat_to_json(seat));
        return;
    }
    rm_seat_print_exports(seat);
    if (seat->speaks)
        rm_warnings_print(&seat->warnings, stderr);
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    struct rm_seat seat = { 0 };

    (void)command;
    (void)operands;
    if (rm_seat_find(&seat, &options->seat, false, err)) {
        if (seat.unplaced.status == RM_OK)
            present(&seat, options);
        else
            rm_reject(err, "cannot place this rank: %s", seat.unplaced.text);
    }
    rm_seat_clear(&seat);
    return (int)err->status;
}

const struct rm_command rm_env_command = {
    .name = "env",
    .summary = "print one rank's settings as export lines",
    .description = "Prints the variables that `railmap exec` would set for a rank, for a shell to "
                   "evaluate. It binds nothing: RAILMAP_CPUS and RAILMAP_NUMA say where the rank "
                   "belongs. A variable that is already set is left as it is.",
    .example = "railmap env --topo azure-ndv5 --local-rank 3\n"
               "eval \"$(railmap env)\" && taskset -c \"$RAILMAP_CPUS\" ./train",
    .groups =
        (const struct rm_option_group[]){
            { NULL, rm_seat_option_table, offsetof(struct options, seat) },
            { NULL, rm_json_option, offsetof(struct options, json) },
            { 0 },
        },
    .options_size = sizeof(struct options),
    .run = run,
};
