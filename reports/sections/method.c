/* How a run was made, on what, and how to make it again. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "reports/sections/sections.h"

enum { MOST_ROWS = 100 };

static const char *const methods[][2] = {
    { RM_PROBE_PAIRS,
      "Ports exchange RDMA writes in rounds of disjoint pairs, both ways. Suspects are "
      "tested again with partners known to be good, and the fewest causes that explain "
      "the results are named." },
    { RM_PROBE_MSGRATE,
      "One NIC's rate is taken at each QP count in shuffled repeats, with threads and "
      "outstanding messages held fixed. The fit is robust and never extrapolated; the "
      "bracket runs between the nearest points surely above and below the knee." },
    { RM_PROBE_BANDWIDTH,
      "Each NIC writes out of and reads into each memory, by message size. Rates "
      "count payload only." },
    { RM_PROBE_NUMA,
      "One transfer runs from near and from far in shuffled turns. Each ratio has a 95% "
      "interval." },
    { RM_PROBE_RAILS,
      "Each rail runs alone, in the pairs that share something, and with all the others." },
    { RM_PROBE_SHARD,
      "Senders share one NIC, or one sender spreads over several. Fairness is Jain's "
      "index, where 1 is an even split." },
    { RM_PROBE_PEER, "Copies go through the CUDA runtime, and are timed with events." },
    { RM_PROBE_COLLECTIVE, "Bus bandwidth follows the convention of nccl-tests." },
};

static void add_methods(struct rm_report *report)
{
    struct rm_names tools = { 0 };
    struct rm_buffer list = { 0 };

    for (size_t i = 0; i < RM_COUNT(methods); i++) {
        size_t own = 0;

        for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, methods[i][0], s));) {
            own += s->origin != RM_ORIGIN_IMPORTED;
            if (s->tool && rm_names_find(&tools, s->tool) < 0 &&
                rm_names_add(&tools, s->tool) < MOST_ROWS)
                rm_buffer_join(&list, ", ", s->tool);
        }
        if (own > 0)
            rm_doc_item(
                &report->doc,
                rm_say(report, "%s (%s):", methods[i][0], rm_counted(report, own, "sample")), "%s",
                methods[i][1]);
    }
    if (report->run->origin == RM_ORIGIN_IMPORTED)
        rm_doc_text(&report->doc,
                    "%s imported%s%s. railmap judged and fitted them, and sent no "
                    "traffic of its own.",
                    rm_counted(report, report->run->sample_count, "sample"),
                    list.text ? " from " : "", rm_buffer_text(&list));
    rm_buffer_clear(&list);
    rm_names_clear(&tools);
}

static const char *value_text(struct rm_report *report, json_t *value)
{
    const char *text;
    char *dumped;

    if (json_is_string(value))
        return json_string_value(value);
    if (!value || json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0))
        return NULL;
    dumped = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
    text = rm_names_keep(&report->strings, dumped);
    free(dumped);
    return text;
}

/* A pivot whose rows are names, whose columns are values, and which has an entry for each host. */
static void count(struct rm_pivot *hosts, const char *name, const char *value)
{
    if (value)
        rm_pivot_add(hosts, name, value, 1);
}

static void count_members(struct rm_report *report, struct rm_pivot *hosts, json_t *object)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value)
        count(hosts, key, value_text(report, value));
}

/* Counts a host once for each different value that its devices have under `key`. */
static void count_devices(struct rm_pivot *hosts, const char *name, json_t *devices,
                          const char *key)
{
    struct rm_names seen = { 0 };
    json_t *device;
    size_t i;

    json_array_foreach (devices, i, device)
        if (rm_json_get_string(device, key) &&
            !rm_text_equal(rm_json_get_string(device, "role"), "other"))
            rm_names_add(&seen, rm_json_get_string(device, key));
    for (i = 0; i < seen.count; i++)
        count(hosts, name, seen.items[i]);
    rm_names_clear(&seen);
}

static void add_versions(struct rm_report *report)
{
    struct rm_sheet table = rm_sheet_make("What|Version or value|Hosts");
    const char *version = rm_json_get_string(report->run->header, "railmap");
    struct rm_pivot hosts = { 0 };

    for (size_t i = 0; i < report->run->host_count; i++) {
        const struct rm_run_host *host = &report->run->hosts[i];
        json_t *nics = json_object_get(host->topology, "nics");

        count_devices(&hosts, "GPU", json_object_get(host->topology, "gpus"), "model");
        count_devices(&hosts, "NIC", nics, "model");
        count_devices(&hosts, "NIC firmware", nics, "firmware");
        count_devices(&hosts, "NIC driver", nics, "driver");
        count(&hosts, "kernel", rm_json_get_string(host->details, "kernel"));
        count_members(report, &hosts, json_object_get(host->details, "versions"));
        count_members(report, &hosts, json_object_get(host->details, "settings"));
    }
    for (size_t row = 0; row < RM_MIN(hosts.rows.count, MOST_ROWS); row++) {
        for (size_t i = 0; i < hosts.columns.count && rm_sheet_rows(&table) < MOST_ROWS; i++) {
            size_t alike =
                rm_pivot_values(&hosts, hosts.rows.items[row], hosts.columns.items[i])->count;

            if (alike == 0)
                continue;
            rm_sheet_text(&table, hosts.rows.items[row]);
            rm_sheet_text(&table, hosts.columns.items[i]);
            rm_sheet_text(&table, rm_show_count((int64_t)alike).text);
        }
    }
    rm_doc_subsection(&report->doc, "Versions");
    rm_doc_text(&report->doc, "railmap %s made the run, and railmap " RM_VERSION " this report.",
                version ? version : "of an unknown version");
    rm_doc_table(&report->doc, &table);
    rm_pivot_clear(&hosts);
}

static void add_settings(struct rm_report *report)
{
    struct rm_sheet table = rm_sheet_make("Setting|Value");
    const char *key;
    json_t *value;

    json_object_foreach (json_object_get(report->run->header, "settings"), key, value) {
        const char *text = value_text(report, value);

        if (text) {
            rm_sheet_text(&table, key);
            rm_sheet_text(&table, text);
        }
    }
    rm_doc_folded_table(&report->doc, "Table: the run's settings", &table);
}

const char *rm_run_folder_word(struct rm_report *report)
{
    struct rm_buffer word = { 0 };
    const char *kept;

    rm_buffer_add_shell_word(&word, report->run->folder ? report->run->folder : "RUN");
    kept = rm_names_keep(&report->strings, word.text);
    rm_buffer_clear(&word);
    return kept;
}

void rm_section_method(struct rm_report *report)
{
    const char *command = rm_json_get_string(report->run->header, "command");

    rm_doc_section(&report->doc, "Method");
    rm_add_conclusions(report, "campaign");
    add_methods(report);
    add_versions(report);
    add_settings(report);
    rm_doc_subsection(&report->doc, "To repeat it");
    if (command) {
        rm_doc_text(&report->doc,
                    "This made the run%s. Name another folder, because a run is never "
                    "overwritten.",
                    report->run->origin == RM_ORIGIN_MEASURED && report->run->host_count > 1
                        ? ", started on every host by mpirun or srun"
                        : "");
        rm_doc_code(&report->doc, command);
    }
    rm_doc_text(&report->doc, "This writes the report again from the run's samples:");
    rm_doc_code(&report->doc, rm_say(report, "railmap report %s", rm_run_folder_word(report)));
}
