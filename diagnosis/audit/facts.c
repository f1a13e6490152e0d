/* The hosts, processes and lines that the readers share, and how a finding cites them. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "diagnosis/audit/audit_internal.h"

enum { MOST_QUOTES = 16384, LONGEST_QUOTE = 280, LONGEST_LIST = 200 };

struct __attribute__((packed, aligned(4))) rm_log_slot {
    uint64_t key; /* 0 if the slot is free */
    int value;
};

static uint64_t mix(uint64_t seed, int64_t number)
{
    seed = (seed * 0x9e3779b97f4a7c15 + (uint64_t)number) * 0xbf58476d1ce4e5b9;
    return seed ^ seed >> 31;
}

uint64_t rm_log_key(uint64_t seed, int64_t first, int64_t second)
{
    return mix(mix(seed, first), second);
}

uint64_t rm_log_hash(uint64_t seed, const char *text, size_t length)
{
    seed = mix(seed, (int64_t)length);
    for (size_t i = 0; i < length; i++)
        seed = (seed ^ (unsigned char)text[i]) * 0x100000001b3;
    return mix(seed, 0);
}

static struct rm_log_slot *find_slot(const struct rm_log_map *map, uint64_t key)
{
    size_t i = key >> 1 & (map->capacity - 1);

    while (map->slots[i].key && map->slots[i].key != (key | 1))
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

int rm_log_get(const struct rm_log_map *map, uint64_t key)
{
    return map->slots ? find_slot(map, key)->value : 0;
}

int *rm_log_at(struct rm_log_map *map, uint64_t key)
{
    if (2 * map->count >= map->capacity && map->capacity < 4 * RM_LOG_MOST_ITEMS) {
        struct rm_log_map old = *map;

        map->capacity = RM_MAX(64, 2 * old.capacity);
        map->slots = rm_alloc(map->capacity, sizeof(*map->slots));
        for (size_t i = 0; i < old.capacity; i++)
            if (old.slots[i].key)
                *find_slot(map, old.slots[i].key) = old.slots[i];
        free(old.slots);
    }

    struct rm_log_slot *slot = find_slot(map, key);

    if (!slot->key && 2 * map->count >= map->capacity)
        return NULL;
    map->count += !slot->key;
    slot->key = key | 1;
    return &slot->value;
}

int rm_log_host(struct rm_log_facts *facts, const char *name, size_t length)
{
    char copy[RM_LOG_LONGEST_NAME] = "";

    memcpy(copy, name, RM_MIN(length, sizeof(copy) - 1));

    const char *given = *copy ? copy : RM_UNNAMED_HOST;
    int host = rm_names_find(&facts->host_names, given);

    if (host >= 0)
        return host;
    host = rm_host_index_find(&facts->host_index, given);
    host = host >= 0 ? host : rm_names_add(&facts->host_names, given);
    rm_names_alias(&facts->host_names, given, host);
    rm_host_index_add(&facts->host_index, given, host);
    if ((size_t)host == facts->host_count)
        RM_APPEND(facts->hosts, facts->host_count)->name = facts->host_names.items[host];
    return host;
}

struct rm_log_process *rm_log_process(struct rm_log_facts *facts, const char *name, size_t length)
{
    uint64_t key = rm_log_hash(RM_KEY_PROCESS, name, length);
    int known = rm_log_get(&facts->index, key);

    if (known)
        return &facts->processes[known - 1];

    const char *colon = memchr(name, ':', length);
    int host = rm_log_host(facts, name, colon ? (size_t)(colon - name) : length);
    int *slot = facts->process_count < RM_LOG_MOST_ITEMS ? rm_log_at(&facts->index, key) : NULL;
    char *line = facts->record->before;

    /* Past the limit, one spare entry stands for each further process in turn. */
    if (!slot && facts->process_count > facts->kept_processes) {
        free(facts->processes[facts->process_count - 1].devices);
    } else {
        (void)RM_APPEND(facts->processes, facts->process_count);
    }
    if (slot) {
        facts->kept_processes = facts->process_count;
        *slot = (int)facts->process_count;
        rm_log_set_address(facts, line, (size_t)(rm_skip_launcher_prefix(line) - line), host);
    }
    facts->processes[facts->process_count - 1] = (struct rm_log_process){ host, -1, -1 };
    return &facts->processes[facts->process_count - 1];
}

void rm_log_set_address(struct rm_log_facts *facts, const char *text, size_t length, int host)
{
    int *known =
        length ? rm_log_at(&facts->index, rm_log_hash(RM_KEY_ADDRESS, text, length)) : NULL;

    if (known)
        *known = !*known || *known == host + 1 ? host + 1 : -1;
}

const char *rm_log_host_at(const struct rm_log_facts *facts, const char *address)
{
    if (!address)
        return NULL;

    int host = rm_log_get(&facts->index, rm_log_hash(RM_KEY_ADDRESS, address, strlen(address))) - 1;

    host = host < 0 ? rm_host_index_find(&facts->host_index, address) : host;
    return host < 0 || rm_text_equal(facts->hosts[host].name, RM_UNNAMED_HOST)
               ? NULL
               : facts->hosts[host].name;
}

const char *rm_log_host_of_rank(const struct rm_log_facts *facts, long rank)
{
    int host = rm_log_get(&facts->index, rm_log_key(RM_KEY_RANK, facts->audit->ranks, rank));

    return host ? rm_log_host_at(facts, facts->hosts[host - 1].name) : NULL;
}

struct rm_log_line rm_log_keep_line(struct rm_log_facts *facts)
{
    const struct rm_log_record *record = facts->record;
    struct rm_log_line line = { facts->file, NULL, record->line };

    /* Errors have a limit of their own, so that other lines cannot use up their quotes. */
    if (record->level == RM_MARK_INFO && facts->quote_count++ >= MOST_QUOTES)
        return line;

    const char *text = rm_skip_launcher_prefix(record->text);
    const char *label = record->level == RM_MARK_WARN ? "NCCL WARN " : "";

    text += strspn(text, " \t");

    int length = (int)strnlen(text, LONGEST_QUOTE);

    while (length && ((text[length] & 0xc0) == 0x80 || text[length - 1] == ' '))
        length--;
    line.quote = rm_names_keepf(&facts->audit->strings, "%s%.*s%s", label, length, text,
                                strnlen(text, LONGEST_QUOTE + 1) > LONGEST_QUOTE ? "..." : "");
    return line;
}

const char *rm_log_place(struct rm_log_facts *facts, struct rm_log_line line)
{
    return rm_names_keepf(&facts->audit->strings, "%s:%zu", line.file, line.number);
}

struct rm_occurrences *rm_log_symptom(struct rm_log_facts *facts, enum rm_symptom symptom, int host,
                                      const struct rm_log_line *line)
{
    struct rm_occurrences *seen = &facts->symptoms[symptom];

    facts->hosts[host].symptoms |= 1U << symptom;
    if (seen->count++)
        return NULL;
    facts->quote_count = RM_MIN(facts->quote_count, MOST_QUOTES - 1); /* this line gets one */
    seen->first = line ? *line : rm_log_keep_line(facts);
    seen->host = host;
    return seen;
}

const char *rm_log_fold(struct rm_log_facts *facts, const struct rm_names *names)
{
    const char **sorted = rm_alloc(names->count, sizeof(*sorted));

    for (size_t i = 0; i < names->count; i++)
        sorted[i] = names->items[i];
    rm_sort((void *)sorted, names->count, sizeof(*sorted), rm_text_by_name);

    char *folded = rm_hostlist_fold(sorted, names->count);
    const char *kept = rm_names_keepf(&facts->audit->strings, "%.*s%s", LONGEST_LIST, folded,
                                      strlen(folded) > LONGEST_LIST ? "..." : "");

    free(folded);
    free((void *)sorted);
    return kept;
}

void rm_log_report(struct rm_log_facts *facts, struct rm_finding finding, struct rm_log_line line,
                   const struct rm_names *hosts, const char *format, ...)
{
    struct rm_audit *audit = facts->audit;
    bool warns = finding.severity == RM_SEVERITY_WARN;
    struct rm_findings *list = warns ? &audit->warnings : &audit->findings;
    va_list arguments;

    va_start(arguments, format);
    finding.message = rm_names_vkeepf(&audit->strings, format, arguments);
    va_end(arguments);
    finding.evidence = rm_names_keepf(&audit->strings, "%s%s%s", rm_log_place(facts, line),
                                      line.quote ? ": " : "", rm_or_empty(line.quote));
    finding.host = rm_text_equal(finding.host, RM_UNNAMED_HOST) ? NULL : finding.host;
    finding.command = NULL; /* a kind's command is written for a cluster's verdict */
    /* A warning is printed without its evidence. */
    if (warns)
        finding.message =
            rm_names_keepf(&audit->strings, "%s See %s", finding.message, finding.evidence);

    struct rm_finding *added = rm_findings_add(list, &finding);

    for (size_t i = 0; hosts && i < hosts->count; i++)
        if (!rm_text_equal(hosts->items[i], RM_UNNAMED_HOST))
            RM_APPEND(added->suspects, added->suspect_count)->host =
                rm_names_keep(&list->strings, hosts->items[i]);
}
