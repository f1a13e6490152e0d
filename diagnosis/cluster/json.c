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
    RM_KEYED_FIELD("place", struct rm_finding, subject, TEXT),
    FINDING(message, TEXT),
    FINDING(evidence, TEXT),
    FINDING(cause, TEXT),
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

static json_t *port_name(const char *host, const char *nic)
{
    return json_pack("{s:o, s:o}", "host", rm_json_string(host), "nic", rm_json_string(nic));
}

static json_t *port_names(const struct rm_port_name *names, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, port_name(names[i].host, names[i].nic));
    return array;
}

static json_t *host_names(const struct rm_host_list *list)
{
    json_t *array = json_array();

    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, rm_json_string(list->names[i]));
    return array;
}

json_t *rm_diagnosis_findings_json(const struct rm_diagnosis *diagnosis)
{
    json_t *array = json_array();

    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];
        json_t *object = rm_fields_write(json_object(), finding, finding_fields);

        json_object_set_new(object, "suspects",
                            port_names(finding->suspects, finding->suspect_count));
        json_array_append_new(array, object);
    }
    return array;
}

static json_t *skipped(const struct rm_diagnosis *diagnosis)
{
    json_t *array = json_array();

    for (size_t i = 0; i < diagnosis->skipped_count; i++)
        json_array_append_new(
            array, json_pack("{s:o, s:o}", "probe", rm_json_string(diagnosis->skipped[i].probe),
                             "message", rm_json_string(diagnosis->skipped[i].message)));
    return array;
}

static json_t *ports(const struct rm_diagnosis *diagnosis)
{
    size_t rails = diagnosis->rail_count;
    json_t *array = json_array();

    for (size_t i = 0; i < diagnosis->host_count * rails; i++)
        if (diagnosis->ports[i].health != RM_HEALTH_ABSENT)
            json_array_append_new(array, rm_fields_write(port_name(diagnosis->hosts[i / rails],
                                                                   diagnosis->rails[i % rails]),
                                                         &diagnosis->ports[i], port_fields));
    return array;
}

json_t *rm_diagnosis_to_json(const struct rm_diagnosis *diagnosis)
{
    json_t *document = rm_json_document("railmap-diagnosis", 1);
    json_t *basis = rm_fields_write(json_object(), &diagnosis->basis, basis_fields);

    json_object_set_new(basis, "marks", rm_marks_write(json_object(), &diagnosis->basis.marks));
    rm_fields_write(document, diagnosis, diagnosis_fields);
    json_object_set_new(document, "findings", rm_diagnosis_findings_json(diagnosis));
    json_object_set_new(document, "warnings", rm_warnings_to_json(&diagnosis->warnings));
    json_object_set_new(document, "skipped", skipped(diagnosis));
    json_object_set_new(document, "basis", basis);
    json_object_set_new(document, "test_count", rm_json_count((int64_t)diagnosis->test_count));
    json_object_set_new(document, "good_hosts", host_names(&diagnosis->good));
    json_object_set_new(document, "bad_hosts", host_names(&diagnosis->bad));
    json_object_set_new(document, "unproven_hosts", host_names(&diagnosis->unproven));
    json_object_set_new(document, "untested",
                        port_names(diagnosis->untested, diagnosis->untested_count));
    json_object_set_new(document, "ports", ports(diagnosis));
    return document;
}
