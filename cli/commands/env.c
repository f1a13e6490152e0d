#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "cli/launch/binding.h"
#include "cli/launch/warnings.h"

struct options {
    struct rm_binding_options binding;
    bool json;
};

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    struct rm_binding binding = { 0 };

    (void)command;
    (void)operands;
    if (rm_binding_find(&binding, &options->binding, false, err)) {
        if (binding.unplaced.status != RM_OK) {
            rm_reject(err, "cannot place this rank: %s", binding.unplaced.text);
        } else if (options->json) {
            rm_json_print_new(rm_binding_to_json(&binding));
        } else {
            rm_binding_print_exports(&binding);
            if (binding.prints_warnings)
                rm_warnings_try_print(&binding.warnings);
        }
    }
    rm_binding_clear(&binding);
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
            { NULL, rm_binding_option_table, offsetof(struct options, binding) },
            { NULL, rm_json_option, offsetof(struct options, json) },
            { 0 },
        },
    .options_size = sizeof(struct options),
    .run = run,
};
