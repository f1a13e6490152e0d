#include <stdlib.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "reports/wording.h"

static const char *const posters[] = { "", "cpu", "gpu", NULL };
static const char *const directions[] = { "", "one-way", "two-way", NULL };

struct options {
    const char *model;
    int qps, burst, poster, direction;
    int64_t size_bytes;
    double link_gbps;
    bool json;
};

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct options, member)

static const struct rm_option option_table[] = {
    { OPTION("qps", INT, qps), .value = "N", .min = 1, .max = RM_READING_MAX_QPS,
      .help = "The QPs that carry traffic on one NIC. Required." },
    { OPTION("size", SIZE, size_bytes), .value = "BYTES", .min = 1,
      .help = "The message size. Without it, the size that the curve was measured at." },
    { OPTION("model", TEXT, model), .value = "FILE",
      .help =
          "A model from `fit`, or a run's folder. Without it, the published ConnectX-7 figures." },
    { OPTION("poster", CHOICE, poster), .choices = posters, .value = "WHO",
      .help = "Prefer the curve for messages that a CPU posts (NCCL, UCX), or a GPU (IBGDA)." },
    { OPTION("direction", CHOICE, direction), .choices = directions, .value = "WAY",
      .help = "Prefer the curve for this direction of traffic." },
    { OPTION("burst", INT, burst), .value = "N", .min = 1,
      .help = "Prefer the curve for this many messages at each visit to a QP." },
    { OPTION("link-gbps", REAL, link_gbps), .value = "RATE", .min = 0.001, .max = 1e6,
      .help = "The link's rate, where it is not the one that the curve was measured on." },
    { 0 },
};

struct answer {
    const struct rm_curve *curve;
    struct rm_demand demand;
    struct rm_prediction prediction;
    int64_t harmless_size_bytes;
    struct rm_findings warnings;
};

/* Conditions that no flag sets are taken from the main curve. */
static const struct rm_curve *choose_curve(const struct rm_model *model,
                                           const struct options *options,
                                           struct rm_findings *warnings)
{
    struct rm_conditions asked = rm_conditions_blank(), wanted = model->curves[0].conditions;

    if (options->poster)
        wanted.poster = asked.poster = posters[options->poster];
    if (options->direction)
        wanted.direction = asked.direction = directions[options->direction];
    if (options->burst)
        wanted.burst = asked.burst = options->burst;
    if (options->size_bytes)
        wanted.size_bytes = asked.size_bytes = options->size_bytes;

    const struct rm_curve *curve = rm_model_choose(model, &wanted);
    char *difference = rm_conditions_difference(&curve->conditions, &asked);

    if (difference)
        rm_warn(warnings, RM_ID_CURVE_DIFFERS, "The nearest curve has %s.", difference);
    free(difference);
    return curve;
}

static void add_warnings(struct answer *answer)
{
    const struct rm_curve *curve = answer->curve;
    const struct rm_fit *fit = &curve->fit;

    if (curve->caveat)
        rm_warn(&answer->warnings, RM_ID_NO_BUDGET, "%s", curve->caveat);
    if (curve->cpu_limited)
        rm_warn(&answer->warnings, RM_ID_CPU_LIMITED, RM_LIMITED_LOAD);
    if (answer->prediction.extrapolated) {
        rm_warn(&answer->warnings, RM_ID_EXTRAPOLATED,
                "The curve covers %s to %s QPs at one size. Outside that its nearest value is "
                "used, and the rate may well be lower.",
                rm_show_count((int64_t)fit->line[0].qps).text,
                rm_show_count((int64_t)fit->line[fit->vertex_count - 1].qps).text);
    }
    if (answer->prediction.link_assumed) {
        rm_warn(&answer->warnings, RM_ID_LINK_ASSUMED,
                "The model does not have the link's rate, so this assumes %d Gb/s.",
                RM_ASSUMED_LINK_GBPS);
    }
    if (answer->prediction.size_unknown) {
        rm_warn(&answer->warnings, RM_ID_SIZE_IGNORED,
                "The curve has no message rate to compare with the link's, so the size changes "
                "nothing here. Large messages lose less.");
    }
}

static void print_json(const struct answer *answer)
{
    const struct rm_curve *curve = answer->curve;
    const struct rm_prediction *prediction = &answer->prediction;
    json_t *document = rm_json_document("railmap-prediction", 1);
    json_t *members = json_pack(
        "{ss sf sb sb so sI so so so so sb so so}", "origin", rm_origin_names[curve->origin],
        "retained", prediction->retained, "extrapolated", prediction->extrapolated, "link_limited",
        prediction->link_limited, "msgs_per_s", rm_json_real(prediction->msgs_per_s), "qps",
        (json_int_t)answer->demand.qps, "size_bytes", rm_json_count(answer->demand.size_bytes),
        "harmless_size_bytes", rm_json_count(answer->harmless_size_bytes), "knee",
        rm_knee_to_json(curve->fit.knee), "conditions",
        rm_fields_write(json_object(), &curve->conditions, rm_conditions_fields), "sets_budget",
        curve->sets_budget, "source", rm_json_string(curve->source), "warnings",
        rm_warnings_to_json(&answer->warnings));

    json_object_update(document, members);
    json_decref(members);
    rm_json_print_new(document);
}

static void print_text(const struct answer *answer)
{
    const struct rm_curve *curve = answer->curve;
    const struct rm_prediction *prediction = &answer->prediction;
    struct rm_document doc = { .brief = true };
    int64_t qps = (int64_t)answer->demand.qps, size = answer->demand.size_bytes;
    bool sized = size > 0 && !prediction->size_unknown;

    rm_doc_text(&doc, "At %s%s, %.0f%% of the peak rate remains (%s%s).",
                rm_counted(&doc, qps, "active QP"),
                sized ? rm_say(&doc, " and %s a message", rm_show_size(size).text) : "",
                100 * prediction->retained, rm_origin_names[curve->origin],
                prediction->extrapolated ? ", extrapolated" : "");
    if (prediction->link_limited)
        rm_doc_aside(&doc, "At this size the link is the limit, and not the QP count.");
    else if (prediction->past_peak < RM_KNEE_KEEPS && answer->harmless_size_bytes > 0)
        rm_doc_aside(&doc, "With messages of %s or more, at least 90%% remains.",
                     rm_show_size(answer->harmless_size_bytes).text);
    else if (qps < curve->fit.saturate_qps)
        rm_doc_aside(&doc, "The NIC needs %d QPs to reach 90%% of its peak.",
                     curve->fit.saturate_qps);
    RM_DOC(&doc, FIELD, "Curve:", .text = rm_own(&doc, rm_conditions_text(&curve->conditions)));
    RM_DOC(&doc, FIELD, .text = rm_own(&doc, rm_curve_finding(curve)));
    RM_DOC(&doc, FIELD, "Source:", .text = curve->source);
    rm_doc_print(&doc, stdout);
}

static void answer_with(const struct rm_model *model, const struct options *options)
{
    struct answer answer = { 0 };

    answer.curve = choose_curve(model, options, &answer.warnings);
    answer.demand = (struct rm_demand){
        .qps = options->qps,
        .size_bytes =
            options->size_bytes ? options->size_bytes : answer.curve->conditions.size_bytes,
        .link_bytes_per_s = options->link_gbps * 1e9 / 8,
    };
    answer.prediction = rm_curve_predict(answer.curve, answer.demand);
    answer.harmless_size_bytes = rm_curve_harmless_size(answer.curve, answer.demand);
    add_warnings(&answer);
    if (options->json)
        print_json(&answer);
    else
        print_text(&answer);
    fflush(stdout);
    rm_warnings_print(&answer.warnings, stderr);
    rm_findings_clear(&answer.warnings);
}

static int run_predict(const struct rm_command *command, void *values,
                       const struct rm_words *operands, struct rm_error *err)
{
    const struct options *options = values;

    (void)command, (void)operands;
    if (!options->qps) {
        rm_error_set(err, RM_BAD_INPUT, "give the number of active QPs with --qps N");
        return RM_BAD_INPUT;
    }

    struct rm_model *model =
        options->model ? rm_model_load(options->model, err) : rm_model_published();

    if (model && model->curve_count) {
        answer_with(model, options);
    } else if (model) {
        rm_error_set(err, RM_BAD_INPUT,
                     "%s has no connection curve. Measure one with `railmap-probe "
                     "msgrate`, or leave out --model for the published one",
                     options->model);
    }
    rm_model_destroy(model);
    return (int)err->status;
}

const struct rm_command rm_predict_command = {
    .name = "predict",
    .summary = "say what remains of a NIC's peak rate at a number of active QPs",
    .description =
        "Reads the model's main curve, or the nearest to the conditions given. The published "
        "model's main curve is for messages that a GPU posts.\n\n"
        "Larger messages hide the loss, because the link becomes the limit. An answer from outside "
        "the measured range is marked as extrapolated.",
    .example =
        "railmap predict --qps 2976\nrailmap predict --model fitted.json --qps 3000 --size 4K",
    .groups = RM_GROUPS_WITH_JSON(option_table, struct options),
    .options_size = sizeof(struct options),
    .run = run_predict,
};
