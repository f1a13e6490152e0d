/*
 * How a benchmark ended: its own errors, wrong values, or a table that stops early.
 *
 * Of several errors it quotes the likeliest cause. A table with no last line is a gap in the
 * verdict, but only a warning if it has no first lines either, because it is then an excerpt.
 */
#include "results/imports/failures.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

enum { MOST_NOTES = 1000 };
enum { AFTERMATH, CONSEQUENCE, STEP, CAUSE };

#define NO_REPLY                                                                                   \
    "The peer never answered: a link is down, or the GID index, VLAN, MTU or route is wrong.",     \
        "Check both ports with `railmap doctor`; on RoCE, give both ends a routable GID with -x."
#define NO_ACCESS                                                                                  \
    "The NIC could not reach the buffer. With GPU memory, ACS or the IOMMU usually blocks it.",    \
        "Try host memory, and run `railmap doctor` on both hosts."
#define NO_PORT "The port is missing or down.", "Check the device's name and state with ibstat."

#define BELOW_MARK                                                                                 \
    "It ran, and missed the least rate that it was given.", "Check that mark, and the links."

const struct rm_tool_error rm_below_own_mark = { "", NULL, CAUSE, BELOW_MARK };
const struct rm_tool_error rm_other_failure = { "", NULL, STEP };

enum { LONGEST_ERROR = 4096 };

const char rm_tool_error_first_words[] =
    "test invalid failed completion unable couldn port did error "
    "bw msg mpirun mpiexec prterun mpi segmentation signal ";

/* From common.h of nccl-tests and rccl-tests, and perftest's src/, in lower case. The first match
 * counts. */
static const struct rm_tool_error failures[] = {
    { "remote process exited or there was a network error", RM_NCCL_TESTS, CONSEQUENCE,
      "Another rank died first, or a link to it failed. This host may only have noticed." },
    { ": test nccl failure", RM_NCCL_TESTS, CAUSE },
    { ": test cuda failure", RM_NCCL_TESTS, CAUSE, "A call to the GPU's runtime failed.",
      "Check the host's GPUs and driver with `railmap doctor`." },
    { ": test hip failure", RM_NCCL_TESTS, CAUSE, "A call to the GPU's runtime failed.",
      "Check the host's GPUs and driver with `railmap doctor`." },
    { ": test timeout (", RM_NCCL_TESTS, CONSEQUENCE,
      "A rank or a link stopped. This host may only have waited for it." },
    { ": test failure ", RM_NCCL_TESTS, AFTERMATH },
    { "invalid number of gpus: ", RM_NCCL_TESTS, CAUSE, "A process sees fewer GPUs than it needs.",
      "Check -g, the ranks on each host and CUDA_VISIBLE_DEVICES." },
    { "failed status 12:", RM_PERFTEST, CAUSE, NO_REPLY },
    { "(12): wr_id", RM_PERFTEST, CAUSE, NO_REPLY },
    { "failed status 4:", RM_PERFTEST, CAUSE, NO_ACCESS },
    { "(4): wr_id", RM_PERFTEST, CAUSE, NO_ACCESS },
    { "failed status 11:", RM_PERFTEST, CAUSE, NO_ACCESS },
    { "(11): wr_id", RM_PERFTEST, CAUSE, NO_ACCESS },
    { " syndrom 0x", RM_PERFTEST, CAUSE },
    { "couldn't allocate mr", RM_PERFTEST, CAUSE,
      "The buffer could not be registered: the memlock limit is low, or GPUDirect is missing.",
      "Check `ulimit -l`; for GPU memory, load nvidia-peermem or add --use_cuda_dmabuf." },
    { "unable to connect the hca", RM_PERFTEST, CAUSE,
      "The QP could not be connected: the two ends' GIDs or link layers do not match.",
      "Give both ends a GID of the same type and a common network with -x." },
    { "unable to init the socket connection", RM_PERFTEST, CAUSE,
      "No server listens at that address and port, or the port is in use.",
      "Start the server first, and check the address and -p." },
    { "unable to find the infiniband/roce device", RM_PERFTEST, CAUSE, NO_PORT },
    { "port number 1 state is down", RM_PERFTEST, CAUSE, NO_PORT },
    { "bw result is below bw limit", RM_PERFTEST, CAUSE, BELOW_MARK },
    { "is below msg_rate limit", RM_PERFTEST, CAUSE, BELOW_MARK },
    { "did not get message for 120 seconds", RM_PERFTEST, CAUSE, NO_REPLY },
    { "completion with error at ", RM_PERFTEST, STEP },
    { "couldn't get context for the device", RM_PERFTEST, STEP },
    { "couldn't create ib resources", RM_PERFTEST, STEP },
    { "unable to perform rdma_", RM_PERFTEST, STEP },
    { "unable to create rdma_cm resources", RM_PERFTEST, STEP },
    { "failed to complete run_iter", RM_PERFTEST, STEP },
    { "error occurred while running infinitely", RM_PERFTEST, STEP },
    { "failed to exchange data between server", RM_PERFTEST, CONSEQUENCE,
      "The other end stopped first, or runs another version or other options.",
      "Read the other end's output." },
    { " exited on signal ", NULL, STEP },
    { "segmentation fault", NULL, STEP },
    { "exited with non-zero status", NULL, AFTERMATH },
    { "mpi_abort was invoked", NULL, AFTERMATH },
    { "srun: error: ", NULL, AFTERMATH },
};

const struct rm_tool_error *rm_tool_error_in(const char *text)
{
    char line[LONGEST_ERROR]; /* strcasestr would take most of the time of a long log */
    size_t length = strnlen(text, sizeof(line) - 1);

    for (size_t i = 0; i < length; i++)
        line[i] = (char)tolower((unsigned char)text[i]);
    line[length] = '\0';
    for (size_t i = 0; i < RM_COUNT(failures); i++) {
        /* NCCL's own log has the first text too. */
        if (strstr(line, failures[i].text) && (i || strstr(line, failures[1].text)))
            return &failures[i];
    }
    return NULL;
}

/* "HOST: Test ...", " .. HOST pid 7: Test ..." and "... on node HOST exited on signal". */
static const char *host_in(struct rm_batch *batch, const char *line)
{
    const char *end = strcasestr(line, ": Test "), *pid = strcasestr(line, " pid "), *start;

    end = !end ? strcasestr(line, " exited on signal") : pid && pid < end ? pid : end;
    for (start = end; start && start > line && !strchr(" \t:>]", start[-1]);)
        start--;
    return start == end ? NULL : rm_names_keepf(&batch->strings, "%.*s", (int)(end - start), start);
}

void rm_tool_error_record(struct rm_batch *batch, struct rm_execution *execution,
                          const struct rm_tool_error *failure, const char *rest)
{
    if (execution->failure ? failure->weight <= execution->failure->weight
                           : failure->weight == AFTERMATH && execution->wrong_evidence)
        return;
    execution->failure = failure;
    execution->failure_evidence = rm_batch_quote(batch, rest);
    execution->failed_host = host_in(batch, rest);
}

static struct rm_note note_on(const struct rm_execution *execution, enum rm_finding_id kind,
                              struct rm_port_name port)
{
    struct rm_note note = rm_note_finding(kind);

    note.probe =
        rm_text_equal(execution->tool, RM_NCCL_TESTS) ? RM_PROBE_COLLECTIVE : RM_PROBE_BANDWIDTH;
    /* A job of several hosts does not show which of them is at fault. */
    if (execution->hosts <= 1 && execution->members == execution->highest_rank + 1)
        note.finding.host = execution->host ? execution->host : port.host;
    note.finding.nic = execution->nic ? execution->nic : port.nic;
    return note;
}

static const char *where(struct rm_batch *batch, const struct rm_finding *finding)
{
    return rm_names_keepf(&batch->strings, "%s%s%s%s%s", finding->host || finding->nic ? " on" : "",
                          finding->host ? " " : "", rm_or_empty(finding->host),
                          finding->nic ? " " : "", rm_or_empty(finding->nic));
}

static bool add_ending(struct rm_run *run, struct rm_batch *batch,
                       const struct rm_execution *execution, struct rm_port_name port,
                       struct rm_error *err)
{
    const struct rm_tool_error *failure = execution->failure;
    struct rm_note note = note_on(execution, RM_ID_BENCHMARK_FAILED, port);
    const char *when = execution->row_count
                           ? rm_names_keepf(&batch->strings, "after its row for %s",
                                            rm_show_size(execution->last_size_bytes).text)
                           : "before its first result";

    if (failure) {
        note.finding.host = execution->failed_host ? execution->failed_host : note.finding.host;
        note.finding.message = rm_names_keepf(&batch->strings, "%s failed%s %s.", execution->tool,
                                              where(batch, &note.finding), when);
        note.finding.evidence = execution->failure_evidence;
        note.finding.cause = failure->cause ? failure->cause : note.finding.cause;
        note.finding.remedy = failure->remedy ? failure->remedy : note.finding.remedy;
        return rm_run_add_note(run, &note, err);
    }
    /* A title with nothing below it may be a user's heading. */
    if (execution->ending == RM_ENDING_REACHED || execution->wrong_evidence ||
        (execution->ending == RM_ENDING_UNMARKED &&
         (execution->row_count || !(execution->has_columns || execution->nic))))
        return true;

    bool excerpt = execution->ending == RM_ENDING_UNSEEN && execution->row_count;

    note.kind = excerpt ? RM_NOTE_WARNING : RM_NOTE_GAP;
    note.finding = rm_finding_of(RM_ID_UNFINISHED);
    note.finding.message =
        rm_names_keepf(&batch->strings, "%s:%zu: the output of %s stops %s: %s.",
                       batch->input->name, execution->line, execution->tool, when,
                       excerpt ? "without its last lines, it does not show that the test ended"
                               : "the test hung or was killed, or the rest was not saved");
    note.finding.remedy = "Give the test's whole output, with its standard error.";
    return rm_run_add_note(run, &note, err);
}

static bool add_wrong(struct rm_run *run, struct rm_batch *batch,
                      const struct rm_execution *execution, struct rm_port_name port,
                      struct rm_error *err)
{
    struct rm_note note = note_on(execution, RM_ID_WRONG_RESULTS, port);

    note.finding.message = rm_names_keepf(&batch->strings, "%s found wrong values%s.",
                                          execution->tool, where(batch, &note.finding));
    note.finding.evidence = execution->wrong_evidence;
    return rm_run_add_note(run, &note, err);
}

bool rm_batch_add_notes(struct rm_run *run, struct rm_batch *batch, struct rm_port_name port,
                        struct rm_error *err)
{
    struct rm_note broken = rm_note_warning(RM_ID_ROWS_LEFT_OUT);
    size_t most = run->note_count + MOST_NOTES;
    bool added = true;

    /* Faults go first, so that a file of many excerpts cannot hide them. */
    for (int faults = 1; faults >= 0; faults--) {
        for (size_t i = 0; i < batch->execution_count && added && run->note_count < most; i++) {
            const struct rm_execution *execution = &batch->executions[i];

            if (faults && execution->wrong_evidence)
                added = add_wrong(run, batch, execution, port, err);
            if (added && faults == (execution->failure != NULL))
                added = add_ending(run, batch, execution, port, err);
        }
    }
    broken.finding.message = rm_names_keepf(
        &batch->strings, "%s: left out %zu row%s cut short, from line %zu.", batch->input->name,
        batch->broken_rows, rm_plural(batch->broken_rows), batch->first_broken_line);
    return added && (!batch->broken_rows || rm_run_add_note(run, &broken, err));
}
