/* railmap-probe: the campaign, and each probe by itself. */
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "campaign/collective/collective.h"
#include "campaign/command.h"
#include "campaign/conclude.h"
#include "campaign/driver.h"

/* These start MPI in their own way, or not at all. */
static const struct rm_command *const other_commands[] = { &rm_collective_command, &rm_gain_command,
                                                           &rm_conclude_command };

struct invocation {
    struct rm_program program;
    struct rm_measure_command *chosen;
    int argc;
    char **argv;
};

/* Only the coordinator reads the options, so a mistake in them is reported once. */
static int coordinate(struct rm_control *control, void *argument)
{
    struct invocation *invocation = argument;

    invocation->chosen->control = control;
    return rm_program_main(&invocation->program, invocation->argc, invocation->argv);
}

static bool asks_for_rehearsal(int argc, char **argv)
{
    for (int i = 2; i < argc; i++)
        if (strcmp(argv[i], "--simulate") == 0 || rm_text_starts(argv[i], "--simulate="))
            return true;
    return false;
}

int main(int argc, char **argv)
{
    struct rm_measure_command measuring[1 + RM_CATALOG_SIZE];
    const struct rm_command *commands[RM_COUNT(measuring) + RM_COUNT(other_commands) + 1] = { 0 };
    struct invocation invocation = {
        .program = { .name = "railmap-probe",
                     .summary = "measure RDMA hosts, all at once or one aspect at a time",
                     .example = "mpirun railmap-probe campaign -o runs/acceptance\n"
                                "mpirun -H node001,node002 railmap-probe msgrate --nic mlx5_0\n"
                                "railmap-probe numa --simulate azure-ndv5",
                     .commands = commands },
        .argc = argc,
        .argv = argv,
    };
    size_t count = 0;

    rm_measure_command_init(&measuring[count++], NULL);
    for (size_t i = 0; i < RM_CATALOG_SIZE; i++)
        if (!rm_catalog[i].rehearsal_only || asks_for_rehearsal(argc, argv))
            rm_measure_command_init(&measuring[count++], &rm_catalog[i]);
    for (size_t i = 0; i < count; i++) {
        measuring[i].command.run = rm_campaign_run;
        commands[i] = &measuring[i].command;
        if (argc > 1 && strcmp(argv[1], commands[i]->name) == 0)
            invocation.chosen = &measuring[i];
    }
    memcpy(&commands[count], other_commands, sizeof(other_commands));
    return invocation.chosen ? rm_control_main(coordinate, &invocation)
                             : rm_program_main(&invocation.program, argc, argv);
}
