#include <stdlib.h>

#include "base/file.h"
#include "reports/handover/handover_internal.h"

/* Every file is written for every verdict, so that none is left over from an earlier one. */
bool rm_handover_write(const struct rm_diagnosis *diagnosis, const struct rm_runs *runs,
                       const struct rm_fabric *fabric, const char *folder, struct rm_error *err)
{
    static const struct {
        const char *name;
        char *(*text)(struct rm_handover *handover);
    } files[] = { { "drain.sh", rm_drain_script_text },
                  { "metrics.prom", rm_cluster_metrics_text },
                  { "ticket.md", rm_ticket_text } };
    const json_t *record =
        fabric || !diagnosis->findings.count ? NULL : rm_runs_other(runs, "fabric");
    struct rm_fabric *recorded = record ? rm_fabric_from_json(record, NULL) : NULL;
    struct rm_handover handover = { diagnosis, runs, fabric ? fabric : recorded };
    bool written = rm_diagnosis_write_files(diagnosis, folder, err);

    for (size_t i = 0; written && i < RM_COUNT(files); i++) {
        char *text = files[i].text(&handover);

        written = rm_file_write_in(folder, files[i].name, text, err);
        free(text);
    }
    rm_doc_clear(&handover.doc);
    rm_run_machines_clear(&handover.machines);
    rm_fabric_destroy(recorded);
    free(handover.pairs);
    return written;
}
