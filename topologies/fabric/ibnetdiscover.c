/* Reads ibnetdiscover's output. Only switch records are read; host records repeat them. */
#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "topologies/fabric/fabric_internal.h"

struct host_port {
    const char *host, *nic;
    int leaf, leaf_port;
    double gbps;
};

struct reader {
    struct rm_input *input;
    struct rm_fabric *fabric;
    int current;                 /* the switch whose record this is, or -1 */
    struct rm_names guids;       /* of the switches, in the order of the fabric's */
    struct rm_names defined;     /* those that have a record */
    struct rm_names unconfirmed; /* cable ends that the other switch has yet to list */
    size_t confirmed;
    struct host_port *ports;
    size_t port_count, unnamed;
    struct rm_names hosts, nics;
};

/* Cuts out the next text in quotes, and moves past it. NULL if there is none. */
static char *cut_quoted(char **text)
{
    char *open = strchr(*text, '"'), *close = open ? strchr(open + 1, '"') : NULL;

    if (!close)
        return NULL;
    *close = '\0';
    *text = close + 1;
    return open + 1;
}

/* Parses a link's rate in Gb/s from text such as "4xNDR". NaN if there is none. */
static double rate_in(const char *text)
{
    static const struct {
        const char *name;
        double lane_gbps;
    } speeds[] = { { "xSDR", 2 },    { "xDDR", 4 },   { "xQDR", 8 },
                   { "xFDR10", 10 }, { "xFDR", 14 },  { "xEDR", 25 },
                   { "xHDR", 50 },   { "xNDR", 100 }, { "xXDR", 200 } };

    for (size_t i = 0; i < RM_COUNT(speeds); i++) {
        const char *found = strcasestr(text, speeds[i].name), *lanes = found;

        while (lanes && lanes > text && found - lanes < 2 && isdigit((unsigned char)lanes[-1]))
            lanes--;
        if (lanes != found)
            return (double)strtol(lanes, NULL, 10) * speeds[i].lane_gbps;
    }
    return NAN;
}

/* Finds or adds a switch. It is named from "MF0;NAME:MODEL/U1", or else by its GUID. */
static int find_switch(struct reader *reader, char *guid, char *description)
{
    for (char *at = guid; *at; at++)
        *at = (char)tolower((unsigned char)*at);

    int index = rm_names_add(&reader->guids, guid);
    struct rm_fabric *fabric = reader->fabric;
    char *name =
        description && strchr(description, ';') ? strchr(description, ';') + 1 : description;

    if ((size_t)index < fabric->switch_count)
        return index;
    if (name)
        name[strcspn(name, ":")] = '\0';
    rm_fabric_add_unique_switch(fabric, name && rm_fabric_name_is_plain(name) ? name : guid);
    if (rm_text_starts(guid, "s-"))
        fabric->switches[index].guid = rm_names_keepf(&fabric->strings, "0x%s", guid + 2);
    return index;
}

/* The file lists each cable from both ends, so the second listing only confirms it. */
static void add_cable(struct reader *reader, long port, int peer, long peer_port, double gbps)
{
    if (rm_names_findf(&reader->unconfirmed, "%d:%ld", reader->current, port) >= 0) {
        reader->confirmed++;
    } else {
        rm_names_keepf(&reader->unconfirmed, "%d:%ld", peer, peer_port);
        rm_fabric_link(reader->fabric, reader->current, peer, gbps);
    }
}

/* Reads a description of the form "HOST DEVICE". The vendor's default text counts as unnamed. */
static void add_host_port(struct reader *reader, const char *guid, char *description, long port,
                          long leaf_port, double gbps)
{
    char *words[3];

    if (description && strcasestr(description, "Aggregation Node"))
        return;

    size_t count = description ? rm_text_words(description, words, RM_COUNT(words)) : 0;

    if (count < 1 || count > 2 || !rm_fabric_name_is_plain(words[0]) ||
        strncasecmp(words[0], "localhost", 9) == 0) {
        reader->unnamed++;
        return;
    }

    const char *device = count == 2 ? words[1] : guid;

    *RM_APPEND(reader->ports, reader->port_count) =
        (struct host_port){ rm_names_keep(&reader->hosts, words[0]),
                            port > 1 ? rm_names_keepf(&reader->nics, "%s/%ld", device, port)
                                     : rm_names_keep(&reader->nics, device),
                            reader->current,
                            leaf_port > 0 && leaf_port <= UINT8_MAX ? (int)leaf_port : -1, gbps };
}

static bool read_port(struct reader *reader, char *line, struct rm_error *err)
{
    long port = strtol(line + 1, NULL, 10);
    char *guid = cut_quoted(&line);

    if (!guid || *line != '[')
        return rm_input_reject(
            reader->input, err,
            "a port's line must name its peer, as in [1] \"H-0002c9\"[1]: is the "
            "file cut short?");

    long peer_port = strtol(line + 1, NULL, 10);
    char *description = cut_quoted(&line);
    int kind = toupper((unsigned char)*guid);

    if (kind == 'S')
        add_cable(reader, port, find_switch(reader, guid, description), peer_port, rate_in(line));
    else if (kind == 'H')
        add_host_port(reader, guid, description, peer_port, port, rate_in(line));
    return true;
}

static bool starts_record(const char *line, const char *kind)
{
    return strncasecmp(line, kind, strlen(kind)) == 0 &&
           isblank((unsigned char)line[strlen(kind)]) &&
           isdigit((unsigned char)line[strlen(kind) + strspn(line + strlen(kind), " \t")]);
}

static bool read_line(struct reader *reader, char *line, struct rm_error *err)
{
    if (*line == '[' && reader->current >= 0)
        return read_port(reader, line, err);
    if (starts_record(line, "Ca") || starts_record(line, "Rt"))
        reader->current = -1;
    if (!starts_record(line, "Switch"))
        return true;

    char *guid = cut_quoted(&line);

    if (!guid)
        return rm_input_reject(
            reader->input, err,
            "a switch's line must give its GUID in quotes: is the file cut short?");
    reader->current = find_switch(reader, guid, cut_quoted(&line));
    if (rm_names_find(&reader->defined, guid) >= 0)
        return rm_input_reject(reader->input, err,
                               "switch %.80s is listed twice: give the output of one run", guid);
    rm_names_add(&reader->defined, guid);
    return true;
}

static int compare_ports(const void *left, const void *right)
{
    const struct host_port *a = left, *b = right;
    int order = rm_text_natural_order(a->host, b->host);

    return order ? order : strcmp(a->nic, b->nic);
}

/* Attaches the ports. A name with the same device twice is several machines, and is skipped. */
static void attach_hosts(struct reader *reader)
{
    const struct host_port *ports = reader->ports;

    rm_sort(reader->ports, reader->port_count, sizeof(*ports), compare_ports);
    for (size_t first = 0, end; first < reader->port_count; first = end) {
        bool shared = false;

        for (end = first + 1; end < reader->port_count && ports[end].host == ports[first].host;
             end++)
            shared |= ports[end].nic == ports[end - 1].nic;
        reader->unnamed += shared ? end - first : 0;
        for (size_t i = first; !shared && i < end; i++)
            rm_fabric_attach(reader->fabric, ports[i].host,
                             (struct rm_fabric_port){ ports[i].nic, ports[i].leaf, ports[i].gbps,
                                                      ports[i].leaf_port });
    }
}

static bool finish_reading(struct reader *reader, struct rm_error *err)
{
    struct rm_fabric *fabric = reader->fabric;

    for (size_t i = 0; i < reader->guids.count; i++)
        if (rm_names_find(&reader->defined, reader->guids.items[i]) < 0)
            return rm_reject(
                err, "%s:%zu: switch %.80s has cables and no record: is the file cut short?",
                reader->input->name, reader->input->line, fabric->switches[i].name);
    attach_hosts(reader);
    if (!fabric->host_count)
        return rm_reject(err,
                         "%s: none of its ports is described by a host's name, as in \"node001 "
                         "mlx5_0\": run rdma-ndd on the hosts",
                         reader->input->name);
    if (reader->confirmed < reader->unconfirmed.count)
        rm_warn(&fabric->warnings, RM_ID_FABRIC_INCOMPLETE,
                "%zu cables between switches are listed from one end only, so hosts may be missing "
                "too.",
                reader->unconfirmed.count - reader->confirmed);
    if (reader->unnamed)
        rm_warn(&fabric->warnings, RM_ID_FABRIC_UNNAMED_PORTS,
                "Left out %zu port%s of the fabric with no host name, or with a name that several "
                "hosts share.",
                reader->unnamed, rm_plural(reader->unnamed));
    return true;
}

bool rm_fabric_read_ibnetdiscover(struct rm_input *input, struct rm_fabric *fabric,
                                  struct rm_error *err)
{
    struct reader reader = { input, fabric, -1 };
    bool valid = true;

    fabric->kind = "ibnetdiscover";
    for (char *line; valid && (line = rm_input_line(input));) {
        /* A port's number looks like a launcher's tag, but the peer's quoted GUID follows it. */
        char *text = rm_skip_launcher_prefix(line);

        if (text != line && text[strspn(text, " \t")] == '"')
            text = memrchr(line, '[', (size_t)(text - line));
        valid = read_line(&reader, rm_text_trim(text ? text : line), err);
        if (reader.hosts.count > RM_MAX_HOSTS || fabric->switch_count > RM_FABRIC_MAX_SWITCHES ||
            reader.port_count + fabric->link_count > RM_FABRIC_MAX_LINKS)
            valid = rm_input_reject(input, err, RM_FABRIC_PAST_LIMITS);
    }
    valid = valid && finish_reading(&reader, err);
    rm_names_clear(&reader.guids);
    rm_names_clear(&reader.defined);
    rm_names_clear(&reader.unconfirmed);
    rm_names_clear(&reader.hosts);
    rm_names_clear(&reader.nics);
    free(reader.ports);
    return valid;
}
