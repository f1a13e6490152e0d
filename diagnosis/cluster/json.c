/* A diagnosis as the document "railmap-diagnosis". */
#include "base/json.h"
#include "diagnosis/cluster.h"

#define DIAGNOSIS(member, kind) RM_FIELD(struct rm_diagnosis, member, kind)
#define FINDING(member, kind) RM_FIELD(struct rm_finding, member, kind)
#define BASIS(member, kind) RM_FIELD(struct rm_baseline, member, kind)

static const struct rm_field diagnosis_fields[] = {
    RM_ENUM_FIELD(struct rm_diagnosis, origin, rm_origin_names),
    DIAGNOSIS(software, BOOL),
    RM_ENUM_FIELD(struct rm_diagnosis, verdict, rm_cluster_verdict_names),
    DIAGNOSIS(headline, TEXT),
    { 0 },
};

/* What a finding of each severity does to the verdict. */
static const char *const effect_names[] = { "pass", "incomplete", "pass", "fail", NULL };

static const struct rm_field finding_fields[] = {
    FINDING(id, TEXT),
    { "effect", RM_FIELD_ENUM, offsetof(struct rm_finding, severity), effect_names },
    FINDING(host, TEXT),
    FINDING(nic, TEXT),
    FINDING(peer, TEXT),
    RM_KEYED_FIELD("place", struct rm_finding, subject, TEXT),
    FINDING(message, TEXT),
    FINDING(evidence, TEXT),
    FINDING(cause, TEXT),
    FINDING(remedy, TEXT),
    FINDING(command, TEXT),
    FINDING(bytes_per_s, REAL),
    FINDING(expected_bytes_per_s, REAL),
    { 0 },
};

static const struct rm_field basis_fields[] = {
    BASIS(text, TEXT),
    BASIS(machine, TEXT),
    BASIS(usual_bytes_per_s, REAL),
    BASIS(spread, REAL),
    BASIS(slow_below_bytes_per_s, REAL),
    BASIS(link_gbps, REAL),
    { 0 },
};

static const struct rm_field port_fields[] = {
    RM_ENUM_FIELD(struct rm_port_health, health, rm_health_names),
    RM_FIELD(struct rm_port_health, tests, INT),
    RM_FIELD(struct rm_port_health, bytes_per_s, REAL),
    RM_FIELD(struct rm_port_health, share, REAL),
    { 0 },
};

static const struct rm_field name_fields[] = {
    RM_FIELD(struct rm_port_name, host, TEXT),
    RM_FIELD(struct rm_port_name, nic, TEXT),
    { 0 },
};

static const struct rm_field skip_fields[] = {
    RM_FIELD(struct rm_skip, probe, TEXT),
    RM_FIELD(struct rm_skip, message, TEXT),
    { 0 },
};

static const struct rm_field omission_fields[] = {
    RM_FIELD(struct rm_omission, id, TEXT),
    RM_FIELD(struct rm_omission, text, TEXT),
    { 0 },
};

static const struct rm_field run_fields[] = {
    RM_FIELD(struct rm_source_run, folder, TEXT),
    RM_FIELD(struct rm_source_run, started, TEXT),
    { 0 },
};

#define LIST(items, count, fields) rm_fields_write_list(items, count, sizeof(*(items)), fields)

json_t *rm_verdict_findings_json(const struct rm_findings *findings)
{
    json_t *array = json_array();

    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *finding = &findings->items[i];
        json_t *object = rm_fields_write(json_object(), finding, finding_fields);

        json_object_set_new(object, "suspects",
                            LIST(finding->suspects, finding->suspect_count, name_fields));
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *ports(const struct rm_diagnosis *diagnosis)
{
    size_t rails = diagnosis->rail_count;
    json_t *array = json_array();

    for (size_t i = 0; i < diagnosis->host_count * rails; i++) {
        struct rm_port_name name = { diagnosis->hosts[i / rails], diagnosis->ports[i].nic };

        if (diagnosis->ports[i].health == RM_HEALTH_ABSENT)
            continue;

        json_t *port = rm_fields_write(json_object(), &name, name_fields);

        json_array_append_new(array, rm_fields_write(port, &diagnosis->ports[i], port_fields));
        if (diagnosis->run_count > 1)
            json_object_set_new(port, "run", rm_json_count((int64_t)diagnosis->ports[i].run));
    }
    return array;
}

static void add_history(json_t *document, const struct rm_diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        json_object_set_new(json_array_get(json_object_get(document, "findings"), i), "run",
                            rm_json_count((int64_t)diagnosis->findings.items[i].run));
    json_object_set_new(document, "runs", LIST(diagnosis->runs, diagnosis->run_count, run_fields));
    json_object_set_new(document, "repaired_hosts",
                        rm_json_strings(diagnosis->repaired.names, diagnosis->repaired.count));
    json_object_set_new(document, "new_cards",
                        LIST(diagnosis->new_cards, diagnosis->new_card_count, name_fields));
}

json_t *rm_diagnosis_to_json(const struct rm_diagnosis *diagnosis)
{
    json_t *document = rm_json_document("railmap-diagnosis", 1);
    json_t *basis = rm_fields_write(json_object(), &diagnosis->basis, basis_fields);

    json_object_set_new(basis, "marks", rm_marks_to_json(&diagnosis->basis.marks));
    rm_fields_write(document, diagnosis, diagnosis_fields);
    json_object_set_new(document, "findings", rm_verdict_findings_json(&diagnosis->findings));
    json_object_set_new(document, "warnings", rm_warnings_to_json(&diagnosis->warnings));
    json_object_set_new(document, "skipped",
                        LIST(diagnosis->skipped, diagnosis->skipped_count, skip_fields));
    json_object_set_new(document, "not_tested",
                        LIST(diagnosis->not_tested, diagnosis->not_tested_count, omission_fields));
    json_object_set_new(document, "basis", basis);
    json_object_set_new(document, "test_count", rm_json_count((int64_t)diagnosis->test_count));
    json_object_set_new(document, "good_hosts",
                        rm_json_strings(diagnosis->good.names, diagnosis->good.count));
    json_object_set_new(document, "bad_hosts",
                        rm_json_strings(diagnosis->bad.names, diagnosis->bad.count));
    json_object_set_new(document, "unproven_hosts",
                        rm_json_strings(diagnosis->unproven.names, diagnosis->unproven.count));
    json_object_set_new(document, "untested",
                        LIST(diagnosis->untested, diagnosis->untested_count, name_fields));
    if (diagnosis->run_count > 1)
        add_history(document, diagnosis);
    json_object_set_new(document, "ports", ports(diagnosis));
    return document;
}
