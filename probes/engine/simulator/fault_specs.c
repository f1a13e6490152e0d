/* Reads a --fault, such as slow-port:node007:mlx5_ib3:0.8, and plants it. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/host_index.h"
#include "base/text.h"
#include "base/units.h"
#include "probes/engine/simulator/faults_internal.h"
#include "topologies/fabric.h"

static const double usual_share = 0.4;

static bool read_host(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    const struct rm_testbed *testbed = &target->cluster->testbed;
    struct rm_host_index index = { 0 };

    for (size_t i = 0; i < testbed->host_count; i++)
        rm_host_index_add(&index, testbed->hosts[i].name, (int)i);
    target->host = rm_host_index_find(&index, word);
    rm_host_index_clear(&index);
    return target->host >= 0 ||
           rm_reject(err, "there is no host '%s'; they run from %s to %s", word,
                     testbed->hosts[0].name, testbed->hosts[testbed->host_count - 1].name);
}

static bool read_nic(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    const struct rm_host *host = target->cluster->hosts[RM_MAX(target->host, 0)].truth;
    int nic = rm_host_find_nic(host, word);
    struct rm_buffer names = { 0 };

    target->nics[target->nics[0] >= 0] = nic;
    if (nic >= 0)
        return true;
    for (size_t i = 0; i < host->nic_count; i++)
        rm_buffer_join(&names, ", ", rm_host_nic_label(host, i));
    rm_reject(err, "there is no NIC '%s'; the host has %s", word, rm_buffer_text(&names));
    rm_buffer_clear(&names);
    return false;
}

static bool read_rail(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    struct rm_sim_target first_host = *target;

    target->rail = word;
    return read_nic(&first_host, word, err);
}

static bool read_leaf(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    const struct rm_fabric *fabric = target->cluster->fabric;
    const char *example = "";

    for (size_t i = fabric->switch_count; i-- > 0;) {
        if (fabric->switches[i].level != 0)
            continue;
        example = fabric->switches[i].name;
        if (strcmp(example, word) == 0)
            target->leaf = (int)i;
    }
    if (target->leaf < 0)
        return rm_reject(err, "there is no leaf switch '%s'; the first is %s", word, example);
    return target->cluster->leaves[target->leaf].port_count ||
           rm_reject(err,
                     "no simulated port plugs into %s: its hosts are not among --nodes, or the "
                     "fabric and the machine name their NICs differently",
                     word);
}

static bool read_gpu(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    size_t count = target->cluster->hosts[target->host].truth->gpu_count;
    int64_t gpu;

    if (!rm_parse_int(word, &gpu) || (uint64_t)gpu >= count)
        return rm_reject(err, "there is no GPU '%s'; the host has %zu, from 0", word, count);
    target->gpus[target->gpus[0] >= 0] = (int)gpu;
    return true;
}

static bool read_fraction(const char *word, double *value, struct rm_error *err)
{
    return (rm_parse_real(word, value) && *value >= 0 && *value <= 1) ||
           rm_reject(err, "'%s' is not a number from 0 to 1", word);
}

static bool read_factor(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    return read_fraction(word, &target->value, err);
}

static bool read_share(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    return read_fraction(word, &target->share, err);
}

static bool read_count(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    int most = target->cluster->leaves[target->leaf].uplink_count;
    int64_t count;

    if (!rm_parse_int(word, &count) || count < 1 || count > most)
        return rm_reject(err, "'%s' is not a count from 1 to the leaf's %d uplinks", word, most);
    target->count = (int)count;
    return true;
}

static bool read_amount(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    return (rm_parse_real(word, &target->value) && target->value >= 1 && target->value <= 1e6) ||
           rm_reject(err, "'%s' is not a number from 1 to 1,000,000", word);
}

static bool read_time(struct rm_sim_target *target, const char *word, struct rm_error *err)
{
    return rm_parse_time(word, &target->value) ||
           rm_reject(err, "'%s' is not a time, such as 90s", word);
}

static const struct {
    const char *name;
    bool (*read)(struct rm_sim_target *target, const char *word, struct rm_error *err);
} argument_kinds[] = {
    { "HOST", read_host },   { "NIC", read_nic },    { "RAIL", read_rail },
    { "LEAF", read_leaf },   { "GPU", read_gpu },    { "FACTOR", read_factor },
    { "SHARE", read_share }, { "TIME", read_time },  { "LANES", read_amount },
    { "GBPS", read_amount }, { "QPS", read_amount }, { "COUNT", read_count },
};

static void add_usage(struct rm_buffer *text, const struct rm_sim_fault *fault)
{
    rm_buffer_printf(text, "%s%s%s", fault->name, *fault->arguments == '[' ? "" : ":",
                     fault->arguments);
}

/* A port with no verbs name goes by its PCI address, whose colons separate nothing. */
static const char *next_argument(char **words)
{
    char *word = *words;

    if (fnmatch("????:??:??.[0-7]?(:*)", word, FNM_EXTMATCH) == 0)
        *words = strchr(word, '.');
    strsep(words, ":");
    return word;
}

static bool read_arguments(const struct rm_sim_fault *fault, struct rm_sim_target *target,
                           char *words, struct rm_error *err)
{
    const char *wanted = fault->arguments;
    struct rm_buffer usage = { 0 };

    while (words && *(wanted += strspn(wanted, "[]:"))) {
        const char *word = next_argument(&words);

        for (size_t i = 0; i < RM_COUNT(argument_kinds); i++)
            if (rm_text_starts(wanted, argument_kinds[i].name) &&
                !argument_kinds[i].read(target, word, err))
                return false;
        wanted += strcspn(wanted, "[]:");
    }
    if (!words && (!*wanted || strchr("[]", *wanted)))
        return true;
    add_usage(&usage, fault);
    rm_reject(err, "its form is %s", usage.text);
    rm_buffer_clear(&usage);
    return false;
}

static bool plant(struct rm_sim_cluster *cluster, char *words, struct rm_error *err)
{
    struct rm_sim_target target = {
        cluster, -1, -1, { -1, -1 }, { -1, -1 }, NULL, -1, .share = usual_share, .count = 1,
    };
    const char *name = strsep(&words, ":");

    for (const struct rm_sim_fault *fault = rm_sim_faults; fault->name; fault++) {
        if (strcmp(fault->name, name) != 0)
            continue;
        if (!read_arguments(fault, &target, words, err))
            return false;
        if (fault->plant)
            return fault->plant(&target, err);
        rm_sim_plant_on_ports(fault, &target);
        return true;
    }
    return rm_reject(err, "there is no fault '%s'; --fault list explains them all", name);
}

char *rm_simulator_fault_list(void)
{
    enum { EFFECT_COLUMN = 38 };
    struct rm_buffer list = { 0 };

    for (const struct rm_sim_fault *fault = rm_sim_faults; fault->name; fault++) {
        size_t start = list.length;

        add_usage(&list, fault);
        rm_buffer_printf(&list, "%*s%s\n", EFFECT_COLUMN - (int)(list.length - start), "",
                         fault->effect);
    }
    rm_buffer_printf(&list,
                     "\nFACTOR is the share of the rate that remains. SHARE is %g unless given, "
                     "and TIME, when the\nfault begins, is 0.\n",
                     usual_share);
    return rm_buffer_take(&list);
}

bool rm_sim_plant(struct rm_sim_cluster *cluster, const char *spec, struct rm_error *err)
{
    char *words = rm_strdup(spec);
    bool planted = plant(cluster, words, err);

    if (!planted)
        rm_error_prefix(err, "--fault %s", spec);
    free(words);
    return planted;
}
