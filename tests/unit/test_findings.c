#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "diagnosis/audit.h"
#include "diagnosis/observation.h"
#include "results/sample.h"
#include "tests/unit/unit.h"

static void ids_are_unique_and_well_formed(void **state)
{
    for (enum rm_finding_id kind = RM_ID_NONE + 1; kind < RM_ID_COUNT; kind++) {
        const char *id = rm_finding_kinds[kind].id;

        assert_int_equal(rm_finding_id_named(id), kind);
        assert_int_equal(strspn(id, "abcdefghijklmnopqrstuvwxyz-"), strlen(id));
        assert_true(isalpha((unsigned char)*id) && !rm_text_ends(id, "-") && !strstr(id, "--"));
    }
    assert_int_equal(rm_finding_id_named("no-such-id"), RM_ID_NONE);
    assert_int_equal(rm_finding_id_named(NULL), RM_ID_NONE);
}

static void a_fault_says_what_to_do_next(void **state)
{
    for (enum rm_finding_id kind = RM_ID_NONE + 1; kind < RM_ID_COUNT; kind++) {
        const struct rm_finding_kind *row = &rm_finding_kinds[kind];
        bool fails = row->severity == RM_SEVERITY_FAIL;

        assert_int_not_equal(row->severity, RM_SEVERITY_PASS);
        assert_true(!row->cause || rm_text_ends(row->cause, "."));
        assert_true(!row->remedy || rm_text_ends(row->remedy, "."));
        if (fails && (row->health || row->rank || row->cause) && !row->command)
            fail_msg("%s fails a cluster, and has no command", row->id);
        if (row->command && (!row->remedy || strlen(row->remedy) > 60))
            fail_msg("%s needs a remedy that is short enough for the table of faults", row->id);
        /* The remedy for TCP depends on the library that fell back. */
        if (fails && !row->command && !row->remedy && kind != RM_ID_TCP_FALLBACK)
            fail_msg("%s has neither a command nor a remedy", row->id);
    }
}

static void a_fault_in_a_log_fails_and_a_library_warning_warns(void **state)
{
    struct rm_input log =
        unit_input("a:1:2 [0] NCCL INFO Channel 00/0 : 15[7] -> 0[0] [receive] via NET/Socket/0\n"
                   "a:1:2 [0] NCCL WARN Call to connect failed\n");
    struct rm_audit audit = { 0 };

    assert_true(rm_audit_read(&audit, &log, NULL) && rm_audit_conclude(&audit, NULL));
    assert_true(audit.findings.count == 1 && audit.warnings.count == 1);
    assert_int_equal(audit.findings.items[0].severity, RM_SEVERITY_FAIL);
    assert_contains(audit.findings.items[0].remedy, "NCCL_IB_HCA");
    assert_int_equal(audit.warnings.items[0].severity, RM_SEVERITY_WARN);
    rm_audit_clear(&audit);
    rm_input_clear(&log);
}

static void observed_faults_fail(void **state)
{
    struct rm_observation observation = {
        .tcp = true,
        .interface = "ib0",
        .interface_bytes = 1e9,
        .ipoib_bytes = 1e9,
    };

    rm_observation_judge(&observation);
    assert_int_equal(observation.findings.count, 2);
    for (size_t i = 0; i < observation.findings.count; i++) {
        assert_int_equal(observation.findings.items[i].severity, RM_SEVERITY_FAIL);
        assert_non_null(observation.findings.items[i].remedy);
    }
    rm_observation_clear(&observation);
}

static void a_probes_note_has_its_kinds_severity(void **state)
{
    assert_int_equal(rm_note_finding(RM_ID_PORT_DOWN).kind, RM_NOTE_FINDING);
    assert_int_equal(rm_note_finding(RM_ID_RAIL_SHARE).kind, RM_NOTE_WARNING);
}

static void a_printed_warning_has_no_control_characters(void **state)
{
    struct rm_findings warnings = { 0 };
    char text[64] = "";
    FILE *stream = fmemopen(text, sizeof(text), "w");

    rm_warn_with(&warnings, RM_ID_NO_NIC, "a\nb", "\033[2J\302\233\177\302\265");
    rm_warnings_print(&warnings, stream);
    fclose(stream);
    assert_string_equal(text, "warning [no-nic]:  [2J  \302\265\n    a b\n");
    rm_findings_clear(&warnings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_are_unique_and_well_formed),
        cmocka_unit_test(a_fault_says_what_to_do_next),
        cmocka_unit_test(a_fault_in_a_log_fails_and_a_library_warning_warns),
        cmocka_unit_test(observed_faults_fail),
        cmocka_unit_test(a_probes_note_has_its_kinds_severity),
        cmocka_unit_test(a_printed_warning_has_no_control_characters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
