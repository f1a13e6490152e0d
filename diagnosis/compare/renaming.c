/* A pod may get other virtual functions in each run, and a host other names at each boot. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "diagnosis/compare/compare_internal.h"
#include "topologies/fabric.h"
#include "topologies/matching.h"
#include "topologies/snapshot.h"

static void *copy_of(const void *items, size_t count, size_t size)
{
    return count ? memcpy(rm_alloc(count, size), items, count * size) : NULL;
}

/* A fabric that gives each port's leaf by name does not hold for other names. */
static bool keeps_leaves(const struct rm_fabric *fabric, const char *name,
                         const struct rm_host *before, const struct rm_host *after)
{
    for (size_t nic = 0; fabric && nic < before->nic_count; nic++)
        if (rm_fabric_leaf(fabric, name, rm_host_nic_label(before, nic)) !=
            rm_fabric_leaf(fabric, name, rm_host_nic_label(after, nic)))
            return false;
    return true;
}

static bool rename_hosts(struct rm_renamed_run *view, const struct rm_run *run,
                         const struct rm_run *other)
{
    const json_t *record = rm_run_other(run, "fabric");
    struct rm_fabric *fabric = record ? rm_fabric_from_json(record, NULL) : NULL;
    bool any = false;

    for (size_t i = 0; i < run->host_count; i++) {
        const char *name = run->hosts[i].name;
        const struct rm_host *own = rm_run_machine(&view->machines, run, name, NULL);
        const struct rm_host *later = rm_run_machine(&view->machines, other, name, NULL);
        struct rm_host *renamed = own && later ? rm_host_named_like(own, later) : NULL;

        if (renamed && keeps_leaves(fabric, name, own, renamed)) {
            view->hosts[i] = renamed;
            any = true;
        } else {
            rm_host_destroy(renamed);
        }
    }
    rm_fabric_destroy(fabric);
    return any;
}

static const char *new_name(struct rm_renamed_run *view, const struct rm_run *run, const char *host,
                            const char *label)
{
    const struct rm_run_host *record = label ? rm_run_host(run, host) : NULL;
    const struct rm_host *renamed = record ? view->hosts[record - run->hosts] : NULL;
    int nic =
        renamed ? rm_host_find_nic(rm_run_machine(&view->machines, run, host, NULL), label) : -1;

    return nic < 0 ? label : rm_host_nic_label(renamed, (size_t)nic);
}

static struct rm_sample *rename_samples(struct rm_renamed_run *view, const struct rm_run *run,
                                        const struct rm_sample *samples, size_t count)
{
    struct rm_sample *copies = copy_of(samples, count, sizeof(*samples));

    for (size_t i = 0; i < count; i++) {
        struct rm_port_name *peers =
            copy_of(samples[i].peers, samples[i].peer_count, sizeof(*peers));

        for (size_t peer = 0; peer < samples[i].peer_count; peer++)
            peers[peer].nic = new_name(view, run, peers[peer].host, peers[peer].nic);
        copies[i].peers = peers;
        if (samples[i].host)
            copies[i].nic = new_name(view, run, samples[i].host, samples[i].nic);
    }
    return copies;
}

/* A check of doctor's that is about a port has it as its subject. */
static json_t *rename_checks(struct rm_renamed_run *view, const struct rm_run *run,
                             const struct rm_run_host *host)
{
    json_t *details = json_deep_copy(host->details), *check;
    size_t i;

    json_array_foreach (json_object_get(details, "doctor"), i, check)
        json_object_set_new(
            check, "subject",
            rm_json_string(new_name(view, run, host->name, rm_json_get_string(check, "subject"))));
    return details;
}

struct rm_renamed_run rm_rename_ports(const struct rm_run *run, const struct rm_run *other)
{
    struct rm_renamed_run view = { *run, .hosts = rm_alloc(run->host_count, sizeof(*view.hosts)) };

    if (!(view.differs = rename_hosts(&view, run, other)))
        return view;
    view.run.hosts = copy_of(run->hosts, run->host_count, sizeof(*run->hosts));
    for (size_t i = 0; i < run->host_count; i++) {
        if (view.hosts[i]) {
            view.run.hosts[i].topology = rm_host_to_json(view.hosts[i]);
            view.run.hosts[i].details = rename_checks(&view, run, &run->hosts[i]);
        }
    }
    view.run.samples = rename_samples(&view, run, run->samples, run->sample_count);
    view.run.failures = rename_samples(&view, run, run->failures, run->failure_count);
    view.run.notes = copy_of(run->notes, run->note_count, sizeof(*run->notes));
    for (size_t i = 0; i < run->note_count; i++) {
        struct rm_finding *finding = &view.run.notes[i].finding;

        finding->nic =
            new_name(&view, run, finding->host ? finding->host : run->hosts[0].name, finding->nic);
    }
    return view;
}

void rm_renamed_run_clear(struct rm_renamed_run *view)
{
    const struct rm_sample *sample;

    for (size_t i = 0; i < view->run.host_count; i++) {
        if (view->hosts[i]) {
            json_decref(view->run.hosts[i].topology);
            json_decref(view->run.hosts[i].details);
        }
        rm_host_destroy(view->hosts[i]);
    }
    if (view->differs) {
        for (size_t i = 0; (sample = rm_run_result(&view->run, i)); i++)
            free((void *)sample->peers);
        free(view->run.hosts);
        free(view->run.samples);
        free(view->run.failures);
        free(view->run.notes);
    }
    free(view->hosts);
    rm_run_machines_clear(&view->machines);
}
