/* A run: the records of samples.jsonl in memory, and appended to that file as they arrive. */
#pragma once

#include "base/input.h"
#include "results/sample.h"

#define RM_RUN_FILE "samples.jsonl"
#define RM_RUN_LIMIT_BYTES (256 * RM_MIB)

/* This limit and the size limit also apply to writing, so that a run can always be reopened. */
enum { RM_RUN_MAX_RECORDS = 1000000 };

enum { RM_RUN_MAX_PORTS = 1 << 18 }; /* hosts times NIC names */

enum { RM_IMPORT_MOST_SAMPLES = 200000 }; /* in one import */

struct rm_run_host {
    const char *name;
    json_t *topology; /* a snapshot, shared by identical hosts; may be NULL */
    json_t *details;  /* versions, settings and doctor's results; may be NULL */
};

struct rm_run {
    char *folder; /* NULL for a run that is only in memory */
    enum rm_origin origin;
    json_t *header; /* the first record: "started", "command", "railmap", "settings" */

    struct rm_run_host *hosts;
    struct rm_sample *samples;
    struct rm_sample *failures; /* transfers that gave an `error` and no result */
    struct rm_note *notes;
    size_t host_count, sample_count, failure_count, note_count;
    json_t *others;  /* an array of the records of other kinds */
    bool cut;        /* the file ended in the middle of a line, which was left out */
    bool unwritable; /* an addition could not be written */

    struct rm_names strings, host_names;
    json_t *machines;
    int descriptor;
};

/* A new run in `folder`, which must not hold one; in memory if that is NULL. Borrows `settings`. */
struct rm_run *rm_run_create(const char *folder, enum rm_origin origin, json_t *settings,
                             struct rm_error *err);

/* Reads a run's folder or its samples file. Additions then stay in memory. */
struct rm_run *rm_run_load(const char *path, struct rm_error *err);
struct rm_run *rm_run_parse(struct rm_input *input, struct rm_error *err);

/* Whether the text starts as a samples file does, perhaps below a title. */
bool rm_run_recognise(const struct rm_input *input);

/* The next record's line, or NULL. Skips a title, empty rows and a launcher's prefix. */
char *rm_run_line(struct rm_input *input);

/* Opens the run in `folder` for appending. Fails while another process has it open that way. */
struct rm_run *rm_run_reopen(const char *folder, struct rm_error *err);

/* Accepts NULL. */
void rm_run_destroy(struct rm_run *run);

/*
 * Each copies its record, and appends it to the file as one whole line. A sample with an `error`
 * goes into `failures`. An addition may move that array, but never any text.
 */
bool rm_run_add_sample(struct rm_run *run, const struct rm_sample *sample, struct rm_error *err);
bool rm_run_add_note(struct rm_run *run, const struct rm_note *note, struct rm_error *err);
bool rm_run_add_host(struct rm_run *run, const char *name, json_t *topology, json_t *details,
                     struct rm_error *err);

/* `record` is an object with a "record" key of its own kind. */
bool rm_run_add_other(struct rm_run *run, json_t *record, struct rm_error *err);

/*
 * In an imported run, gives a host that has both a short and a full name the short one, in memory.
 * Names stay apart if they may be of different hosts. Loading a run does this.
 */
void rm_run_merge_hosts(struct rm_run *run);

/*
 * Gives each host the name that it has in `known`, where one is the other's short or full name, in
 * memory. Then adds the run's other hosts to `known`. Call it for each of several runs in turn.
 * Two hosts of one run stay two, and a name that may be of several hosts stays as it is.
 */
void rm_run_adopt_names(struct rm_run *run, struct rm_names *known);

/* Result number `i`, counting the samples and then the failures; NULL past the end. */
const struct rm_sample *rm_run_result(const struct rm_run *run, size_t i);

/* NULL if the run has no record of that host. */
const struct rm_run_host *rm_run_host(const struct rm_run *run, const char *name);

/* The snapshot that most hosts share, or NULL. Borrowed. */
json_t *rm_run_usual_topology(const struct rm_run *run);

/* The last record of that kind among the others, or NULL. Borrowed. */
json_t *rm_run_other(const struct rm_run *run, const char *kind);

/* Whether the probe ran to its end, with no gap since. */
bool rm_run_finished(const struct rm_run *run, const char *probe);

/* Whether a host that was silent must take this probe's tests when it answers again. */
bool rm_probe_tests_every_host(const char *probe);
