#include "planner/job_files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/host_index.h"
#include "base/hostlist.h"
#include "base/text.h"

/* A host file may name a host once for each of its ranks. */
enum { MAX_HOST_ENTRIES = 4 * RM_MAX_HOSTS };

static const char blanks[] = " \t", digits[] = "0123456789";

static bool add_list(struct rm_job *job, const char *list, size_t *named, struct rm_error *err)
{
    struct rm_names found = { 0 };
    bool valid = rm_hostlist_expand(list, &found, err);

    for (size_t i = 0; valid && i < found.count; i++) {
        const char *user = strchr(found.items[i], '@'),
                   *start = user && user > found.items[i] ? user + 1 : found.items[i];
        char *name = rm_strndup(start, strcspn(start, ":"));

        if (!rm_fabric_name_is_plain(name))
            valid = rm_reject(
                err, "'%.80s' is not a host name; for a host file, write --hosts @FILE", name);
        else if (++*named > MAX_HOST_ENTRIES || job->hosts.count >= RM_MAX_HOSTS)
            valid =
                rm_reject(err, "it is past the limit of 262,144 hosts, or 1,048,576 with repeats");
        else
            rm_names_add(&job->hosts, name);
        free(name);
    }
    rm_names_clear(&found);
    return valid;
}

/* A host that is listed under two names keeps its first place, and the name that it has there. */
static void drop_other_names(struct rm_names *hosts)
{
    int *merged = rm_hosts_merge(hosts);
    bool *listed = rm_alloc(hosts->count, sizeof(*listed));
    struct rm_names kept = { 0 };

    for (size_t i = 0; i < hosts->count; i++) {
        if (!listed[merged[i]])
            rm_names_add(&kept, hosts->items[i]);
        listed[merged[i]] = true;
    }
    rm_names_clear(hosts);
    *hosts = kept;
    free(listed);
    free(merged);
}

bool rm_job_add_hosts(struct rm_job *job, const char *list, struct rm_error *err)
{
    size_t named = 0;
    bool valid = add_list(job, list, &named, err);

    drop_other_names(&job->hosts);
    return valid;
}

/* Whether the line looks like prose: three or more words, the first a capitalised plain word. */
static bool is_sentence(const char *line)
{
    const char *rest = line + 1;

    if (!isupper((unsigned char)*line) || !islower((unsigned char)*rest) || strchr(line, '='))
        return false;
    while (islower((unsigned char)*rest))
        rest++;
    return *rest == ' ' && strchr(rest + strspn(rest, blanks), ' ');
}

/* Whether the line is a column header as sinfo prints it, a shell prompt, or prose. */
static bool is_title(const char *line)
{
    static const char *const headers[] = { "host",     "hosts", "hostname", "hostnames", "node",
                                           "nodelist", "nodes", "name",     NULL };

    return rm_text_choice(line, headers) >= 0 || strstr(line, "$ ") || is_sentence(line) ||
           (strpbrk(line, blanks) && !strpbrk(line, digits));
}

/* Cuts off what follows the hosts: options such as "slots = 8", or a bare count. */
static void cut_options(char *line)
{
    bool in_range = false;

    for (char *at = line; *at; at++) {
        in_range = *at == '[' || (in_range && *at != ']');
        if (in_range || !strchr(" \t,;", *at))
            continue;

        const char *word = at + 1, *end = word + strcspn(word, " \t,;=:");

        if (*end == '=' || (end > word && end[strspn(end, blanks)] == '=') || *word == ':' ||
            (end > word && word + strspn(word, digits) == end) ||
            (end - word == 5 && strncasecmp(word, "slots", 5) == 0)) {
            *at = '\0';
            return;
        }
    }
}

bool rm_job_parse_hosts(struct rm_input *input, struct rm_job *job, struct rm_error *err)
{
    size_t named = 0;

    for (char *line; (line = rm_input_line(input));) {
        line[strcspn(line, "#")] = '\0';
        if (strstr(line, "//")) /* Open MPI's other comment */
            *strstr(line, "//") = '\0';
        line = rm_text_trim(rm_skip_launcher_prefix(line));
        if (rm_text_starts(line, "rank ") && strchr(line, '=')) /* a rankfile */
            line = rm_text_trim(strchr(line, '=') + 1);
        if (!named && is_title(line))
            continue;
        cut_options(line);
        if (!add_list(job, line, &named, err)) {
            rm_error_prefix(err, "%s:%zu", input->name, input->line);
            return false;
        }
    }
    drop_other_names(&job->hosts);
    return job->hosts.count || rm_reject(err, "%s: it names no host", input->name);
}
