#include "planner/job_files.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/text.h"

/* A host file may name a host once for each of its ranks. */
enum { MAX_VARIABLES = 1 << 16, MAX_HOST_ENTRIES = 4 * RM_MAX_HOSTS };

static const char blanks[] = " \t", digits[] = "0123456789";
static const char name_letters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

static char *skip_keyword(char *text)
{
    static const char *const keywords[] = {
        "export", "declare -x", "ENV", "env", "-x", "-e", NULL
    };

    text += strspn(text, blanks);
    for (const char *const *word = keywords; *word; word++) {
        size_t length = strlen(*word);

        if (strncasecmp(text, *word, length) == 0 && isblank((unsigned char)text[length]))
            return text + length + strspn(text + length, blanks);
    }
    return text;
}

/* Cuts one shell word out of `*text`, without its quotes. NULL if a quote is left open. */
static char *cut_value(char **text)
{
    char *value = *text, *from = value, *to = value, quote = 0;

    for (; *from && (quote || !strchr(" \t;", *from)); from++) {
        if (quote ? *from == quote : *from == '"' || *from == '\'')
            quote = quote ? 0 : *from;
        else
            *to++ = *from;
    }
    *text = from + (*from != '\0');
    *to = '\0';
    return quote ? NULL : value;
}

/* Expands ${NAME:-DEFAULT} as a shell does. Any other expansion is left as written. */
static const char *apply_default(const struct rm_variables *variables, char *value)
{
    if (!rm_text_starts(value, "${") || !rm_text_ends(value, "}"))
        return value;

    char *end = value + 2 + strspn(value + 2, name_letters);

    if (!rm_text_starts(end, ":-"))
        return value;
    value[strlen(value) - 1] = '\0';
    *end = '\0';

    const char *set = rm_variables_get(variables, value + 2);

    return set && *set ? set : end + 2;
}

static bool is_library_variable(const char *name)
{
    return rm_text_starts(name, "NCCL_") || rm_text_starts(name, "NVSHMEM_") ||
           rm_text_starts(name, "UCX_");
}

static bool assigns_library_variable(const char *text)
{
    while (*text && !is_library_variable(text))
        text += RM_MAX(strspn(text, name_letters), 1);
    return strchr(text, '=') != NULL;
}

static bool parse_assignments(const struct rm_input *input, char *line, struct rm_job *job,
                              size_t *count, struct rm_error *err)
{
    for (;;) {
        char *name = skip_keyword(line), *end = name + strspn(name, name_letters);

        /* Skipping such a line would drop a setting that looks correct to the user. */
        if ((unsigned char)*end >= 0x80 && assigns_library_variable(name))
            return rm_input_reject(input, err,
                                   "an invisible or non-ASCII character stands before the variable "
                                   "or its '=': type the line again");
        line = end + strspn(end, blanks);
        if (end == name || *line++ != '=')
            return true;
        /* "KEY = 1" is meant as an assignment, but after "KEY=" a blank ends an empty value. */
        if (line - 1 != end)
            line += strspn(line, blanks);
        *end = '\0';

        char *value = cut_value(&line);

        if (!value)
            return !is_library_variable(name) ||
                   rm_input_reject(input, err, "the value of %.80s has a quote that is not closed",
                                   name);
        if (++*count > MAX_VARIABLES)
            return rm_input_reject(input, err,
                                   "it has more than 65,536 assignments, which is the limit");
        rm_variables_set(&job->variables, name, apply_default(&job->variables, value), input->name);
    }
}

bool rm_job_parse_variables(struct rm_input *input, struct rm_job *job, struct rm_error *err)
{
    size_t count = 0;
    bool has_text = false;

    for (char *line; (line = rm_input_line(input));) {
        line = rm_text_trim(rm_skip_launcher_prefix(line));
        has_text |= *line && *line != '#';
        if (!parse_assignments(input, line, job, &count, err))
            return false;
    }
    return count || !has_text ||
           rm_reject(err, "%s: it sets no variable; lines such as NCCL_PXN_DISABLE=1 are needed",
                     input->name);
}

static bool add_list(struct rm_job *job, const char *list, size_t *named, struct rm_error *err)
{
    struct rm_names found = { 0 };
    bool valid = rm_hostlist_expand(list, &found, err);

    for (size_t i = 0; valid && i < found.count; i++) {
        char *name = rm_strndup(found.items[i], strcspn(found.items[i], ":"));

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

bool rm_job_add_hosts(struct rm_job *job, const char *list, struct rm_error *err)
{
    size_t named = 0;

    return add_list(job, list, &named, err);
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

/* Cuts off what follows the hosts: options such as slots=8, or a bare count. */
static void cut_options(char *line)
{
    bool in_range = false;

    for (char *at = line; *at; at++) {
        in_range = *at == '[' || (in_range && *at != ']');
        if (in_range || !strchr(" \t,;", *at))
            continue;

        size_t word = strcspn(at + 1, " \t,;=");

        if (at[1 + word] == '=' || (word && strspn(at + 1, digits) == word)) {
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
        line = rm_text_trim(rm_skip_launcher_prefix(line));
        if (!named && is_title(line))
            continue;
        cut_options(line);
        if (!add_list(job, line, &named, err)) {
            rm_error_prefix(err, "%s:%zu", input->name, input->line);
            return false;
        }
    }
    return job->hosts.count || rm_reject(err, "%s: it names no host", input->name);
}
