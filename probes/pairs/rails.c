/* Which ports form each rail, which rails can be loaded together, and which are untestable. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "probes/pairs/pairs_internal.h"
#include "topologies/fabric.h"

/* More than two ports at full rate can exhaust the bandwidth of one NUMA node's memory. */
enum { RAILS_PER_MEMORY = 2, PKEY_VALUE_BITS = 0x7fff };

static const struct rm_testbed_host *member(const struct rm_pairs *pairs, size_t host)
{
    return &pairs->session->testbed->hosts[host];
}

static const struct rm_port *port_of(const struct rm_pairs *pairs, size_t host, size_t rail)
{
    return &member(pairs, host)->ports[pairs->rails[rail].ends[host].nic];
}

static bool is_on_a_rail(const struct rm_pairs *pairs, size_t host, size_t nic)
{
    for (size_t rail = 0; rail < pairs->rail_count; rail++)
        if (pairs->rails[rail].present[host] && pairs->rails[rail].ends[host].nic == nic)
            return true;
    return false;
}

/* Whether the NIC's data stays below its own PCIe switch. */
static bool stays_local(const struct rm_host *host, const struct rm_end *end)
{
    return end->memory.kind == RM_MEMORY_GPU &&
           rm_host_path(host, (size_t)end->memory.index, end->nic) == RM_PATH_PIX;
}

static bool share_a_link(const struct rm_host *host, const struct rm_end *a, const struct rm_end *b)
{
    const struct rm_slot *one = &host->nics[a->nic].slot, *other = &host->nics[b->nic].slot;
    int bridge = rm_host_common_bridge(host, one, other);

    if (one->pci && other->pci && rm_nic_same_card(&host->nics[a->nic], &host->nics[b->nic]))
        return true;
    if (a->memory.kind == RM_MEMORY_GPU && b->memory.kind == RM_MEMORY_GPU &&
        a->memory.index == b->memory.index)
        return true;
    return bridge >= 0 && host->bridges[bridge].is_switch &&
           !(stays_local(host, a) && stays_local(host, b));
}

static bool fits_batch(const struct rm_pairs *pairs, size_t host, const struct rm_end *end,
                       size_t batch)
{
    const struct rm_host *topology = member(pairs, host)->topology;
    size_t neighbours = 0;

    for (size_t rail = 0; rail < pairs->rail_count; rail++) {
        const struct rm_end *other = &pairs->rails[rail].ends[host];

        if (pairs->rails[rail].batch != batch || !pairs->rails[rail].present[host])
            continue;
        if (share_a_link(topology, end, other))
            return false;
        neighbours += !stays_local(topology, other) && other->cpu_numa == end->cpu_numa;
    }
    return stays_local(topology, end) || neighbours < RAILS_PER_MEMORY;
}

/*
 * Past a host bridge, GPUDirect cannot fill a link and NCCL does not use it. Host memory is
 * used there, because the slow path to the GPU would hide the state of the port.
 */
static struct rm_end choose_end(struct rm_pairs *pairs, size_t host, size_t nic)
{
    struct rm_end end = rm_session_gpu_end(pairs->session, host, nic);
    const struct rm_host *topology = member(pairs, host)->topology;

    if (end.memory.kind != RM_MEMORY_GPU)
        return end;
    if (pairs->spares_gpus && !topology->nics[nic].data_direct)
        return rm_session_end(pairs->session, host, nic);

    enum rm_path path = rm_host_path(topology, (size_t)end.memory.index, nic);

    if ((path == RM_PATH_UNKNOWN ? topology->gpu_count == 1 : path <= RM_PATH_PXB) &&
        !rm_session_gpu_limits_port(pairs->session, &end))
        return end;
    pairs->far_from_gpus++;
    return rm_session_end(pairs->session, host, nic);
}

static void add_rail(struct rm_pairs *pairs, size_t first, size_t nic)
{
    const struct rm_session *session = pairs->session;
    struct rm_rail rail = {
        .name = rm_host_nic_label(member(pairs, first)->topology, nic),
        .ends = rm_alloc(pairs->host_count, sizeof(*rail.ends)),
        .present = rm_alloc(pairs->host_count, sizeof(*rail.present)),
        .failures = rm_alloc(pairs->host_count, sizeof(*rail.failures)),
        .best = rm_alloc(pairs->host_count, sizeof(*rail.best)),
        .leaves = rm_alloc(pairs->host_count, sizeof(*rail.leaves)),
    };

    for (size_t host = 0; host < pairs->host_count; host++) {
        int own = rm_session_peer_nic(session, first, nic, host);
        const char *label = rail.name;

        if (own >= 0 && !is_on_a_rail(pairs, host, (size_t)own)) {
            rail.present[host] = true;
            rail.ends[host] = choose_end(pairs, host, (size_t)own);
            label = rm_host_nic_label(member(pairs, host)->topology, (size_t)own);
        }
        rail.leaves[host] = session->fabric
                                ? rm_fabric_leaf(session->fabric, member(pairs, host)->name, label)
                                : -1;
    }
    rm_host_order_make(&rail.order, rail.leaves, pairs->host_count, session->seed);
    /* Hosts that a launcher lists together mostly share a leaf, so other jobs disturb less. */
    for (size_t host = 0; pairs->prolog && !session->fabric && host < pairs->host_count; host++)
        rail.order.hosts[host] = host;
    while (!rm_session_is_software(session, &rail.ends[first]) &&
           !fits_batch(pairs, first, &rail.ends[first], rail.batch))
        rail.batch++;
    pairs->batch_count = RM_MAX(pairs->batch_count, rail.batch + 1);
    *RM_APPEND(pairs->rails, pairs->rail_count) = rail;
}

static size_t add_rails_of(struct rm_pairs *pairs, size_t host, bool count_only)
{
    const struct rm_host *topology = member(pairs, host)->topology;
    size_t wanted = 0;

    for (size_t nic = 0; topology && nic < topology->nic_count; nic++) {
        if (!rm_session_wants(pairs->session, host, nic))
            continue;
        wanted++;
        if (!count_only && !is_on_a_rail(pairs, host, nic))
            add_rail(pairs, host, nic);
    }
    return wanted;
}

/* The host with the most NICs goes first, so that the batches are planned for a whole machine. */
void rm_pairs_find_rails(struct rm_pairs *pairs)
{
    size_t fullest = 0, most = 0;

    for (size_t host = 0; host < pairs->host_count; host++) {
        size_t wanted = add_rails_of(pairs, host, true);

        fullest = wanted > most ? host : fullest;
        most = RM_MAX(most, wanted);
    }
    add_rails_of(pairs, fullest, false);
    for (size_t host = 0; host < pairs->host_count; host++)
        add_rails_of(pairs, host, false);
}

void rm_pairs_clear(struct rm_pairs *pairs)
{
    for (size_t rail = 0; rail < pairs->rail_count; rail++) {
        free(pairs->rails[rail].ends);
        free(pairs->rails[rail].present);
        free(pairs->rails[rail].failures);
        free(pairs->rails[rail].best);
        free(pairs->rails[rail].leaves);
        rm_host_order_clear(&pairs->rails[rail].order);
    }
    free(pairs->rails);
}

bool rm_pairs_can_use(const struct rm_pairs *pairs, size_t host, size_t rail)
{
    return pairs->rails[rail].present[host] && !member(pairs, host)->silent &&
           !port_of(pairs, host, rail)->unusable;
}

static bool same_partition(const struct rm_port *a, const struct rm_port *b)
{
    return a->pkey < 0 || b->pkey < 0 || !((a->pkey ^ b->pkey) & PKEY_VALUE_BITS);
}

static bool same_network(const struct rm_port *a, const struct rm_port *b)
{
    return same_partition(a, b) && (!a->subnet || !b->subnet || strcmp(a->subnet, b->subnet) == 0);
}

bool rm_pairs_can_connect(const struct rm_pairs *pairs, size_t host, size_t other, size_t rail)
{
    return rm_pairs_can_use(pairs, host, rail) && rm_pairs_can_use(pairs, other, rail) &&
           same_network(port_of(pairs, host, rail), port_of(pairs, other, rail));
}

static struct rm_note finding_on(const struct rm_pairs *pairs, enum rm_finding_id id, size_t host,
                                 size_t rail)
{
    struct rm_note note = rm_note_finding(id);

    note.finding.host = member(pairs, host)->name;
    note.finding.nic =
        rm_host_nic_label(member(pairs, host)->topology, pairs->rails[rail].ends[host].nic);
    return note;
}

static bool is_down(const struct rm_pairs *pairs, size_t host, size_t rail)
{
    enum rm_port_state state =
        member(pairs, host)->topology->nics[pairs->rails[rail].ends[host].nic].state;

    return state == RM_PORT_DOWN || state == RM_PORT_INIT;
}

static bool note_unusable(struct rm_pairs *pairs, size_t rail, struct rm_error *err)
{
    struct rm_note whole = rm_note_finding(RM_ID_DEAD_RAIL);
    size_t present = 0, down = 0;

    for (size_t host = 0; host < pairs->host_count; host++) {
        present += pairs->rails[rail].present[host];
        down += pairs->rails[rail].present[host] && port_of(pairs, host, rail)->unusable &&
                is_down(pairs, host, rail);
    }
    whole.finding.nic = pairs->rails[rail].name;
    whole.finding.remedy = "Cable it, or leave it out with --exclude-nics.";
    if (down == present && present > 1)
        return rm_session_note(pairs->session, whole, err, "%s is down on all %zu hosts.",
                               whole.finding.nic, present);
    for (size_t host = 0; host < pairs->host_count; host++) {
        if (!pairs->rails[rail].present[host] || !port_of(pairs, host, rail)->unusable)
            continue;

        struct rm_note note = finding_on(
            pairs, is_down(pairs, host, rail) ? RM_ID_PORT_DOWN : RM_ID_UNUSABLE_PORT, host, rail);
        const char *reason = port_of(pairs, host, rail)->unusable;

        if (!rm_session_note(pairs->session, note, err, "%s %s: %s%s", note.finding.host,
                             note.finding.nic, reason, rm_full_stop(reason)))
            return false;
    }
    return true;
}

/* Boyer-Moore vote: returns a port in the rail's majority network, if there is a majority. */
static const struct rm_port *likely_majority(const struct rm_pairs *pairs, size_t rail)
{
    const struct rm_port *leader = NULL;
    size_t lead = 0;

    for (size_t host = 0; host < pairs->host_count; host++) {
        if (!rm_pairs_can_use(pairs, host, rail))
            continue;
        leader = lead ? leader : port_of(pairs, host, rail);
        lead = same_network(leader, port_of(pairs, host, rail)) ? lead + 1 : lead - 1;
    }
    return leader;
}

static bool note_wrong_network(struct rm_pairs *pairs, size_t host, size_t rail,
                               const struct rm_port *usual, struct rm_error *err)
{
    const struct rm_port *own = port_of(pairs, host, rail);
    bool partition = !same_partition(own, usual);
    struct rm_note note =
        finding_on(pairs, partition ? RM_ID_WRONG_PARTITION : RM_ID_WRONG_SUBNET, host, rail);

    if (partition)
        return rm_session_note(
            pairs->session, note, err, "%s %s has P_Key 0x%04x, and the rest of its rail 0x%04x.",
            note.finding.host, note.finding.nic, (unsigned)own->pkey, (unsigned)usual->pkey);
    return rm_session_note(pairs->session, note, err,
                           "%s %s is in %s, and the rest of its rail in %s.", note.finding.host,
                           note.finding.nic, own->subnet, usual->subnet);
}

static bool note_wrong_networks(struct rm_pairs *pairs, size_t rail, struct rm_error *err)
{
    const struct rm_port *usual = likely_majority(pairs, rail);
    struct rm_note split = rm_note_finding(RM_ID_SPLIT_RAIL);
    size_t usable = 0, alike = 0;

    for (size_t host = 0; usual && host < pairs->host_count; host++) {
        usable += rm_pairs_can_use(pairs, host, rail);
        alike +=
            rm_pairs_can_use(pairs, host, rail) && same_network(usual, port_of(pairs, host, rail));
    }
    split.finding.nic = pairs->rails[rail].name;
    if (alike < usable && alike * 2 <= usable)
        return rm_session_note(pairs->session, split, err,
                               "The ports of rail %s have different P_Keys or subnets, and no "
                               "majority shows which is right.",
                               split.finding.nic);
    for (size_t host = 0; usual && host < pairs->host_count; host++)
        if (rm_pairs_can_use(pairs, host, rail) &&
            !same_network(usual, port_of(pairs, host, rail)) &&
            !note_wrong_network(pairs, host, rail, usual, err))
            return false;
    return true;
}

bool rm_pairs_note_untestable_ports(struct rm_pairs *pairs, struct rm_error *err)
{
    for (size_t rail = 0; rail < pairs->rail_count; rail++)
        if (!note_unusable(pairs, rail, err) || !note_wrong_networks(pairs, rail, err))
            return false;
    return true;
}
