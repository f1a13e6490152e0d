/* What a run skipped, how it was made and on what, and how to make it again. */
#include "base/json.h"
#include "reports/sections/sections.h"

enum { MOST_ROWS = 100 };

/* A probe that is not listed here still gets its row in the method, with a general sentence. */
static const struct {
    const char *probe, *text;
} methods[] = {
    { RM_PROBE_PAIRS,
      "Ports exchange RDMA writes in rounds of disjoint pairs, both ways. Suspects are "
      "tested again with partners known to be good, and the fewest causes that explain "
      "the results are named." },
    { RM_PROBE_MSGRATE,
      "One NIC's rate is measured at each QP count in shuffled repeats, with threads and "
      "outstanding messages held fixed. The fit is robust and never extrapolated; the "
      "bracket runs between the nearest points clearly above and below the knee." },
    { RM_PROBE_BANDWIDTH,
      "Each NIC writes out of and reads into each memory, by message size. Rates "
      "count payload only." },
    { RM_PROBE_NUMA, "One transfer runs from the near and the far socket in shuffled order. Each "
                     "ratio has a 95% interval." },
    { RM_PROBE_RAILS,
      "Each rail runs alone, in pairs that share an uplink or a socket, and with all the others." },
    { RM_PROBE_SHARD,
      "Senders share one NIC, or one sender spreads over several. Fairness is Jain's "
      "index, where 1 is an even split." },
    { RM_PROBE_PEER, "Copies go through the CUDA runtime, and are timed with events." },
    { RM_PROBE_COLLECTIVE,
      "Bus bandwidth follows the convention of nccl-tests. The expected figures are those of "
      "railmap expect for this topology, with NCCL's default settings." },
};

void rm_section_omissions(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    struct rm_document *doc = report->doc;
    struct rm_names probes = rm_probes_of(report->run), skipped = { 0 };
    const char *absent = NULL;

    for (size_t i = 0; i < RM_COUNT(methods); i++)
        rm_names_add(&probes, methods[i].probe);
    for (size_t i = 0; i < diagnosis->skipped_count; i++)
        rm_names_keep(&skipped, diagnosis->skipped[i].probe);
    for (size_t i = 0; i < RM_MIN(probes.count, MOST_ROWS); i++)
        if (!rm_next_sample(report, probes.items[i], NULL) &&
            rm_names_find(&skipped, probes.items[i]) < 0)
            absent = rm_join(doc, ", ", absent, probes.items[i]);
    if (diagnosis->skipped_count > 0 || absent) {
        rm_doc_section(doc, "What was skipped");
        rm_doc_text(doc, "None of this counts as a pass.");
    }
    for (size_t i = 0; i < diagnosis->skipped_count; i++)
        RM_DOC(doc, ITEM, rm_say(doc, "%s:", diagnosis->skipped[i].probe),
               .text = diagnosis->skipped[i].message);
    if (absent)
        rm_doc_item(doc, "Probes with no samples in this run:", "%s.", absent);
    rm_names_clear(&probes);
    rm_names_clear(&skipped);
}

/* How the probe's samples were posted, with the count of each way; NULL if none of them says. */
static const char *posting_text(struct rm_report *report, const char *probe)
{
    static const char *const ways[] = { RM_POSTING_NAMES, NULL };
    static const char *const meanings[] = {
        "through ibv_post_send",
        "through the ibv_wr calls",
        "by a CPU that wrote mlx5 requests directly",
        "by a GPU for which a CPU thread rang the doorbell, which is experimental",
        "by a GPU that rang the doorbell itself, which is experimental",
    };
    struct rm_document *doc = report->doc;
    struct rm_bins used = { 0 };
    const char *text = NULL;

    RM_EACH_SAMPLE (s, report, probe)
        if (s->posting)
            rm_bins_add(&used, s, 1, "%s", s->posting);
    for (size_t i = 0; i < RM_MIN(used.count, MOST_ROWS); i++) {
        const char *name = used.items[i].first->posting;
        int way = rm_text_choice(name, ways);

        text = rm_say(doc, "%s %s %s (%s)", text ? rm_say(doc, "%s;", text) : "Posted:",
                      rm_counted(doc, used.items[i].values.count, "sample"),
                      way < 0 ? "in another way" : meanings[way], name);
    }
    rm_bins_clear(&used);
    return text ? rm_say(doc, "%s.", text) : NULL;
}

static void add_method(struct rm_report *report, const char *probe)
{
    struct rm_document *doc = report->doc;
    const char *text = "The probe's help text says how it measures.";
    struct rm_names tools = { 0 };
    size_t count = 0;

    RM_EACH_SAMPLE (s, report, probe) {
        count++;
        if (tools.count < MOST_ROWS)
            rm_names_keep(&tools, s->tool);
    }
    for (size_t i = 0; i < RM_COUNT(methods); i++)
        if (rm_text_equal(methods[i].probe, probe))
            text = methods[i].text;
    if (report->run->origin == RM_ORIGIN_IMPORTED)
        text = rm_say(doc, "Imported from %s. railmap sent no traffic of its own.",
                      tools.count
                          ? rm_join_all(doc, ", ", (const char *const *)tools.items, tools.count)
                          : "a table");
    rm_doc_item(doc, rm_say(doc, "%s (%s):", probe, rm_counted(doc, count, "sample")), "%s",
                rm_join(doc, " ", text, posting_text(report, probe)));
    rm_names_clear(&tools);
}

/* NULL for a value that is missing, null or an empty list. */
static const char *value_text(struct rm_document *doc, json_t *value)
{
    if (json_is_string(value))
        return json_string_value(value);
    if (!value || json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0))
        return NULL;
    return rm_own(doc, json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6)));
}

/* The rows of `hosts` are names and its columns are values. Each host adds one entry to a cell. */
static void count_members(struct rm_document *doc, struct rm_bins *hosts, json_t *object)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        rm_bins_add_cell(hosts, NULL, 1, key, value_text(doc, value));
}

/* Counts a host once for each different value that its devices have under `key`. */
static void count_devices(struct rm_bins *hosts, const char *name, json_t *devices, const char *key)
{
    struct rm_names seen = { 0 };
    json_t *device;
    size_t i;

    json_array_foreach (devices, i, device)
        if (!rm_text_equal(rm_json_get_string(device, "role"), "other"))
            rm_names_keep(&seen, rm_json_get_string(device, key));
    for (i = 0; i < seen.count; i++)
        rm_bins_add_cell(hosts, NULL, 1, name, seen.items[i]);
    rm_names_clear(&seen);
}

static void add_versions(struct rm_document *doc, const struct rm_run *run)
{
    struct rm_sheet table = rm_sheet_make("What|Version or value|Hosts");
    const char *version = rm_json_get_string(run->header, "railmap");
    struct rm_bins hosts = { 0 };

    for (size_t i = 0; i < run->host_count; i++) {
        const struct rm_run_host *host = &run->hosts[i];
        json_t *nics = json_object_get(host->topology, "nics");

        count_devices(&hosts, "GPU", json_object_get(host->topology, "gpus"), "model");
        count_devices(&hosts, "NIC", nics, "model");
        count_devices(&hosts, "NIC firmware", nics, "firmware");
        count_devices(&hosts, "NIC driver", nics, "driver");
        rm_bins_add_cell(&hosts, NULL, 1, "kernel", rm_json_get_string(host->details, "kernel"));
        count_members(doc, &hosts, json_object_get(host->details, "versions"));
        count_members(doc, &hosts, json_object_get(host->details, "settings"));
    }
    for (size_t row = 0; row < RM_MIN(hosts.rows.count, MOST_ROWS); row++) {
        for (size_t i = 0; i < hosts.columns.count && rm_sheet_rows(&table) < MOST_ROWS; i++) {
            const char *name = hosts.rows.items[row], *value = hosts.columns.items[i];
            size_t count = rm_bins_cell(&hosts, name, value)->values.count;

            if (count > 0)
                rm_sheet_add(&table, name, value, rm_show_count((int64_t)count).text);
        }
    }
    rm_doc_subsection(doc, "Versions");
    rm_doc_text(doc, "railmap %s made the run, and railmap " RM_VERSION " this report.",
                version ? version : "of an unknown version");
    rm_doc_table(doc, NULL, table);
    rm_bins_clear(&hosts);
}

static void add_settings(struct rm_document *doc, const struct rm_run *run)
{
    struct rm_sheet table = rm_sheet_make("Setting|Value");
    const char *key;
    json_t *value;

    json_object_foreach (json_object_get(run->header, "settings"), key, value)
        if (value_text(doc, value))
            rm_sheet_add(&table, key, value_text(doc, value));
    rm_doc_folded_table(doc, "Table: the run's settings", table);
}

void rm_section_method(struct rm_report *report)
{
    const struct rm_run *run = report->run;
    struct rm_document *doc = report->doc;
    const char *command = rm_json_get_string(run->header, "command");
    struct rm_names probes = rm_probes_of(run);

    rm_doc_section(doc, "Method");
    rm_add_conclusions(report, RM_PROBE_CAMPAIGN, NULL);
    for (size_t i = 0; i < RM_MIN(probes.count, MOST_ROWS); i++)
        add_method(report, probes.items[i]);
    add_versions(doc, run);
    add_settings(doc, run);
    rm_doc_subsection(doc, "To repeat it");
    if (command)
        rm_doc_text(doc,
                    "This made the run%s. Name another folder, because a run is never overwritten.",
                    run->origin == RM_ORIGIN_MEASURED && run->host_count > 1
                        ? ", started on every host by mpirun or srun"
                        : "");
    RM_DOC(doc, CODE, .code = command);
    /* Without plots, the notice at the top has this command. */
    if (doc->no_plots.status == RM_OK)
        RM_DOC(doc, TEXT, .text = "This writes the report again from the run's samples:",
               .code =
                   rm_say(doc, "%s%s", rm_on_runs(doc, "railmap report", " ", report->diagnosis),
                          rm_or_empty(report->style.flags)));
    rm_names_clear(&probes);
}
