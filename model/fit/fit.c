#include <limits.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/fit/fit_internal.h"
#include "results/repeats.h"
#include "topologies/snapshot.h"

static const char *run_name(const struct rm_run *run)
{
    return run->folder ? run->folder : "another input";
}

static bool gather(struct rm_sample_list *samples, struct rm_model *model, const struct rm_run *run,
                   struct rm_error *err)
{
    static const char *const sweeps[] = { RM_PROBE_BANDWIDTH, RM_PROBE_SHARD, NULL };
    size_t seen[RM_COUNT(sweeps)] = { 0 };
    enum rm_origin found = run->origin;

    for (size_t i = 0; i < run->sample_count && found == model->origin; i++) {
        found = run->samples[i].origin;
        model->software |= run->samples[i].software;

        int sweep = rm_text_choice(rm_or_empty(run->samples[i].probe), sweeps);

        if (sweep < 0)
            rm_sample_list_add(samples, &run->samples[i]);
        else if (!seen[sweep]++)
            rm_probe_add_steady(samples, run, sweeps[sweep]);
    }
    if (found != model->origin) {
        return rm_reject(err,
                         "%s holds %s numbers, which one model cannot mix with %s ones. "
                         "Fit them separately",
                         run_name(run), rm_origin_names[found], rm_origin_names[model->origin]);
    }
    if (run->cut) {
        rm_warn(&model->warnings, RM_ID_RUN_CUT,
                "%s ends in the middle of a line, which was left out.", run_name(run));
    }
    return true;
}

/* A job must fit on every host, so the model keeps the lowest QP limit. */
static void note_qp_limit(struct rm_model *model, const struct rm_run *run)
{
    for (size_t i = 0; i < run->note_count; i++) {
        const struct rm_note *note = &run->notes[i];

        if (note->kind == RM_NOTE_LIMIT && rm_text_equal(note->finding.id, RM_FIGURE_MAX_QPS) &&
            note->value >= 0 && note->value < (model->max_qps < 0 ? INT_MAX : model->max_qps))
            model->max_qps = (int)note->value;
    }
}

/* Takes the NIC's model from the main curve, or else from the machine's first rail. */
static void name_nic(struct rm_model *model)
{
    model->nic = model->curve_count ? model->curves[0].conditions.nic : NULL;
    if (model->nic || !model->topology)
        return;

    struct rm_host *host = rm_host_from_json(model->topology, NULL);

    for (size_t i = 0; host && i < host->nic_count && !model->nic; i++) {
        if (host->nics[i].role == RM_ROLE_FABRIC)
            model->nic = rm_names_keep(&model->strings, host->nics[i].model);
    }
    rm_host_destroy(host);
}

/* Groups name devices by their place in a topology, so both come from the same run. */
static void describe_machine(struct rm_model *model, const struct rm_run *const *runs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        json_t *topology = rm_run_usual_topology(runs[i]);

        note_qp_limit(model, runs[i]);
        if (!model->topology)
            model->topology = json_incref(topology);
        if (topology && !json_equal(topology, model->topology)) {
            rm_warn(&model->warnings, RM_ID_MACHINES_DIFFER,
                    "The runs come from different machines; the model keeps the first one's.");
        } else if (!model->groups.count) {
            rm_groups_clear(&model->groups);
            rm_groups_infer(&model->groups, runs[i], NULL);
        }
    }
    name_nic(model);
}

struct rm_model *rm_model_fit(const struct rm_run *const *runs, size_t count, struct rm_error *err)
{
    struct rm_model *model = rm_alloc(1, sizeof(*model));
    struct rm_sample_list samples = { 0 };
    bool fitted = true;

    model->origin = count ? runs[0]->origin : RM_ORIGIN_MEASURED;
    model->max_qps = -1;
    for (size_t i = 0; i < count && fitted; i++)
        fitted = gather(&samples, model, runs[i], err);
    if (fitted && model->software) {
        rm_warn_with(&model->warnings, RM_ID_SOFTWARE_RDMA, "Measure on the cluster's own NICs.",
                     "These rates are from software RDMA, and say nothing of any NIC's speed.");
    }
    fitted = fitted && rm_fit_curves(model, runs, count, err);
    if (fitted) {
        rm_fit_paths(model, &samples);
        rm_fit_penalties(model, runs, count);
        rm_fit_shards(model, &samples);
        describe_machine(model, runs, count);
    }
    free(samples.items);
    if (!fitted)
        rm_model_destroy(model);
    return fitted ? model : NULL;
}

struct rm_model *rm_model_fit_run(const struct rm_run *run, struct rm_error *err)
{
    return rm_model_fit(&run, 1, err);
}
