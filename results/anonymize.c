#include "results/anonymize.h"

#include <errno.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/asset.h"
#include "base/buffer.h"
#include "base/host_index.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "topologies/fabric.h"

#define HEX "[0-9a-f]"
#define NUMBER "[0-9]{1,9}"
#define PCI HEX "{4,8}:" HEX "{2}:" HEX "{2}\\.[0-7]"
#define DEVICE                                                                                     \
    "((mlx[45]_(ib|an|bond_)?|rxe|siw|efa_|bnxt_re|irdma|hfi1_|ionic_|HCA-|eth|ib|bond)" NUMBER    \
    "|(en|ib|roce|rdma)([Ppsofnv]{1,2}[0-9]{1,5})+|lo|" PCI ")([/:][0-9]{1,3})?"
#define MODEL_PART                                                                                 \
    "(NVIDIA|Tesla|GeForce|RTX|AMD|Instinct|NVL|PCIe|PCIE|ConnectX|BlueField|Dx|Lx|VF|[0-9]{1,4}"  \
    "(GB)?|(HBM|SXM)[0-9]?e?|([ABHLTV]|G[ABHV]|MI)[0-9]{1,4}[AGSX]?|MT[0-9]{4,5})"
#define SETTING                                                                                    \
    "(-?" NUMBER "(\\.[0-9]+)?[KMGkmg]?|0x" HEX "{1,4}|" DEVICE "|y|n|yes|no|on|off|auto|all|none" \
    "|VERSION|WARN|INFO|TRACE|Ring|Tree|NVLS|Simple|LL|LL128|IB|Socket|LOC|NVL|PIX|PXB|PHB|SYS"    \
    "|(rc|dc|ud)(_x|_v)?|sm|self|tcp|cuda(_copy|_ipc)?|gdr_copy|mlx5|efa)"

enum { LONGEST_NAME = 255 };

/* Free text is judged word by word. own-words.sh divides the sources' strings in the same way. */
static const char separators[] = " \t\n,;()\"'`=+";
extern const struct rm_asset rm_own_words[];

/* What libibverbs, NCCL and nccl-tests print, beside railmap's own words. */
static const char others_words[] =
    "Work Request Flushed RNR EE RDD aborted fatal protection violation transport exceeded "
    "half float double bfloat16 int8 uint8 int32 uint32 int64 uint64 f8e4m3 f8e5m2 avg min "
    "NCCL_COMM_ID NCCL_HOSTID";

/* Up to HIDDEN, these are in the order in which a word of free text is looked up. */
enum kind {
    HOST,
    NIC,
    SWITCH,
    FILE_NAME,
    HIDDEN,
    WORD,
    ID,
    TEXT,
    MODEL,
    VERSION,
    VALUE,
    PEER,
    DROPPED
};

/* A key is "parent.key", "key" or "parent.*", tried in that order. Any other is HIDDEN. */
static const struct {
    const char *keys;
    const char *harmless; /* a pattern */
    const char *placeholder;
} kinds[] = {
    [HOST] = { "host hosts.name", NULL, "host" },
    [NIC] = { "nic nics.name netdev socket_interface", "^" DEVICE "$", "nic" },
    [SWITCH] = { "switches.name", NULL, "switch" },
    [FILE_NAME] = { "file", NULL, "file" },
    [HIDDEN] = { "settings.NCCL_HOSTID", NULL, "hidden" },
    [WORD] = { "record format origin started kind status probe variant op direction memory "
               "peer_memory path access poster posting transport tool machine pci pci_id physfn "
               "role state layer gpudirect paths gpu_paths cpus pkey block_sizes "
               "preset simulate connect mtu gpu-access post",
               "^(-?" NUMBER "(\\.[0-9]+){0,2}(e[-+]?[0-9]+)?(%|x|s|[KMG]i?B?)?|0x" HEX "{1,4}"
               "|" NUMBER "(-" NUMBER ")?(," NUMBER "(-" NUMBER ")?)*|(numa|gpu|GPU|x|v)[0-9]{1,2}"
               "|" DEVICE "|" HEX "{4}:" HEX "{4}|[0-9]{4}(-[0-9]{2}){2}T[0-9:]{8}Z)$" },
    [ID] = { "id" },
    [TEXT] = { "message remedy evidence cause error subject role_reason source group gid_type "
               "data_type settings probes" },
    [MODEL] = { "model gpu_model part board",
                "^(" MODEL_PART "(([- ]| \\[)" MODEL_PART "]?)*|MCX[0-9]{3,6}[A-Z]{1,3}-[A-Z]{4}"
                "|MT_[0-9]{10}|900-[0-9][0-9A-Z]{4}-[0-9A-Z]{4}-[0-9A-Z]{3})$" },
    [VERSION] = { "railmap kernel firmware driver versions.*",
                  "^" NUMBER "([.-][0-9]{1,5})*(-generic$)?" },
    [VALUE] = { "settings.*", "^\\^?=?" SETTING "(," SETTING ")*$" },
    [PEER] = { "peers" },
    [DROPPED] = { "command peer_hosts" },
};

struct rm_anonymizer {
    struct rm_names keys;                 /* aliases for the kinds' numbers */
    struct rm_names words;                /* known to be harmless */
    struct rm_names replaced[HIDDEN + 1]; /* numbered as their placeholders are */
    struct rm_host_index hosts;
    regex_t harmless[RM_COUNT(kinds)];
};

/* Makes each word of the text an alias for the number. */
static void learn_words(struct rm_names *names, const char *text, int number)
{
    char *copy = rm_strdup(text), *rest;

    for (char *word = strtok_r(copy, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest))
        rm_names_alias(names, word, number);
    free(copy);
}

static bool matches(const struct rm_anonymizer *anonymizer, enum kind kind, const char *text)
{
    return kinds[kind].harmless && !regexec(&anonymizer->harmless[kind], text, 0, NULL, 0);
}

/* Messages add a plural's "s" by themselves. */
static bool is_harmless(const struct rm_anonymizer *anonymizer, const char *word)
{
    return !*word || rm_names_find(&anonymizer->words, word) >= 0 ||
           matches(anonymizer, WORD, word) ||
           (rm_text_ends(word, "s") &&
            rm_names_findf(&anonymizer->words, "%.*s", (int)strlen(word) - 1, word) >= 0);
}

/* A probe joins its own words to make a note's id. */
static bool is_own_id(const struct rm_anonymizer *anonymizer, const char *id)
{
    for (size_t length; *id; id += length + !!id[length])
        if (rm_names_findf(&anonymizer->words, "%.*s", (int)(length = strcspn(id, "-")), id) < 0)
            return false;
    return true;
}

static int find_replaced(const struct rm_anonymizer *anonymizer, enum kind kind, const char *text)
{
    int number = rm_names_find(&anonymizer->replaced[kind], text);

    return number < 0 && kind == HOST && !strchr(text, ':')
               ? rm_host_index_find(&anonymizer->hosts, text)
               : number;
}

static void replace(struct rm_anonymizer *anonymizer, enum kind kind, const char *text,
                    struct rm_buffer *out)
{
    int number = find_replaced(anonymizer, kind, text);

    number = number < 0 ? rm_names_add(&anonymizer->replaced[kind], text) : number;
    rm_buffer_printf(out, "%s%0*d", kinds[kind].placeholder, kind == HIDDEN ? 1 : 3, number + 1);
}

static bool replace_known(struct rm_anonymizer *anonymizer, const char *text, struct rm_buffer *out)
{
    enum kind kind = HOST;

    while (kind <= HIDDEN && find_replaced(anonymizer, kind, text) < 0)
        kind++;
    /* A check's subject must go on naming its port. */
    if (kind > HIDDEN || (kind != HOST && matches(anonymizer, NIC, text)))
        return false;
    replace(anonymizer, kind, text, out);
    return true;
}

/* Only a known name is split from what follows it, as in HOST:NIC, so no address comes apart. */
static void add_word(struct rm_anonymizer *anonymizer, const char *word, struct rm_buffer *out)
{
    char *first = rm_strndup(word, strcspn(word, ":"));
    const char *rest = word + strlen(first);

    if (replace_known(anonymizer, word, out)) {
        /* It was a name. */
    } else if (is_harmless(anonymizer, word)) {
        rm_buffer_add(out, word);
    } else if (*rest && strlen(rest) < LONGEST_NAME && replace_known(anonymizer, first, out)) {
        rm_buffer_add(out, ":");
        add_word(anonymizer, rest + 1, out);
    } else {
        replace(anonymizer, HIDDEN, word, out);
    }
    free(first);
}

static void add_text(struct rm_anonymizer *anonymizer, const char *text, struct rm_buffer *out)
{
    if (replace_known(anonymizer, text, out))
        return;
    while (*text) {
        size_t whole = strcspn(text, separators), length = whole;

        while (length && strchr(".:?", text[length - 1]))
            length--;

        char *word = rm_strndup(text, length);

        add_word(anonymizer, word, out);
        free(word);
        whole += strspn(text + whole, separators);
        rm_buffer_add_bytes(out, text + length, whole - length);
        text += whole;
    }
}

static void add_string(struct rm_anonymizer *anonymizer, enum kind kind, const char *text,
                       struct rm_buffer *out)
{
    regmatch_t match;

    if (kind == TEXT || (kind == MODEL && !matches(anonymizer, kind, text))) {
        add_text(anonymizer, text, out);
    } else if (kind == VERSION && !regexec(&anonymizer->harmless[kind], text, 1, &match, 0)) {
        rm_buffer_add_bytes(out, text, (size_t)match.rm_eo);
        rm_buffer_add(out, text[match.rm_eo] ? "-" : "");
        add_string(anonymizer, HIDDEN, text + match.rm_eo, out);
    } else if (!*text || matches(anonymizer, kind, text) ||
               (kind == ID && is_own_id(anonymizer, text)) ||
               ((kind == WORD || kind == ID || kind == VERSION) && is_harmless(anonymizer, text))) {
        rm_buffer_add(out, text);
        if (kind == MODEL)
            learn_words(&anonymizer->words, text, 0);
    } else {
        replace(anonymizer, RM_MIN(kind, HIDDEN), text, out);
    }
}

/* A port's label may end in its number, as in mlx5_0/2. */
static void add_port(struct rm_anonymizer *anonymizer, const char *label, struct rm_buffer *out)
{
    const char *slash = strrchr(label, '/');
    int64_t port;
    bool numbered = slash && rm_parse_int(slash + 1, &port) && port >= 0 && port < 256;
    char *name = rm_strndup(label, numbered ? (size_t)(slash - label) : strlen(label));

    add_string(anonymizer, NIC, name, out);
    rm_buffer_add(out, label + strlen(name));
    free(name);
}

/* `host` is the peer's entry in "peer_hosts", or NULL. */
static void add_peer(struct rm_anonymizer *anonymizer, const char *peer, const json_t *host,
                     struct rm_buffer *out)
{
    size_t length = host ? strnlen(peer, json_string_length(host)) : strcspn(peer, ":");
    char *name = rm_strndup(peer, length);

    add_string(anonymizer, HOST, name, out);
    free(name);
    if (peer[length] == ':') {
        rm_buffer_add(out, ":");
        add_port(anonymizer, peer + length + 1, out);
    }
}

static enum kind kind_of(const struct rm_anonymizer *anonymizer, const char *parent,
                         const char *key)
{
    int kind = rm_names_findf(&anonymizer->keys, "%s.%s", parent, key);

    kind = kind < 0 ? rm_names_find(&anonymizer->keys, key) : kind;
    kind = kind < 0 ? rm_names_findf(&anonymizer->keys, "%s.*", parent) : kind;
    return kind < 0 ? HIDDEN : (enum kind)kind;
}

static json_t *copy_object(struct rm_anonymizer *anonymizer, json_t *object, const char *parent);

/* The elements of an array are of the array's own kind. */
static json_t *copy_value(struct rm_anonymizer *anonymizer, json_t *value, const char *key,
                          enum kind kind, const json_t *peer_host)
{
    const char *text = json_string_value(value);
    struct rm_buffer out = { 0 };
    json_t *copy, *element;
    size_t i;

    if (json_is_object(value))
        return copy_object(anonymizer, value, key);
    if (json_is_array(value)) {
        copy = json_array();
        json_array_foreach (value, i, element)
            json_array_append_new(
                copy, copy_value(anonymizer, element, key, kind, json_array_get(peer_host, i)));
        return copy;
    }
    if (!text)
        return json_incref(value);
    if (kind == PEER)
        add_peer(anonymizer, text, peer_host, &out);
    else if (kind == NIC)
        add_port(anonymizer, text, &out);
    else /* A source of one word is a file's name. */
        add_string(anonymizer, !strcmp(key, "source") && !strchr(text, ' ') ? FILE_NAME : kind,
                   text, &out);
    copy = rm_json_string(rm_buffer_text(&out));
    rm_buffer_clear(&out);
    return copy;
}

static json_t *copy_object(struct rm_anonymizer *anonymizer, json_t *object, const char *parent)
{
    json_t *copy = json_object(), *member, *peer_hosts = json_object_get(object, "peer_hosts");
    bool by_port = !strcmp(parent, "identities") || !strcmp(parent, "details.ports");
    bool by_name = !strcmp(parent, "settings") || !strcmp(parent, "versions");
    const char *key;

    json_object_foreach (object, key, member) {
        enum kind kind = kind_of(anonymizer, parent, key);
        bool known = rm_names_find(&anonymizer->words, key) >= 0;
        struct rm_buffer name = { 0 };
        const char *place =
            !strcmp(parent, "details") && !strcmp(key, "ports") ? "details.ports" : key;

        if (kind == DROPPED || !(known || by_port || by_name))
            continue;
        if (by_port)
            add_port(anonymizer, key, &name);
        else
            add_string(anonymizer, known ? WORD : HIDDEN, key, &name);
        json_object_set_new(
            copy, rm_buffer_text(&name),
            copy_value(anonymizer, member, place, known || by_port ? kind : HIDDEN, peer_hosts));
        rm_buffer_clear(&name);
    }
    return copy;
}

json_t *rm_anonymize_record(struct rm_anonymizer *anonymizer, json_t *record)
{
    const char *kind = rm_or_empty(rm_json_get_string(record, "record"));

    return *kind && rm_names_find(&anonymizer->words, kind) >= 0
               ? copy_object(anonymizer, record, "")
               : NULL;
}

/* Hosts keep their order, and a fabric's name for a host gets that host's placeholder. */
static void learn_hosts(struct rm_anonymizer *anonymizer, struct rm_run *run)
{
    struct rm_names found = { 0 }, *hosts = &anonymizer->replaced[HOST];
    const json_t *record = rm_run_other(run, "fabric");
    struct rm_fabric *fabric = record ? rm_fabric_from_json(record, NULL) : NULL;

    rm_run_adopt_names(run, &found);
    rm_sort(found.items, found.count, sizeof(*found.items), rm_text_by_name);
    for (size_t i = 0; i < found.count; i++)
        rm_names_add(hosts, found.items[i]);

    int *same = fabric ? rm_hosts_match(&fabric->host_names, hosts) : NULL;

    for (size_t i = 0; fabric && i < fabric->host_count; i++)
        if (same[i] < 0)
            rm_names_add(hosts, fabric->hosts[i].name);
        else
            rm_names_alias(hosts, fabric->hosts[i].name, same[i]);
    for (size_t i = 0; i < hosts->count; i++)
        rm_host_index_add(&anonymizer->hosts, hosts->items[i], (int)i);
    free(same);
    rm_fabric_destroy(fabric);
    rm_names_clear(&found);
}

struct rm_anonymizer *rm_anonymizer_create(struct rm_run *run)
{
    struct rm_anonymizer *anonymizer = rm_alloc(1, sizeof(*anonymizer));

    for (size_t kind = 0; kind < RM_COUNT(kinds); kind++) {
        learn_words(&anonymizer->keys, kinds[kind].keys, (int)kind);
        /* The patterns are constants, so regcomp can fail only for lack of memory. */
        if (regcomp(&anonymizer->harmless[kind], rm_or_empty(kinds[kind].harmless), REG_EXTENDED))
            rm_out_of_memory();
    }
    learn_words(&anonymizer->words, rm_own_words->text, 0);
    learn_words(&anonymizer->words, others_words, 0);
    learn_words(&anonymizer->words, RM_MACHINE_NAMES, 0);
    for (int error = 1; error <= EHWPOISON; error++)
        learn_words(&anonymizer->words, strerror(error), 0);
    learn_hosts(anonymizer, run);

    /* Free text may mention a name or a serial number above the record that has it. */
    json_decref(copy_value(anonymizer, run->others, "", HIDDEN, NULL));
    for (size_t i = 0; i < run->host_count; i++)
        json_decref(copy_value(anonymizer, run->hosts[i].details, "details", HIDDEN, NULL));
    return anonymizer;
}

void rm_anonymizer_destroy(struct rm_anonymizer *anonymizer)
{
    if (!anonymizer)
        return;
    for (size_t kind = 0; kind < RM_COUNT(kinds); kind++)
        regfree(&anonymizer->harmless[kind]);
    for (size_t kind = 0; kind <= HIDDEN; kind++)
        rm_names_clear(&anonymizer->replaced[kind]);
    rm_names_clear(&anonymizer->keys);
    rm_names_clear(&anonymizer->words);
    rm_host_index_clear(&anonymizer->hosts);
    free(anonymizer);
}
