/* A plan's placement: the host's drawing, each rank's devices and cores, and its variables. */
#include "reports/figures/host_drawing.h"
#include "reports/sections/sections.h"

static void add_ranks(struct rm_document *doc, const struct rm_plan *plan)
{
    struct rm_sheet table =
        rm_sheet_make("Rank|GPU|NIC|Path|CPUs|NUMA|Why this NIC|Why these CPUs");

    for (size_t i = 0; i < plan->placement->rank_count; i++) {
        const struct rm_rank *rank = &plan->placement->ranks[i];
        const char *nics = rm_own(doc, rm_rank_nic_list(rank, plan->host));
        const char *cpus = rm_own(doc, rm_rank_cpu_list(rank));

        rm_sheet_add(&table, rm_say(doc, "%zu", i),
                     rank->gpu < 0 ? "-" : rm_show_count(rank->gpu).text, nics ? nics : "-",
                     nics ? rm_path_name(rank->path) : "-", cpus ? cpus : "-",
                     rank->numa < 0 ? "-" : rm_show_count(rank->numa).text, rank->nic_reason,
                     rank->cpu_reason);
    }
    rm_doc_table(doc, NULL, table);
}

static void add_unused_nics(struct rm_document *doc, const struct rm_plan *plan)
{
    const struct rm_placement *placement = plan->placement;
    struct rm_sheet table = rm_sheet_make("NICs left out|Why");
    size_t next_rail = 0;

    for (size_t i = 0; i < plan->host->nic_count; i++) {
        const struct rm_nic *nic = &plan->host->nics[i];
        const char *reason =
            rm_nic_is_usable(nic) ? "not the nearest to any GPU" : "its port is not active";

        if (nic->role != RM_ROLE_FABRIC)
            reason = nic->role_reason ? nic->role_reason : "not a rail";
        if (next_rail < placement->rail_count && placement->rails[next_rail] == i)
            next_rail++;
        else
            rm_sheet_add(&table, rm_host_nic_label(plan->host, i), reason);
    }
    rm_doc_table(doc, NULL, table);
}

void rm_add_placement(struct rm_document *doc, const struct rm_plan *plan)
{
    static const char *const bases[] = {
        [RM_BASIS_UNKNOWN] = "shared out evenly because the paths are unknown",
        [RM_BASIS_TOPOLOGY] = "placed by path class",
        [RM_BASIS_MEASURED] = "placed by the model's bandwidth for each path class",
        [RM_BASIS_INFERRED] = "placed by groups inferred from measurements (experimental)",
    };
    const struct rm_placement *placement = plan->placement;

    if (placement->rail_count == 0)
        rm_doc_text(doc, "%s a host, with no RDMA NIC.",
                    rm_counted(doc, placement->rank_count, "rank"));
    else
        rm_doc_text(doc, "%s a host on %s, %s.", rm_counted(doc, placement->rank_count, "rank"),
                    rm_counted(doc, placement->rail_count, "rail"), bases[placement->basis]);
    if (doc->brief)
        rm_doc_aside(doc, "Host: %s", plan->host->source);
    else
        rm_doc_figure(doc, "host", "The host, with each rank's route",
                      rm_host_drawing(plan->host, placement), NULL);
    add_ranks(doc, plan);
    add_unused_nics(doc, plan);
}

void rm_add_variables(struct rm_document *doc, const struct rm_placement *placement)
{
    struct rm_sheet table = rm_sheet_make("Rank|Variable|Value");

    for (size_t rank = 0; rank < placement->rank_count && !doc->brief; rank++) {
        for (size_t i = 0; i < placement->ranks[rank].env.count; i++) {
            const struct rm_variable *variable = &placement->ranks[rank].env.items[i];

            if (!rm_all_ranks_have(placement, variable))
                rm_sheet_add(&table, rm_say(doc, "%zu", rank), variable->name, variable->value);
        }
    }
    rm_doc_folded_table(doc, "Table: the variables that differ by rank", table);
}

void rm_section_host(struct rm_report *report)
{
    if (!report->plan || report->plan->placement->rank_count == 0)
        return;
    rm_doc_section(report->doc, "The host");
    rm_doc_text(
        report->doc,
        "This is the topology that most hosts have, and how railmap would place a job on it.");
    rm_add_placement(report->doc, report->plan);
    rm_add_warnings(report->doc, NULL, &report->plan->host->warnings);
    rm_add_warnings(report->doc, NULL, &report->plan->placement->warnings);
}
