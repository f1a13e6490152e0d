/* Adding findings, and merging those about the same port. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { MOST_JOINED = 3 };

/* The range of port numbers for a name. With no NIC, it is all of the host's ports. */
static void find_ports(const struct rm_cluster_context *context, struct rm_port_name name,
                       int *first, int *end)
{
    int rails = (int)context->rails.count;
    int host = name.host ? rm_names_find(&context->hosts, name.host) : -1;

    *first = name.nic ? rm_context_port(context, name.host, name.nic) : host * rails;
    *end = *first < 0 ? *first : *first + (name.nic ? 1 : rails);
}

struct rm_finding rm_cluster_blame(struct rm_cluster_context *context, enum rm_finding_id kind,
                                   const char *host, const char *nic)
{
    struct rm_finding finding = rm_finding_of(kind);
    int port, end;

    finding.host = host;
    finding.nic = nic;
    find_ports(context, (struct rm_port_name){ host, nic }, &port, &end);
    for (; rm_finding_kinds[kind].rank && port < end; port++)
        context->ports[port].known_fault = true;
    return finding;
}

void rm_finding_suspect(struct rm_finding *finding, struct rm_port_name suspect)
{
    *RM_APPEND(finding->suspects, finding->suspect_count) = suspect;
}

static void add_device(struct rm_buffer *command, const char *nic)
{
    char *device = nic ? rm_strndup(nic, strcspn(nic, "/")) : rm_strdup("NIC");

    rm_buffer_add_shell_word(command, device);
    free(device);
}

static void add_suspect_hosts(struct rm_buffer *command, const struct rm_finding *finding)
{
    struct rm_buffer hosts = { 0 };

    for (size_t i = 0; i < finding->suspect_count; i++)
        rm_buffer_join(&hosts, ",", finding->suspects[i].host);
    rm_buffer_add_shell_word(command, rm_buffer_text(&hosts));
    rm_buffer_clear(&hosts);
}

static const char *next_command(struct rm_cluster_context *context,
                                const struct rm_finding *finding)
{
    const char *usual = rm_finding_kinds[finding->kind].command;
    const char *form = finding->command ? finding->command : usual;
    struct rm_buffer command = { 0 }, line = { 0 };

    if (!usual)
        return finding->command;
    if (strstr(form, "mlxlink") && !(finding->nic && rm_text_starts(finding->nic, "mlx")))
        form = "%h: rdma link show; rdma statistic show";

    bool remote = rm_text_starts(form, "%h: ");

    for (form += remote ? 4 : 0; *form; form++) {
        if (*form != '%')
            rm_buffer_add_bytes(&command, form, 1);
        else if (*++form == 'n')
            add_device(&command, finding->nic);
        else
            add_suspect_hosts(&command, finding);
    }
    if (remote && finding->host) {
        rm_buffer_add(&line, *finding->host == '-' ? "ssh -- " : "ssh ");
        rm_buffer_add_shell_word(&line, finding->host);
        rm_buffer_add(&line, " ");
        rm_buffer_add_shell_word(&line, rm_buffer_text(&command));
    }

    const char *kept = RM_TEXT(context, "%s", rm_buffer_text(line.text ? &line : &command));

    rm_buffer_clear(&command);
    rm_buffer_clear(&line);
    return kept;
}

static int by_name(const char *a, const char *b)
{
    return a && b ? rm_text_natural_order(a, b) : !b - !a;
}

static int rank_of(const struct rm_finding *finding)
{
    return finding->suspect_count ? 0 : rm_finding_kinds[finding->kind].rank;
}

/* Faults come before gaps. The fabric's faults lead, and a host comes before its own ports. */
static int in_order(const void *a, const void *b)
{
    const struct rm_finding *one = a, *other = b;
    int order = (int)other->severity - (int)one->severity;

    if (!order && !one->host != !other->host)
        order = (one->severity == RM_SEVERITY_FAIL) == !one->host ? -1 : 1;
    order = order ? order : by_name(one->host, other->host);
    order = order ? order : by_name(one->nic, other->nic);
    order = order ? order : rank_of(one) - rank_of(other);
    return order ? order : rm_text_natural_order(one->message, other->message);
}

static void join(struct rm_cluster_context *context, struct rm_finding *main,
                 struct rm_finding *other, int *joined)
{
    const char *before = rm_or_empty(main->evidence), *gap = *before ? " " : "";

    free(other->suspects);
    /* Transfers of wrong bytes count as failed, which does not mean that nothing arrived. */
    if (main->kind == RM_ID_DATA_CORRUPT &&
        (other->kind == RM_ID_DEAD_PORT || other->kind == RM_ID_FAILED_LOOPBACK))
        return;
    if (isnan(main->bytes_per_s) && rank_of(other) < RM_RANK_MINOR) {
        main->bytes_per_s = other->bytes_per_s;
        main->expected_bytes_per_s = other->expected_bytes_per_s;
    }
    if (!rm_text_equal(main->message, other->message) && (*joined)++ < MOST_JOINED)
        main->evidence = RM_TEXT(context, "%s%s%s", before, gap, other->message);
}

/* A doubt about a port that a later stage has blamed. */
static bool is_settled_doubt(const struct rm_cluster_context *context,
                             const struct rm_finding *finding)
{
    int port = finding->kind == RM_ID_DOUBTFUL_PORT && finding->suspect_count == 1
                   ? rm_context_port(context, finding->suspects->host, finding->suspects->nic)
                   : -1;

    return port >= 0 && context->ports[port].known_fault;
}

static void fold(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    struct rm_finding *of_host = NULL, *of_port = NULL;
    int joined_host = 0, joined_port = 0;
    size_t kept = 0;

    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        struct rm_finding finding = diagnosis->findings.items[i];
        int rank = rank_of(&finding);

        if (is_settled_doubt(context, &finding)) {
            free(finding.suspects);
        } else if (rank && of_port && of_port->host == finding.host &&
                   of_port->nic == finding.nic) {
            join(context, of_port, &finding, &joined_port);
        } else if (rank && of_host && of_host->host == finding.host &&
                   (!finding.nic || (rank >= RM_RANK_MINOR && rank_of(of_host) < RM_RANK_MINOR))) {
            join(context, of_host, &finding, &joined_host);
        } else {
            diagnosis->findings.items[kept++] = finding;
            if (rank) {
                *(finding.nic ? &of_port : &of_host) = &diagnosis->findings.items[kept - 1];
                *(finding.nic ? &joined_port : &joined_host) = 0;
            }
        }
    }
    diagnosis->findings.count = kept;
}

void rm_health_worsen(struct rm_cluster_context *context, int port, enum rm_health health)
{
    struct rm_port_health *entry = &context->diagnosis->ports[port];

    entry->health = RM_MAX(entry->health, health);
}

static void mark(struct rm_cluster_context *context, struct rm_port_name name,
                 enum rm_health health)
{
    int port, end;

    for (find_ports(context, name, &port, &end); port < end; port++)
        if (name.nic || context->ports[port].present)
            rm_health_worsen(context, port, health);
}

void rm_cluster_mark_ports(struct rm_cluster_context *context)
{
    const struct rm_diagnosis *diagnosis = context->diagnosis;

    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];
        const struct rm_finding_kind *kind = &rm_finding_kinds[finding->kind];

        /* A fault of a host's GPUs or firmware does not change the health of its ports. */
        if (finding->nic || kind->rank)
            mark(context, (struct rm_port_name){ finding->host, finding->nic }, kind->health);
        for (size_t j = 0; j < finding->suspect_count; j++)
            mark(context, finding->suspects[j], RM_HEALTH_SUSPECT);
    }
}

void rm_diagnosis_sort(struct rm_diagnosis *diagnosis)
{
    rm_sort(diagnosis->findings.items, diagnosis->findings.count, sizeof(struct rm_finding),
            in_order);
}

void rm_cluster_finish(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;

    rm_diagnosis_sort(diagnosis);
    fold(context);
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        diagnosis->findings.items[i].command = next_command(context, &diagnosis->findings.items[i]);
}
