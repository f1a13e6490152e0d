/*
 * The perftest commands that repeat the transfer which best shows a finding, with its device, port,
 * GID index, MTU, partition, service level, traffic class, size, QPs and memory. A table of rates
 * has no settings, so its commands write 8 MiB from host memory.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "reports/handover/handover_internal.h"
#include "results/bins.h"

enum { SENDER, RECEIVER, USUAL_SIZE_BYTES = 8 << 20 };

/* From best to worst. A port that sent nothing borrows a transfer, in place of its sender. */
enum merit { TO_ITSELF, WITH_HEALTHY, BORROWED_HEALTHY, WITH_ANY, BORROWED_ANY, USELESS };

static struct rm_port_name name_of(const struct rm_diagnosis *diagnosis, size_t port)
{
    return (struct rm_port_name){ diagnosis->hosts[port / diagnosis->rail_count],
                                  rm_or_empty(diagnosis->ports[port].nic) };
}

void rm_perftest_gather(struct rm_handover *handover)
{
    const struct rm_diagnosis *diagnosis = handover->diagnosis;
    json_t *ports = json_object();
    const struct rm_sample *sample;

    for (size_t port = 0; port < diagnosis->host_count * diagnosis->rail_count; port++) {
        struct rm_port_name name = name_of(diagnosis, port);

        if (port % diagnosis->rail_count == 0)
            json_object_set_new_nocheck(ports, name.host, json_object());
        if (diagnosis->ports[port].health != RM_HEALTH_ABSENT)
            json_object_set_new_nocheck(json_object_get(ports, name.host), name.nic,
                                        json_integer((json_int_t)port));
    }
    for (size_t run = 0; run < handover->runs->count; run++) {
        for (size_t i = 0; (sample = rm_run_result(handover->runs->items[run], i)); i++) {
            if (!rm_text_equal(sample->probe, RM_PROBE_PAIRS) || sample->peer_count != 1)
                continue;

            int64_t from = rm_json_get_count(json_object_get(ports, sample->host), sample->nic);
            int64_t to =
                rm_json_get_count(json_object_get(ports, sample->peers->host), sample->peers->nic);

            if (from >= 0 && to >= 0)
                *RM_APPEND(handover->pairs, handover->pair_count) =
                    (struct rm_tested_pair){ sample, run, { (size_t)from, (size_t)to } };
            if (sample->access && !rm_text_equal(sample->access, "staged"))
                handover->gpu_access = sample->access;
        }
    }
    json_decref(ports);
}

static bool is_about(const struct rm_handover *handover, const struct rm_finding *finding,
                     size_t port)
{
    const struct rm_fabric *fabric = handover->fabric;
    const struct rm_diagnosis *diagnosis = handover->diagnosis;
    struct rm_port_name name = name_of(diagnosis, port);

    /* A leaf counts with all its rails, and a rail with each host's own name for it. */
    if (!finding->host && finding->subject) {
        int leaf = fabric ? rm_fabric_leaf(fabric, name.host, name.nic) : -1;

        return leaf >= 0 && rm_text_equal(fabric->switches[leaf].name, finding->subject);
    }
    if (!finding->host && !finding->suspect_count)
        name.nic = diagnosis->rails[port % diagnosis->rail_count];
    return rm_fault_covers(finding, name, fabric);
}

/* `own` is the first port that the finding is about, and `about` marks them all. */
static enum merit merit_of(const struct rm_diagnosis *diagnosis, const struct rm_finding *finding,
                           const struct rm_tested_pair *pair, const bool *about, size_t own)
{
    size_t from = pair->ends[SENDER], to = pair->ends[RECEIVER], rails = diagnosis->rail_count;
    enum rm_health partner = diagnosis->ports[about[to] ? from : to].health;
    double halfway = (fmax(finding->bytes_per_s, 0) + finding->expected_bytes_per_s) / 2;
    bool slow = pair->sample->bytes_per_s < halfway, failed = pair->sample->error;

    if (pair->run != finding->run)
        return USELESS;
    if (!about[from] && !about[to])
        return !finding->host || to % rails != own % rails || partner > RM_HEALTH_SUSPECT ? USELESS
               : partner == RM_HEALTH_GOOD ? BORROWED_HEALTHY
                                           : BORROWED_ANY;
    if (from == to)
        return (failed ? finding->kind == RM_ID_FAILED_LOOPBACK
                       : slow && finding->bytes_per_s > 0) &&
                       (finding->host || finding->kind == RM_ID_LOOPBACK_BELOW_MARK)
                   ? TO_ITSELF
                   : USELESS;
    if (from % rails != to % rails || !(slow || failed || isnan(halfway)))
        return USELESS;
    return partner == RM_HEALTH_GOOD ? WITH_HEALTHY : WITH_ANY;
}

/* Of the transfers of most merit, takes the one whose rate is nearest to the finding's. */
static struct rm_tested_pair choose(const struct rm_handover *handover,
                                    const struct rm_finding *finding)
{
    size_t count = handover->diagnosis->host_count * handover->diagnosis->rail_count, own = count;
    bool *about = rm_alloc(count, sizeof(*about));
    struct rm_tested_pair best = { 0 };
    enum merit most = USELESS;
    double nearest = 0;

    for (size_t port = count; port-- > 0;)
        if ((about[port] = is_about(handover, finding, port)))
            own = port;
    for (size_t i = 0; own < count && i < handover->pair_count; i++) {
        const struct rm_tested_pair *pair = &handover->pairs[i];
        enum merit merit = merit_of(handover->diagnosis, finding, pair, about, own);
        double distance = fabs(fmax(pair->sample->bytes_per_s, 0) - fmax(finding->bytes_per_s, 0));

        if (merit < most || (merit == most && distance < nearest)) {
            best = *pair;
            most = merit;
            nearest = distance;
        }
    }
    if (most == BORROWED_HEALTHY || most == BORROWED_ANY)
        best.ends[SENDER] = own;
    free(about);
    return best;
}

static const json_t *details_of(const struct rm_run *run, const char *host, const char *key)
{
    const struct rm_run_host *recorded = rm_run_host(run, host);

    return recorded ? json_object_get(recorded->details, key) : NULL;
}

static void add_number(struct rm_buffer *line, const char *flag, int64_t value, int64_t least)
{
    if (value >= least)
        rm_buffer_printf(line, " %s%lld", flag, (long long)value);
}

/* A port that was down has no settings in the run, so its partner's stand in. */
static void add_port(struct rm_document *doc, struct rm_buffer *line, const struct rm_run *run,
                     struct rm_port_name name, struct rm_port_name partner)
{
    const json_t *own = json_object_get(details_of(run, name.host, "ports"), name.nic);
    const json_t *port =
        own ? own : json_object_get(details_of(run, partner.host, "ports"), partner.nic);
    const char *device = rm_say(doc, "%.*s", (int)strcspn(name.nic, "/"), name.nic);
    const char *pkey = rm_json_get_string(port, "pkey");
    int64_t number = 1;

    if (strchr(name.nic, '/'))
        rm_parse_int(strchr(name.nic, '/') + 1, &number);
    device = rm_shell_word(doc, device);
    rm_buffer_printf(line, " -d %s -i %lld", device, (long long)number);
    if (!rm_text_equal(rm_json_get_string(port, "gid_type"), "InfiniBand"))
        add_number(line, "-x ", rm_json_get_count(port, "gid_index"), 0);
    add_number(line, "-m ", rm_json_get_count(port, "mtu_bytes"), 1);

    /* perftest takes a partition by its index, which the subnet manager may change. */
    if (pkey && !rm_text_equal(pkey, "0xffff"))
        rm_buffer_printf(line,
                         " --pkey_index=\"$(cd /sys/class/infiniband/%s/ports/%lld/pkeys && grep "
                         "-lxF -e %s [0-9]*)\"",
                         device, (long long)number, rm_shell_word(doc, pkey));
}

static void add_end(struct rm_handover *handover, const struct rm_tested_pair *pair, int end)
{
    struct rm_document *doc = &handover->doc;
    const struct rm_sample *sample = pair->sample;
    const struct rm_run *run = handover->runs->items[pair->run];
    struct rm_port_name name = name_of(handover->diagnosis, pair->ends[end]);
    struct rm_port_name partner = name_of(handover->diagnosis, pair->ends[!end]);
    const struct rm_host *host = rm_run_machine(&handover->machines, run, name.host, NULL);
    const json_t *settings = details_of(run, name.host, "settings");
    const char *memory = end == SENDER ? sample->memory : sample->peer_memory;
    const char *access = sample->access && !rm_text_equal(sample->access, "staged")
                             ? sample->access
                             : handover->gpu_access;
    int gpu = rm_memory_index(memory, "gpu"), numa = rm_memory_index(memory, "numa");
    struct rm_buffer line = { 0 };

    if (numa >= 0 && host && host->numa_count > 1)
        rm_buffer_printf(&line, "numactl -N %d -m %d ", numa, numa);
    rm_buffer_add(&line, rm_text_equal(sample->op, "read") ? "ib_read_bw" : "ib_write_bw");
    add_port(doc, &line, run, name, partner);
    add_number(&line, "-S ",
               sample->service_level >= 0 ? sample->service_level
                                          : rm_json_get_count(settings, "service_level"),
               1);
    add_number(&line, "--tclass=", rm_json_get_count(settings, "traffic_class"), 1);
    add_number(&line, "-s ", sample->size_bytes > 0 ? sample->size_bytes : USUAL_SIZE_BYTES, 1);
    add_number(&line, "-q ", sample->qps, 1);
    rm_buffer_add(&line, rm_text_equal(sample->direction, "two-way") ? " -b" : "");
    rm_buffer_add(&line, " -D 10 -F --report_gbits");
    if (gpu >= 0 && host && (size_t)gpu < host->gpu_count && host->gpus[gpu].slot.pci)
        rm_buffer_printf(&line, " --use_cuda_bus_id=%s",
                         rm_shell_word(doc, host->gpus[gpu].slot.pci));
    else
        add_number(&line, "--use_cuda=", gpu, 0);
    if (gpu >= 0 && rm_text_equal(access, RM_DATA_DIRECT))
        rm_buffer_add(&line, " --use_cuda_dmabuf --use_data_direct");
    else if (gpu >= 0 && rm_text_equal(access, "dmabuf"))
        rm_buffer_add(&line, " --use_cuda_dmabuf");
    if (end == SENDER)
        rm_buffer_printf(&line, " %s%s", *partner.host == '-' ? "-- " : "",
                         rm_shell_word(doc, partner.host));
    RM_DOC(doc, FIELD, rm_say(doc, "%s, on %s:", end == SENDER ? "Client" : "Server", name.host),
           .code = line.text);
    rm_buffer_clear(&line);
}

void rm_perftest_add(struct rm_handover *handover, const struct rm_finding *finding)
{
    struct rm_tested_pair pair = choose(handover, finding);

    if (!pair.sample)
        return;
    add_end(handover, &pair, RECEIVER);
    add_end(handover, &pair, SENDER);
}
