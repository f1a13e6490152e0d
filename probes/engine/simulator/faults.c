/* The faults that can be planted. A new one is a function and a row. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "probes/engine/simulator/simulator_internal.h"
#include "topologies/builder.h"
#include "topologies/fabric.h"

/* The least factor of a fault that only slows. */
static const double least_factor = 1e-3;

/* A fault's parsed arguments. An omitted host or NIC is -1, which means all. */
struct target {
    struct rm_sim_cluster *cluster;
    int host, leaf, nics[2], gpus[2];
    const char *rail;
    double value, share;
    int count;
};

struct fault {
    const char *name;
    const char *arguments; /* colon-separated; those after a '[' are optional */
    bool (*plant)(const struct target *target, struct rm_error *err);
    void (*plant_on_port)(const struct target *target, size_t host, size_t nic);
    void (*edit_nic)(struct rm_nic *nic, double value); /* edits the true and declared topology */
};

/* Gives a host topologies of its own, so that changing them leaves the other hosts alone. */
static void unshare_topologies(struct rm_sim_cluster *cluster, size_t host,
                               struct rm_host *views[2])
{
    struct rm_host **truth = &cluster->hosts[host].truth;
    struct rm_host **declared = &cluster->testbed.hosts[host].topology;

    views[0] = *truth = rm_sim_own(cluster, rm_host_copy(*truth));
    views[1] = *declared = rm_sim_own(cluster, rm_host_copy(*declared));
}

static void change_nic(const struct target *target, size_t host, size_t nic,
                       void (*change)(struct rm_nic *nic, double value))
{
    struct rm_host *views[2];

    unshare_topologies(target->cluster, host, views);
    change(&views[0]->nics[nic], target->value);
    change(&views[1]->nics[nic], target->value);
}

static struct rm_sim_port *port_at(const struct target *target, size_t host, size_t nic)
{
    return &target->cluster->hosts[host].ports[nic];
}

static void slow_down(const struct target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->factor *= target->value;
}

static void slow_cable(const struct target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->cable_factor *= target->value;
}

static void make_erratic(const struct target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->erratic_factor = RM_MAX(target->value, least_factor);
    port_at(target, host, nic)->erratic_share = target->share;
}

static void kill_port(const struct target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->down_share = 1;
}

static void flap(const struct target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->down_share = target->share;
}

static void stage(const struct target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->staged = true;
}

static void corrupt(const struct target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->corrupts = true;
}

static void count_errors(const struct target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->counts_errors = true;
}

static void set_down(struct rm_nic *nic, double value)
{
    (void)value;
    nic->state = RM_PORT_DOWN;
}

static void take_down(const struct target *target, size_t host, size_t nic)
{
    change_nic(target, host, nic, set_down);
    target->cluster->testbed.hosts[host].ports[nic].unusable =
        "the port is down; check its cable and its switch port";
}

static void set_firmware(struct rm_nic *nic, double value)
{
    (void)value;
    nic->firmware = "simulated-1.0";
}

static void set_lanes(struct rm_nic *nic, double lanes)
{
    nic->slot.max_lanes = RM_MAX(nic->slot.max_lanes, nic->slot.lanes);
    nic->slot.lanes = (int)lanes;
}

static void set_gbps(struct rm_nic *nic, double gbps)
{
    nic->gbps = gbps;
}

static bool remove_nic(const struct target *target, struct rm_error *err)
{
    size_t host = (size_t)target->host, nic = (size_t)target->nics[0];
    struct rm_sim_port *planted = port_at(target, host, nic);
    struct rm_port *stated = &target->cluster->testbed.hosts[host].ports[nic];
    struct rm_host *views[2];

    (void)err;
    unshare_topologies(target->cluster, host, views);
    rm_host_remove_nic(views[0], nic);
    rm_host_remove_nic(views[1], nic);
    memmove(planted, planted + 1, (views[0]->nic_count - nic) * sizeof(*planted));
    memmove(stated, stated + 1, (views[0]->nic_count - nic) * sizeof(*stated));
    return true;
}

static bool hang(const struct target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->hosts[target->host].hangs_at_s = target->value;
    return true;
}

static bool fail_direct(const struct target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->hosts[target->host].direct_fails_at_s = target->value;
    return true;
}

static bool fail_gpu_poster(const struct target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->hosts[target->host].gpu_poster_fails_at_s = target->value;
    return true;
}

static bool slow_loop(const struct target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->slow_loop_qps = target->value;
    return true;
}

static bool slow_messages(const struct target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->hosts[target->host].msgs_factor *= RM_MAX(target->value, least_factor);
    return true;
}

static bool swap_cables(const struct target *target, struct rm_error *err)
{
    struct rm_sim_port *one = port_at(target, (size_t)target->host, (size_t)target->nics[0]);
    struct rm_sim_port *other = port_at(target, (size_t)target->host, (size_t)target->nics[1]);
    struct rm_sim_port was = *one;

    one->rail = other->rail;
    one->leaf = other->leaf;
    one->leaf_port = other->leaf_port;
    other->rail = was.rail;
    other->leaf = was.leaf;
    other->leaf_port = was.leaf_port;
    return one != other || rm_reject(err, "it needs two different NICs");
}

static bool slow_leaf(const struct target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->leaves[target->leaf].factor *= target->value;
    return true;
}

static bool slow_links(const struct target *target, struct rm_error *err)
{
    struct rm_sim_leaf *leaf = &target->cluster->leaves[target->leaf];

    (void)err;
    for (int i = 0; i < target->count; i++)
        leaf->uplinks[i] *= target->value;
    return true;
}

static bool oversubscribe(const struct target *target, struct rm_error *err)
{
    struct target all = *target;

    all.count = target->cluster->leaves[target->leaf].uplink_count;
    return slow_links(&all, err);
}

static bool slow_uplink(const struct target *target, struct rm_error *err)
{
    target->cluster->leaves[target->leaf].uplink_factor *= target->value;
    return oversubscribe(target, err);
}

static bool degrade_gpu_pair(const struct target *target, struct rm_error *err)
{
    struct rm_sim_host *host = &target->cluster->hosts[target->host];
    bool cut_off = target->value < 0;

    *RM_APPEND(host->gpu_pairs, host->gpu_pair_count) =
        (struct rm_sim_gpu_pair){ target->gpus[0], target->gpus[1],
                                  cut_off ? 1 : RM_MAX(target->value, least_factor), cut_off };
    return target->gpus[0] != target->gpus[1] || rm_reject(err, "it needs two different GPUs");
}

static bool limit_qps(const struct target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->qp_limit = (int)target->value;
    return true;
}

static bool swap_sockets(const struct target *target, struct rm_error *err)
{
    struct rm_sim_cluster *cluster = target->cluster;
    struct rm_host *before = NULL, *after = NULL;

    for (size_t i = 0; i < cluster->testbed.host_count; i++) {
        struct rm_testbed_host *member = &cluster->testbed.hosts[i];

        if (target->host >= 0 && i != (size_t)target->host)
            continue;
        if (member->topology != before) {
            before = member->topology;
            after = rm_sim_own(cluster, rm_host_copy(before));
            if (!rm_sim_swap_sockets(after))
                return rm_reject(err, "this machine has only one NUMA node with CPUs");
        }
        member->topology = after;
    }
    return true;
}

static const struct fault faults[] = {
    { "slow-port", "HOST:NIC:FACTOR", .plant_on_port = slow_down },
    { "slow-cable", "HOST:NIC:FACTOR", .plant_on_port = slow_cable },
    { "erratic-port", "HOST:NIC:FACTOR[:SHARE]", .plant_on_port = make_erratic },
    { "dead-port", "HOST:NIC", .plant_on_port = kill_port },
    { "down-port", "HOST:NIC", .plant_on_port = take_down },
    { "flapping-port", "HOST:NIC[:SHARE]", .plant_on_port = flap },
    { "corrupt-port", "HOST:NIC", .plant_on_port = corrupt },
    { "error-counters", "HOST:NIC", .plant_on_port = count_errors },
    { "swapped-cables", "HOST:NIC:NIC", swap_cables },
    { "hung-node", "HOST[:TIME]", hang },
    { "slow-host", "HOST:FACTOR", .plant_on_port = slow_down },
    { "slow-msgrate", "HOST:FACTOR", slow_messages },
    { "slow-loop", "QPS", slow_loop },
    { "failing-direct", "HOST[:TIME]", fail_direct },
    { "failing-gpu-poster", "HOST[:TIME]", fail_gpu_poster },
    { "slow-rail", "RAIL:FACTOR", .plant_on_port = slow_down },
    { "all-slow", "FACTOR", .plant_on_port = slow_down },
    { "slow-leaf", "LEAF:FACTOR", slow_leaf },
    { "slow-uplink", "LEAF:FACTOR", slow_uplink },
    { "slow-link", "LEAF:FACTOR[:COUNT]", slow_links },
    { "oversubscribed", "LEAF:FACTOR", oversubscribe },
    { "no-gpudirect", "HOST[:NIC]", .plant_on_port = stage },
    { "odd-firmware", "HOST[:NIC]", .edit_nic = set_firmware },
    { "pcie-width", "HOST:NIC:LANES", .edit_nic = set_lanes },
    { "port-rate", "HOST:NIC:GBPS", .edit_nic = set_gbps },
    { "missing-nic", "HOST:NIC", remove_nic },
    { "slow-gpu-pair", "HOST:GPU:GPU:FACTOR", degrade_gpu_pair },
    { "no-peer-access", "HOST:GPU:GPU", degrade_gpu_pair },
    { "qp-limit", "QPS", limit_qps },
    { "swapped-sockets", "[:HOST]", swap_sockets },
};

static bool read_host(struct target *target, const char *word, struct rm_error *err)
{
    const struct rm_testbed *testbed = &target->cluster->testbed;

    for (size_t i = 0; i < testbed->host_count; i++)
        if (strcmp(testbed->hosts[i].name, word) == 0)
            target->host = (int)i;
    return target->host >= 0 ||
           rm_reject(err, "there is no host '%s'; they run from %s to %s", word,
                     testbed->hosts[0].name, testbed->hosts[testbed->host_count - 1].name);
}

static bool read_nic(struct target *target, const char *word, struct rm_error *err)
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

static bool read_rail(struct target *target, const char *word, struct rm_error *err)
{
    struct target first_host = *target;

    target->rail = word;
    return read_nic(&first_host, word, err);
}

static bool read_leaf(struct target *target, const char *word, struct rm_error *err)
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

static bool read_gpu(struct target *target, const char *word, struct rm_error *err)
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

static bool read_factor(struct target *target, const char *word, struct rm_error *err)
{
    return read_fraction(word, &target->value, err);
}

static bool read_share(struct target *target, const char *word, struct rm_error *err)
{
    return read_fraction(word, &target->share, err);
}

static bool read_count(struct target *target, const char *word, struct rm_error *err)
{
    int most = target->cluster->leaves[target->leaf].uplink_count;
    int64_t count;

    if (!rm_parse_int(word, &count) || count < 1 || count > most)
        return rm_reject(err, "'%s' is not a count from 1 to the leaf's %d uplinks", word, most);
    target->count = (int)count;
    return true;
}

static bool read_amount(struct target *target, const char *word, struct rm_error *err)
{
    return (rm_parse_real(word, &target->value) && target->value >= 1 && target->value <= 1e6) ||
           rm_reject(err, "'%s' is not a number from 1 to 1,000,000", word);
}

static bool read_time(struct target *target, const char *word, struct rm_error *err)
{
    return rm_parse_time(word, &target->value) ||
           rm_reject(err, "'%s' is not a time, such as 90s", word);
}

static const struct {
    const char *name;
    bool (*read)(struct target *target, const char *word, struct rm_error *err);
} argument_kinds[] = {
    { "HOST", read_host },   { "NIC", read_nic },    { "RAIL", read_rail },
    { "LEAF", read_leaf },   { "GPU", read_gpu },    { "FACTOR", read_factor },
    { "SHARE", read_share }, { "TIME", read_time },  { "LANES", read_amount },
    { "GBPS", read_amount }, { "QPS", read_amount }, { "COUNT", read_count },
};

static void add_usage(struct rm_buffer *text, const struct fault *fault)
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

static bool read_arguments(const struct fault *fault, struct target *target, char *words,
                           struct rm_error *err)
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

static void plant_on_ports(const struct fault *fault, const struct target *target)
{
    const struct rm_sim_cluster *cluster = target->cluster;

    for (size_t host = 0; host < cluster->testbed.host_count; host++) {
        const struct rm_host *truth = cluster->hosts[host].truth;

        if (target->host >= 0 && host != (size_t)target->host)
            continue;
        for (size_t nic = 0; nic < truth->nic_count; nic++) {
            if ((target->nics[0] >= 0 && nic != (size_t)target->nics[0]) ||
                (target->rail && rm_host_find_nic(truth, target->rail) != (int)nic))
                continue;
            if (fault->edit_nic)
                change_nic(target, host, nic, fault->edit_nic);
            else
                fault->plant_on_port(target, host, nic);
        }
    }
}

static bool plant(struct rm_sim_cluster *cluster, char *words, struct rm_error *err)
{
    struct target target = { cluster, -1, -1,           { -1, -1 }, { -1, -1 },
                             NULL,    -1, .share = 0.4, .count = 1 };
    const char *name = strsep(&words, ":");
    struct rm_buffer list = { 0 };

    for (const struct fault *fault = faults; fault < faults + RM_COUNT(faults); fault++) {
        if (strcmp(fault->name, name) != 0)
            continue;
        if (!read_arguments(fault, &target, words, err))
            return false;
        if (fault->plant)
            return fault->plant(&target, err);
        plant_on_ports(fault, &target);
        return true;
    }
    for (size_t i = 0; i < RM_COUNT(faults); i++) {
        rm_buffer_add(&list, "\n  ");
        add_usage(&list, &faults[i]);
    }
    rm_reject(err, "a fault is one of these:%s", list.text);
    rm_buffer_clear(&list);
    return false;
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
