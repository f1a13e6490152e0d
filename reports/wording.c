#include "reports/wording.h"

#include <ctype.h>
#include <math.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "diagnosis/cluster.h"
#include "planner/budget.h"
#include "results/probe_names.h"

const char *rm_counted(struct rm_document *doc, size_t count, const char *noun)
{
    return rm_say(doc, "%s %s%s", rm_show_count((int64_t)count).text, noun, rm_plural(count));
}

const char *rm_count_text(struct rm_document *doc, int64_t count)
{
    return count < 0 ? "unknown" : rm_say(doc, "%s", rm_show_count(count).text);
}

const char *rm_capitalised(struct rm_document *doc, const char *text)
{
    return *text ? rm_say(doc, "%c%s", toupper((unsigned char)*text), text + 1) : "";
}

const char *rm_shell_word(struct rm_document *doc, const char *word)
{
    struct rm_buffer quoted = { 0 };

    rm_buffer_add_shell_word(&quoted, word);
    return rm_own(doc, quoted.text);
}

const char *rm_folded(struct rm_document *doc, const char *const *names, size_t count)
{
    return rm_own(doc, rm_hostlist_fold(names, count));
}

const char *rm_origin_line(enum rm_origin origin, bool software)
{
    static const char *const lines[] = {
        [RM_ORIGIN_MEASURED] = "Origin: measured by railmap",
        [RM_ORIGIN_IMPORTED] = "Origin: imported from another tool's results",
        [RM_ORIGIN_PUBLISHED] = "Origin: published figures, not measured on your machine",
        [RM_ORIGIN_SIMULATED] = "Origin: simulated in a rehearsal, not measured",
    };

    if (software && origin == RM_ORIGIN_MEASURED)
        return "Origin: measured on software RDMA, which does not show a NIC's speed";
    return lines[origin];
}

const char *rm_origin_caveat(enum rm_origin origin, bool software)
{
    static const char *const caveats[] = {
        [RM_ORIGIN_IMPORTED] =
            "Another tool measured these results, and railmap could not check how.",
        [RM_ORIGIN_PUBLISHED] = "The rates are from a published study, not from your machine.",
        [RM_ORIGIN_SIMULATED] = "This is a rehearsal over a simulated fabric. No number in it was "
                                "measured.",
    };

    if (software && origin == RM_ORIGIN_MEASURED)
        return "The traffic was real, but over software RDMA. It shows whether things work, but "
               "not how fast a NIC is.";
    return caveats[origin];
}

const char *rm_share_heading(struct rm_document *doc, const struct rm_baseline *basis)
{
    return rm_join(doc, " ", "Of the usual", RM_IF_KNOWN(rm_show_gbps, basis->usual_bytes_per_s));
}

const char *rm_round_name(const struct rm_sample *sample)
{
    static const char *const names[][2] = {
        { RM_VARIANT_COVER, "Covering every port" },
        { RM_VARIANT_LEAF, "Inside a leaf" },
        { RM_VARIANT_SPINE, "Across the spine" },
        { RM_VARIANT_BISECTION, "Loading the bisection" },
        { RM_VARIANT_RETEST, "Suspects, with good partners" },
        { RM_VARIANT_RECOUNT, "Again, after a resume" },
        { RM_VARIANT_SOAK, "Soak" },
        { RM_VARIANT_LOOPBACK, "A NIC to itself" },
    };

    for (size_t i = 0; i < RM_COUNT(names); i++)
        if (rm_text_equal(sample->variant, names[i][0]))
            return names[i][1];
    return sample->variant ? sample->variant : "Between hosts";
}

const char *rm_experimental_mark(const struct rm_curve *curve)
{
    return curve->conditions.experimental ? "experimental" : NULL;
}

const char *rm_curve_title(const struct rm_curve *curve)
{
    return curve->unit == RM_RATE_BYTES_PER_S ? "Bandwidth against active connections"
                                              : "Message rate against active connections";
}

const struct rm_curve *rm_plan_curve(const struct rm_plan *plan, const struct rm_model *published)
{
    const struct rm_budget *budget = plan->budget;
    const struct rm_model *model;

    if (budget->curve_index < 0)
        return NULL;
    model = rm_text_equal(budget->origin, rm_origin_names[RM_ORIGIN_PUBLISHED]) &&
                    (!plan->model || plan->model->origin != RM_ORIGIN_PUBLISHED)
                ? published
                : plan->model;
    return model && (size_t)budget->curve_index < model->curve_count
               ? &model->curves[budget->curve_index]
               : NULL;
}
