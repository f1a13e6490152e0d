#include "planner/job_env.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <unistr.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget/tally.h"

/* With the planner's variables, these stay within what `exec` reads. */
enum { MAX_SETTINGS = 200, MAX_BYTES = 12 << 10 };

static const struct {
    const char *pattern, *reason;
} refused[] = {
    { "@(LD_*|GCONV_PATH|PATH|HOME|SHELL|PYTHON@(PATH|HOME|STARTUP|USERBASE)|PERL5*|NODE_OPTIONS)",
      "it chooses the code that a program loads" },
    /* A shell runs these, or evaluates them as arithmetic. */
    { "@(BASH*|ENV|ZDOTDIR|IFS|SHELLOPTS|PROMPT*|PS[0-4]|MAIL*|?(S)RANDOM|SECONDS|OPTIND|HISTCMD)",
      "it changes what a shell runs" },
    { "@(CUDA|ROCR|HIP)_VISIBLE_DEVICES", "it moves ranks to other GPUs than their planned ones" },
};

bool rm_is_variable_name(const char *name)
{
    const char *end = name;

    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return end > name && !*end && !isdigit((unsigned char)*name);
}

static bool leave_out(const char *name, const char *reason, struct rm_findings *warnings)
{
    const char *remedy = rm_names_keepf(&warnings->strings, "Set %.80s in the job's script.", name);

    rm_findings_addf(warnings, rm_warning_about(RM_ID_SETTING_IGNORED, name, remedy),
                     "A plan does not apply %.80s, because %s.", name, reason);
    return false;
}

bool rm_plan_may_carry(const char *name, struct rm_findings *warnings)
{
    for (size_t i = 0; i < RM_COUNT(refused); i++)
        if (!fnmatch(refused[i].pattern, name, FNM_EXTMATCH))
            return leave_out(name, refused[i].reason, warnings);
    return true;
}

/* Whether it comes from --env or is stored from --env-file, and not from the planning shell. */
static bool job_owns(const struct rm_job *job, const struct rm_variable *variable)
{
    const struct rm_variable *file = rm_variables_find(&job->variables, RM_ENV_FILE_SETTINGS);

    return rm_text_equal(variable->source, "--env") ||
           (file && rm_text_equal(variable->source, file->source) &&
            rm_list_has(file->value, variable->name));
}

/* Adds those of the job's own settings that a plan can hold. */
static void collect(const struct rm_job *job, struct rm_variables *own,
                    struct rm_findings *warnings)
{
    size_t bytes = 0;

    for (size_t i = 0; i < job->variables.count; i++) {
        const char *name = job->variables.items[i].name, *value = job->variables.items[i].value;

        if (!job_owns(job, &job->variables.items[i]) || !rm_plan_may_carry(name, warnings))
            continue;
        if (!rm_is_variable_name(name) || rm_text_starts(name, "RAILMAP_"))
            leave_out(name, "that name is reserved, or is not one that a shell can set", warnings);
        else if (u8_check((const uint8_t *)value, strlen(value)))
            leave_out(name, "its value is not UTF-8", warnings);
        else if (own->count == MAX_SETTINGS || bytes + strlen(name) + strlen(value) > MAX_BYTES)
            leave_out(name, "a plan holds at most 200 settings, of 12 KiB in all", warnings);
        else
            rm_variables_set(own, name, value, RM_OWN_SETTING);
        bytes += rm_variables_find(own, name) ? strlen(name) + strlen(value) : 0;
    }
}

void rm_add_job_env(struct rm_placement *placement, const struct rm_job *job)
{
    struct rm_variables own = { 0 };

    collect(job, &own, &placement->warnings);
    for (size_t rank = 0; own.count && rank < placement->rank_count; rank++) {
        struct rm_variables *planned = &placement->ranks[rank].env, env = { 0 };

        for (size_t i = 0; i < planned->count; i++) {
            const struct rm_variable *item = &planned->items[i];

            /* With a list, NVSHMEM would ignore the job's mapping. */
            if (strcmp(item->name, "NVSHMEM_HCA_LIST") != 0 ||
                !*rm_or_empty(rm_variables_get(&own, "NVSHMEM_HCA_PE_MAPPING")))
                rm_variables_set(&env, item->name, item->value, item->source);
        }
        /* An empty value cancels an inherited one, and leaves the choice to the planner. */
        for (size_t i = 0; i < own.count; i++)
            if (*own.items[i].value || !rm_variables_find(planned, own.items[i].name))
                rm_variables_set(&env, own.items[i].name, own.items[i].value, RM_OWN_SETTING);
        rm_variables_clear(planned);
        *planned = env;
    }
    rm_variables_clear(&own);
}
