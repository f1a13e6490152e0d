#include "diagnosis/doctor.h"

#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/metrics.h"
#include "base/text.h"
#include "diagnosis/doctor/doctor_internal.h"
#include "topologies/matching.h"

void rm_check_say(struct rm_doctor_context *context, enum rm_severity status, const char *format,
                  ...)
{
    struct rm_doctor *doctor = context->doctor;
    struct rm_finding check = rm_finding_of(context->row->kind);
    va_list arguments;

    va_start(arguments, format);
    check.message = rm_names_vkeepf(&doctor->checks.strings, format, arguments);
    va_end(arguments);
    check.subject = context->subject;
    check.severity = status;
    if (status == RM_SEVERITY_PASS)
        check.cause = check.remedy = NULL;
    rm_findings_add(&doctor->checks, &check);
    doctor->verdict = RM_MAX(doctor->verdict, status);
}

void rm_check_remedy(struct rm_doctor_context *context, const char *remedy)
{
    struct rm_doctor *doctor = context->doctor;

    doctor->checks.items[doctor->checks.count - 1].remedy =
        rm_names_keep(&doctor->checks.strings, remedy);
}

const char *rm_check_setting(const struct rm_doctor_context *context, const char *name)
{
    return rm_variables_get(&context->facts->settings, name);
}

bool rm_check_is_nvidia(const struct rm_gpu *gpu)
{
    return !gpu->slot.pci_id || rm_text_starts(gpu->slot.pci_id, "10de:");
}

bool rm_check_is_mlx5(const struct rm_nic *nic)
{
    return nic->driver ? rm_text_starts(nic->driver, "mlx5")
                       : rm_text_starts(rm_or_empty(nic->slot.pci_id), "15b3:");
}

static void check_host(struct rm_doctor_context *context, const struct rm_check_row *rows)
{
    for (context->row = rows; context->row->run; context->row++) {
        context->subject = context->row->variable;
        context->value = context->subject ? rm_check_setting(context, context->subject) : NULL;
        if (context->value || !context->subject)
            context->row->run(context);
    }
}

/* Ports that are not rails are checked only if the process has no rail. */
static void check_ports(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;

    for (context->row = rm_port_checks; context->row->run; context->row++) {
        for (size_t i = 0; i < host->nic_count; i++) {
            context->nic = &host->nics[i];
            context->port = &context->facts->ports[i];
            context->subject = rm_host_nic_label(host, i);
            if (context->nic->named && (context->nic->role == RM_ROLE_FABRIC || !context->rails))
                context->row->run(context);
        }
    }
}

static void check_gpus(struct rm_doctor_context *context)
{
    for (context->row = rm_gpu_health_checks; context->row->run; context->row++) {
        for (size_t i = 0; i < context->host->gpu_count; i++) {
            context->gpu = &context->host->gpus[i];
            context->health = &context->facts->gpus[i];
            context->subject = rm_names_keepf(&context->doctor->checks.strings, "GPU%zu", i);
            if (!context->gpu->hidden && rm_check_is_nvidia(context->gpu))
                context->row->run(context);
        }
    }
}

static void check_link(struct rm_doctor_context *context, const struct rm_slot *slot,
                       const char *subject)
{
    context->slot = slot;
    context->subject = subject;
    context->row->run(context);
}

static bool link_carries_data(const struct rm_host *host, const struct rm_gpu *gpu)
{
    return !rm_gpu_has_c2c(gpu) ||
           (gpu->slot.bridge >= 0 && host->bridges[gpu->slot.bridge].is_switch);
}

static bool is_above(const struct rm_host *host, size_t bridge, const struct rm_slot *slot)
{
    int at = slot->bridge;

    while (at >= 0 && (size_t)at != bridge)
        at = host->bridges[at].slot.bridge;
    return at >= 0;
}

/* A Grace GPU reaches the CPU by C2C, so its switch's uplink carries no data of the GPU's. */
static bool uplink_carries_data(const struct rm_host *host, size_t bridge)
{
    for (size_t i = 0; i < host->gpu_count; i++)
        if (!rm_gpu_has_c2c(&host->gpus[i]) && is_above(host, bridge, &host->gpus[i].slot))
            return true;
    for (size_t i = 0; i < host->nic_count; i++)
        if (host->nics[i].role == RM_ROLE_FABRIC && is_above(host, bridge, &host->nics[i].slot))
            return true;
    return false;
}

static void check_links(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;
    struct rm_names *strings = &context->doctor->checks.strings;

    for (context->row = rm_link_checks; context->row->run; context->row++) {
        for (size_t i = 0; i < host->gpu_count; i++)
            if (link_carries_data(host, &host->gpus[i]))
                check_link(context, &host->gpus[i].slot, rm_names_keepf(strings, "GPU%zu", i));
        for (size_t i = 0; i < host->nic_count; i++)
            if (host->nics[i].role == RM_ROLE_FABRIC && !host->nics[i].software)
                check_link(context, &host->nics[i].slot, rm_host_nic_label(host, i));

        /* Switches that come from a VM's topology file have no link to read. */
        for (size_t i = 0; i < host->bridge_count; i++)
            if (host->bridges[i].is_switch && host->bridges[i].slot.lanes > 0 &&
                uplink_carries_data(host, i))
                check_link(context, &host->bridges[i].slot, host->bridges[i].slot.pci);
    }
}

struct rm_doctor *rm_doctor_examine(const struct rm_host *host, const struct rm_facts *facts)
{
    struct rm_doctor_context context = { host, facts, rm_host_rail_count(host),
                                         .doctor = rm_alloc(1, sizeof(struct rm_doctor)) };

    for (size_t i = 0; i < host->nic_count; i++)
        context.usable_rails += rm_nic_is_usable(&host->nics[i]);
    check_host(&context, rm_host_checks);
    check_ports(&context);
    check_links(&context);
    if (host->gpu_count) {
        check_host(&context, rm_gpu_checks);
        check_gpus(&context);
        check_host(&context, rm_gpudirect_checks);
    }
    check_host(&context, rm_nccl_checks);
    check_host(&context, rm_launch_checks);
    return context.doctor;
}

void rm_doctor_destroy(struct rm_doctor *doctor)
{
    if (!doctor)
        return;
    rm_findings_clear(&doctor->checks);
    free(doctor);
}

static json_t *checks_to_json(const struct rm_doctor *doctor, enum rm_severity least)
{
    json_t *checks = json_array();

    for (size_t i = 0; i < doctor->checks.count; i++) {
        const struct rm_finding *check = &doctor->checks.items[i];

        if (check->severity >= least)
            json_array_append_new(checks, json_pack("{s:s, s:o, s:s, s:o, s:o}", "id", check->id,
                                                    "subject", rm_json_string(check->subject),
                                                    "status", rm_severity_names[check->severity],
                                                    "message", rm_json_string(check->message),
                                                    "remedy", rm_json_string(check->remedy)));
    }
    return checks;
}

json_t *rm_doctor_to_json(const struct rm_doctor *doctor)
{
    json_t *document = rm_json_document("railmap-doctor", 1);

    json_object_set_new(document, "verdict", json_string(rm_severity_names[doctor->verdict]));
    json_object_set_new(document, "checks", checks_to_json(doctor, RM_SEVERITY_PASS));
    return document;
}

/* Of the lines with one id and subject, the first of the worst stands for all. */
static bool stands_for_its_lines(const struct rm_findings *checks, const struct rm_finding *check)
{
    for (const struct rm_finding *c = checks->items; c < checks->items + checks->count; c++)
        if (c->kind == check->kind && rm_text_equal(c->subject, check->subject) &&
            (c->severity > check->severity || (c->severity == check->severity && c < check)))
            return false;
    return true;
}

char *rm_doctor_to_metrics(const struct rm_doctor *doctor)
{
    static const char verdict[] = "railmap_doctor_status", line[] = "railmap_doctor_check_status",
                      stamp[] = "railmap_doctor_timestamp_seconds";
    struct rm_buffer out = { 0 };

    rm_metric_start(&out, verdict, "gauge", "The worst check: 0 pass, 1 unknown, 2 warn, 3 fail.");
    rm_metric_add(&out, verdict, NULL, doctor->verdict);
    rm_metric_start(&out, line, "gauge", "A check: 0 pass, 1 unknown, 2 warn, 3 fail.");
    for (size_t i = 0; i < doctor->checks.count; i++) {
        const struct rm_finding *check = &doctor->checks.items[i];

        if (stands_for_its_lines(&doctor->checks, check))
            rm_metric_add(&out, line, RM_LABELS("check", check->id, "subject", check->subject),
                          check->severity);
    }
    rm_metric_start(&out, stamp, "gauge", "When the checks were made, in seconds since 1970.");
    rm_metric_add(&out, stamp, NULL, (double)time(NULL));
    return rm_buffer_take(&out);
}

json_t *rm_doctor_problems_to_json(const struct rm_doctor *doctor)
{
    return checks_to_json(doctor, RM_SEVERITY_UNKNOWN);
}

void rm_doctor_problems_from_json(struct rm_findings *checks, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *entry = json_array_get(array, i);
        const char *status = rm_json_get_string(entry, "status");
        int severity = status ? rm_text_choice(status, rm_severity_names) : -1;
        struct rm_finding check = rm_finding_of(RM_ID_NONE);

        check.id = rm_json_get_string(entry, "id");
        check.severity = severity < 0 ? RM_SEVERITY_UNKNOWN : (enum rm_severity)severity;
        check.subject = rm_json_get_string(entry, "subject");
        check.message = rm_json_get_string(entry, "message");
        check.remedy = rm_json_get_string(entry, "remedy");
        if (check.id)
            rm_findings_add(checks, &check);
    }
}
