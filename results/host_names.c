/* One host under its short and its full name, as `hostname` and a launcher's host file give them.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "results/run.h"

/* The names that start with one label. */
struct family {
    const char *shortest, *longest;
    bool several_hosts;
};

struct merger {
    struct rm_names labels;
    struct family *families;
    size_t count;
};

/* Whether `full` is `name`, alone or with a domain. An address has no domain. */
static bool extends(const char *full, const char *name)
{
    size_t length = strlen(name);
    const char *last = strrchr(full, '.');

    return !strncasecmp(full, name, length) &&
           (!full[length] || (full[length] == '.' && isalpha((unsigned char)last[1])));
}

static struct family *family_of(struct merger *merger, const char *name)
{
    char label[256];
    size_t length = 0;

    for (; length < sizeof(label) - 1 && name[length] && name[length] != '.'; length++)
        label[length] = (char)tolower((unsigned char)name[length]);
    label[length] = '\0';

    size_t number = (size_t)rm_names_add(&merger->labels, label);

    if (number == merger->count)
        *RM_APPEND(merger->families, merger->count) = (struct family){ name, name };
    return &merger->families[number];
}

static void learn(struct merger *merger, const char **name)
{
    struct family *family = family_of(merger, *name);

    if (strlen(*name) < strlen(family->shortest))
        family->shortest = *name;
    if (extends(*name, family->longest))
        family->longest = *name;
    else if (!extends(family->longest, *name))
        family->several_hosts = true;
}

static void rename_host(struct merger *merger, const char **name)
{
    const struct family *family = family_of(merger, *name);

    if (!family->several_hosts)
        *name = family->shortest;
}

static void visit(struct merger *merger, struct rm_run *run,
                  void (*act)(struct merger *merger, const char **name))
{
    struct rm_sample *sample;

    for (size_t i = 0; (sample = (struct rm_sample *)rm_run_result(run, i)); i++) {
        struct rm_port_name *peers = (struct rm_port_name *)sample->peers;

        if (sample->host)
            act(merger, &sample->host);
        for (size_t peer = 0; peer < sample->peer_count; peer++)
            act(merger, &peers[peer].host);
        sample->loopback |= sample->peer_count == 1 && sample->nic &&
                            rm_text_equal(sample->host, peers->host) &&
                            rm_text_equal(sample->nic, peers->nic);
    }
    for (size_t i = 0; i < run->note_count; i++)
        if (run->notes[i].finding.host)
            act(merger, &run->notes[i].finding.host);
}

void rm_run_merge_hosts(struct rm_run *run)
{
    struct merger merger = { 0 };

    if (run->origin != RM_ORIGIN_IMPORTED || run->host_count)
        return;
    visit(&merger, run, learn);
    visit(&merger, run, rename_host);
    free(merger.families);
    rm_names_clear(&merger.labels);
}

void rm_run_adopt_names(struct rm_run *run, struct rm_names *known)
{
    struct merger merger = { 0 };
    struct rm_names renamed = { 0 };

    for (size_t i = 0; i < known->count; i++)
        learn(&merger, (const char **)&known->items[i]);
    for (size_t i = 0; i < run->host_count; i++)
        learn(&merger, &run->hosts[i].name);
    visit(&merger, run, learn);
    for (size_t i = known->count; i-- > 0;)
        family_of(&merger, known->items[i])->shortest =
            rm_names_keep(&run->strings, known->items[i]);
    visit(&merger, run, rename_host);
    for (size_t i = 0; i < run->host_count; i++) {
        rename_host(&merger, &run->hosts[i].name);
        rm_names_add(&renamed, run->hosts[i].name);
    }
    rm_names_clear(&run->host_names);
    run->host_names = renamed;
    for (size_t i = 0; i < merger.count; i++)
        if (!merger.families[i].several_hosts)
            rm_names_add(known, merger.families[i].shortest);
    free(merger.families);
    rm_names_clear(&merger.labels);
}
