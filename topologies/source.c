/*
 * Finds a file's format from its content. One file may hold several tools' output in any order, so
 * every reader is tried, and their hosts are merged. If the main source is damaged the file is
 * refused, so that it is never read as a smaller machine.
 */
#include "topologies/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/consistency.h"
#include "topologies/description.h"
#include "topologies/link_checks.h"
#include "topologies/machines.h"
#include "topologies/pci_tree.h"
#include "topologies/readers/readers.h"
#include "topologies/readers/xml.h"
#include "topologies/roles.h"
#include "topologies/snapshot.h"

/* jansson needs up to 80 bytes of memory for each byte of text. */
#define JSON_LIMIT_BYTES (8 * RM_MIB)

/* Of a longer text, only this much is read: the blocks with a mark, and a few after each. */
#define CONDENSED_BYTES (4 * RM_MIB)
enum { BLOCK_BYTES = 1 << 16, BLOCKS_AFTER_MARK = 4 };

/* Reads a snapshot, or the snapshot inside a model. */
static struct rm_host *parse_json(const struct rm_input *input, struct rm_error *err)
{
    if (input->length > JSON_LIMIT_BYTES) {
        rm_reject(err, "%s: it is larger than 8 MiB, the limit for a snapshot", input->name);
        return NULL;
    }

    json_t *document = rm_json_parse(input, err), *embedded = json_object_get(document, "topology");
    struct rm_host *host = NULL;

    if (document &&
        !(host = rm_host_from_json(json_is_object(embedded) ? embedded : document, err)))
        rm_error_prefix(err, "%s", input->name);
    json_decref(document);
    if (host && !rm_findings_have(&host->warnings, RM_ID_TOPOLOGY_INCONSISTENT))
        rm_check_against_itself(host, input->name, &host->warnings);
    if (host) {
        rm_correct_units(host);
        rm_check_nvlinks(host, "", &host->warnings);
        rm_check_pcie_links(host);
    }
    if (host && rm_text_starts(host->source, RM_LIVE_SOURCE))
        host->source =
            rm_names_keepf(&host->strings, "a snapshot of %s%s", host->name ? host->name : "a host",
                           host->source + strlen(RM_LIVE_SOURCE));
    return host;
}

static bool read_xml(struct rm_host *host, struct rm_input *input, struct rm_error *err)
{
    struct rm_xml xml = { 0 };
    bool read = rm_xml_recognise(input) && rm_xml_parse(&xml, input, err);

    if (read) {
        bool is_hwloc = rm_element_is(xml.elements, "topology");

        host->source =
            rm_names_keepf(&host->strings, "%s (%s XML)", input->name, is_hwloc ? "hwloc" : "NCCL");
        read =
            is_hwloc ? rm_read_hwloc_xml(host, &xml, err) : rm_read_nccl_xml(host, &xml, NULL, err);
    }
    rm_xml_clear(&xml);
    if (read)
        rm_host_sort(host);
    return read;
}

static void finish(struct rm_host *host, const char *name)
{
    struct rm_host *machine = rm_machine_matching(host);

    rm_correct_units(host);
    rm_host_pair_threads(host);
    rm_host_fill_cores(host);
    rm_host_default_numa(host);
    rm_check_against_itself(host, name, &host->warnings);
    if (machine)
        rm_host_adopt_machine(host, machine);

    /* Only NCCL's files (those without sockets) are handwritten, so only they are checked. */
    if (machine && machine->numa_count == host->numa_count && host->numas[0].socket < 0)
        rm_check_against(host, name, machine, machine->machine, &host->warnings);
    rm_host_assign_roles(host);
    rm_check_nvlinks(host, "", &host->warnings);
    rm_check_pcie_links(host);
    rm_host_destroy(machine);
}

static bool is_pasted_snapshot(const struct rm_input *input)
{
    const char *start = rm_input_find_object(input);

    return start && strstr(start, "\"" RM_SNAPSHOT_FORMAT "\"");
}

/* Reads a snapshot among other JSON, by the braces in the first column that enclose its format. */
static struct rm_host *read_enclosed_snapshot(const struct rm_input *input, struct rm_error *err)
{
    struct rm_input copy = { input->name, rm_strdup(input->text) };
    char *start = strstr(copy.text, "\"" RM_SNAPSHOT_FORMAT "\"");

    while (start > copy.text && !(*start == '{' && start[-1] == '\n'))
        start--;
    for (char *at = copy.text; at < start; at++)
        *at = *at == '\n' ? '\n' : ' ';

    char *end = strstr(start, rm_text_starts(start, "{\"") ? "}\n" : "\n}");

    if (end)
        end[2] = '\0';
    copy.length = strlen(copy.text);

    struct rm_host *host = parse_json(&copy, err);

    free(copy.text);
    return host;
}

/* Gives a reader its own copy of the text. NULL if it finds nothing, or fails. */
static struct rm_host *read_with(bool (*read)(struct rm_host *, struct rm_input *,
                                              struct rm_error *),
                                 const struct rm_input *input, struct rm_error *err)
{
    struct rm_input copy = { input->name, rm_strdup(input->text), input->length };
    struct rm_host *host = rm_host_create(NULL);
    bool found = read(host, &copy, err);

    free(copy.text);
    if (!found) {
        rm_host_destroy(host);
        return NULL;
    }
    finish(host, input->name);
    return host;
}

/* Merges two hosts, either of which may be NULL, into one. */
static struct rm_host *join(struct rm_host *host, struct rm_host *other)
{
    if (!host || !other)
        return host ? host : other;
    rm_host_merge(host, other);
    rm_host_destroy(other);
    return host;
}

/* A page may hold other JSON and XML, so there a document must show that it is a topology. */
static struct rm_host *read_all(struct rm_input *input, bool is_page, struct rm_error *err)
{
    struct rm_error fault = { 0 };
    /* The launcher's prefixes tell one host's ports from another's, so they are read first. */
    struct rm_host *ports = read_with(rm_read_ports, input, &fault), *host = NULL;

    rm_input_drop_prefixes(input);
    if (!is_page && input->text[strspn(input->text, " \t\n")] == '{')
        host = parse_json(input, &fault);
    else if (is_pasted_snapshot(input))
        host = read_enclosed_snapshot(input, &fault);
    else if (!is_page || strstr(input->text, "<cpu ") || strstr(input->text, "<object "))
        host = read_with(read_xml, input, &fault);
    if (!fault.status)
        host = join(host, read_with(rm_read_matrix, input, host ? NULL : &fault));
    if (!fault.status)
        host = join(host, read_with(rm_read_amd_topology, input, host ? NULL : &fault));
    if (is_page || host || ports)
        host = join(host, read_with(rm_read_gpu_list, input, NULL));
    host = join(host, ports);
    if (!fault.status)
        return host;
    rm_reject(err, "%s", fault.text);
    rm_host_destroy(host);
    return NULL;
}

struct rm_host *rm_host_parse(struct rm_input *input, struct rm_error *err)
{
    struct rm_host *host = read_all(input, false, err);

    if (!host && !input->text[strspn(input->text, " \t\n")])
        rm_reject(err, "%s:1: it is empty, and a topology is needed", input->name);
    else if (!host)
        rm_reject(
            err,
            "%s:1: it is not a topology that railmap knows: give NCCL or hwloc XML, `railmap "
            "show --json`, or the whole output of `nvidia-smi topo -m`, `rocm-smi --showtopo`, "
            "`amd-smi topology` or `ibstat`",
            input->name);
    return host;
}

static bool has_mark(const char *text)
{
    static const char *const marks[] = { "U Affinity", "two GPUs",  "TYPE TABLE",
                                         "<system",    "<object",   RM_SNAPSHOT_FORMAT,
                                         "CA '",       "hca_id:",   "band device '",
                                         "0: NVIDIA",  "0  NVIDIA", NULL };

    for (const char *const *mark = marks; *mark; mark++)
        if (strstr(text, *mark))
            return true;
    return false;
}

/* A copy of a long log, with the lines that are far from any source's mark left empty. */
static struct rm_input condensed(struct rm_input *input)
{
    char *end = input->text + input->length;
    size_t wanted = 0, budget = CONDENSED_BYTES / BLOCK_BYTES, kept = 0;
    struct rm_buffer out = { 0 };

    for (char *block = input->text, *next; block < end && budget; block = next + 1) {
        next = strchrnul(block + RM_MIN(BLOCK_BYTES, (size_t)(end - block)), '\n');
        *next = '\0';
        wanted = has_mark(block) ? BLOCKS_AFTER_MARK : wanted;
        if (wanted) {
            rm_buffer_add_bytes(&out, block, strnlen(block, CONDENSED_BYTES));
            kept = out.length + (next < end);
            wanted--;
            budget--;
        } else {
            for (const char *at = block;
                 out.length < RM_TOPOLOGY_LIMIT_BYTES && (at = strchr(at, '\n')); at++)
                rm_buffer_add_bytes(&out, at, 1);
        }
        rm_buffer_add_bytes(&out, "\n", 1);
        *next = next < end ? '\n' : '\0';
    }

    char *text = rm_buffer_take(&out);

    kept = RM_MIN(kept, RM_TOPOLOGY_LIMIT_BYTES);
    text[kept] = '\0';
    return (struct rm_input){ rm_strdup(input->name), text, kept };
}

struct rm_host *rm_host_find(struct rm_input *input, struct rm_error *err)
{
    struct rm_input copy =
        input->length > CONDENSED_BYTES ? condensed(input) : rm_input_copy(input);
    struct rm_host *host = read_all(&copy, true, err);

    rm_input_clear(&copy);
    return host;
}

struct rm_host *rm_host_load(const char *source, struct rm_error *err)
{
    struct rm_host *host = NULL;
    struct rm_input input;

    if (!source)
        return rm_host_live(NULL, err);
    if (strchr(source, '=') && !strchr(source, '/') && !rm_file_exists(source))
        return rm_host_described(source, err);
    if (!strpbrk(source, "/.") && strcmp(source, "-") != 0) {
        bool is_file = rm_file_exists(source);

        if ((host = rm_host_builtin(source, is_file ? NULL : err)) || !is_file)
            return host;
    }
    if (rm_input_load(&input, source, RM_TOPOLOGY_LIMIT_BYTES, err))
        host = rm_host_parse(&input, err);
    rm_input_clear(&input);
    return host;
}
