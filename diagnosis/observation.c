/*
 * Judges what a watched job did. Each rule needs LEAST_BYTES of the traffic that it is about.
 *
 * - tcp-fallback: the job had a TCP connection to another host, and RDMA carried less than
 *   NEGLIGIBLE of what the busiest interface sent.
 * - ipoib-traffic: IPoIB carried at least NEGLIGIBLE of what RDMA did.
 * - idle-rail: a rail carried less than NEGLIGIBLE of an even share.
 */
#include "diagnosis/observation.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/fields.h"
#include "base/json.h"
#include "base/units.h"

#define WHOLE(member, kind) RM_FIELD(struct rm_observation, member, kind)
#define NIC(member, kind) RM_FIELD(struct rm_observed_nic, member, kind)

#define LEAST_BYTES 1048576.0 /* a launcher alone can send this much */
#define PACKET_BYTES 4096.0   /* the size assumed for a packet where only packets are counted */
#define NEGLIGIBLE 0.1

static const struct rm_field observation_fields[] = {
    WHOLE(host, TEXT),
    WHOLE(software, BOOL),
    WHOLE(exit_status, INT),
    WHOLE(elapsed_s, REAL),
    WHOLE(polls, INT),
    WHOLE(peak_qps, INT),
    WHOLE(predicted_qps, COUNT),
    WHOLE(prediction, TEXT),
    WHOLE(ipoib_bytes, REAL),
    WHOLE(interface, TEXT),
    WHOLE(interface_bytes, REAL),
    { 0 },
};

static const struct rm_field nic_fields[] = {
    NIC(name, TEXT),          NIC(rail, BOOL),
    NIC(peak_qps, INT),       NIC(peak_rc_qps, INT),
    NIC(peak_processes, INT), NIC(other_qps, INT),
    NIC(sent_bytes, REAL),    NIC(sent_packets, REAL),
    NIC(share, REAL),         { 0 },
};

static double volume(const struct rm_observed_nic *nic)
{
    return isnan(nic->sent_bytes) ? nic->sent_packets * PACKET_BYTES : nic->sent_bytes;
}

static struct rm_shown bytes_text(double bytes)
{
    return rm_show_size((int64_t)fmin(bytes, 0x1p62));
}

static void judge_rails(struct rm_observation *observation)
{
    struct rm_buffer idle = { 0 };
    size_t rails = 0, count = 0;

    for (size_t i = 0; i < observation->nic_count; i++)
        rails += observation->nics[i].rail;
    for (size_t i = 0; i < observation->nic_count; i++) {
        const struct rm_observed_nic *nic = &observation->nics[i];

        if (nic->rail && nic->share < NEGLIGIBLE / (double)rails) {
            rm_buffer_join(&idle, ", ", nic->name);
            count++;
        }
    }
    if (count)
        rm_findings_addf(&observation->findings, rm_finding_of(RM_ID_IDLE_RAIL),
                         "%zu of %zu rails carried almost no traffic: %s.", count, rails,
                         idle.text);
    rm_buffer_clear(&idle);
}

static void judge_sockets(struct rm_observation *observation, double rdma_bytes, bool counted)
{
    bool no_rdma = counted ? rdma_bytes < NEGLIGIBLE * observation->interface_bytes
                           : observation->peak_qps == 0 || !observation->nic_count;

    if (observation->tcp && observation->interface_bytes >= LEAST_BYTES && no_rdma)
        rm_findings_addf(&observation->findings, rm_finding_of(RM_ID_TCP_FALLBACK),
                         "The job used TCP instead of RDMA: %s left through %s, and %s.",
                         bytes_text(observation->interface_bytes).text, observation->interface,
                         observation->nic_count ? "almost nothing by RDMA"
                                                : "this host has no RDMA device")
            ->remedy = "Run `railmap doctor` inside the job, and `railmap audit` on its log.";
    if (observation->ipoib_bytes >= fmax(LEAST_BYTES, NEGLIGIBLE * rdma_bytes))
        rm_findings_addf(&observation->findings, rm_finding_of(RM_ID_IPOIB_TRAFFIC),
                         "%s went over IPoIB, through the kernel's network stack instead of RDMA.",
                         bytes_text(observation->ipoib_bytes).text);
}

static void judge_count(struct rm_observation *observation, double rdma_bytes)
{
    if (!observation->attached && observation->peak_qps == 0 && rdma_bytes >= LEAST_BYTES)
        rm_warn(&observation->warnings, RM_ID_QPS_UNSEEN,
                "The NICs carried traffic, but the kernel lists no QP of this job. Its ranks may "
                "not be children of the command, or may make their QPs through mlx5's DEVX.");
    else if (observation->predicted_qps >= 0 && observation->peak_qps >= 0 &&
             observation->predicted_qps != observation->peak_qps)
        rm_warn(&observation->warnings, RM_ID_PREDICTION_DIFFERS,
                "The job opened %s QPs on its busiest NIC, and %s were predicted.",
                rm_show_count(observation->peak_qps).text,
                rm_show_count(observation->predicted_qps).text);
}

/* Why the watch of a job that already ran cannot clear it, or NULL. */
static const char *gap_of(const struct rm_observation *observation, double rdma_bytes)
{
    if (observation->ended_early)
        return "The job ended before the time was up";
    if (observation->peak_qps <= 0)
        return observation->uses_verbs ? "The job has an RDMA device open, but no QP of it was seen"
                                       : "The job has no RDMA device open, and no QP";
    return rdma_bytes < LEAST_BYTES ? "Too little RDMA traffic was counted to judge the rails"
                                    : NULL;
}

void rm_observation_judge(struct rm_observation *observation)
{
    double total = 0;
    bool counted = false;

    observation->peak_qps = -1;
    for (size_t i = 0; i < observation->nic_count; i++) {
        observation->peak_qps = RM_MAX(observation->peak_qps, observation->nics[i].peak_qps);
        counted |= !isnan(volume(&observation->nics[i]));
        total += fmax(volume(&observation->nics[i]), 0);
    }
    for (size_t i = 0; i < observation->nic_count; i++)
        observation->nics[i].share = total > 0 ? volume(&observation->nics[i]) / total : NAN;

    /* A port's counter includes its IPoIB. */
    double rdma_bytes = fmax(total - observation->ipoib_bytes, 0);

    judge_sockets(observation, rdma_bytes, counted);
    if (rdma_bytes >= fmax(LEAST_BYTES, NEGLIGIBLE * total))
        judge_rails(observation);
    judge_count(observation, rdma_bytes);
    if (observation->attached && gap_of(observation, rdma_bytes))
        rm_warn(&observation->warnings, RM_ID_WATCH_INCOMPLETE, "%s.",
                gap_of(observation, rdma_bytes));
}

json_t *rm_observation_to_json(const struct rm_observation *observation)
{
    json_t *document = rm_json_document("railmap-observation", 1);
    json_t *nics = rm_fields_write_list(observation->nics, observation->nic_count,
                                        sizeof(*observation->nics), nic_fields);

    json_object_set_new(document, "origin", json_string("measured"));
    rm_fields_write(document, observation, observation_fields);
    json_object_set_new(document, "nics", nics);
    json_object_set_new(document, "findings", rm_warnings_to_json(&observation->findings));
    json_object_set_new(document, "warnings", rm_warnings_to_json(&observation->warnings));
    return document;
}

void rm_observation_clear(struct rm_observation *observation)
{
    free(observation->nics);
    rm_findings_clear(&observation->findings);
    rm_findings_clear(&observation->warnings);
    rm_names_clear(&observation->strings);
    *observation = (struct rm_observation){ 0 };
}
