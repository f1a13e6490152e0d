/*
 * The variables that an env file, a job script or the output of `env` sets. Nothing in it is run.
 *
 * It reads KEY=VALUE, export, setenv, a launcher's -x and -e, Slurm's --export, and unset,
 * export -n and env -u. Other lines are skipped. $NAME and ${NAME:-DEFAULT} are expanded where the
 * value is known. The last assignment wins, even one under if, case, a test or ||.
 *
 * A plan stores a value only if the file alone fixes it: not one that is set under a condition, or
 * that depends on a command or on a variable from outside the file.
 */
#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "planner/job_env.h"
#include "planner/job_files.h"

enum { MAX_VARIABLES = 1 << 16, MAX_EXPANDED_BYTES = 1024, MAX_WARNINGS = 16 };
enum { MAX_STORED_BYTES = 16 << 10 }; /* of names, which is more than a plan holds */

static const char blanks[] = " \t";
static const char name_letters[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

/* Library variables that belong to one job, host or installation, or that may be secret. */
static const char not_stored[] =
    "*_@(COMM_ID|HOSTID|SESSION_ID|RAS_ADDR|DUMP_FILE|DEBUG_FILE|LOG_FILE|VERSION|HOME|ROOT|DIR|"
    "RANK|KEY|@(TOKEN|SECRET|PASSW|AUTH)*)";

/* The source, within a script, of a value that only running the script can give. */
static const char uncertain[] = "uncertain";

/* What the next word of a command can be. From ARGUMENT on, it is no assignment. */
enum expecting {
    ASSIGNMENT,
    NAME_TO_UNSET,
    ONE_NAME_TO_UNSET,
    NAME_THEN_VALUE,
    ARGUMENT,
    EXPORT_LIST,
    TEXT
};

struct script {
    struct rm_input *input;
    struct rm_job *job;
    struct rm_variables set; /* by the file; the value of one that it unsets is NULL */
    struct rm_buffer word;
    size_t count;
    int depth;       /* of `if` and `case` */
    bool is_chained; /* after a test or || on this line */
    bool is_foreign; /* the word refers to a variable that the file does not fix */
    enum expecting next;
};

static bool is_library_variable(const char *name)
{
    static const char *const prefixes[] = {
        "NCCL_", "RCCL_", "NVSHMEM_", "UCX_", "FI_", "OFI_NCCL_"
    };

    for (size_t i = 0; i < RM_COUNT(prefixes); i++)
        if (rm_text_starts(name, prefixes[i]))
            return true;
    return false;
}

static bool assigns_library_variable(const char *text)
{
    while (*text && !is_library_variable(text))
        text += RM_MAX(strspn(text, name_letters), 1);
    return strchr(text, '=') != NULL;
}

/* Adds the value of $NAME, ${NAME} or ${NAME:-DEFAULT}, and returns its length; 0 if unknown. */
static size_t expand(struct script *s, const char *text)
{
    bool braced = text[1] == '{';
    const char *end = text + 1 + braced + strspn(text + 1 + braced, name_letters);
    char *name = rm_strndup(text + 1 + braced, (size_t)(end - text) - 1 - braced);
    const struct rm_variable *own = rm_variables_find(&s->set, name);
    const char *value = own ? own->value : rm_variables_get(&s->job->variables, name);
    const char *sign = end + (*end == ':'), *close = braced ? end + strcspn(end, "$}") : end;

    /* The default in ${NCCL_X:-1} is certain enough: `exec` keeps a value that the job sets. */
    s->is_foreign |=
        own ? rm_text_equal(own->source, uncertain) : value || !is_library_variable(name);
    free(name);
    if (braced && (*close != '}' || (close > end && *sign != '-' && *sign != '=')))
        return 0;
    if (close > end && (!value || (sign > end && !*value))) {
        for (sign++; sign < close; sign++)
            rm_buffer_add_bytes(&s->word, sign, !strchr("\"'", *sign));
    } else if (value && s->word.length + strnlen(value, MAX_EXPANDED_BYTES) < MAX_EXPANDED_BYTES) {
        rm_buffer_add(&s->word, value);
    } else {
        return 0;
    }
    return (size_t)(close - text) + braced;
}

/* Reads one shell word, without its quotes, and steps past it. NULL if a quote is left open. */
static const char *read_word(struct script *s, char **text)
{
    char *at = *text, quote = 0;

    s->word.length = 0;
    s->is_foreign = false;
    rm_buffer_add(&s->word, "");
    for (int nested = 0; *at && (quote || nested || !strchr(" \t;", *at)); at++) {
        size_t expanded = *at == '$' && quote != '\'' ? expand(s, at) : 0;

        if (expanded) {
            at += expanded - 1;
        } else if (quote ? *at == quote : *at == '"' || *at == '\'') {
            quote = quote ? 0 : *at;
        } else if (*at != '\\' || at[1]) {
            nested += (*at == '$' && at[1] == '(') - (nested && *at == ')');
            at += *at == '\\' && quote != '\'';
            rm_buffer_add_bytes(&s->word, at, 1);
        }
    }
    *text = at;
    return quote ? NULL : s->word.text;
}

static bool set(struct script *s, const char *name, const char *value, struct rm_error *err)
{
    if (++s->count > MAX_VARIABLES)
        return rm_input_reject(s->input, err,
                               "it has more than 65,536 assignments, which is the limit");
    if ((s->depth || s->is_chained) && is_library_variable(name) &&
        s->job->warnings.count < MAX_WARNINGS)
        rm_warn(&s->job->warnings, RM_ID_SETTING_CONDITIONAL,
                "%s:%zu %s %.80s under a condition, which is taken as true.", s->input->name,
                s->input->line, value ? "sets" : "unsets", name);
    rm_variables_set(&s->set, name, value,
                     s->depth || s->is_chained || s->is_foreign ? uncertain : "certain");
    return true;
}

/* Reads Slurm's list, such as ALL,A=1,B=2, in which a comma ends a value. */
static bool export_list(struct script *s, const char *list, struct rm_error *err)
{
    char *copy = rm_strdup(list), *rest = copy;
    bool read = true;

    for (char *value; read && (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");

        read = !value || !is_library_variable(name) || set(s, name, value, err);
    }
    free(copy);
    return read;
}

/* Follows a word that is no assignment. A launcher's flags count after any command but echo. */
static bool follow(struct script *s, const char *word, struct rm_error *err)
{
    static const char *const starts[] = { "export", "declare", "typeset", "readonly", "then",
                                          "else",   "do",      "{",       "-",        NULL };
    static const char *const flags[] = { "env", "-x", "-e", "--env", "-gx", NULL };
    static const char *const prints[] = { "echo", "printf", "set", NULL };
    static const char *const tests[] = {
        "[", "[[", "((", "test", "grep", "command", "which", NULL
    };
    bool is_first = s->next == ASSIGNMENT;

    s->is_chained |= is_first && rm_text_choice(word, tests) >= 0;
    if (rm_text_equal(word, "&&") || rm_text_equal(word, "||")) {
        s->is_chained |= *word == '|';
        s->next = ASSIGNMENT;
    } else if (s->next == NAME_TO_UNSET || s->next == ONE_NAME_TO_UNSET) {
        s->next = s->next == NAME_TO_UNSET ? s->next : ASSIGNMENT;
        return !is_library_variable(word) || set(s, word, NULL, err);
    } else if (s->next == TEXT || (is_first && rm_text_choice(word, prints) >= 0)) {
        s->next = TEXT;
    } else if (s->next == EXPORT_LIST || rm_text_starts(word, "--export=")) {
        word += s->next == EXPORT_LIST ? 0 : strlen("--export=");
        s->next = ARGUMENT;
        return export_list(s, word, err);
    } else if (rm_text_equal(word, "--export")) {
        s->next = EXPORT_LIST;
    } else if (rm_text_choice(word, flags) >= 0) {
        s->next = ASSIGNMENT;
    } else if (is_first && (rm_text_starts(word, "unset") || rm_text_equal(word, "-n"))) {
        s->next = NAME_TO_UNSET;
    } else if (is_first && rm_text_equal(word, "-u")) {
        s->next = ONE_NAME_TO_UNSET;
    } else if (is_first && rm_text_equal(word, "setenv")) {
        s->next = NAME_THEN_VALUE;
    } else if (is_first && (rm_text_equal(word, "if") || rm_text_equal(word, "case"))) {
        s->depth++;
        s->next = ARGUMENT;
    } else if (is_first && s->depth &&
               (!strcmp(word, "fi") || !strcmp(word, "esac") || !strcmp(word, "endif"))) {
        s->depth--;
    } else if (!is_first || !(rm_text_choice(word, starts) >= 0 || is_library_variable(word) ||
                              (s->depth && rm_text_ends(word, ")")))) {
        s->next = ARGUMENT;
    }
    return true;
}

static bool read_assignment(struct script *s, char *name, char **text, struct rm_error *err)
{
    const char *value = read_word(s, text);

    if (!value)
        return !is_library_variable(name) ||
               rm_input_reject(s->input, err, "the value of %.80s has a quote that is not closed",
                               name);
    return set(s, name, s->next == NAME_TO_UNSET ? NULL : value, err);
}

static bool read_line(struct script *s, char *at, struct rm_error *err)
{
    s->next = ASSIGNMENT;
    s->is_chained = false;
    at += rm_text_starts(at, "#SBATCH ");
    while (*(at += strspn(at, blanks)) && *at != '#') {
        char *name = at, *end = name + strspn(name, name_letters),
             *sign = end + strspn(end, blanks);
        bool read = true, may_assign = s->next < ARGUMENT && end > name;

        /* Skipping such a line would drop a setting that looks correct to the user. */
        if (s->next == ASSIGNMENT && (unsigned char)*end >= 0x80 && assigns_library_variable(name))
            return rm_input_reject(s->input, err,
                                   "an invisible or non-ASCII character stands before the variable "
                                   "or its '=': type the line again");
        if (*at == ';') {
            s->next = ASSIGNMENT;
            s->is_chained = false;
            at++;
        } else if (may_assign && (*sign == '=' || (s->next == NAME_THEN_VALUE && sign > end))) {
            /* "KEY = 1" is meant as an assignment, but after "KEY=" a blank ends an empty value. */
            at = sign + (*sign == '=');
            at += sign > end ? strspn(at, blanks) : 0;
            *end = '\0';
            read = read_assignment(s, name, &at, err);
        } else {
            read = follow(s, rm_or_empty(read_word(s, &at)), err);
        }
        if (!read)
            return false;
    }
    return true;
}

/* `unset` removes a variable from the environment, and leaves one of a nccl.conf. */
static void apply(const struct rm_variables *set, const char *file, struct rm_variables *variables)
{
    struct rm_variables result = { 0 };

    for (size_t i = 0; i < variables->count + set->count; i++) {
        const struct rm_variable *item =
            i < variables->count ? &variables->items[i] : &set->items[i - variables->count];

        if (item->value && !(i < variables->count && rm_variables_find(set, item->name) &&
                             rm_text_equal(item->source, "environment")))
            rm_variables_set(&result, item->name, item->value,
                             i < variables->count ? item->source : file);
    }
    rm_variables_clear(variables);
    *variables = result;
}

/* Lists the variables that a plan stores: the libraries', where every rank gets the same value. */
static void list_stored(const struct rm_variables *set, const char *file, struct rm_job *job)
{
    bool of_one_rank = false;
    struct rm_buffer names = { 0 };

    for (size_t i = 0; i < set->count; i++)
        of_one_rank |= !fnmatch("@(RAILMAP_CPUS|*LOCAL_RANK|*LOCAL?(RANK)ID)", set->items[i].name,
                                FNM_EXTMATCH) &&
                       isdigit((unsigned char)*rm_or_empty(set->items[i].value));
    for (size_t i = 0; i < set->count && names.length < MAX_STORED_BYTES; i++) {
        const struct rm_variable *item = &set->items[i];

        if (item->value && is_library_variable(item->name) && !strpbrk(item->value, "$`") &&
            !rm_text_equal(item->source, uncertain) &&
            fnmatch(not_stored, item->name, FNM_EXTMATCH) &&
            !(of_one_rank &&
              !fnmatch("@(UCX_NET_DEVICES|NVSHMEM_HCA_@(LIST|PREFIX))", item->name, FNM_EXTMATCH)))
            rm_buffer_join(&names, ",", item->name);
    }
    rm_variables_set(&job->variables, RM_ENV_FILE_SETTINGS, rm_buffer_text(&names), file);
    rm_buffer_clear(&names);
}

bool rm_job_parse_variables(struct rm_input *input, struct rm_job *job, struct rm_error *err)
{
    struct script script = { input, job };
    bool has_text = false, read = true;

    for (char *line; read && (line = rm_input_line(input));) {
        line = rm_text_trim(rm_skip_launcher_prefix(line));
        has_text |= *line && *line != '#';
        read = read_line(&script, line, err);
    }
    apply(&script.set, input->name, &job->variables);
    list_stored(&script.set, input->name, job);
    rm_variables_clear(&script.set);
    rm_buffer_clear(&script.word);
    return read &&
           (script.count || !has_text ||
            rm_reject(err, "%s: it sets no variable; lines such as NCCL_PXN_DISABLE=1 are needed",
                      input->name));
}
