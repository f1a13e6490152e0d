/* ticket.md: the parts that a vendor must replace or look at, and how to see each fault. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "reports/handover/handover_internal.h"
#include "results/cards.h"

/* Whether perftest shows the fault, and whose identities a finding about a whole host needs. */
enum { PERFTEST = 1, CARDS = 2, GPUS = 4 };

static const struct part {
    const char *name;
    int traits;
    enum rm_finding_id kinds[10];
} parts[] = {
    { "card", CARDS, { RM_ID_MISSING_NIC, RM_ID_ODD_FIRMWARE, RM_ID_DATA_CORRUPT } },
    { "card",
      CARDS | PERFTEST,
      { RM_ID_ODD_PCIE_LINK, RM_ID_FAILED_LOOPBACK, RM_ID_SLOW_LOOPBACK } },
    { "cable",
      PERFTEST,
      { RM_ID_PORT_DOWN, RM_ID_ODD_PORT_RATE, RM_ID_FLAPPING_PORT, RM_ID_PORT_ERRORS,
        RM_ID_SWAPPED_CABLES, RM_ID_WRONG_SUBNET } },
    { "cable or card", PERFTEST, { RM_ID_DEAD_PORT, RM_ID_SLOW_PORT } },
    { "setting",
      PERFTEST,
      { RM_ID_WRONG_PARTITION, RM_ID_UNUSABLE_PORT, RM_ID_NO_GPUDIRECT, RM_ID_SLOW_CLUSTER,
        RM_ID_LOOPBACK_BELOW_MARK } },
    { "host", PERFTEST, { RM_ID_DEAD_HOST, RM_ID_SLOW_HOST } },
    { "GPU",
      GPUS,
      { RM_ID_SLOW_HOST_TO_GPU, RM_ID_HOST_GPU_SLOW, RM_ID_GPU_LOST, RM_ID_GPU_ECC,
        RM_ID_GPU_THROTTLE, RM_ID_COPY_BELOW_MARK } },
    { "GPU link",
      GPUS,
      { RM_ID_SLOW_GPU_TO_GPU, RM_ID_PEER_ACCESS_MISSING, RM_ID_PEER_ASYMMETRIC, RM_ID_PEER_SLOW,
        RM_ID_NVLINK } },
    { "one of these, or the route", PERFTEST, { RM_ID_UNCLEAR_PORT, RM_ID_UNCLEAR_HOST } },
    { "route", PERFTEST, { RM_ID_FAILED_PAIR, RM_ID_SLOW_PAIR } },
    { "leaf", PERFTEST, { RM_ID_SLOW_LEAF, RM_ID_DEAD_LEAF } },
    { "uplinks", PERFTEST, { RM_ID_SLOW_UPLINK, RM_ID_DEAD_UPLINK } },
    { "switches",
      PERFTEST,
      { RM_ID_SLOW_SPINE, RM_ID_DEAD_SPINE, RM_ID_SLOW_RAIL, RM_ID_DEAD_RAIL, RM_ID_UNEVEN_RAIL,
        RM_ID_SPLIT_RAIL } },
};

/* Of more suspects than this, the finding's message says enough. */
enum { MOST_SUSPECTS = 4 };

struct item {
    struct rm_handover *handover;
    struct rm_sheet *sheet;
    const struct rm_finding *finding;
    const struct rm_run *run;
    struct part part;
    const char *number;
};

static struct part part_of(const struct rm_finding *finding)
{
    for (size_t i = 0; i < RM_COUNT(parts); i++)
        for (const enum rm_finding_id *kind = parts[i].kinds; *kind; kind++)
            if (*kind == finding->kind)
                return parts[i];
    return (struct part){ !finding->host ? "cluster" : finding->nic ? "card" : "host" };
}

/* A silent host has no proven fault, but someone must look at it. */
static bool has_row(const struct rm_finding *finding)
{
    return finding->severity == RM_SEVERITY_FAIL || finding->host;
}

/* An unknown gets a space, which keeps its column for the vendor to fill in. */
static void add_cells(struct rm_sheet *sheet, const char *const *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rm_sheet_add(sheet, cells[i] ? cells[i] : " ");
}

/* Only ibnetdiscover's output has a switch's GUID and port, whose number may not be the panel's. */
static void add_switch(const struct item *item, struct rm_port_name name)
{
    const struct rm_fabric *fabric = item->handover->fabric;
    struct rm_document *doc = &item->handover->doc;
    const char *subject = item->finding->subject;
    const struct rm_fabric_port *port =
        fabric && name.host && name.nic ? rm_fabric_port(fabric, name.host, name.nic) : NULL;
    int leaf = port                ? port->leaf
               : fabric && subject ? rm_names_find(&fabric->switch_names, subject)
                                   : -1;

    add_cells(item->sheet,
              RM_TEXTS(leaf < 0 ? subject : fabric->switches[leaf].name,
                       leaf < 0 ? NULL : fabric->switches[leaf].guid,
                       port && port->leaf_port > 0 ? rm_say(doc, "%d", port->leaf_port) : NULL));
}

/* A card that has vanished is described by the last run that saw it. */
static const struct rm_run *run_with(const struct item *item, struct rm_port_name name)
{
    for (size_t run = item->finding->run + 1; name.nic && run-- > 0;) {
        const struct rm_run *earlier = item->handover->runs->items[run];
        const struct rm_host *host =
            rm_run_machine(&item->handover->machines, earlier, name.host, NULL);

        if (host && rm_host_find_nic(host, name.nic) >= 0)
            return earlier;
    }
    return item->run;
}

/* The device is `name.nic`, or else that GPU unless it is -1. */
static void add_row(const struct item *item, struct rm_port_name name, int gpu)
{
    struct rm_document *doc = &item->handover->doc;
    const struct rm_finding *finding = item->finding;
    const struct rm_run *run = run_with(item, name);
    const struct rm_host *host = rm_run_machine(&item->handover->machines, run, name.host, NULL);
    int index = host && name.nic ? rm_host_find_nic(host, name.nic) : -1;
    struct rm_nic device = index < 0 ? (struct rm_nic){ 0 } : host->nics[index];
    struct rm_shown (*show)(double) = item->part.traits & GPUS ? rm_show_bandwidth : rm_show_gbps;
    struct rm_card card = { 0 };

    if (host && gpu >= 0)
        device = (struct rm_nic){ .slot = host->gpus[gpu].slot, .model = host->gpus[gpu].model };
    if (name.host)
        card = rm_run_card(
            run, (struct rm_port_name){ name.host, gpu < 0 ? name.nic : device.slot.pci });
    add_cells(item->sheet, RM_TEXTS(item->number, item->part.name, finding->id, name.host,
                                    gpu < 0 ? name.nic : rm_say(doc, "gpu%d", gpu), device.slot.pci,
                                    rm_join(doc, ", ", device.model, card.part, card.board),
                                    card.guid, card.serial, device.firmware));
    add_switch(item, name);
    add_cells(item->sheet,
              RM_TEXTS(rm_run_started(item->run), RM_IF_KNOWN(show, finding->bytes_per_s),
                       RM_IF_KNOWN(show, finding->expected_bytes_per_s)));
}

/* A stored finding names its GPUs only in its message. */
static bool mentions(const char *text, const char *word)
{
    for (; (text = strstr(text, word)); text++)
        if (!isalnum((unsigned char)text[strlen(word)]))
            return true;
    return false;
}

static void add_rows(const struct item *item)
{
    struct rm_document *doc = &item->handover->doc;
    const struct rm_finding *finding = item->finding;
    const struct rm_host *host =
        rm_run_machine(&item->handover->machines, item->run, finding->host, NULL);
    struct rm_port_name name = { finding->host, finding->nic };
    int traits = host && !name.nic ? item->part.traits : 0;
    size_t before = item->sheet->count;
    /* doctor's GPU3 is the probes' gpu3, unless a GPU was left out of the topology afterwards. */
    bool doctor_agrees = host && !rm_findings_have(&host->warnings, RM_ID_GPU_MISSING);

    for (size_t i = 0; traits & CARDS && i < host->nic_count; i++)
        if (host->nics[i].role == RM_ROLE_FABRIC)
            add_row(item, (struct rm_port_name){ name.host, rm_host_nic_label(host, i) }, -1);
    for (size_t i = 0; traits & GPUS && i < host->gpu_count; i++)
        if (mentions(finding->message, rm_say(doc, " gpu%zu", i)) ||
            (doctor_agrees && mentions(finding->message, rm_say(doc, " GPU%zu", i))))
            add_row(item, name, (int)i);
    if (!name.host && !finding->subject && finding->suspect_count <= MOST_SUSPECTS)
        for (size_t i = 0; i < finding->suspect_count; i++)
            add_row(item, finding->suspects[i], -1);
    if (item->sheet->count == before)
        add_row(item, name, -1);
}

/* The finding's own command, unless that needs railmap. */
static const char *command_of(const struct item *item)
{
    struct rm_document *doc = &item->handover->doc;
    const struct rm_finding *finding = item->finding;
    const char *command = finding->command,
               *cut = command ? strstr(command, "; railmap doctor'") : NULL;
    const char *instead = item->part.traits & GPUS
                              ? "nvidia-smi -q; nvidia-smi topo -m"
                              : "ibv_devinfo; sudo lspci -vv | grep -E \"^[0-9a-f]|Lnk|ACSCtl\"";

    if (cut)
        return rm_say(doc, "%.*s'", (int)(cut - command), command);
    if (!command || !strstr(command, "railmap"))
        return command;
    if (!finding->host)
        return finding->suspect_count ? NULL : instead;
    return rm_say(doc, "ssh -- %s %s", rm_shell_word(doc, finding->host),
                  rm_shell_word(doc, instead));
}

static void add_evidence(const struct item *item)
{
    struct rm_document *doc = &item->handover->doc;
    const struct rm_finding *finding = item->finding;

    rm_doc_subsection(doc, rm_say(doc, "%s. %s", item->number, finding->message));
    RM_DOC(doc, FIELD, "Evidence:",
           .text = finding->severity == RM_SEVERITY_FAIL
                       ? finding->evidence
                       : "No fault is proven: the host could not be tested.");
    RM_DOC(doc, FIELD, "Likely cause:", .text = finding->cause);
    if (finding->remedy && !strstr(finding->remedy, "railmap"))
        RM_DOC(doc, FIELD, "Action:", .text = finding->remedy);
    if (item->part.traits & PERFTEST)
        rm_perftest_add(item->handover, finding);
    RM_DOC(doc, FIELD, "Inspect with:", .code = command_of(item));
}

static void for_each_item(struct rm_handover *handover, struct rm_sheet *sheet,
                          void (*add)(const struct item *item))
{
    const struct rm_findings *findings = &handover->diagnosis->findings;
    size_t number = 0;

    for (const struct rm_finding *f = findings->items; f && f < findings->items + findings->count;
         f++)
        if (has_row(f))
            add(&(struct item){ handover, sheet, f, handover->runs->items[f->run], part_of(f),
                                rm_say(&handover->doc, "%zu", ++number) });
}

char *rm_ticket_text(struct rm_handover *handover)
{
    const struct rm_diagnosis *diagnosis = handover->diagnosis;
    struct rm_document *doc = &handover->doc;
    struct rm_sheet sheet = rm_sheet_make("Item|Part|Fault|Host|Device|PCI address|Model|GUID|"
                                          "Serial number|Firmware|Switch|Switch GUID|Switch port|"
                                          "Time|Measured|Expected");
    size_t doubts = 0;

    RM_DOC(doc, TITLE,
           .text = diagnosis->origin == RM_ORIGIN_SIMULATED
                       ? "SIMULATED repair ticket: do not send it"
                       : "Repair ticket");
    RM_DOC(doc, BANNER, rm_say(doc, "Verdict: %s.", rm_cluster_verdict_names[diagnosis->verdict]),
           .text = diagnosis->headline);
    RM_DOC(doc, NOTICE, .text = rm_origin_caveat(diagnosis->origin, diagnosis->software));
    for_each_item(handover, &sheet, add_rows);
    if (rm_sheet_rows(&sheet)) {
        rm_perftest_gather(handover);
        rm_doc_text(doc,
                    "Blank is unknown. Start each perftest server before its client, on an "
                    "idle fabric. The --use_cuda flags need a perftest that was built with CUDA.");
    } else {
        rm_doc_text(doc, "No part is known to be at fault.");
    }
    rm_doc_table(doc, NULL, sheet);
    for_each_item(handover, NULL, add_evidence);
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        if (has_row(&diagnosis->findings.items[i]))
            continue;
        if (!doubts++)
            rm_doc_section(doc, "Only in doubt: replace nothing for these");
        rm_doc_item(doc, NULL, "%s", diagnosis->findings.items[i].message);
    }
    return rm_doc_markdown(doc);
}
