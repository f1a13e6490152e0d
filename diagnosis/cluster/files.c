/* A diagnosis for other programs: JUnit XML for CI, and host lists for Slurm and mpirun. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/printable.h"
#include "base/text.h"
#include "diagnosis/cluster.h"

struct suite {
    struct rm_buffer cases;
    size_t tests, failures, errors, skipped;
};

static void open_case(struct suite *suite, const char *group, const char *name, const char *more)
{
    suite->tests++;
    rm_buffer_printf(&suite->cases, "    <testcase classname=\"railmap.%s\" name=\"", group);
    rm_add_xml(&suite->cases, name);
    rm_buffer_add(&suite->cases, more ? " " : "");
    rm_add_xml(&suite->cases, more);
    rm_buffer_add(&suite->cases, "\">");
}

static void add_finding(struct suite *suite, const struct rm_finding *finding)
{
    const char *lines[] = { finding->evidence, finding->cause, finding->remedy, finding->command };
    const char *element = finding->severity == RM_SEVERITY_FAIL ? "failure" : "error";
    char *subject =
        rm_format("%s%s%s", rm_or_empty(finding->nic), finding->nic ? " " : "", finding->id);
    const char *owner = finding->host      ? finding->host
                        : finding->subject ? finding->subject
                                           : "cluster";

    ++*(finding->severity == RM_SEVERITY_FAIL ? &suite->failures : &suite->errors);
    open_case(suite, finding->host ? "hosts" : "cluster", owner, subject);
    rm_buffer_printf(&suite->cases, "<%s type=\"", element);
    rm_add_xml(&suite->cases, finding->id);
    rm_buffer_add(&suite->cases, "\" message=\"");
    rm_add_xml(&suite->cases, finding->message);
    rm_buffer_add(&suite->cases, "\">");
    for (size_t i = 0; i < RM_COUNT(lines); i++) {
        rm_add_xml(&suite->cases, lines[i]);
        rm_buffer_add(&suite->cases, lines[i] ? "\n" : "");
    }
    rm_buffer_printf(&suite->cases, "</%s></testcase>\n", element);
    free(subject);
}

static void add_skipped(struct suite *suite, const char *group, const char *name, const char *why)
{
    suite->skipped++;
    open_case(suite, group, name, NULL);
    rm_buffer_add(&suite->cases, "<skipped message=\"");
    rm_add_xml(&suite->cases, why);
    rm_buffer_add(&suite->cases, "\"/></testcase>\n");
}

char *rm_diagnosis_to_junit(const struct rm_diagnosis *diagnosis)
{
    const char *origin = rm_origin_names[diagnosis->origin];
    struct suite suite = { 0 };

    for (size_t i = 0; i < diagnosis->findings.count; i++)
        add_finding(&suite, &diagnosis->findings.items[i]);
    for (size_t i = 0; i < diagnosis->good.count; i++) {
        open_case(&suite, "hosts", diagnosis->good.names[i], NULL);
        rm_buffer_add(&suite.cases, "</testcase>\n");
    }
    for (size_t i = 0; i < diagnosis->unproven.count; i++)
        add_skipped(&suite, "hosts", diagnosis->unproven.names[i],
                    "It is untested, in doubt, or slowed by a fault in the fabric.");
    for (size_t i = 0; i < diagnosis->skipped_count; i++)
        add_skipped(&suite, "probes", diagnosis->skipped[i].probe, diagnosis->skipped[i].message);

    char *xml = rm_format(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
        "  <testsuite name=\"railmap (%s)\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" "
        "skipped=\"%zu\">\n"
        "    <properties>\n"
        "      <property name=\"origin\" value=\"%s\"/>\n"
        "      <property name=\"verdict\" value=\"%s\"/>\n"
        "    </properties>\n%s  </testsuite>\n</testsuites>\n",
        origin, suite.tests, suite.failures, suite.errors, suite.skipped, origin,
        rm_cluster_verdict_names[diagnosis->verdict], rm_buffer_text(&suite.cases));

    rm_buffer_clear(&suite.cases);
    return xml;
}

static bool write_list(const struct rm_diagnosis *diagnosis, const struct rm_host_list *list,
                       const char *folder, const char *stem, struct rm_error *err)
{
    const char *label = diagnosis->origin == RM_ORIGIN_SIMULATED ? "# simulated hosts\n" : "";
    const char **names = rm_alloc(list->count, sizeof(*names));
    struct rm_buffer lines = { 0 };
    size_t count = 0;

    rm_buffer_add(&lines, label);
    for (size_t i = 0; i < list->count; i++)
        if (rm_is_host_name(list->names[i]))
            rm_buffer_printf(&lines, "%s\n", names[count++] = list->names[i]);
    if (count < list->count)
        rm_buffer_printf(&lines, "# %zu more have no valid host name: see diagnosis.json\n",
                         list->count - count);

    char *folded = rm_hostlist_fold(names, count);
    char *line = rm_format("%s%s%s", label, folded, count ? "\n" : "");
    char *hosts_file = rm_format("%s.hosts", stem), *slurm_file = rm_format("%s.slurm", stem);
    bool written = rm_file_write_in(folder, hosts_file, rm_buffer_text(&lines), err) &&
                   rm_file_write_in(folder, slurm_file, line, err);

    free(hosts_file);
    free(slurm_file);
    free(line);
    free(folded);
    free((void *)names);
    rm_buffer_clear(&lines);
    return written;
}

bool rm_diagnosis_write_files(const struct rm_diagnosis *diagnosis, const char *folder,
                              struct rm_error *err)
{
    json_t *document = rm_diagnosis_to_json(diagnosis);
    char *json = rm_json_text(document), *junit = rm_diagnosis_to_junit(diagnosis);
    bool written = rm_file_write_in(folder, "diagnosis.json", json, err) &&
                   rm_file_write_in(folder, "junit.xml", junit, err) &&
                   write_list(diagnosis, &diagnosis->good, folder, "good", err) &&
                   write_list(diagnosis, &diagnosis->bad, folder, "bad", err) &&
                   write_list(diagnosis, &diagnosis->unproven, folder, "unproven", err);

    json_decref(document);
    free(json);
    free(junit);
    return written;
}
