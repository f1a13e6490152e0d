/*
 * The output of ibstat, ibstatus and ibv_devinfo, from one host or from several. Hosts are told
 * apart by the prefix of pdsh, `srun -l` or `mpirun --tag-output`, or else by a port that is listed
 * again. ibv_devinfo gives rates only with -v, and ibstatus gives no model.
 */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/pci.h"
#include "topologies/readers/readers.h"

enum { MAX_RECORDS = 65536, MAX_WARNINGS = 1000, MELLANOX = 0x15b3 };
enum tool { IBSTAT = 1, IBSTATUS = 2, DEVINFO = 4 };
enum field { DEVICE, PORT, PART, STATE, RATE, LANES, LAYER };

static const struct key {
    const char *text;
    enum field field;
    unsigned tools;
} keys[] = {
    { "CA '", DEVICE, IBSTAT },
    { "CA: '", DEVICE, IBSTAT }, /* where one port was asked for */
    { "Infiniband device '", DEVICE, IBSTATUS },
    { "hca_id:", DEVICE, DEVINFO },
    { "Port ", PORT, IBSTAT },
    { "port:", PORT, DEVINFO },
    { "CA type: MT", PART, IBSTAT },
    { "vendor_part_id:", PART, DEVINFO },
    { "state:", STATE, IBSTAT | IBSTATUS | DEVINFO },
    { "rate:", RATE, IBSTAT | IBSTATUS },
    { "active_speed:", RATE, DEVINFO }, /* of one lane */
    { "active_width:", LANES, DEVINFO },
    { "Link layer:", LAYER, IBSTAT },
    { "link_layer:", LAYER, IBSTATUS | DEVINFO },
};

/* One port, as one tool printed it for one host. */
struct record {
    const char *label, *name, *pci_id; /* the label is the host's name or the launcher's prefix */
    enum tool tool;
    int port, lanes;
    enum rm_port_state state;
    enum rm_link_layer layer;
    double gbps;
    size_t line, rate_line;
};

struct reader {
    struct rm_input *input;
    struct rm_names strings, labels;
    struct record *records;
    size_t count, *latest; /* by label, its latest record: hosts' lines may be interleaved */
};

/* Finds the key after any time stamps and prefixes, the last of which becomes the label. */
static const struct key *find_key(char **text, const char **label)
{
    char *at = rm_skip_launcher_prefix(*text);

    *label = "";
    if (at > *text) {
        at[-1] = '\0';
        *label = rm_text_trim(*text);
    }
    while (*(at += strspn(at, " \t>"))) {
        for (const struct key *key = keys; key < keys + RM_COUNT(keys); key++) {
            if (strncasecmp(at, key->text, strlen(key->text)) == 0) {
                *text = rm_text_trim(at + strlen(key->text));
                return key;
            }
        }

        size_t length = strcspn(at, " \t");

        if (at[length - 1] == ':') {
            at[length - 1] = '\0';
            *label = at;
        } else if (!isdigit((unsigned char)*at)) {
            break;
        }
        at += length;
    }
    return NULL;
}

static void add_record(struct reader *r, struct record record)
{
    size_t labels = r->labels.count, label = (size_t)rm_names_add(&r->labels, record.label);

    if (label == labels)
        RM_APPEND(r->latest, labels);
    r->latest[label] = r->count;
    record.label = r->labels.items[label];
    record.line = r->input->line;
    *RM_APPEND(r->records, r->count) = record;
}

/* Only the first value counts, so that a later line of a log cannot change a port. */
static void read_field(struct reader *r, struct record *record, enum field field, const char *value)
{
    double number = strtod(value, NULL);
    int whole = number >= 1 && number <= UINT16_MAX ? (int)number : 0;

    if (field == PORT && whole && !record->port) {
        record->port = whole;
    } else if (field == PORT && whole > record->port && whole <= UINT8_MAX) {
        add_record(
            r, (struct record){ record->label, record->name, record->pci_id, record->tool, whole });
    } else if (field == PART && !record->pci_id) {
        record->pci_id = rm_names_keepf(&r->strings, "%04x:%04x", MELLANOX, whole);
        if (record->tool == DEVINFO && !rm_text_starts(record->name, "mlx") &&
            !rm_pci_model(record->pci_id))
            record->pci_id = NULL;
    } else if (field == STATE && !record->state) {
        record->state = strcasestr(value, "active")                             ? RM_PORT_ACTIVE
                        : strcasestr(value, "down")                             ? RM_PORT_DOWN
                        : strcasestr(value, "init") || strcasestr(value, "arm") ? RM_PORT_INIT
                                                                                : RM_PORT_UNKNOWN;
    } else if (field == RATE && !record->rate_line && number >= 1 && number < 1e4) {
        record->gbps = number;
        record->rate_line = r->input->line;
    } else if (field == LANES && !record->lanes) {
        record->lanes = whole;
    } else if (field == LAYER && !record->layer) {
        record->layer =
            strcasecmp(value, "IB") == 0
                ? RM_LAYER_INFINIBAND
                : (enum rm_link_layer)RM_MAX(rm_text_choice(value, rm_link_layer_names), 0);
    }
}

static void read_line(struct reader *r, char *text)
{
    const char *label;
    const struct key *key = find_key(&text, &label);
    int known = key ? rm_names_find(&r->labels, label) : -1;

    if (key && key->field == DEVICE) {
        const char *port = strcasestr(text, "' port ");

        text[strcspn(text, "' \t")] = '\0';
        if (*text)
            add_record(
                r, (struct record){ label, rm_names_keep(&r->strings, text), .tool = key->tools });
        if (*text && port)
            read_field(r, &r->records[r->count - 1], PORT, port + strlen("' port "));
    } else if (known >= 0 && r->latest && key->tools & r->records[r->latest[known]].tool) {
        /* A short rate on an unterminated last line may have lost digits. */
        if (key->field != RATE || strlen(text) > 2 || r->input->offset <= r->input->length)
            read_field(r, &r->records[r->latest[known]], key->field, text);
    }
}

/* A port that is down shows a default rate, which says nothing. */
static double rate_of(const struct record *record)
{
    double gbps = record->gbps * (record->tool == DEVINFO ? record->lanes : 1);

    return gbps > 0 && record->state != RM_PORT_DOWN ? gbps : NAN;
}

static bool add_port(struct rm_host *host, const struct reader *r, const struct record *record)
{
    int port = RM_MAX(record->port, 1);
    int known = rm_host_find_nic(host, rm_names_keepf(&host->strings, "%s:%d", record->name, port));
    struct rm_nic *nic = known < 0 ? rm_host_add_nic(host, record->name, port) : &host->nics[known];
    struct rm_nic seen = { .slot.pci_id = record->pci_id,
                           .model = rm_pci_model(record->pci_id),
                           .state = record->state,
                           .layer = record->layer,
                           .gbps = rate_of(record),
                           .place = rm_names_keepf(&host->strings, "%s:%zu", r->input->name,
                                                   record->line) };

    if (nic)
        rm_nic_fill(host, nic, &seen);
    return nic != NULL;
}

/* Warns if the port is worse than `best`, the best one of that name on any host. */
static void compare(struct rm_host *host, const struct reader *r, const struct record *record,
                    const struct record *best)
{
    bool down = record->state == RM_PORT_DOWN || record->state == RM_PORT_INIT;
    const char *owner = *record->label ? record->label : "one host";
    struct rm_finding finding = rm_finding_of(down ? RM_ID_PORT_DOWN : RM_ID_PORT_RATE);
    const char *state = record->state == RM_PORT_DOWN ? "down" : "not active";

    if (down ? best->state != RM_PORT_ACTIVE && rm_host_find_nic(host, record->name) >= 0
             : !(rate_of(record) < rate_of(best) && record->layer == best->layer))
        return;
    if (!down)
        state = rm_names_keepf(&host->strings, "at %g Gb/s, where another has %g", rate_of(record),
                               rate_of(best));
    finding.severity = RM_SEVERITY_WARN;
    finding.host = *record->label ? record->label : NULL;
    finding.nic = record->name;
    finding.evidence = rm_names_keepf(&host->strings, "%s:%zu: %.80s is %s", r->input->name,
                                      record->line, record->name, state);
    rm_findings_addf(&host->warnings, finding, "On %.80s (%s:%zu), %.80s is %s.", owner,
                     r->input->name, record->line, record->name, state);
}

/* Warns of each host that lists fewer devices than the host of `best`, and lacks that one. */
static void find_lacking(struct rm_host *host, const struct reader *r, const struct record *best,
                         const struct rm_names *listed, const int *counts)
{
    struct rm_finding finding = rm_finding_of(RM_ID_MISSING_NIC);
    char key[64];

    finding.severity = RM_SEVERITY_WARN;
    finding.nic = best->name;
    for (size_t i = 0; i < r->labels.count && host->warnings.count < MAX_WARNINGS; i++) {
        snprintf(key, sizeof(key), "%zu %.40s", i, best->name);
        finding.host = r->labels.items[i];
        if (!*finding.host || rm_names_find(listed, key) >= 0 ||
            counts[i] >= counts[rm_names_find(&r->labels, best->label)])
            continue;
        finding.evidence = rm_names_keepf(&host->strings, "%s:%zu: %.80s has %.80s", r->input->name,
                                          best->line, best->label, best->name);
        rm_findings_addf(&host->warnings, finding, "On %.80s, %.80s is missing (%s).", finding.host,
                         best->name, finding.evidence);
    }
}

/* Compares the labelled hosts by the devices that half of them or more have active. */
static void find_missing(struct rm_host *host, const struct reader *r)
{
    struct rm_names listed[2] = { 0 }, devices = { 0 };
    int *counts = rm_alloc(r->labels.count, sizeof(*counts));
    size_t *holders = rm_alloc(r->count, sizeof(*holders));

    for (int pass = 0; pass < 2; pass++) {
        for (const struct record *at = r->records; at < r->records + r->count; at++) {
            int label = rm_names_find(&r->labels, at->label);
            size_t before = listed[pass].count;
            bool first =
                (size_t)rm_names_addf(&listed[pass], "%d %.40s", label, at->name) == before;

            counts[label] += first && !pass;
            if (first && pass && *at->label && at->state == RM_PORT_ACTIVE &&
                ++holders[rm_names_add(&devices, at->name)] == (r->labels.count + 1) / 2)
                find_lacking(host, r, at, &listed[0], counts);
        }
    }
    free(counts);
    free(holders);
    rm_names_clear(&listed[0]);
    rm_names_clear(&listed[1]);
    rm_names_clear(&devices);
}

/* The first host's ports are those with its label, the first time that each tool prints them. */
static bool take_first_host(struct rm_host *host, const struct reader *r)
{
    struct rm_names seen = { 0 }, ports = { 0 };
    const struct record **best = rm_alloc(r->count, sizeof(*best));
    int *port_of = rm_alloc(r->count, sizeof(*port_of));
    bool fits = true, several = false;

    for (size_t i = 0; fits && i < r->count; i++) {
        const struct record *record = &r->records[i];
        int port = port_of[i] = rm_names_addf(&ports, "%s %d", record->name, record->port);
        size_t before = seen.count;

        if (!best[port] || record->state > best[port]->state ||
            (record->state == best[port]->state && rate_of(record) > fmax(rate_of(best[port]), 0)))
            best[port] = record;
        if (record->label != r->records->label ||
            (size_t)rm_names_addf(&seen, "%d %d", record->tool, port) < before)
            several = true;
        else if (!rm_text_starts(record->name, "smi")) /* it only manages a multi-plane port */
            fits = add_port(host, r, record);
    }
    for (size_t i = 0; several && i < r->count && host->warnings.count < MAX_WARNINGS; i++)
        compare(host, r, &r->records[i], best[port_of[i]]);
    if (fits && several)
        find_missing(host, r);
    free(best);
    free(port_of);
    rm_names_clear(&seen);
    rm_names_clear(&ports);
    return fits;
}

bool rm_read_ports(struct rm_host *host, struct rm_input *input, struct rm_error *err)
{
    struct reader reader = { input }, *r = &reader;

    for (char *line; r->count <= MAX_RECORDS && (line = rm_input_line(input));)
        if (*line)
            read_line(r, line);

    bool read = r->count && r->count <= MAX_RECORDS && take_first_host(host, r);

    if (read)
        host->source = rm_names_keepf(&host->strings, "%s (%s%s%.80s)", input->name,
                                      r->records->tool == IBSTAT    ? "ibstat"
                                      : r->records->tool == DEVINFO ? "ibv_devinfo"
                                                                    : "ibstatus",
                                      *r->records->label ? " of " : "", r->records->label);
    else if (r->count)
        rm_input_reject(input, err, "it is past the limit of 1,024 ports a host, or 65,536 in all");
    free(r->records);
    free(r->latest);
    rm_names_clear(&r->strings);
    rm_names_clear(&r->labels);
    return read;
}
