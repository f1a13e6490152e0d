#include <string.h>

#include "cli/commands.h"

int main(int argc, char **argv)
{
    static const struct rm_command *const commands[] = { &rm_doctor_command,
                                                         &rm_show_command,
                                                         &rm_plan_command,
                                                         &rm_expect_command,
                                                         &rm_explain_command,
                                                         &rm_env_command,
                                                         &rm_exec_command,
                                                         &rm_import_command,
                                                         &rm_fit_command,
                                                         &rm_predict_command,
                                                         &rm_diagnose_command,
                                                         &rm_observe_command,
                                                         &rm_audit_command,
                                                         &rm_report_command,
                                                         &rm_plot_command,
                                                         &rm_compare_command,
                                                         &rm_ui_command,
                                                         &rm_bundle_command,
                                                         NULL };
    static const struct rm_program program = {
        .name = "railmap",
        .summary = "check a GPU cluster's RDMA network, and place jobs on it",
        .example = "railmap doctor\n"
                   "railmap plan --topo azure-ndv5 --nodes 128\n"
                   "mpirun railmap exec -- ./train",
        .commands = commands,
    };
    bool asks_version = argc == 2 && strcmp(argv[1], "--version") == 0;

    if (argc > 0 && !asks_version && strcmp(basename(argv[0]), "railmap-plan") == 0)
        return rm_command_main("railmap-plan", &rm_plan_command, argc, argv);
    return rm_program_main(&program, argc, argv);
}
