#include "campaign/command.h"

#include <stdalign.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "campaign/campaign.h"
#include "campaign/collective/collective.h"

static bool rehearse_collective(struct rm_session *session, const void *options,
                                struct rm_error *err)
{
    double noise = rm_json_get_real(json_object_get(session->run->header, "settings"), "noise");

    (void)options;
    return !session->run->host_count ||
           rm_collective_rehearse(session->run, session->seed, noise, err);
}

static const struct rm_probe simulated_collective = {
    .name = RM_PROBE_COLLECTIVE,
    .summary = "all-reduce and all-to-all, which on real hosts need a launch of their own",
    .example = "railmap-probe collective --simulate azure-ndv5 --nodes 16",
    .run = rehearse_collective,
};

#define FLAGS(...)                                                                                 \
    .campaign_flags = (const char *const[])                                                        \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }

const struct rm_catalog_entry rm_catalog[] = {
    { &rm_pairs_probe, .quick = true, .judges = true, FLAGS("all-pairs", "soak") },
    { &rm_msgrate_probe, .quick = true, FLAGS("max-qps", "qps", "threads") },
    { &rm_bandwidth_probe, .quick = true },
    { &rm_numa_probe, .quick = true },
    { &rm_rails_probe },
    { &rm_peer_probe, .needs_no_nic = true },
    { &rm_shard_probe },
    { &simulated_collective, .rehearsal_only = true },
    { 0 },
};

_Static_assert(RM_COUNT(rm_catalog) <= RM_MAX_PROBES + 1, "raise RM_MAX_PROBES");

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct rm_measure_options, member)

static const struct rm_option run_options[] = {
    { OPTION("output", TEXT, output), .letter = 'o', .value = "RUN",
      .help = "The run's folder, on the first host. It must not hold a run yet. Default: a new "
              "one under runs/." },
    { OPTION("resume", FLAG, resume),
      .help = "Go on with RUN, with its settings and without the hosts that stopped answering. "
              "Nothing that it holds is measured again." },
    { OPTION("dry-run", FLAG, dry_run),
      .help = "Print the steps and the time that they will take, and measure nothing." },
    { OPTION("time-limit", TIME, time_limit_s), .value = "TIME", .min = 1,
      .help = "End within this time, report included. The most valuable steps come first, and "
              "those that do not fit are named." },
    { OPTION("price", REAL, price), .value = "DOLLARS", .max = 1e6,
      .help = "What a host costs for an hour, to show times in money as well." },
    { OPTION("deadline", TIME, deadline_s), .value = "TIME", .preset = "20s", .min = 2,
      .help = "Leave a host out once it has given no sign of life for this long." },
    { OPTION("fabric", TEXT, fabric), .value = "FILE",
      .help = "The switches, from Slurm's topology.conf or topology.yaml, ibnetdiscover or "
              "kubectl get nodes -o json. With them a bad uplink is told from a bad port." },
    { OPTION("marks", TEXT, marks), .value = "FILE",
      .help = "Your site's pass marks, in place of the built-in ones." },
    { OPTION("nic", TEXT, nics), .value = "NAME", .help = "Use this NIC alone." },
    { 0 },
};

static const struct rm_option step_options[] = {
    { OPTION("probes", TEXT, probes), .value = "LIST",
      .help = "Run these probes, such as pairs,msgrate, in place of the preset's." },
    { 0 },
};

static const struct rm_option measure_options[] = {
    { OPTION("preset", CHOICE, preset), .preset = "quick",
      .choices = (const char *const[]){ "quick", "full", NULL },
      .help = "How much to measure: quick aims at 5 minutes for the campaign, and full tries "
              "every experiment." },
    { OPTION("nics", TEXT, nics), .value = "LIST",
      .help = "Use these NICs, such as mlx5_0,mlx5_1. Default: every rail." },
    { OPTION("exclude-nics", TEXT, excluded_nics), .value = "LIST",
      .help = "Leave these NICs out." },
    { OPTION("duration", TIME, duration_s), .value = "TIME", .min = 0.001, .max = 3600,
      .help = "How long each sample takes. Default: the preset's." },
    { OPTION("repeats", INT, repeats), .value = "N", .min = 1, .max = 1000,
      .help = "Samples of each point. Default: the preset's." },
    { OPTION("sites", INT, host_pairs), .value = "N", .preset = "2", .min = 1, .max = 1024,
      .help = "How many pairs of healthy hosts run the long sweeps, side by side." },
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
        "needed. Every port is tested against other hosts, and then the long sweeps run on a few "
        "healthy ones. RUN gets samples.jsonl, fitted.json, the diagnosis with its host lists, "
        "and report.html.\n\n"
        "The exit status is the verdict: 0 pass, 1 fail, 3 incomplete. A host that hangs is left "
        "out, and Ctrl-C or SIGTERM still ends in a report.",
    .example = "mpirun campaign/run.sh -o runs/acceptance\n"
               "mpirun campaign/run.sh --resume runs/acceptance\n"
               "campaign/run.sh --simulate azure-ndv5 --nodes 128 --price 98 "
               "--fault slow-port:node047:mlx5_ib3:0.8",
};

static bool is_lent(const struct rm_catalog_entry *entry, const struct rm_option *option)
{
    return entry->campaign_flags && rm_text_choice(option->name, entry->campaign_flags) >= 0;
}

/* NULL if the campaign takes none of this probe's options. */
static struct rm_option *lend_options(const struct rm_catalog_entry *entry)
{
    struct rm_option *rows = NULL;
    size_t count = 0;

    for (const struct rm_option *option = entry->probe->options; option && option->name; option++)
        if (is_lent(entry, option))
            *RM_APPEND(rows, count) = *option;
    return rows ? rm_grow(rows, count, sizeof(*rows)) : NULL;
}

static struct rm_option_group *add_probe_groups(struct rm_measure_command *command,
                                                struct rm_option_group *group)
{
    size_t size = sizeof(struct rm_measure_options), unit = alignof(max_align_t);

    for (size_t i = 0; rm_catalog[i].probe; i++) {
        const struct rm_probe *probe = rm_catalog[i].probe;

        command->offsets[i] = (size + unit - 1) / unit * unit;
        size = command->offsets[i] + probe->options_size;
        if (command->alone == &rm_catalog[i] && probe->options)
            *group++ =
                (struct rm_option_group){ "This probe", probe->options, command->offsets[i] };
        else if (!command->alone && (command->lent[i] = lend_options(&rm_catalog[i])))
            *group++ = (struct rm_option_group){ NULL, command->lent[i], command->offsets[i] };
    }
    command->command.options_size = size;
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
    command->command.run = rm_campaign_run;

    *group++ = (struct rm_option_group){ "The run", run_options };
    command->settings = group;
    *group++ = (struct rm_option_group){ "What to measure", measure_options };
    if (!alone)
        *group++ = (struct rm_option_group){ NULL, step_options };
    group = add_probe_groups(command, group);
    *group++ = (struct rm_option_group){ "Connections", rm_engine_option_table,
                                         offsetof(struct rm_measure_options, agent) };
    *group = (struct rm_option_group){ "Rehearsal", rm_simulation_option_table,
                                       offsetof(struct rm_measure_options, simulation) };
}

void rm_measure_command_clear(struct rm_measure_command *command)
{
    for (size_t i = 0; i < RM_MAX_PROBES; i++)
        free(command->lent[i]);
}

void *rm_probe_options(const struct rm_measure_command *command, struct rm_measure_options *options,
                       const struct rm_catalog_entry *entry)
{
    void *values = (char *)options + command->offsets[entry - rm_catalog];

    for (const struct rm_option *option = entry->probe->options; option && option->name; option++) {
        if (command->alone ? command->alone == entry : is_lent(entry, option))
            continue;
        rm_options_preset((struct rm_option[]){ *option, { 0 } }, values);
    }
    return values;
}
