#include "campaign/stages.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "campaign/control/stop.h"
#include "campaign/hosts.h"
#include "campaign/progress.h"
#include "campaign/schedule.h"
#include "diagnosis/cluster.h"
#include "probes/engine/host_pairs.h"

struct runner {
    struct rm_campaign *campaign;
    struct rm_session session;
    struct rm_error *err;       /* ends the campaign */
    struct rm_error last_fault; /* of a probe */
    double cutoff_s;
    bool measured;
};

static struct rm_note gap(const char *id)
{
    struct rm_note note = rm_note_blank(RM_NOTE_GAP, id);

    note.finding.remedy = "Run it again with --resume to measure the rest.";
    return note;
}

/* Notes a gap for each stage before it runs, so that a killed run never looks complete. */
static bool note_pending(struct runner *runner)
{
    const struct rm_campaign *campaign = runner->campaign;

    for (size_t i = 0; i < campaign->stage_count; i++) {
        const char *name = runner->session.probe = campaign->stages[i].entry->probe->name;

        if (!campaign->stages[i].done &&
            !rm_session_note(&runner->session, gap("pending"), runner->err,
                             "The run ended before the %s probe finished.", name))
            return false;
    }
    return true;
}

static bool is_over(const struct runner *runner)
{
    return rm_stop_requested() || rm_campaign_clock_s(runner->campaign) >= runner->cutoff_s;
}

static bool proceed(struct rm_session *session)
{
    struct runner *runner = session->driver;

    if (!rm_hosts_note_silent(runner->campaign, session->probe, runner->err) || is_over(runner))
        return false;
    rm_progress_count_transfer(runner->campaign);
    return true;
}

/* Keeps the long sweeps off the hosts that are not known to be good, if two good ones remain. */
static void avoid_faulty_hosts(struct runner *runner)
{
    struct rm_campaign *campaign = runner->campaign;
    struct rm_diagnosis *diagnosis = rm_diagnose(campaign->run, NULL);
    struct rm_names good = { 0 };

    rm_names_add_each(&good, diagnosis->good.names, diagnosis->good.count);
    for (size_t i = 0; good.count >= 2 && i < campaign->testbed->host_count; i++)
        campaign->avoided[i] = rm_names_find(&good, campaign->testbed->hosts[i].name) < 0;
    rm_names_clear(&good);
    rm_diagnosis_destroy(diagnosis);
}

/* Also prints the message, and frees it. */
static bool note_gap(struct runner *runner, const char *id, char *message)
{
    bool added = rm_session_note(&runner->session, gap(id), runner->err, "%s", message);

    rm_progress_log(runner->campaign, "%s", message);
    free(message);
    return added;
}

static bool note_ended_early(struct runner *runner, const char *what)
{
    const char *name = runner->session.probe;

    if (rm_stop_requested())
        return note_gap(runner, "stopped",
                        rm_format("The %s probe was %s by %s.", name, what, rm_stop_cause()));
    return note_gap(runner, "time-limit",
                    rm_format("The %s probe was %s by the time limit of %s.", name, what,
                              rm_show_time(runner->campaign->options->time_limit_s).text));
}

/* One cause, such as a low memlock limit, may fail every probe. It is given only once. */
static bool note_failure(struct runner *runner, const struct rm_error *fault)
{
    const char *name = runner->session.probe;
    bool repeated = strcmp(fault->text, runner->last_fault.text) == 0;

    runner->last_fault = *fault;
    if (runner->campaign->command->alone) {
        *runner->err = *fault;
        rm_session_note(&runner->session, gap("failed"), NULL, "The %s probe failed: %s", name,
                        fault->text);
        return false;
    }
    return note_gap(runner, "failed",
                    repeated ? rm_format("The %s probe failed for the same reason.", name)
                             : rm_format("The %s probe failed: %s", name, fault->text));
}

/* A probe that reported a gap itself gets no `done` note, which would cancel that gap. */
static bool note_done(struct runner *runner, size_t first_note, double spent_s)
{
    struct rm_run *run = runner->campaign->run;
    struct rm_note note = rm_note_blank(RM_NOTE_DONE, "done");
    bool complete = true;

    for (size_t i = first_note; i < run->note_count; i++) {
        if (run->notes[i].kind == RM_NOTE_GAP && complete)
            rm_progress_log(runner->campaign, "%s: %s", runner->session.probe,
                            run->notes[i].finding.message);
        complete &= run->notes[i].kind != RM_NOTE_GAP;
    }
    note.value = spent_s;
    return !complete || rm_session_note(&runner->session, note, runner->err, "%s took %s.",
                                        runner->session.probe, rm_show_time(spent_s).text);
}

static bool leave_out(struct runner *runner)
{
    rm_host_pairs_drop_later(&runner->session, runner->session.probe);
    return rm_hosts_poll(runner->campaign, runner->session.probe, runner->err) &&
           note_ended_early(runner, "left out");
}

static bool run_stage(struct runner *runner, const struct rm_stage *stage)
{
    struct rm_campaign *campaign = runner->campaign;
    struct rm_testbed *testbed = campaign->testbed;
    size_t first_note = campaign->run->note_count;
    struct rm_error fault = { 0 };

    rm_schedule_list_later(campaign, &runner->session, (size_t)(stage - campaign->stages));

    bool finished = stage->entry->probe->run(&runner->session, stage->options, &fault);

    if (!is_over(runner))
        testbed->ops->release(testbed, NULL);

    double spent_s = rm_progress_end_stage(campaign);

    runner->measured = true;
    if (campaign->run->unwritable)
        return rm_fail(runner->err, "%s", fault.text);
    if (!rm_hosts_poll(campaign, runner->session.probe, runner->err))
        return false;
    rm_progress_print_notes(campaign);
    if (finished)
        return note_done(runner, first_note, spent_s);
    return is_over(runner) ? note_ended_early(runner, "cut short") : note_failure(runner, &fault);
}

/* The first stage to run always starts, because a part of it is better than nothing. */
static bool fits(const struct runner *runner, const struct rm_stage *stage)
{
    double needed_s =
        runner->measured ? rm_progress_adjust_s(&runner->campaign->progress, stage->expected_s) : 0;

    return !is_over(runner) && rm_campaign_clock_s(runner->campaign) + needed_s < runner->cutoff_s;
}

static bool run_stages(struct runner *runner)
{
    struct rm_campaign *campaign = runner->campaign;
    bool tested = false; /* since the faulty hosts were last looked for */

    for (size_t i = 0; i < campaign->stage_count; i++) {
        const struct rm_stage *stage = &campaign->stages[i];

        if (tested && rm_schedule_is_long(stage) && !is_over(runner)) {
            avoid_faulty_hosts(runner);
            tested = false;
        }
        tested |= stage->entry->finds_faults;
        runner->session.probe = stage->entry->probe->name;
        rm_progress_begin_stage(campaign, i);
        if (!stage->done && !(fits(runner, stage) ? run_stage(runner, stage) : leave_out(runner)))
            return false;
    }
    return true;
}

bool rm_stages_run(struct rm_campaign *campaign, struct rm_error *err)
{
    campaign->avoided = rm_alloc(campaign->testbed->host_count, sizeof(*campaign->avoided));

    struct runner runner = {
        .campaign = campaign,
        .session = rm_campaign_session(campaign, campaign->testbed, campaign->run),
        .err = err,
        .cutoff_s = rm_schedule_cutoff_s(campaign, campaign->testbed->host_count),
    };

    runner.session.earlier_notes = campaign->run->note_count;
    runner.session.proceed = proceed;
    runner.session.driver = &runner;

    bool ok =
        note_pending(&runner) && rm_hosts_note_silent(campaign, NULL, err) && run_stages(&runner);

    rm_host_pairs_drop_later(&runner.session, NULL);
    rm_session_clear(&runner.session);
    return ok;
}
