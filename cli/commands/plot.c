#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "reports/figures/figures.h"
#include "reports/sections/sections.h"
#include "reports/wording.h"
#include "results/import.h"

enum { ANY, CPU, GPU, BOTH };
static const char *const posters[] = { "", "cpu", "gpu", "both", NULL };

struct options {
    const char *output, *direction, *op, *variant;
    struct rm_words labels;
    int64_t size_bytes;
    int poster, burst;
    bool absolute, published;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("output", TEXT, struct options, output), .letter = 'o', .value = "FILE.svg",
      .preset = "curve.svg", .help = "The figure. FILE.csv and FILE.sh go beside it." },
    { RM_OPTION("label", WORDS, struct options, labels), .value = "TEXT",
      .help = "An input's name in the legend. Give one for each input, in their order." },
    { RM_OPTION("absolute", FLAG, struct options, absolute),
      .help = "Draw rates, and not shares of each curve's peak." },
    { RM_OPTION("published", FLAG, struct options, published),
      .help = "Add the published ConnectX-7 curve of the most similar traffic." },
    { RM_OPTION("poster", CHOICE, struct options, poster), .choices = posters,
      .help = "Choose the curve that a CPU or a GPU posted, or one of each." },
    { RM_OPTION("direction", TEXT, struct options, direction), .value = "D",
      .help = "Choose the curve by its direction: one-way or two-way." },
    { RM_OPTION("op", TEXT, struct options, op), .value = "OP",
      .help = "Choose it by its operation: write, read or send." },
    { RM_OPTION("size", SIZE, struct options, size_bytes), .value = "BYTES", .min = 1,
      .help = "Choose it by its message size." },
    { RM_OPTION("burst", INT, struct options, burst), .value = "N", .min = 1,
      .help = "Choose it by the messages posted to a QP at a time." },
    { RM_OPTION("variant", TEXT, struct options, variant), .value = "NAME",
      .help = "Choose it by its experiment, such as idle or paper." },
    { 0 },
};

/* A pipe can be read only once, so it is not tried as a model. */
static struct rm_model *load(const char *path, struct rm_error *err)
{
    bool once = rm_text_equal(path, "-") || rm_file_is_special(path);
    json_t *json = once ? NULL : rm_json_load(path, RM_MODEL_LIMIT_BYTES, NULL);
    bool is_model = rm_text_equal(rm_json_get_string(json, "format"), RM_MODEL_FORMAT);
    struct rm_run *run = is_model ? NULL : rm_run_load_or_import(path, err);
    struct rm_model *model = is_model ? rm_model_load(path, err)
                             : run    ? rm_model_fit_run(run, err)
                                      : NULL;

    rm_run_destroy(run);
    json_decref(json);
    return model;
}

static bool allows(const char *wanted, const char *has)
{
    return !wanted || !*wanted || !has || rm_text_equal(wanted, has);
}

/* The first curve that fits. What a table does not state of its conditions fits any flag. */
static const struct rm_curve *choose(const struct rm_model *model, const struct options *o,
                                     int poster)
{
    for (size_t i = 0; i < model->curve_count; i++) {
        const struct rm_conditions *c = &model->curves[i].conditions;

        if (allows(posters[poster], c->poster) && allows(o->direction, c->direction) &&
            allows(o->op, c->op) && (!o->burst || c->burst < 0 || c->burst == o->burst) &&
            (!o->size_bytes || c->size_bytes < 0 || c->size_bytes == o->size_bytes) &&
            (o->variant ? rm_text_equal(c->variant, o->variant)
                        : !rm_text_equal(c->variant, RM_VARIANT_IDLE)))
            return &model->curves[i];
    }
    return NULL;
}

static bool add_input(struct rm_document *doc, struct rm_curve_plot *plot, struct rm_model *model,
                      const char *path, const char *label, const struct options *o,
                      struct rm_error *err)
{
    const struct rm_curve *curve = choose(model, o, o->poster == BOTH ? CPU : o->poster);
    const struct rm_curve *second = o->poster == BOTH ? choose(model, o, GPU) : NULL;
    const struct rm_curve *curves[] = { curve, second == curve ? NULL : second };

    if (!model->curve_count)
        return rm_reject(err,
                         "%s has no connection curve: that takes a sweep over %d or more QP counts",
                         path, RM_KNEE_MIN_COUNTS);
    if (!curve && !second)
        return rm_reject(err, "%s has no curve of the chosen conditions; its main one is %s", path,
                         rm_own(doc, rm_conditions_text(&model->curves->conditions)));
    if (o->poster == BOTH && !(curves[0] && curves[1]))
        rm_warn(&model->warnings, RM_ID_CURVE_DIFFERS, "%s has no curve that a %s posted.", path,
                curve ? "GPU" : "CPU");
    for (size_t i = 0; i < RM_COUNT(curves); i++) {
        if (!curves[i])
            continue;
        if (plot->count == RM_MOST_CURVES)
            return rm_reject(err, "a figure takes at most %d curves", RM_MOST_CURVES);

        bool gpu = rm_text_equal(curves[i]->conditions.poster, "gpu");
        struct rm_conditions own = curves[i]->conditions;
        const struct rm_conditions *first = plot->count ? &plot->items->curve->conditions : &own;

        /* The label tells hardware apart. Other traffic than the first curve's is named. */
        own.nic = own.firmware = own.poster = NULL;

        const char *changes = rm_curve_changes(doc, &own, first);

        plot->items[plot->count++] =
            (struct rm_named_curve){ curves[i], rm_join(doc, ", ", label, gpu ? "GPU-posted" : NULL,
                                                        changes) };
    }
    return true;
}

static const char *flag(struct rm_document *doc, const char *name, const char *value)
{
    return value && *value ? rm_say(doc, "--%s %s", name, rm_shell_word(doc, value)) : NULL;
}

static const char *script_for(struct rm_document *doc, const struct options *o,
                              const struct rm_words *inputs)
{
    const char *line =
        rm_join(doc, " ", "railmap plot", flag(doc, "output", o->output),
                o->absolute ? "--absolute" : NULL, o->published ? "--published" : NULL,
                flag(doc, "poster", posters[o->poster]), flag(doc, "direction", o->direction),
                flag(doc, "op", o->op), flag(doc, "variant", o->variant),
                o->size_bytes ? rm_say(doc, "--size %lld", (long long)o->size_bytes) : NULL,
                o->burst ? rm_say(doc, "--burst %d", o->burst) : NULL);

    for (size_t i = 0; i < o->labels.count; i++)
        line = rm_say(doc, "%s --label %s", line, rm_shell_word(doc, o->labels.items[i]));
    for (size_t i = 0; i < inputs->count; i++)
        line = rm_say(doc, "%s %s%s", line, i ? "" : "-- ", rm_shell_word(doc, inputs->items[i]));
    return rm_say(doc, "# Draws the figure again, from the folder where it was first drawn.\n%s\n",
                  line);
}

/* The user did not name the files beside the figure, so only an earlier figure's are replaced. */
static bool may_replace(const char *path, const char *text, struct rm_error *err)
{
    struct rm_input old = { 0 };
    bool ours = !rm_file_exists(path) ||
                (!rm_file_is_special(path) && rm_input_load(&old, path, 64 * RM_MIB, NULL) &&
                 !strncmp(old.text, text, strcspn(text, "\r\n")));

    rm_input_clear(&old);
    return ours ||
           rm_reject(
               err,
               "%s would be replaced, and `railmap plot` did not write it: give -o another name",
               path);
}

static bool draw(struct rm_document *doc, const struct rm_curve_plot *plot, const struct options *o,
                 const struct rm_words *inputs, struct rm_error *err)
{
    const struct rm_curve *first = plot->items[0].curve;
    int stem = (int)(strlen(o->output) - strlen(".svg"));
    const char *paths[] = { rm_say(doc, "%.*s.csv", stem, o->output),
                            rm_say(doc, "%.*s.sh", stem, o->output), o->output };

    for (size_t i = 0; o->absolute && i < plot->count; i++)
        if (rm_absolute_obstacle(plot->items[i].curve, first))
            return rm_reject(err, "%s: %s. Leave out that curve, or --absolute",
                             plot->items[i].name,
                             rm_absolute_obstacle(plot->items[i].curve, first));
    rm_add_curves(doc, "curve", rm_curve_title(first), *plot);
    if (!doc->blocks[0].svg)
        return rm_fail(err, "%s: run this command on a machine that has gnuplot 5.4 or later",
                       doc->no_plots.text);

    const char *texts[] = { doc->blocks[0].csv, script_for(doc, o, inputs),
                            rm_own(doc, rm_picture_file(doc->blocks[0].svg)) };
    bool written = may_replace(paths[0], texts[0], err) && may_replace(paths[1], texts[1], err);
    struct rm_document said = { .brief = true };

    for (size_t i = 0; written && i < RM_COUNT(paths); i++)
        written = rm_file_write(paths[i], texts[i], strlen(texts[i]), err);
    if (!written)
        return false;
    for (const struct rm_named_curve *c = plot->items; c < plot->items + plot->count; c++)
        rm_doc_text(&said, "%s: %s (%s)", c->name,
                    rm_own(doc, rm_conditions_text(&c->curve->conditions)),
                    rm_origin_names[c->curve->origin]);
    rm_doc_text(&said, "Wrote %s, its data in %s and its command in %s", paths[2], paths[0],
                paths[1]);
    rm_doc_print(&said, stdout);
    return true;
}

static int run(const struct rm_command *command, void *values, const struct rm_words *inputs,
               struct rm_error *err)
{
    const struct options *o = values;
    struct rm_model *models[RM_MOST_CURVES] = { 0 }, *published = rm_model_published();
    struct rm_curve_plot plot = { .absolute = o->absolute };
    struct rm_document doc = { 0 };
    bool ok = true;

    (void)command;
    if (!rm_text_ends(o->output, ".svg"))
        ok = rm_reject(err, "-o %s: the figure is SVG, so its name must end in .svg", o->output);
    else if (o->labels.count && o->labels.count != inputs->count)
        ok = rm_reject(err, "give one --label for each of the %zu inputs, not %zu", inputs->count,
                       o->labels.count);
    for (size_t i = 0; ok && i < inputs->count; i++)
        ok = (models[i] = load(inputs->items[i], err)) &&
             add_input(&doc, &plot, models[i], inputs->items[i],
                       (o->labels.count ? &o->labels : inputs)->items[i], o, err);
    for (size_t i = 0, own = plot.count; ok && o->published && i < own; i++)
        rm_plot_published(&doc, &plot, published, plot.items[i].curve);
    ok = ok && draw(&doc, &plot, o, inputs, err);
    for (size_t i = 0; i < inputs->count; i++) {
        if (ok && models[i])
            rm_warnings_print(&models[i]->warnings, stderr);
        rm_model_destroy(models[i]);
    }
    rm_model_destroy(published);
    rm_doc_clear(&doc);
    return (int)err->status;
}

const struct rm_command rm_plot_command = {
    .name = "plot",
    .summary = "draw connection curves in one figure, for publishing",
    .description =
        "Draws each input's main connection curve, or the one that the flags choose, as SVG. An "
        "input is a fitted.json, or anything that `fit` reads, and is fitted by itself. The figure "
        "says which curves are simulated, imported, published or experimental.",
    .example =
        "railmap plot runs/old runs/new --label 28.39 --label 28.43 --absolute -o firmware.svg\n"
        "railmap plot runs/today --poster gpu --published -o gpu.svg",
    .operands = "INPUT...",
    .min_operands = 1,
    .max_operands = RM_MOST_CURVES,
    .groups = (const struct rm_option_group[]){ { NULL, option_table, 0 }, { 0 } },
    .options_size = sizeof(struct options),
    .run = run,
};
