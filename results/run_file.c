/* Creates, reads and appends to a run's samples.jsonl. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/command.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "results/run.h"
#include "results/run_records.h"

static const struct rm_field header_fields[] = {
    RM_ENUM_FIELD(struct rm_run, origin, rm_origin_names),
    { 0 },
};

static struct rm_run *run_new(void)
{
    struct rm_run *run = rm_alloc(1, sizeof(*run));

    run->others = json_array();
    run->machines = json_array();
    run->descriptor = -1;
    return run;
}

void rm_run_destroy(struct rm_run *run)
{
    if (!run)
        return;
    if (run->descriptor >= 0)
        close(run->descriptor);
    for (size_t i = 0; i < run->host_count; i++)
        json_decref(run->hosts[i].details);
    for (size_t i = 0; i < run->sample_count; i++)
        free((void *)run->samples[i].peers);
    for (size_t i = 0; i < run->failure_count; i++)
        free((void *)run->failures[i].peers);
    free(run->hosts);
    free(run->samples);
    free(run->failures);
    free(run->notes);
    free(run->folder);
    json_decref(run->header);
    json_decref(run->others);
    json_decref(run->machines);
    rm_names_clear(&run->strings);
    rm_names_clear(&run->host_names);
    free(run);
}

static size_t record_count(const struct rm_run *run)
{
    return run->sample_count + run->failure_count + run->note_count;
}

/* Releases `record`. */
static bool append(struct rm_run *run, json_t *record, struct rm_error *err)
{
    bool written = true;

    if (run->descriptor >= 0) {
        char *line = rm_json_line(record);
        off_t end = lseek(run->descriptor, 0, SEEK_END);

        if ((size_t)end + strlen(line) > RM_RUN_LIMIT_BYTES ||
            record_count(run) >= RM_RUN_MAX_RECORDS)
            written = rm_fail(
                err,
                "%s: the run is full, at %zu MiB or a million records. What it holds is kept; "
                "measure fewer hosts or rounds in one run",
                run->folder, RM_RUN_LIMIT_BYTES / RM_MIB);
        else
            written = rm_file_append(run->descriptor, run->folder, line, strlen(line), err);
        /* A partial line would corrupt the next one, so stop writing if it cannot be removed. */
        if (!written && ftruncate(run->descriptor, end) != 0) {
            close(run->descriptor);
            run->descriptor = open("/dev/full", O_WRONLY | O_CLOEXEC);
        }
        run->unwritable |= !written;
        free(line);
    }
    json_decref(record);
    return written;
}

static int open_locked(const char *folder, int flags, struct rm_error *err)
{
    char *path = rm_format("%s/" RM_RUN_FILE, folder);
    int descriptor = open(path, O_RDWR | O_APPEND | O_CLOEXEC | flags, 0666);

    if (descriptor < 0 && errno == EEXIST) {
        rm_reject(err,
                  "%s already holds a run, and a run is never overwritten: name another "
                  "folder with -o",
                  folder);
    } else if (descriptor < 0 && errno == ENOENT) {
        rm_reject(err, "%s holds no run: it has no " RM_RUN_FILE, folder);
    } else if (descriptor < 0) {
        rm_fail(err, "%s: cannot write: %s; name another folder with -o", path, strerror(errno));
    } else if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        rm_reject(err, "%s: another process is still writing this run; wait for it to end", folder);
        close(descriptor);
        descriptor = -1;
    }
    free(path);
    return descriptor;
}

static json_t *new_header(const struct rm_run *run, json_t *settings)
{
    json_t *header = json_pack("{s:s, s:s, s:i}", "record", "run", "format", RM_RUN_FORMAT,
                               "version", RM_RUN_VERSION);
    char started[32], *command = rm_command_line();
    time_t now = time(NULL);
    struct tm parts;

    strftime(started, sizeof(started), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    rm_fields_write(header, run, header_fields);
    json_object_set_new(header, "railmap", json_string(RM_VERSION));
    json_object_set_new(header, "started", json_string(started));
    json_object_set_new(header, "command", rm_json_string(command));
    json_object_set_new(header, "settings", settings ? json_incref(settings) : json_object());
    free(command);
    return header;
}

struct rm_run *rm_run_create(const char *folder, enum rm_origin origin, json_t *settings,
                             struct rm_error *err)
{
    struct rm_run *run = run_new();

    run->origin = origin;
    run->header = new_header(run, settings);
    if (!folder)
        return run;
    run->folder = rm_strdup(folder);
    if (rm_folder_create(folder, err) &&
        (run->descriptor = open_locked(folder, O_CREAT | O_EXCL, err)) >= 0 &&
        append(run, json_incref(run->header), err))
        return run;
    rm_run_destroy(run);
    return NULL;
}

/* The first record, below any title; or NULL. A damaged record is not taken for a title. */
static const char *first_record(const struct rm_input *input)
{
    const char *start = rm_input_find_object(input), *key = strstr(input->text, "\"record\"");

    return start && key && key > start && !memchr(start, '\n', (size_t)(key - start)) ? start
                                                                                      : NULL;
}

bool rm_run_recognise(const struct rm_input *input)
{
    return first_record(input);
}

char *rm_run_line(struct rm_input *input)
{
    const char *first = input->offset ? NULL : first_record(input);

    for (char *line; (line = rm_input_line(input));) {
        line = rm_text_trim(rm_skip_launcher_prefix(line));
        if (*line && (!first || line >= first))
            return line;
    }
    return NULL;
}

static bool read_record(struct rm_run *run, json_t *record, struct rm_error *err)
{
    if (!rm_text_equal(rm_json_get_string(record, "record"), "run"))
        return rm_run_take_record(run, record, err);
    if (run->header)
        return rm_reject(err, "a second run starts here: give each run as a file of its own");
    run->header = json_incref(record);
    return rm_json_check_format(record, RM_RUN_FORMAT, RM_RUN_VERSION, err) &&
           rm_fields_read(record, run, header_fields, &run->strings, err);
}

static bool read_lines(struct rm_run *run, struct rm_input *input, struct rm_error *err)
{
    size_t lines = 0;
    size_t kept_bytes = 0; /* of the records that stay as JSON */

    /* Counted first, so that a refusal is quick. The header is no record. */
    for (const char *at = input->text; (at = strchr(at, '{')); at = strchrnul(at, '\n'))
        if (++lines > RM_RUN_MAX_RECORDS + 1)
            return rm_reject(err, "%s: it has over a million records, which is the limit",
                             input->name);
    for (char *line; (line = rm_run_line(input));) {
        size_t records = record_count(run), parsed_bytes = rm_json_parsed_bytes(line);
        bool unfinished = input->offset > input->length;
        json_error_t fault;

        if (kept_bytes + parsed_bytes > RM_JSON_LIMIT_BYTES)
            return rm_input_reject(
                input, err,
                "it holds too many JSON values: they would pass the limit of %zu MiB in memory",
                RM_JSON_LIMIT_BYTES / RM_MIB);

        json_t *record = json_loads(line, 0, &fault);

        if (!record && unfinished && *line == '{') {
            run->cut = true;
            break;
        }
        if (!record)
            return rm_input_reject(input, err, "this is not a record of a run: %s", fault.text);

        bool valid = read_record(run, record, err);

        json_decref(record);
        if (!valid) {
            rm_error_prefix(err, "%s:%zu", input->name, input->line);
            return false;
        }
        kept_bytes += record_count(run) == records ? parsed_bytes : 0;
    }
    if (!run->header && !run->sample_count && !run->failure_count)
        return rm_reject(err, "%s: it holds no run and no sample", input->name);
    return true;
}

struct rm_run *rm_run_parse(struct rm_input *input, struct rm_error *err)
{
    struct rm_run *run = run_new();

    if (!read_lines(run, input, err)) {
        rm_run_destroy(run);
        return NULL;
    }
    /* Samples picked out of a run with grep have no header. */
    if (!run->header) {
        run->header = json_object();
        run->origin = run->sample_count ? run->samples[0].origin : run->failures[0].origin;
    }
    rm_run_merge_hosts(run);
    return run;
}

struct rm_run *rm_run_load(const char *path, struct rm_error *err)
{
    bool is_folder = rm_file_is_folder(path);
    char *file = is_folder ? rm_format("%s/" RM_RUN_FILE, path) : rm_strdup(path);
    struct rm_input input = { 0 };
    struct rm_run *run = NULL;

    if (is_folder && !rm_file_exists(file))
        rm_reject(err, "%s holds no run: it has no " RM_RUN_FILE, path);
    else if (rm_input_load(&input, file, RM_RUN_LIMIT_BYTES, err))
        run = rm_run_parse(&input, err);
    if (run)
        run->folder = rm_strdup(is_folder ? path : dirname(file));
    rm_input_clear(&input);
    free(file);
    return run;
}

/* Makes the file end with a whole line, so that the next record starts on its own. */
static bool prepare_to_append(struct rm_run *run, struct rm_error *err)
{
    off_t end = lseek(run->descriptor, 0, SEEK_END);
    unsigned char first = 0, last = '\n';

    /* Only UTF-16's byte-order mark starts with these bytes. Lines in UTF-8 would corrupt it. */
    if (pread(run->descriptor, &first, 1, 0) == 1 && first >= 0xfe)
        return rm_reject(err,
                         "%s/" RM_RUN_FILE ": nothing can be added to UTF-16: save it as UTF-8",
                         run->folder);
    while (end > 0 && pread(run->descriptor, &last, 1, end - 1) == 1 && last != '\n' &&
           last != '\r' && (run->cut || last == '\0'))
        end--;
    if (ftruncate(run->descriptor, end) != 0)
        return rm_fail(err, "%s: cannot drop its cut last line: %s", run->folder, strerror(errno));
    return last == '\n' || rm_file_append(run->descriptor, run->folder, "\n", 1, err);
}

struct rm_run *rm_run_reopen(const char *folder, struct rm_error *err)
{
    int descriptor = open_locked(folder, 0, err);

    if (descriptor < 0)
        return NULL;

    struct rm_run *run = rm_run_load(folder, err);

    if (!run) {
        close(descriptor);
        return NULL;
    }
    run->descriptor = descriptor;
    if (prepare_to_append(run, err))
        return run;
    rm_run_destroy(run);
    return NULL;
}

bool rm_run_add_sample(struct rm_run *run, const struct rm_sample *sample, struct rm_error *err)
{
    if (run->descriptor >= 0 && !append(run, rm_sample_record(sample), err))
        return false;
    rm_run_keep_sample(run, sample);
    return true;
}

bool rm_run_add_other(struct rm_run *run, json_t *record, struct rm_error *err)
{
    return append(run, json_incref(record), err) && rm_run_take_record(run, record, err);
}

/* Releases `record`. */
static bool add_new(struct rm_run *run, json_t *record, struct rm_error *err)
{
    bool added = rm_run_add_other(run, record, err);

    json_decref(record);
    return added;
}

bool rm_run_add_note(struct rm_run *run, const struct rm_note *note, struct rm_error *err)
{
    json_t *record = json_pack("{s:s}", "record", "note");

    return add_new(run, rm_fields_write_known(record, note, rm_note_fields), err);
}

bool rm_run_add_host(struct rm_run *run, const char *name, json_t *topology, json_t *details,
                     struct rm_error *err)
{
    size_t machine = 0, known = json_array_size(run->machines);

    while (machine < known && !json_equal(json_array_get(run->machines, machine), topology))
        machine++;
    if (topology && machine == known &&
        !add_new(run,
                 json_pack("{s:s, s:I, s:O}", "record", "machine", "id", (json_int_t)machine,
                           "topology", topology),
                 err))
        return false;
    return add_new(run,
                   json_pack("{s:s, s:o, s:o, s:O?}", "record", "host", "host",
                             rm_json_string(name), "machine",
                             rm_json_count(topology ? (int64_t)machine : -1), "details", details),
                   err);
}
