/* Gives each host of a run one name, by the rule of base/host_index.h. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/host_index.h"
#include "base/text.h"
#include "results/run.h"
#include "topologies/fabric.h"

struct renaming {
    struct rm_names old;
    const char **new; /* for each old name, or NULL to keep it; NULL itself while none changes */
};

static void visit(struct renaming *renaming, const char **name)
{
    int number = *name ? rm_names_add(&renaming->old, *name) : -1;

    if (number >= 0 && renaming->new && renaming->new[number])
        *name = renaming->new[number];
}

/* Collects the run's names the first time, and changes them the second. */
static void visit_all(struct renaming *renaming, struct rm_run *run)
{
    struct rm_sample *sample;

    for (size_t i = 0; i < run->host_count; i++)
        visit(renaming, &run->hosts[i].name);
    for (size_t i = 0; (sample = (struct rm_sample *)rm_run_result(run, i)); i++) {
        struct rm_port_name *peers = (struct rm_port_name *)sample->peers;

        visit(renaming, &sample->host);
        for (size_t peer = 0; peer < sample->peer_count; peer++)
            visit(renaming, &peers[peer].host);
        sample->loopback |= run->origin == RM_ORIGIN_IMPORTED && sample->peer_count == 1 &&
                            sample->nic && rm_text_equal(sample->host, peers->host) &&
                            rm_text_equal(sample->nic, peers->nic);
    }
    for (size_t i = 0; i < run->note_count; i++)
        visit(renaming, &run->notes[i].finding.host);
}

static void change(struct renaming *renaming, struct rm_run *run, size_t i, const char *name)
{
    if (rm_text_equal(name, renaming->old.items[i]))
        return;
    if (!renaming->new)
        renaming->new = rm_alloc(renaming->old.count, sizeof(*renaming->new));
    renaming->new[i] = rm_names_keep(&run->strings, name);
}

static void finish(struct renaming *renaming, struct rm_run *run)
{
    if (renaming->new) {
        visit_all(renaming, run);
        rm_names_clear(&run->host_names);
        for (size_t i = 0; i < run->host_count; i++)
            rm_names_add(&run->host_names, run->hosts[i].name);
    }
    free(renaming->new);
    rm_names_clear(&renaming->old);
}

void rm_run_merge_hosts(struct rm_run *run)
{
    struct renaming renaming = { 0 };

    if (run->origin != RM_ORIGIN_IMPORTED || run->host_count)
        return;
    visit_all(&renaming, run);

    int *merged = rm_hosts_merge(&renaming.old);

    for (size_t i = 0; i < renaming.old.count; i++)
        change(&renaming, run, i, renaming.old.items[merged[i]]);
    free(merged);
    finish(&renaming, run);
}

void rm_run_adopt_names(struct rm_run *run, struct rm_names *known)
{
    struct renaming renaming = { 0 };
    const json_t *record = rm_run_other(run, "fabric");
    struct rm_fabric *fabric = NULL;

    visit_all(&renaming, run);

    int *matches = rm_hosts_match(&renaming.old, known);

    for (size_t i = 0; i < renaming.old.count; i++) {
        const char *old = renaming.old.items[i];
        const char *new = matches[i] < 0 ? old : known->items[matches[i]];

        if (record && !rm_text_equal(old, new)) {
            fabric = rm_fabric_from_json(record, NULL);
            record = NULL;
        }
        /* The run's fabric may show that the short name is in two domains. */
        if (matches[i] < 0 ||
            (fabric && rm_fabric_find_host(fabric, old) != rm_fabric_find_host(fabric, new))) {
            rm_names_add(known, old);
        } else {
            change(&renaming, run, i, new);
            rm_names_alias(known, old, matches[i]);
        }
    }
    rm_fabric_destroy(fabric);
    free(matches);
    finish(&renaming, run);
}
