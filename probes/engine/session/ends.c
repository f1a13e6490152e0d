/* Which NICs, memory and load a session's transfers use. */
#include "probes/engine/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "topologies/matching.h"

enum {
    LARGE_BYTES = 8 << 20,
    SOFTWARE_LARGE_BYTES = 64 << 10,
    IN_FLIGHT_BYTES = 64 << 20,
    SOFTWARE_IN_FLIGHT_BYTES = 256 << 10,
    CHAINED_BELOW_BYTES = 64 << 10,
    HASHED_QPS = 16,
};

static const struct rm_host *topology(const struct rm_session *session, size_t host)
{
    return session->testbed->hosts[host].topology;
}

static bool is_named(const struct rm_host *host, size_t nic, const char *name)
{
    return strcmp(name, host->nics[nic].name) == 0 || rm_host_find_nic(host, name) == (int)nic;
}

/* Hosts may name a rail differently, so a name means the rail of the first host that has it. */
static bool is_meant(const struct rm_session *session, size_t host, size_t nic, const char *name)
{
    const struct rm_host *ours = topology(session, host);

    for (size_t i = 0; i < session->testbed->host_count; i++) {
        const struct rm_host *theirs = topology(session, i);
        int found = theirs ? rm_host_find_nic(theirs, name) : -1;

        if (found >= 0 && !theirs->nics[found].hidden) {
            found = rm_host_matching_nic(ours, nic, theirs);
            return found >= 0 && is_named(theirs, (size_t)found, name);
        }
    }
    return is_named(ours, nic, name);
}

static bool is_listed(const struct rm_session *session, size_t host, size_t nic, const char *list)
{
    char *copy = rm_strdup(list), *rest = copy;
    bool listed = false;

    for (char *name; !listed && (name = strsep(&rest, ", "));)
        listed = *name && is_meant(session, host, nic, name);
    free(copy);
    return listed;
}

bool rm_session_wants(const struct rm_session *session, size_t host, size_t nic)
{
    const struct rm_host *machine = topology(session, host);

    if (!machine ||
        (session->excluded_nics && is_listed(session, host, nic, session->excluded_nics)))
        return false;
    return session->nics ? is_listed(session, host, nic, session->nics)
                         : machine->nics[nic].role == RM_ROLE_FABRIC;
}

bool rm_session_can_use(const struct rm_session *session, size_t host, size_t nic)
{
    const struct rm_testbed_host *member = &session->testbed->hosts[host];

    return !member->silent && rm_session_wants(session, host, nic) && !member->ports[nic].unusable;
}

static size_t wanted_before(const struct rm_session *session, size_t host, size_t end)
{
    size_t count = 0;

    for (size_t nic = 0; nic < end; nic++)
        count += rm_session_wants(session, host, nic);
    return count;
}

int rm_session_peer_nic(const struct rm_session *session, size_t host, size_t nic, size_t peer)
{
    const struct rm_host *ours = topology(session, host), *theirs = topology(session, peer);

    if (!ours || !theirs)
        return -1;

    int match = rm_host_matching_nic(ours, nic, theirs);

    if (match >= 0 && rm_session_wants(session, peer, (size_t)match))
        return match;
    /* The user may choose ports that are not each other's match. Those pair in order. */
    if (!session->nics || wanted_before(session, host, ours->nic_count) !=
                              wanted_before(session, peer, theirs->nic_count))
        return -1;

    size_t position = wanted_before(session, host, nic);

    for (size_t other = 0; other < theirs->nic_count; other++)
        if (rm_session_wants(session, peer, other) && position-- == 0)
            return (int)other;
    return -1;
}

struct rm_end rm_session_end(const struct rm_session *session, size_t host, size_t nic)
{
    const struct rm_host *machine = topology(session, host);
    const struct rm_numa *numa = rm_host_numa(machine, machine->nics[nic].slot.numa);

    if (!numa && machine->numa_count == 1)
        numa = &machine->numas[0];

    /* A job step that has no core on a node usually may not use its memory either. */
    int node = numa && !hwloc_bitmap_iszero(numa->cpus) ? numa->id : -1;

    return (struct rm_end){ host, nic, { RM_MEMORY_HOST, node }, node };
}

int rm_session_distance(const struct rm_session *session, size_t host, size_t gpu, size_t nic)
{
    enum rm_path path = rm_host_path(topology(session, host), gpu, nic);

    return path == RM_PATH_UNKNOWN ? RM_PATH_NODE : (int)path;
}

static int min_distance(const struct rm_session *session, size_t host, size_t nic)
{
    int nearest_distance = RM_PATH_COUNT;

    for (size_t gpu = 0; gpu < topology(session, host)->gpu_count; gpu++)
        nearest_distance = RM_MIN(nearest_distance, rm_session_distance(session, host, gpu, nic));
    return nearest_distance;
}

const char *rm_session_no_gpu(const struct rm_session *session, size_t host)
{
    const char *reason = session->testbed->hosts[host].no_gpu;

    return reason || topology(session, host)->gpu_count ? reason : "the host has no GPU";
}

struct rm_end rm_session_gpu_end(const struct rm_session *session, size_t host, size_t nic)
{
    const struct rm_host *machine = topology(session, host);
    struct rm_end end = rm_session_end(session, host, nic);

    if (rm_session_no_gpu(session, host))
        return end;

    int nearest_distance = min_distance(session, host, nic);
    size_t *nearest = rm_alloc(machine->gpu_count, sizeof(*nearest)), count = 0, turn = 0;

    for (size_t gpu = 0; gpu < machine->gpu_count; gpu++)
        if (rm_session_distance(session, host, gpu, nic) == nearest_distance)
            nearest[count++] = gpu;
    /* NICs that tie for the same GPUs take them round-robin, to spread the load on GPU links. */
    for (size_t other = 0; other < nic; other++)
        turn += rm_session_wants(session, host, other) &&
                rm_session_distance(session, host, nearest[0], other) == nearest_distance;
    end.memory = (struct rm_place){ RM_MEMORY_GPU, (int)nearest[turn % RM_MAX(count, 1)] };
    free(nearest);
    return end;
}

bool rm_session_gpu_limits_port(const struct rm_session *session, const struct rm_end *end)
{
    const struct rm_host *host = topology(session, end->host);
    const struct rm_nic *nic = &host->nics[end->nic];
    const struct rm_slot *slot = &host->gpus[end->memory.index].slot;
    int top = rm_host_common_bridge(host, slot, rm_nic_gpu_slot(nic));
    double least = rm_slot_bytes_per_s(slot);

    for (int up = slot->bridge; up >= 0 && up != top; up = host->bridges[up].slot.bridge)
        least = fmin(least, rm_slot_bytes_per_s(&host->bridges[up].slot));
    return least <
           fmin(nic->gbps * 1e9 / 8, nic->data_direct ? NAN : rm_slot_bytes_per_s(&nic->slot));
}

bool rm_session_is_software(const struct rm_session *session, const struct rm_end *end)
{
    return topology(session, end->host)->nics[end->nic].software;
}

int64_t rm_session_large_size(const struct rm_session *session, const struct rm_end *from)
{
    return rm_session_is_software(session, from) ? SOFTWARE_LARGE_BYTES : LARGE_BYTES;
}

struct rm_load rm_session_stream(const struct rm_session *session, const struct rm_end *from,
                                 int64_t size_bytes, double duration_s)
{
    bool software = rm_session_is_software(session, from);
    bool chained = !software && size_bytes < CHAINED_BELOW_BYTES;
    int64_t window =
        (software ? SOFTWARE_IN_FLIGHT_BYTES : IN_FLIGHT_BYTES) / RM_MAX(size_bytes, 1);

    /* ECMP hashes each QP onto one path, so a stream needs enough QPs to find free paths. */
    bool hashed = !software && !chained &&
                  topology(session, from->host)->nics[from->nic].layer == RM_LAYER_ETHERNET;

    return (struct rm_load){
        .op = RM_OP_WRITE,
        .size_bytes = size_bytes,
        .qps = software ? 1
               : hashed ? HASHED_QPS
                        : 4,
        .burst = chained ? 16 : 1,
        .threads = chained ? 2 : 1,
        .window = (int)RM_MAX(hashed ? 2 * HASHED_QPS : 4, RM_MIN(window, software ? 32 : 1024)),
        .duration_s = duration_s,
        .warmup_s = RM_MIN(duration_s / 4, 0.05),
    };
}

int rm_far_node(const struct rm_host *host, int near_id)
{
    const struct rm_numa *near = rm_host_numa(host, near_id);
    int far = -1;

    for (size_t i = 0; near && i < host->numa_count; i++) {
        const struct rm_numa *other = &host->numas[i];

        if (other == near || hwloc_bitmap_iszero(other->cpus))
            continue;
        if (other->socket != near->socket)
            return other->id;
        far = other->id;
    }
    return far;
}
