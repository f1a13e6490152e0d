#include "diagnosis/compare/verdicts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

bool rm_is_fault_of_a_pair(const struct rm_finding *finding)
{
    return (finding->kind == RM_ID_SLOW_PAIR || finding->kind == RM_ID_FAILED_PAIR) &&
           finding->suspect_count == 2;
}

char *rm_finding_key(const struct rm_finding *finding)
{
    const char *names[2] = { finding->host, finding->subject };

    if (rm_is_fault_of_a_pair(finding)) {
        bool swap = strcmp(finding->suspects[0].host, finding->suspects[1].host) > 0;

        names[0] = finding->suspects[swap].host;
        names[1] = finding->suspects[!swap].host;
    }
    return rm_format("%s\n%s\n%s\n%s", finding->id, rm_or_empty(finding->nic),
                     rm_or_empty(names[0]), rm_or_empty(names[1]));
}

bool rm_findings_are_alike(const struct rm_finding *one, const struct rm_finding *other)
{
    char *keys[] = { rm_finding_key(one), rm_finding_key(other) };
    bool alike = rm_text_equal(keys[0], keys[1]);

    free(keys[0]);
    free(keys[1]);
    return alike;
}

struct rm_verdicts rm_verdicts_of(const struct rm_run *run, const struct rm_criteria *criteria)
{
    struct rm_diagnosis *diagnosis = rm_diagnose(run, criteria);
    struct rm_verdicts verdicts = { .diagnosis = diagnosis };

    rm_names_add_each(&verdicts.hosts, diagnosis->hosts, diagnosis->host_count);
    rm_names_add_each(&verdicts.bad, diagnosis->bad.names, diagnosis->bad.count);
    rm_names_add_each(&verdicts.unproven, diagnosis->unproven.names, diagnosis->unproven.count);
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        char *key = rm_finding_key(&diagnosis->findings.items[i]);

        rm_names_add(&verdicts.findings, key);
        free(key);
    }
    return verdicts;
}

void rm_verdicts_clear(struct rm_verdicts *verdicts)
{
    rm_diagnosis_destroy(verdicts->diagnosis);
    rm_names_clear(&verdicts->findings);
    rm_names_clear(&verdicts->hosts);
    rm_names_clear(&verdicts->bad);
    rm_names_clear(&verdicts->unproven);
}

bool rm_verdicts_have(const struct rm_verdicts *verdicts, const struct rm_finding *finding)
{
    char *key = rm_finding_key(finding);
    bool found = rm_names_find(&verdicts->findings, key) >= 0;

    free(key);
    return found;
}

struct rm_port_health rm_verdicts_port(const struct rm_verdicts *verdicts, struct rm_port_name port)
{
    int row = port.host ? rm_names_find(&verdicts->hosts, port.host) : -1;
    const struct rm_diagnosis *diagnosis = verdicts->diagnosis;

    for (size_t rail = 0; row >= 0 && rail < diagnosis->rail_count; rail++)
        if (rm_text_equal(diagnosis->ports[(size_t)row * diagnosis->rail_count + rail].nic,
                          port.nic))
            return diagnosis->ports[(size_t)row * diagnosis->rail_count + rail];
    return (struct rm_port_health){ .health = RM_HEALTH_ABSENT, .bytes_per_s = NAN };
}
