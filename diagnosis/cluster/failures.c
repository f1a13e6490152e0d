/* Reports data corruption, and failed transfers of probes other than pairs. */
#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "results/bins.h"

static bool is_blamed(const struct rm_cluster_context *context, struct rm_port_name name)
{
    int host = name.host ? rm_names_find(&context->hosts, name.host) : -1;
    int port = rm_context_port(context, name.host, name.nic);

    return host >= 0 && (context->silent[host] || (port >= 0 && context->ports[port].known_fault));
}

static struct rm_port_name kept(struct rm_cluster_context *context, struct rm_port_name name)
{
    struct rm_names *strings = &context->diagnosis->strings;

    return (struct rm_port_name){ rm_names_keep(strings, name.host),
                                  rm_names_keep(strings, name.nic) };
}

static void take_corruption(struct rm_cluster_context *context, struct rm_port_name from,
                            struct rm_port_name to)
{
    bool inside = rm_text_equal(from.host, to.host);

    if (inside || is_blamed(context, from) || is_blamed(context, to)) {
        struct rm_port_name blamed = is_blamed(context, to) ? to : from;

        rm_cluster_report(context, RM_ID_DATA_CORRUPT, blamed.host, blamed.nic,
                          "Wrong bytes arrive through %s %s.", blamed.host,
                          rm_or_empty(blamed.nic));
        return;
    }

    struct rm_finding *finding = rm_cluster_report(
        context, RM_ID_DATA_CORRUPT, NULL, NULL,
        "Wrong bytes arrived from %s at %s. These results do not show which is at fault.",
        from.host, to.host);

    rm_finding_suspect(finding, kept(context, from));
    rm_finding_suspect(finding, kept(context, to));
}

static bool notes_corruption(const struct rm_note *note)
{
    return note->kind == RM_NOTE_FINDING && note->finding.kind == RM_ID_DATA_CORRUPT;
}

void rm_find_other_failures(struct rm_cluster_context *context)
{
    const struct rm_run *run = context->run;
    const struct rm_sample *first = NULL;
    struct rm_names corrupt = { 0 }, taken = { 0 };
    size_t unexplained = 0;

    for (size_t i = 0; i < run->note_count; i++)
        if (notes_corruption(&run->notes[i]))
            rm_names_addf(&corrupt, "%s\n%s", rm_or_empty(run->notes[i].finding.host),
                          run->notes[i].finding.message);
    for (size_t i = 0; i < run->failure_count; i++) {
        const struct rm_sample *failure = &run->failures[i];
        struct rm_port_name from = { failure->host, failure->nic };
        struct rm_port_name to = failure->peer_count ? failure->peers[0] : from;

        if (from.host && rm_names_findf(&corrupt, "%s\n%s", from.host, failure->error) >= 0) {
            rm_names_addf(&taken, "%s\n%s", from.host, failure->error);
            take_corruption(context, from, to);
        } else if (!rm_text_equal(failure->probe, RM_PROBE_PAIRS) && !is_blamed(context, from) &&
                   !is_blamed(context, to) && !unexplained++) {
            first = failure;
        }
    }
    for (size_t i = 0; i < run->note_count; i++) {
        const struct rm_note *note = &run->notes[i];
        int known = (int)taken.count;

        if (notes_corruption(note) &&
            rm_names_addf(&taken, "%s\n%s", rm_or_empty(note->finding.host),
                          note->finding.message) == known)
            rm_cluster_report(context, RM_ID_DATA_CORRUPT, NULL, NULL, "%s", note->finding.message)
                ->remedy = "Train on none of these hosts until a campaign has passed them.";
    }
    if (first)
        rm_cluster_report(context, RM_ID_FAILED_TRANSFERS, NULL, NULL,
                          "%zu transfer%s of other probes failed, on ports that no finding blames.",
                          unexplained, rm_plural(unexplained))
            ->evidence =
            RM_TEXT(context, "The first, in the %s probe: %s", first->probe, first->error);
    rm_names_clear(&corrupt);
    rm_names_clear(&taken);
}
