#include "campaign/command.h"

#include <stdalign.h>

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct rm_measure_options, member)

static const struct rm_option run_options[] = {
    { OPTION("output", TEXT, output), .letter = 'o', .value = "RUN",
      .help = "The run's folder, on the first host. It must not hold a run yet. Default: a new "
              "one under runs/." },
    { OPTION("resume", FLAG, resume),
      .help = "Continue RUN with its settings, and measure only what it lacks. A host that had "
              "stopped answering is tested again if it answers." },
    { OPTION("retest", WORDS, retest), .value = "RUN",
      .help = "Test only RUN's bad and unproven hosts, beside a few good ones, and give the joint "
              "verdict. --dry-run names the hosts to allocate. If RUN is a retest, the runs before "
              "it count too." },
    { OPTION("dry-run", FLAG, dry_run),
      .help = "Print the steps and the time that they will take, and measure nothing." },
    { OPTION("time-limit", TIME, time_limit_s), .value = "TIME", .min = 1,
      .help = "End within this time, report included. The most valuable steps come first, and "
              "those that do not fit are named." },
    { OPTION("price", REAL, price), .value = "DOLLARS", .max = 1e6,
      .help = "What a host costs for an hour, to show times in money as well." },
    { OPTION("deadline", TIME, deadline_s), .value = "TIME", .preset = "20s", .min = 2,
      .help = "Leave a host out once it has not answered for this long." },
    { OPTION("fabric", TEXT, fabric), .value = "FILE",
      .help = "The switches, from Slurm's topology.conf or topology.yaml, ibnetdiscover or "
              "kubectl get nodes -o json. They separate a bad uplink from a bad port." },
    { OPTION("marks", TEXT, marks), .value = "FILE",
      .help = "Your own pass marks, in place of the built-in ones." },
    { OPTION("nic", TEXT, nics), .value = "NAME", .help = "Use this NIC alone." },
    { 0 },
};

static const struct rm_option stage_options[] = {
    { OPTION("probes", TEXT, probes), .value = "LIST",
      .help = "Run these probes, such as pairs,msgrate, in place of the preset's." },
    { 0 },
};

static const struct rm_option measure_options[] = {
    { OPTION("preset", CHOICE, preset), .preset = "quick",
      .choices = (const char *const[]){ "quick", "full", "prolog", NULL },
      .help = "How much to measure: quick takes about a minute on a large cluster, and full tries "
              "every experiment. prolog tests only the ports, in about 15 s, and shortens the "
              "default --deadline and --stall-timeout." },
    { OPTION("nics", TEXT, nics), .value = "LIST",
      .help = "Use these NICs, such as mlx5_0,mlx5_1. Default: every rail." },
    { OPTION("exclude-nics", TEXT, excluded_nics), .value = "LIST",
      .help = "Leave these NICs out." },
    { OPTION("duration", TIME, duration_s), .value = "TIME", .min = 0.001, .max = 3600,
      .help = "How long each sample takes. Default: the preset's." },
    { OPTION("repeats", INT, repeats), .value = "N", .min = 1, .max = 1000,
      .help = "Samples of each point. Default: the preset's." },
    { OPTION("sites", INT, host_pairs), .value = "N", .preset = "2", .min = 1, .max = 1024,
      .help = "How many times each long sweep is taken, on different hosts. Up to 64 pairs of "
              "healthy hosts share that work." },
    { OPTION("seed", INT, seed), .value = "N", .preset = "1",
      .help = "Chooses the partners, the order of samples and a rehearsal's noise." },
    { 0 },
};

static const struct rm_command campaign_command = {
    .name = "campaign",
    .summary = "test every port, measure the hosts, and write the model and the report",
    .description =
        "This is what campaign/run.sh runs. Start it with mpirun or srun and any number of ranks: "
        "one process works on each host, and the first writes RUN, so no shared file system is "
        "needed. Every port is tested against other hosts and every host's GPUs against each "
        "other, and then the long sweeps are shared out among the "
        "healthy hosts. RUN gets samples.jsonl, fitted.json, the diagnosis with its host lists, "
        "and report.html.\n\n"
        "The exit status is the verdict: 0 pass, 1 fail, 3 incomplete. A host that hangs is left "
        "out, and Ctrl-C or SIGTERM still ends in a report.",
    .example = "mpirun railmap-probe campaign -o runs/acceptance\n"
               "mpirun railmap-probe campaign --resume runs/acceptance\n"
               "railmap-probe campaign --simulate azure-ndv5 --nodes 128 --price 98 "
               "--fault slow-port:node047:mlx5_ib3:0.8",
};

/* Where a probe's options lie: after the common ones, and those of the probes before it. */
static size_t options_offset(const struct rm_catalog_entry *entry)
{
    size_t offset = sizeof(struct rm_measure_options), unit = alignof(max_align_t);

    for (const struct rm_catalog_entry *before = rm_catalog; before < entry; before++)
        offset += (before->probe->options_size + unit - 1) / unit * unit;
    return (offset + unit - 1) / unit * unit;
}

static struct rm_option_group *add_probe_groups(struct rm_option_group *group,
                                                const struct rm_catalog_entry *entry, bool alone)
{
    const struct rm_probe *probe = entry->probe;
    struct rm_option_group *first = group;

    if (probe->campaign_options)
        *group++ = (struct rm_option_group){ NULL, probe->campaign_options, options_offset(entry) };
    if (probe->options && alone)
        *group++ = (struct rm_option_group){ NULL, probe->options, options_offset(entry) };
    if (group > first && alone)
        first->title = "This probe";
    return group;
}

void rm_measure_command_init(struct rm_measure_command *command,
                             const struct rm_catalog_entry *alone)
{
    struct rm_option_group *group = command->groups;

    *command = (struct rm_measure_command){ .command = campaign_command, .alone = alone };
    if (alone)
        command->command = (struct rm_command){ alone->probe->name, alone->probe->summary,
                                                alone->probe->description, alone->probe->example };
    command->command.operands = "[RUN]";
    command->command.max_operands = 1;
    command->command.groups = command->groups;
    command->command.context = command;
    command->command.options_size = options_offset(rm_catalog + RM_CATALOG_SIZE);

    *group++ = (struct rm_option_group){ "The run", run_options };
    command->settings = group;
    *group++ = (struct rm_option_group){ "What to measure", measure_options };
    if (!alone)
        *group++ = (struct rm_option_group){ NULL, stage_options };
    for (size_t i = 0; i < RM_CATALOG_SIZE; i++)
        if (!alone || alone == &rm_catalog[i])
            group = add_probe_groups(group, &rm_catalog[i], alone);
    *group++ = (struct rm_option_group){ "Connections", rm_engine_option_table,
                                         offsetof(struct rm_measure_options, agent) };
    *group = (struct rm_option_group){ "Rehearsal", rm_simulation_option_table,
                                       offsetof(struct rm_measure_options, simulation) };
}

void *rm_probe_options(const struct rm_measure_command *command, struct rm_measure_options *options,
                       const struct rm_catalog_entry *entry)
{
    for (const struct rm_probe *owner = entry->options_of; owner && entry->probe != owner;)
        entry--;

    void *values = (char *)options + options_offset(entry);

    if (command->alone != entry)
        rm_options_preset(entry->probe->options, values);
    if (command->alone != entry && command->alone)
        rm_options_preset(entry->probe->campaign_options, values);
    return values;
}
