/* The routes of the Doctor and Verdict views. */
#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/ui/ui.h"
#include "reports/figures/figures.h"
#include "reports/wording.h"
#include "topologies/source.h"

enum { MOST_TRANSFERS = 500 };

json_t *rm_ui_doctor(const struct rm_ui *ui, const json_t *body, struct rm_error *err)
{
    struct rm_host *host = rm_host_live(&(struct rm_live_options){ .all_gpus = true }, err);

    (void)ui;
    (void)body;
    if (!host)
        return NULL;

    struct rm_facts *facts = rm_facts_gather(host);
    struct rm_doctor *doctor = rm_doctor_examine(host, facts);
    struct rm_document doc = { 0 };

    rm_add_doctor(&doc, doctor, host->name, false);

    json_t *view = json_pack("{s:o, s:o, s:{s:o}}", "host", rm_json_string(host->name), "doctor",
                             rm_doctor_to_json(doctor), "html", "doctor", rm_ui_html(&doc));

    rm_doctor_destroy(doctor);
    rm_facts_destroy(facts);
    rm_host_destroy(host);
    return view;
}

/* Adds each host's state, the heat map's class for each port, and the colour of each class. */
static void add_classes(json_t *view, const struct rm_ui *ui)
{
    const struct rm_diagnosis *diagnosis = ui->analysis->diagnosis;
    json_t *states = json_array(), *ports = json_array(), *colours = json_object();

    for (size_t i = 0; i < diagnosis->host_count; i++)
        json_array_append_new(states, json_string(rm_host_classes[ui->hosts[i].state].name));
    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++) {
        const struct rm_legend_entry *class = rm_port_class(diagnosis, i);

        json_array_append_new(ports, json_string(class->name));
        if (!json_object_get(colours, class->name))
            json_object_set_new(colours, class->name,
                                json_sprintf("#%06x", rm_colour_rgb(class->look.colour)));
    }
    json_object_set_new(view, "states", states);
    json_object_set_new(view, "ports", ports);
    json_object_set_new(view, "colours", colours);
}

static json_t *conclusions_json(const struct rm_run *run)
{
    json_t *array = json_array();

    for (size_t i = 0; i < run->note_count; i++) {
        const struct rm_note *note = &run->notes[i];

        if (note->kind == RM_NOTE_SUMMARY || note->kind == RM_NOTE_SKIP)
            json_array_append_new(array,
                                  json_pack("{s:o, s:o, s:b}", "probe", rm_json_string(note->probe),
                                            "message", rm_json_string(note->finding.message),
                                            "skipped", note->kind == RM_NOTE_SKIP));
    }
    return array;
}

json_t *rm_ui_run(const struct rm_ui *ui, const json_t *body, struct rm_error *err)
{
    const struct rm_diagnosis *diagnosis = ui->analysis ? ui->analysis->diagnosis : NULL;
    struct rm_document verdict = { 0 }, findings = { 0 };
    json_t *view;

    (void)body;
    (void)err;
    if (!diagnosis)
        return json_object();
    rm_add_first_screen(&verdict, diagnosis);
    rm_add_evidence(&findings, &diagnosis->findings, true);
    view = json_pack("{s:s, s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "verdict",
                     rm_cluster_verdict_names[diagnosis->verdict], "headline",
                     rm_json_string(diagnosis->headline), "origin",
                     rm_origin_line(diagnosis->origin, diagnosis->software), "caveat",
                     rm_json_string(rm_origin_caveat(diagnosis->origin, diagnosis->software)),
                     "basis", rm_json_string(diagnosis->basis.text), "command",
                     rm_json_string(rm_on_runs(&verdict, "railmap diagnose", " ", diagnosis)),
                     "hosts", rm_json_strings(diagnosis->hosts, diagnosis->host_count), "rails",
                     rm_json_strings(diagnosis->rails, diagnosis->rail_count), "findings",
                     rm_verdict_findings_json(&diagnosis->findings), "conclusions",
                     conclusions_json(ui->sources.run));
    add_classes(view, ui);
    json_object_set_new(view, "share_heading",
                        rm_json_string(rm_share_heading(&verdict, &diagnosis->basis)));
    json_object_set_new(view, "html",
                        json_pack("{s:o, s:o}", "verdict", rm_ui_html(&verdict), "findings",
                                  rm_ui_html(&findings)));
    return view;
}

/* The row of the request's host in the diagnosis, or -1. */
static int find_host(const struct rm_ui *ui, const json_t *body, struct rm_error *err)
{
    const char *name = rm_json_get_string(body, "host");

    for (size_t i = 0; ui->analysis && i < ui->analysis->diagnosis->host_count; i++)
        if (rm_text_equal(ui->analysis->diagnosis->hosts[i], name))
            return (int)i;
    rm_reject(err, "the run has no such host");
    return -1;
}

static json_t *why_json(const struct rm_host_result *host)
{
    if (host->state == RM_HOST_UNPROVEN)
        return json_string("No fault was found, but the tests do not show that it is healthy.");
    if (!host->reason)
        return json_null();
    /* Its ports are at 100% of the usual rate, so say which rate they miss. */
    if (host->reason->kind == RM_ID_SLOW_CLUSTER && host->reason->evidence)
        return json_sprintf("%s %s", host->reason->message, host->reason->evidence);
    return json_sprintf("%s%s", rm_or_empty(host->reason->message),
                        host->blamed ? "" : " No finding blames this host itself.");
}

static const struct rm_run_host *latest_record(const struct rm_runs *runs, const char *name)
{
    const struct rm_run_host *host = NULL;

    for (size_t i = runs->count; !host && i-- > 0;)
        host = rm_run_host(runs->items[i], name);
    return host;
}

json_t *rm_ui_host(const struct rm_ui *ui, const json_t *body, struct rm_error *err)
{
    int row = find_host(ui, body, err);

    if (row < 0)
        return NULL;

    const struct rm_diagnosis *diagnosis = ui->analysis->diagnosis;
    const struct rm_run_host *host = latest_record(&ui->sources.runs, diagnosis->hosts[row]);
    json_t *ports = json_array(),
           *problems = host ? json_object_get(host->details, "doctor") : NULL;
    struct rm_findings checks = { 0 };
    struct rm_document doc = { 0 };

    for (size_t rail = 0; rail < diagnosis->rail_count; rail++) {
        size_t index = row * diagnosis->rail_count + rail;
        const struct rm_port_health *port = &diagnosis->ports[index];

        if (port->health != RM_HEALTH_ABSENT)
            json_array_append_new(
                ports, json_pack("{s:o, s:s, s:s, s:o, s:o, s:i}", "nic", rm_json_string(port->nic),
                                 "health", rm_health_names[port->health], "state",
                                 rm_port_class(diagnosis, index)->name, "rate",
                                 rm_json_string(RM_IF_KNOWN(rm_show_gbps, port->bytes_per_s)),
                                 "share", rm_json_string(RM_IF_KNOWN(rm_show_share, port->share)),
                                 "tests", port->tests));
    }
    rm_doctor_problems_from_json(&checks, problems);
    rm_add_checks(&doc, &checks, false);
    rm_findings_clear(&checks);
    return json_pack("{s:o, s:o, s:O?, s:{s:o}}", "why", why_json(&ui->hosts[row]), "ports", ports,
                     "doctor", problems, "html", "doctor", rm_ui_html(&doc));
}

static json_t *transfer_json(const struct rm_sample *sample, bool sent)
{
    struct rm_port_name other = { sample->host, sample->nic };

    if (sent && sample->peer_count > 0)
        other = sample->peers[0];
    return json_pack("{s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o}", "variant",
                     rm_json_string(sample->variant), "test", rm_json_string(rm_round_name(sample)),
                     "round", rm_json_count(sample->round), "sent", sent, "host",
                     rm_json_string(other.host), "nic", rm_json_string(other.nic), "rate",
                     rm_json_string(RM_IF_KNOWN(rm_show_gbps, sample->bytes_per_s)), "error",
                     rm_json_string(sample->error));
}

/* Returns the full count, even if the list is cut short. */
static int add_transfers(json_t *list, const struct rm_sample *samples, size_t count,
                         struct rm_port_name port)
{
    int found = 0;

    for (size_t i = 0; i < count; i++) {
        const struct rm_sample *sample = &samples[i];
        bool sent = rm_text_equal(sample->host, port.host) && rm_text_equal(sample->nic, port.nic);
        bool received = sample->peer_count > 0 && rm_text_equal(sample->peers->host, port.host) &&
                        rm_text_equal(sample->peers->nic, port.nic);

        if (!(sent || received) || !rm_text_equal(sample->probe, RM_PROBE_PAIRS))
            continue;
        found++;
        if (json_array_size(list) < MOST_TRANSFERS)
            json_array_append_new(list, transfer_json(sample, sent));
    }
    return found;
}

/* The run that the port's state is from. */
static const struct rm_run *deciding_run(const struct rm_ui *ui, int row, const char *nic)
{
    const struct rm_diagnosis *diagnosis = ui->analysis->diagnosis;
    const struct rm_port_health *ports = &diagnosis->ports[row * diagnosis->rail_count];

    for (size_t rail = 0; rail < diagnosis->rail_count; rail++)
        if (ports[rail].health != RM_HEALTH_ABSENT && rm_text_equal(ports[rail].nic, nic))
            return ui->sources.runs.items[ports[rail].run];
    return ui->sources.run;
}

json_t *rm_ui_port(const struct rm_ui *ui, const json_t *body, struct rm_error *err)
{
    struct rm_port_name port = { rm_json_get_string(body, "host"),
                                 rm_json_get_string(body, "nic") };
    int row = find_host(ui, body, err);

    if (row < 0)
        return NULL;

    const struct rm_run *run = deciding_run(ui, row, port.nic);
    json_t *list = json_array();
    int total = add_transfers(list, run->failures, run->failure_count, port);

    total += add_transfers(list, run->samples, run->sample_count, port);
    return json_pack("{s:o, s:i, s:o}", "transfers", list, "total", total, "run",
                     rm_json_string(ui->sources.runs.count > 1 ? run->folder : NULL));
}
