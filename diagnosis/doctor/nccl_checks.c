/* NCCL's settings, checked against this host. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "diagnosis/doctor/doctor_internal.h"
#include "topologies/nccl_conf.h"
#include "topologies/nccl_xml.h"

enum { MOST_LIST_ENTRIES = 32 };

static bool is_on(const char *value)
{
    return value && strtol(value, NULL, 0) != 0;
}

static bool is_active(const struct rm_nic *nic)
{
    return nic->named && !nic->hidden && nic->state != RM_PORT_DOWN && nic->state != RM_PORT_INIT;
}

/* The effect of an NCCL_IB_HCA list on this host. Each buffer holds comma-separated names. */
struct selection {
    size_t rails;
    struct rm_buffer left_out, not_rails, by_prefix, unknown;
};

static void note_entries(const struct rm_host *host, const char *list, struct selection *selection)
{
    bool exact = list[*list == '^'] == '=';
    char *entries = rm_strdup(list + (*list == '^') + exact), *rest = entries;

    for (char *entry; (entry = strsep(&rest, ","));) {
        bool names_one = false, matches = false;

        entry[strcspn(entry, ":")] = '\0';
        for (size_t i = 0; i < host->nic_count; i++)
            names_one |= strcmp(host->nics[i].name, entry) == 0;
        for (size_t i = 0; i < host->nic_count && !exact; i++) {
            const char *name = host->nics[i].name;

            matches |= rm_text_starts(name, entry);
            if (names_one && rm_text_starts(name, entry) && name[strlen(entry)] &&
                !strstr(list, name))
                rm_buffer_join(&selection->by_prefix, ", ", name);
        }
        if (*entry && !names_one && !matches && *list != '^')
            rm_buffer_join(&selection->unknown, ", ", entry);
    }
    free(entries);
}

static struct selection select_ports(const struct rm_host *host, const char *list)
{
    struct selection selection = { 0 };

    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];
        bool selected = rm_nccl_list_selects(list, nic->name, nic->port);

        if (!is_active(nic))
            continue;
        if (nic->role == RM_ROLE_FABRIC && selected)
            selection.rails++;
        else if (nic->role == RM_ROLE_FABRIC || selected)
            rm_buffer_join(selected ? &selection.not_rails : &selection.left_out, ", ",
                           rm_host_nic_label(host, i));
    }
    note_entries(host, list, &selection);
    return selection;
}

static void clear_selection(struct selection *selection)
{
    rm_buffer_clear(&selection->left_out);
    rm_buffer_clear(&selection->not_rails);
    rm_buffer_clear(&selection->by_prefix);
    rm_buffer_clear(&selection->unknown);
}

static size_t count_entries(const char *list)
{
    size_t entries = 1;

    for (; *list; list++)
        entries += *list == ',';
    return entries;
}

static void check_hca(struct rm_doctor_context *context)
{
    struct selection s = select_ports(context->host, context->value);
    size_t lines = context->doctor->checks.count;

    if (!s.rails)
        rm_check_fail(context, "\"%.200s\" selects no active rail%s.", context->value,
                      s.not_rails.length ? "" : ", so NCCL falls back to TCP");
    else if (s.rails == 1 && s.left_out.length)
        rm_check_warn(
            context,
            "It selects one rail of %zu. If each rank is given its own, NCCL takes them all "
            "for one NIC, and loses channels and PXN.",
            context->usable_rails);
    else if (s.left_out.length)
        rm_check_warn(context, "It leaves out %s.", s.left_out.text);
    if (s.rails && s.unknown.length)
        rm_check_warn(context, "This host has no %s.", s.unknown.text);
    if (s.by_prefix.length)
        rm_check_warn(context, "With no leading =, its names are prefixes and also match %s.",
                      s.by_prefix.text);
    if (s.not_rails.length)
        rm_check_warn(context, "It selects ports that are not rails: %s.", s.not_rails.text);
    if (count_entries(context->value) > MOST_LIST_ENTRIES)
        rm_check_warn(context, "NCCL reads only its first %d entries.", MOST_LIST_ENTRIES);
    if (context->doctor->checks.count == lines)
        rm_check_pass(context, "It selects every active rail, and nothing else.");
    clear_selection(&s);
}

static void check_hca_unset(struct rm_doctor_context *context)
{
    if (rm_check_setting(context, "NCCL_IB_HCA") || !context->host->gpu_count ||
        !context->usable_rails)
        return;

    struct selection s = select_ports(context->host, "");

    context->subject = "NCCL_IB_HCA";
    if (s.not_rails.length)
        rm_check_warn(context, "It is not set, so NCCL may use ports that are not rails: %s.",
                      s.not_rails.text);
    else
        rm_check_pass(context, "It is not set, and every active port is a rail.");
    clear_selection(&s);
}

static bool stays_on_host(const char *interface)
{
    return strcmp(interface, "lo") == 0 || rm_text_starts(interface, "docker") ||
           rm_text_starts(interface, "virbr");
}

/* NCCL takes the first interface that matches and has an address. */
static void check_socket_interface(struct rm_doctor_context *context)
{
    const struct rm_interface *matched = NULL;

    for (size_t i = 0; i < context->facts->interface_count; i++) {
        const struct rm_interface *interface = &context->facts->interfaces[i];

        if (!rm_nccl_list_selects(context->value, interface->name, -1))
            continue;
        matched = interface;
        if (interface->up && interface->has_address)
            break;
    }
    if (!context->facts->interface_count)
        rm_check_unknown(context, "The network interfaces could not be listed.");
    else if (!matched)
        rm_check_fail(context, "\"%.200s\" matches no interface.", context->value);
    else if (!matched->up || !matched->has_address)
        rm_check_fail(context, "It selects %s, which %s.", matched->name,
                      matched->up ? "has no IP address" : "is down");
    else if (stays_on_host(matched->name))
        rm_check_warn(context, "It selects %s, which reaches no other host.", matched->name);
    else
        rm_check_pass(context, "It selects %s.", matched->name);
}

static void check_cross_nic(struct rm_doctor_context *context)
{
    int choice = rm_text_choice(context->value, (const char *const[]){ "0", "1", "2", NULL });

    if (choice < 0)
        rm_check_warn(context, "\"%.200s\" is not 0, 1 or 2.", context->value);
    else if (choice == 0 && context->usable_rails < context->rails)
        rm_check_warn(context, "With 0, NCCL pairs NICs by number, and a rail that is down shifts "
                               "the numbers on this host.");
    else if (choice == 1 && context->usable_rails > 1)
        rm_check_warn(
            context,
            "With 1, rings may change rails, which crosses the spine of a rail-optimised fabric.");
    else
        rm_check_pass(context, "The value %s suits this host's rails.", context->value);
}

static void check_gid_index(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;
    size_t roce = 0;
    bool unseen = false;

    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_port_facts *port = &context->facts->ports[i];

        if (!rm_nic_is_usable(&host->nics[i]) || host->nics[i].layer != RM_LAYER_ETHERNET)
            continue;
        roce++;
        unseen |= port->gid == RM_GID_UNSEEN;
        if (port->chosen_gid == RM_GID_UNSEEN ||
            port->chosen_gid >= RM_MAX(port->gid, RM_GID_LINK_LOCAL))
            continue;
        rm_check_say(context, port->chosen_gid == RM_GID_NONE ? RM_SEVERITY_FAIL : RM_SEVERITY_WARN,
                     "GID %.20s of %s is %s.", context->value, rm_host_nic_label(host, i),
                     port->chosen_gid == RM_GID_NONE ? "empty" : "link-local or RoCE v1");
        return;
    }
    if (unseen)
        rm_check_unknown(context, "A rail's GID table could not be read.");
    else
        rm_check_pass(context,
                      roce ? "No rail has a better GID." : "No rail is RoCE, so NCCL ignores it.");
}

static void check_topology_file(struct rm_doctor_context *context)
{
    if (context->facts->topology_file_is_special)
        rm_check_unknown(context, "It is a pipe or a device, which is left for NCCL to read.");
    else if (context->facts->topology_file_fault)
        rm_check_fail(context, "%.200s cannot be read (%s), and NCCL goes on without it.",
                      context->value, context->facts->topology_file_fault);
    if (!context->facts->topology_file)
        return;

    struct rm_nccl_xml_fault fault = rm_nccl_xml_check(context->facts->topology_file);

    if (fault.cause)
        rm_check_say(context, fault.fatal ? RM_SEVERITY_FAIL : RM_SEVERITY_WARN,
                     "%.200s:%zu has %s%s.", context->value, fault.line, fault.cause,
                     fault.fatal ? ": NCCL's parser stops there" : "");
    else
        rm_check_pass(
            context, "NCCL can parse it. Detection still runs, and drops devices that are absent.");
}

static void check_topology_file_unset(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;

    if (!host->overlay || !rm_text_equal(host->overlay, host->machine) ||
        !rm_nccl_needs_topology(host) || rm_check_setting(context, "NCCL_TOPO_FILE"))
        return;
    context->subject = "NCCL_TOPO_FILE";
    rm_check_warn(context,
                  "It is not set, so NCCL sees this VM's flat tree and not the layout of %s.",
                  host->machine);
}

static void check_dump_file(struct rm_doctor_context *context)
{
    const char *input = rm_check_setting(context, "NCCL_TOPO_FILE");

    if (!input)
        rm_check_warn(context, "NCCL only writes this file, and never reads it back.");
    else if (rm_text_equal(input, context->value))
        rm_check_warn(context, "It overwrites NCCL_TOPO_FILE with the GPUs of one communicator.");
    else
        rm_check_pass(context, "It is output only, and NCCL_TOPO_FILE is another file.");
}

/* Describes shell syntax in a line of nccl.conf, which NCCL takes literally; or NULL. */
static const char *conf_mistake(const struct rm_variable *setting)
{
    const char *value = setting->value;

    if (strpbrk(setting->name, " \t") || *setting->name & 0x80)
        return "a space, `export` or a byte-order mark, which NCCL reads as part of the name";
    if (strchr(setting->name, '\033') || strchr(value, '\033'))
        return "colour codes, which NCCL reads as part of the name or the value";
    if (strchr(value, '#'))
        return "a trailing comment, which NCCL reads as part of the value";
    if (*value == '"' || *value == '\'')
        return "quotes, which NCCL reads as part of the value";
    if (*value &&
        (isspace((unsigned char)*value) || isspace((unsigned char)value[strlen(value) - 1])))
        return "a space or a carriage return, which NCCL reads as part of the value";
    return NULL;
}

static void check_conf(struct rm_doctor_context *context)
{
    const struct rm_variables *settings = &context->facts->settings;
    size_t lines = context->doctor->checks.count;
    bool any = false;

    for (size_t i = 0; i < settings->count; i++) {
        const struct rm_variable *setting = &settings->items[i];
        const char *name = setting->name + strspn(setting->name, " \t");

        if (rm_text_equal(setting->source, "environment") || *name == '#')
            continue;
        any = true;
        if (rm_text_equal(name, RM_NCCL_CONF_IN_UTF16))
            rm_check_warn(context,
                          "NCCL finds no setting in %.200s, which is in UTF-16: save it as UTF-8.",
                          setting->source);
        else if (conf_mistake(setting))
            rm_check_warn(context, "In %.200s, the line of %.100s has %s.", setting->source, name,
                          conf_mistake(setting));
    }
    if (any && context->doctor->checks.count == lines)
        rm_check_pass(context, "NCCL reads every line of nccl.conf as intended.");
}

static void check_socket_tuning(struct rm_doctor_context *context)
{
    if (context->rails && !is_on(rm_check_setting(context, "NCCL_IB_DISABLE")))
        rm_check_warn(context, "Only NCCL's TCP transport reads it: it does nothing for RDMA.");
    else
        rm_check_pass(context, "It tunes only TCP, which is what NCCL will use here.");
}

static void check_ib_disabled(struct rm_doctor_context *context)
{
    if (is_on(context->value) && context->rails)
        rm_check_warn(context, "NCCL will use TCP, and leave the rails idle.");
}

static void check_ignored_affinity(struct rm_doctor_context *context)
{
    if (is_on(context->value))
        rm_check_warn(context, "NCCL's threads will leave each rank's cores (from %.200s).",
                      rm_variables_find(&context->facts->settings, context->subject)->source);
}

static void check_pxn(struct rm_doctor_context *context)
{
    bool off = is_on(context->value) == rm_text_ends(context->subject, "_DISABLE");

    if (off && context->host->gpu_count > 1)
        rm_check_warn(context, "Without PXN an all-to-all opens %zu times as many QPs on each NIC.",
                      context->host->gpu_count);
}

static void check_gdr_level(struct rm_doctor_context *context)
{
    if (rm_text_choice(context->value, (const char *const[]){ "0", "LOC", NULL }) >= 0 &&
        context->host->gpu_count && context->rails)
        rm_check_warn(context, "%s turns GPUDirect RDMA off.", context->value);
}

const struct rm_check_row rm_nccl_checks[] = {
    { RM_ID_NCCL_IB_HCA, check_hca, "NCCL_IB_HCA" },
    { RM_ID_NCCL_IB_HCA, check_hca_unset },
    { RM_ID_NCCL_SOCKET_IFNAME, check_socket_interface, "NCCL_SOCKET_IFNAME" },
    { RM_ID_NCCL_CROSS_NIC, check_cross_nic, "NCCL_CROSS_NIC" },
    { RM_ID_NCCL_GID_INDEX, check_gid_index, "NCCL_IB_GID_INDEX" },
    { RM_ID_NCCL_TOPO_FILE, check_topology_file, "NCCL_TOPO_FILE" },
    { RM_ID_NCCL_TOPO_FILE, check_topology_file_unset },
    { RM_ID_NCCL_TOPO_DUMP_FILE, check_dump_file, "NCCL_TOPO_DUMP_FILE" },
    { RM_ID_NCCL_CONF, check_conf },
    { RM_ID_NCCL_SOCKET_TUNING, check_socket_tuning, "NCCL_SOCKET_NTHREADS" },
    { RM_ID_NCCL_SOCKET_TUNING, check_socket_tuning, "NCCL_NSOCKS_PERTHREAD" },
    { RM_ID_NCCL_IB_DISABLE, check_ib_disabled, "NCCL_IB_DISABLE" },
    { RM_ID_NCCL_CPU_AFFINITY, check_ignored_affinity, "NCCL_IGNORE_CPU_AFFINITY" },
    { RM_ID_NCCL_PXN, check_pxn, "NCCL_PXN_DISABLE" },
    { RM_ID_NCCL_PXN, check_pxn, "NCCL_P2P_PXN_LEVEL" },
    { RM_ID_NCCL_GDR_LEVEL, check_gdr_level, "NCCL_NET_GDR_LEVEL" },
    { 0 },
};
