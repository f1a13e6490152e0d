/*
 * The UI shows the commands' documents with each finding's id in words, or without it. A terminal
 * and a report keep the ids, which scripts match and the manual lists.
 */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "cli/ui/ui.h"
#include "reports/wording.h"

/* The length of the id that `text` may start with. */
static size_t id_length(const char *text)
{
    return strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
}

static const char *spelled(const char *word)
{
    static const char *const spellings[] = {
        "ACS",   "CPU",   "CPUs",  "ECC", "GDR",  "GID", "GPU",   "GPUDirect", "HCA",    "IB",
        "IBGDA", "IOMMU", "IPoIB", "MIG", "NCCL", "NIC", "NICs",  "NUMA",      "NVLink", "PCIe",
        "PKey",  "PXN",   "QP",    "QPs", "RDMA", "SHM", "Slurm", "TCP",       "TLS",    "UCX",
    };

    for (size_t i = 0; i < RM_COUNT(spellings); i++)
        if (strcasecmp(word, spellings[i]) == 0)
            return spellings[i];
    return word;
}

/* For the ids whose own words would mislead, or say too little. */
static const char *const titles[RM_ID_COUNT] = {
    [RM_ID_COPY_BELOW_MARK] = "GPU copies below the pass mark",
    [RM_ID_DATA_CORRUPT] = "Corrupted data",
    [RM_ID_HOST_GPU_SLOW] = "Slow copies between host and GPU",
    [RM_ID_HOST_MEMORY_SLOW] = "Slow host memory",
    [RM_ID_LOOPBACK_BELOW_MARK] = "Loopback below the pass mark",
    [RM_ID_ODD_DOCTOR] = "Fails a check that other hosts pass",
    [RM_ID_PEER_ACCESS_MISSING] = "No direct access between GPUs",
    [RM_ID_PEER_ASYMMETRIC] = "GPU pair slow in one direction",
    [RM_ID_PEER_LOST] = "Lost connection to another rank",
    [RM_ID_PEER_SLOW] = "Slow GPU pair",
    [RM_ID_SILENT_HOST] = "Stopped answering",
    [RM_ID_UNCLEAR_HOST] = "One of two hosts is at fault",
    [RM_ID_UNCLEAR_PORT] = "One of two ports is at fault",
    [RM_ID_UNFINISHED] = "Test not finished",
};

/* "odd-pcie-link at 50%" becomes "Odd PCIe link at 50%". */
static const char *titled(struct rm_document *doc, const char *text)
{
    size_t length = id_length(text);
    char *id = rm_strndup(text, length), *rest = id;
    const char *given = titles[rm_finding_id_named(id)], *title = given;

    while (rest && !given)
        title = rm_join(doc, " ", title, spelled(strsep(&rest, "-")));
    free(id);
    return rm_say(doc, "%s%s", rm_capitalised(doc, title), text + length);
}

static bool is_fault_id(const char *id)
{
    return rm_finding_kinds[rm_finding_id_named(id)].severity == RM_SEVERITY_FAIL;
}

/* Leaves out " [id]" at the end or before a colon there, and " (id)" if the id is a fault's. */
static const char *without_tags(struct rm_document *doc, const char *text)
{
    for (const char *at = text; at && (at = strchr(at, ' ')); at++) {
        if (at[1] != '[' && at[1] != '(')
            continue;

        const char *id = rm_say(doc, "%.*s", (int)id_length(at + 2), at + 2);
        const char *end = at + 2 + strlen(id);

        if (at[1] == '[' ? rm_text_equal(end, "]") || rm_text_equal(end, "]:")
                         : *end == ')' && is_fault_id(id))
            return rm_say(doc, "%.*s%s", (int)(at - text), text, end + 1);
    }
    return text;
}

static void title_faults(struct rm_document *doc, struct rm_sheet *table)
{
    for (size_t i = table->columns; i < table->count; i++) {
        if (table->cells[i] && rm_text_equal(table->cells[i % table->columns], "Fault")) {
            const char *title = titled(doc, table->cells[i]);

            free(table->cells[i]);
            table->cells[i] = rm_strdup(title);
        }
    }
}

json_t *rm_ui_html(struct rm_document *doc)
{
    json_t *html;

    for (size_t i = 0; i < doc->count; i++) {
        struct rm_block *block = &doc->blocks[i];

        block->lead = without_tags(doc, block->lead);
        block->text = without_tags(doc, block->text);
        if (block->kind == RM_BLOCK_CARD && block->text && !block->text[id_length(block->text)])
            block->text = titled(doc, block->text);
        if (block->kind == RM_BLOCK_ITEM && block->lead &&
            rm_text_equal(block->lead + id_length(block->lead), ":"))
            block->lead = NULL;
        title_faults(doc, &block->table);
    }
    html = rm_json_string(rm_own(doc, rm_doc_html_body(doc)));
    rm_doc_clear(doc);
    return html;
}
