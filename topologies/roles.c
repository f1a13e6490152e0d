/*
 * Every port starts as a rail, and the table `rules` at the end excludes ports, in its order. Each
 * rule judges among the ports that the earlier ones left. A rail that is down or slow must stay a
 * rail, so that it is reported: a rule excludes a port only if the GPUs have their rails without
 * it. For that reason the second port of a host's only card stays a rail when it is down.
 */
#include "topologies/roles.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/subnets.h"

/* The ports of one link layer. */
struct network {
    size_t ports, close_ports, live_ports;
    double gbps;
};

/* Statistics for the rules, over the ports that are still candidates. */
struct survey {
    const struct rm_host *host;
    size_t gpus_with_close_port, fast_ports;
    const struct rm_nic *fastest;
    uint16_t fast_close_ports[RM_MAX_GPUS];
    struct network infiniband, ethernet;
    uint16_t index_on_card[RM_MAX_NICS]; /* from 0; a card's ports are adjacent */
};

static bool is_close_to_a_gpu(const struct rm_host *host, size_t nic)
{
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
        if (rm_host_is_close(host, gpu, nic))
            return true;
    return false;
}

static bool is_slow(const struct survey *survey, const struct rm_nic *nic)
{
    return survey->fastest && nic->gbps <= survey->fastest->gbps / 2;
}

static void survey_ports(struct survey *survey)
{
    const struct rm_host *host = survey->host;

    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];
        struct network *network =
            nic->layer == RM_LAYER_INFINIBAND ? &survey->infiniband : &survey->ethernet;

        if (i && rm_nic_same_card(nic - 1, nic))
            survey->index_on_card[i] = (uint16_t)(survey->index_on_card[i - 1] + 1);
        if (nic->role != RM_ROLE_FABRIC)
            continue;
        if (nic->gbps > (survey->fastest ? survey->fastest->gbps : 0))
            survey->fastest = nic;
        if (nic->layer != RM_LAYER_UNKNOWN) {
            network->ports++;
            network->live_ports += nic->state != RM_PORT_DOWN;
            network->close_ports += is_close_to_a_gpu(host, i);
            network->gbps += isnan(nic->gbps) ? 0 : nic->gbps;
        }
    }
}

static struct survey take_survey(const struct rm_host *host)
{
    struct survey survey = { .host = host };

    survey_ports(&survey);
    for (size_t i = 0; i < host->nic_count; i++)
        survey.fast_ports +=
            host->nics[i].role == RM_ROLE_FABRIC && !is_slow(&survey, &host->nics[i]);
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        bool has_close_port = false;

        for (size_t i = 0; i < host->nic_count; i++) {
            if (host->nics[i].role == RM_ROLE_FABRIC && rm_host_is_close(host, gpu, i)) {
                has_close_port = true;
                survey.fast_close_ports[gpu] += !is_slow(&survey, &host->nics[i]);
            }
        }
        survey.gpus_with_close_port += has_close_port;
    }
    return survey;
}

static bool is_software(const struct survey *survey, size_t nic)
{
    return survey->host->nics[nic].software;
}

/* Azure's images give this name to the accelerated Ethernet interface. */
static bool is_named_front_end(const struct survey *survey, size_t nic)
{
    return rm_text_starts(survey->host->nics[nic].name, "mlx5_an");
}

static bool manages_nvswitches(const struct survey *survey, size_t nic)
{
    return survey->host->nics[nic].nvswitch_management;
}

/* Orders the functions of one port: one that can be opened, the physical one, one that works. */
static int preference(const struct rm_nic *nic)
{
    return 4 * !nic->hidden + 2 * !nic->physfn + rm_nic_is_usable(nic);
}

/* The functions of a port share its cable, so one of them is the rail. */
static bool is_spare_function(const struct survey *survey, size_t nic)
{
    const struct rm_host *host = survey->host;
    const struct rm_nic *port = &host->nics[nic];

    for (size_t i = 0; i < host->nic_count; i++)
        if ((port->physfn || host->nics[i].physfn) && rm_nic_same_port(&host->nics[i], port) &&
            preference(&host->nics[i]) + (i < nic) > preference(port))
            return true;
    return false;
}

/* The best state of the adjacent ports on this port's card; unknown for a single-port card. */
static enum rm_port_state neighbour_state(const struct survey *survey, size_t nic)
{
    const struct rm_host *host = survey->host;
    enum rm_port_state state =
        survey->index_on_card[nic] ? host->nics[nic - 1].state : RM_PORT_UNKNOWN;

    if (nic + 1 < host->nic_count && survey->index_on_card[nic + 1])
        state = RM_MAX(state, host->nics[nic + 1].state);
    return state;
}

/* A port that is down on every card is taken as uncabled. Down on only some, it is a fault. */
static bool is_uncabled(const struct survey *survey, size_t nic)
{
    const struct rm_host *host = survey->host;
    size_t working_cards = 0;

    if (neighbour_state(survey, nic) == RM_PORT_UNKNOWN)
        return false;
    for (size_t i = 0; i < host->nic_count; i++) {
        if (host->nics[i].role != RM_ROLE_FABRIC ||
            survey->index_on_card[i] != survey->index_on_card[nic])
            continue;
        if (host->nics[i].state != RM_PORT_DOWN)
            return false;
        working_cards += neighbour_state(survey, i) == RM_PORT_ACTIVE;
    }
    return working_cards > 1;
}

/* Compares by: ports near GPUs, an active link, total rate, then the number of near ports. */
static bool ethernet_wins(const struct network *ethernet, const struct network *infiniband)
{
    if (!ethernet->close_ports != !infiniband->close_ports)
        return ethernet->close_ports > 0;
    if (!ethernet->live_ports != !infiniband->live_ports && !infiniband->close_ports)
        return ethernet->live_ports > 0;
    if (ethernet->gbps > 0 && infiniband->gbps > 0)
        return ethernet->gbps > infiniband->gbps;
    return ethernet->close_ports > infiniband->close_ports;
}

static bool is_on_secondary_network(const struct survey *survey, size_t nic)
{
    enum rm_link_layer layer = survey->host->nics[nic].layer;

    return survey->infiniband.ports && survey->ethernet.ports && layer != RM_LAYER_UNKNOWN &&
           ethernet_wins(&survey->ethernet, &survey->infiniband) == (layer == RM_LAYER_INFINIBAND);
}

/* A virtual function's PCI ID is not its card's, so it cannot show that the kinds differ. */
static bool is_same_kind(const struct rm_nic *a, const struct rm_nic *b)
{
    if (a->place && !a->slot.pci_id && !b->slot.pci_id) /* ibstatus names no model */
        return true;
    return !a->physfn != !b->physfn ||
           (a->slot.pci_id && rm_text_equal(a->slot.pci_id, b->slot.pci_id));
}

/* Whether its card has a fast port, and this port of another such card is fast. */
static bool is_fast_on_other_cards(const struct survey *survey, size_t nic)
{
    const struct rm_nic *nics = survey->host->nics;
    bool beside = false, elsewhere = false;

    for (size_t i = 0; i < survey->host->nic_count; i++) {
        if (nics[i].role != RM_ROLE_FABRIC || is_slow(survey, &nics[i]))
            continue;
        beside |= rm_nic_same_card(&nics[i], &nics[nic]);
        elsewhere |= nics[i].gbps > 0 && is_same_kind(&nics[i], &nics[nic]) &&
                     survey->index_on_card[i] == survey->index_on_card[nic] &&
                     neighbour_state(survey, i) != RM_PORT_UNKNOWN;
    }
    return beside && elsewhere;
}

/*
 * Whether the rails are incomplete without the port: there are fewer fast ports than GPUs, or half
 * of the GPUs have more fast ports than the port's GPU. If no switch shows its GPU, the ports of
 * its kind must divide evenly among the GPUs, and the fast ones must not.
 */
static bool fills_a_gap(const struct survey *survey, size_t nic)
{
    const struct rm_host *host = survey->host;
    size_t gpus = host->gpu_count, own = SIZE_MAX, better = 0, alike = 0;

    for (size_t gpu = 0; gpu < gpus; gpu++)
        if (rm_host_is_close(host, gpu, nic))
            own = RM_MIN(own, survey->fast_close_ports[gpu]);
    for (size_t gpu = 0; gpu < gpus; gpu++)
        better += survey->fast_close_ports[gpu] > own;
    for (size_t i = 0; i < host->nic_count; i++)
        alike +=
            host->nics[i].role == RM_ROLE_FABRIC && is_same_kind(&host->nics[i], &host->nics[nic]);
    if (!gpus || survey->fast_ports < gpus)
        return true;
    if (own != SIZE_MAX)
        return 2 * better >= gpus;
    return alike % gpus == 0 && survey->fast_ports % gpus != 0;
}

/*
 * Whether the port is a slower kind of NIC, with at most half the rate of the fastest. A rail that
 * merely trained low must stay a rail. That is any port whose GPU has no fast one nearby, and a
 * card of the fastest's kind that fills a gap or whose counterpart on another card is fast.
 */
static bool is_slower(const struct survey *survey, size_t nic)
{
    const struct rm_host *host = survey->host;
    const struct rm_nic *port = &host->nics[nic];

    if (!is_slow(survey, port))
        return false;
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
        if (rm_host_is_close(host, gpu, nic) && !survey->fast_close_ports[gpu])
            return false;
    return !is_same_kind(port, survey->fastest) ||
           !(is_fast_on_other_cards(survey, nic) || fills_a_gap(survey, nic));
}

/* Whether the port is far from the GPUs while at least 7 in 8 of them have a close port. */
static bool is_far(const struct survey *survey, size_t nic)
{
    size_t gpus = survey->host->gpu_count;

    return gpus && survey->gpus_with_close_port >= gpus - gpus / 8 &&
           !is_close_to_a_gpu(survey->host, nic);
}

static bool is_on_second_fabric(const struct survey *survey, size_t nic)
{
    return rm_is_on_second_fabric(survey->host, nic);
}

/* The active rails, and the inactive ones of a port's kind. */
struct activity {
    size_t active, active_alike, inactive_alike;
    size_t fewest, most; /* of the active rails that are close to one GPU */
};

static struct activity count_activity(const struct rm_host *host, const struct rm_nic *port)
{
    struct activity count = { .fewest = SIZE_MAX };

    for (const struct rm_nic *nic = host->nics; nic < host->nics + host->nic_count; nic++) {
        bool alike = nic->role == RM_ROLE_FABRIC && (!nic->slot.pci_id || is_same_kind(nic, port));

        count.active += rm_nic_is_usable(nic);
        count.active_alike += alike && rm_nic_is_usable(nic);
        count.inactive_alike += alike && !rm_nic_is_usable(nic);
    }
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        size_t close = 0;

        for (size_t i = 0; i < host->nic_count; i++)
            close += rm_nic_is_usable(&host->nics[i]) && rm_host_is_close(host, gpu, i);
        count.fewest = RM_MIN(count.fewest, close);
        count.most = RM_MAX(count.most, close);
    }
    return count;
}

/* An inactive port of another kind than the active rails, of which each GPU has one. */
static bool is_unused_card(const struct survey *survey, size_t nic)
{
    const struct rm_host *host = survey->host;

    if (!host->gpu_count || rm_nic_is_usable(&host->nics[nic]))
        return false;

    struct activity count = count_activity(host, &host->nics[nic]);

    return !count.active_alike && count.inactive_alike < count.active &&
           count.active >= host->gpu_count && (count.fewest || !count.most);
}

/* One of a few inactive ports, without which the GPUs have equally many rails of its kind. */
static bool is_surplus(const struct survey *survey, size_t nic)
{
    const struct rm_host *host = survey->host;

    if (!host->gpu_count || rm_nic_is_usable(&host->nics[nic]))
        return false;

    struct activity count = count_activity(host, &host->nics[nic]);

    return count.active_alike == count.active && count.active % host->gpu_count == 0 &&
           count.fewest == count.most && 2 * count.inactive_alike <= host->gpu_count;
}

static bool has_default_route(const struct survey *survey, size_t nic)
{
    const struct rm_host *host = survey->host;
    const char *netdev = host->nics[nic].netdev;

    return netdev && rm_text_equal(netdev, host->socket_interface) && host->gpu_count &&
           survey->fast_ports > host->gpu_count && !is_close_to_a_gpu(host, nic);
}

static bool is_hidden(const struct survey *survey, size_t nic)
{
    return survey->host->nics[nic].hidden;
}

/* A rule that would leave no rail is skipped, unless it is `unconditional`. */
struct rule {
    bool (*excludes)(const struct survey *survey, size_t nic);
    const char *reason;
    bool unconditional;
};

static const char surplus_reason[] = "not active, and every GPU has an active rail";
static const struct rule hidden_rule = { is_hidden, "this process may not open it", true };

static const struct rule rules[] = {
    { is_named_front_end, "the front-end NIC", true },
    { manages_nvswitches, "it manages the NVSwitches", true },
    { is_software, "software RDMA beside real NICs" },
    { is_spare_function, "another function of its port is used" },
    { is_on_secondary_network, "on a different link layer from the rails" },
    { is_slower, "slower than the rails" },
    { is_far, "further from the GPUs than the rails" },
    { has_default_route, "it carries the default route" },
    { is_uncabled, "down on every card, so assumed to be uncabled" },
    { is_on_second_fabric, rm_second_fabric_reason },
    { is_unused_card, "not active, and a different model from the rails" },
    { is_surplus, surplus_reason },
};

/* Returns the number of rails that remain. */
static size_t apply(struct rm_host *host, const struct rule *rule)
{
    struct survey survey = take_survey(host);
    bool *excluded = rm_alloc(host->nic_count, sizeof(*excluded));
    size_t remaining = 0;

    for (size_t i = 0; i < host->nic_count; i++) {
        if (host->nics[i].role == RM_ROLE_FABRIC) {
            excluded[i] = rule->excludes(&survey, i);
            remaining += !excluded[i];
        }
    }
    for (size_t i = 0; i < host->nic_count && (remaining || rule->unconditional); i++) {
        if (excluded[i]) {
            host->nics[i].role = RM_ROLE_OTHER;
            host->nics[i].role_reason = rule->reason;
        }
    }
    free(excluded);
    return remaining;
}

static void apply_rules(struct rm_host *host, bool among_visible)
{
    for (size_t i = 0; i < host->nic_count; i++) {
        host->nics[i].role = RM_ROLE_FABRIC;
        host->nics[i].role_reason = NULL;
    }
    if (among_visible)
        apply(host, &hidden_rule);
    for (size_t i = 0; i < RM_COUNT(rules); i++)
        apply(host, &rules[i]);
}

/* A surplus port looks the same as a rail that is down beside a storage port on its network. */
static void warn_of_surplus(struct rm_host *host)
{
    for (size_t i = 0; i < host->nic_count; i++)
        if (host->nics[i].role_reason == surplus_reason && !host->nics[i].hidden)
            rm_warn_with(&host->warnings, RM_ID_PORT_STATE,
                         "If it should be up, check its cable and switch port.",
                         "%s is not active. It is not counted as a rail, because every GPU has an "
                         "active one.",
                         rm_host_nic_label(host, i));
}

/* Chooses rails among all ports. If none of those can be opened, retries with openable ports. */
void rm_host_assign_roles(struct rm_host *host)
{
    apply_rules(host, false);
    rm_warn_of_subnets(host);
    warn_of_surplus(host);
    if (!apply(host, &hidden_rule))
        apply_rules(host, true);
}
