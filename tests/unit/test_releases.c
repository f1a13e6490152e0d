/* What each release stored is read whole: writing it again loses no key and changes no value. */
#include "tests/unit/unit.h"

#include <glob.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "model/model.h"
#include "results/run_records.h"
#include "topologies/snapshot.h"

static void assert_keeps(const json_t *now, json_t *then, const char *where)
{
    const char *key;
    json_t *member;
    size_t i;

    if (json_is_object(then)) {
        /* `show` looks the pass marks up anew, from the snapshot's machine. */
        json_object_foreach (then, key, member)
            if (strcmp(key, "version") != 0 && strcmp(key, "pass_marks") != 0)
                assert_keeps(json_object_get(now, key), member, key);
    } else if (json_is_array(then)) {
        assert_int_equal(json_array_size(now), json_array_size(then));
        json_array_foreach (then, i, member)
            assert_keeps(json_array_get(now, i), member, where);
    } else if (json_is_number(then) && json_is_number(now)) {
        assert_near(json_number_value(now), json_number_value(then), 1e-9);
    } else if (!json_equal(now, then)) {
        fail_msg("\"%s\" was lost or changed", where);
    }
}

static void for_each_release(const char *pattern, void (*check)(const char *path))
{
    glob_t found;

    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        check(found.gl_pathv[i]);
    globfree(&found);
}

static void check_run(const char *path)
{
    struct rm_run *run = rm_run_load(path, NULL);
    size_t samples = 0, failures = 0, notes = 0, hosts = 0;
    struct rm_input input;

    assert_non_null(run);
    assert_true(rm_input_load(&input, path, RM_RUN_LIMIT_BYTES, NULL));
    for (const char *line; (line = rm_input_line(&input));) {
        json_t *then = json_loads(line, 0, NULL), *now = NULL;
        const char *kind = rm_json_get_string(then, "record");

        if (rm_text_equal(kind, "sample"))
            now = rm_sample_record(&run->samples[samples++]);
        else if (rm_text_equal(kind, "failure"))
            now = rm_sample_record(&run->failures[failures++]);
        else if (rm_text_equal(kind, "note"))
            now = rm_fields_write(json_pack("{s:s}", "record", kind), &run->notes[notes++],
                                  rm_note_fields);
        else if (rm_text_equal(kind, "host"))
            assert_keeps(run->hosts[hosts++].details, json_object_get(then, "details"), kind);
        if (now)
            assert_keeps(now, then, kind);
        json_decref(now);
        json_decref(then);
    }
    assert_true(samples && failures && notes && hosts);
    rm_input_clear(&input);
    rm_run_destroy(run);
}

/* Takes over `now`. */
static void assert_keeps_file(json_t *now, const char *path)
{
    json_t *then = json_load_file(path, 0, NULL);

    assert_non_null(then);
    assert_keeps(now, then, path);
    json_decref(now);
    json_decref(then);
}

static void check_model(const char *path)
{
    struct rm_model *model = rm_model_load(path, NULL);

    assert_non_null(model);
    assert_keeps_file(rm_model_to_json(model), path);
    rm_model_destroy(model);
}

static void check_snapshot(const char *path)
{
    json_t *stored = json_load_file(path, 0, NULL);
    struct rm_host *host = rm_host_from_json(stored, NULL);

    assert_non_null(host);
    assert_keeps_file(rm_host_to_json(host), path);
    rm_host_destroy(host);
    json_decref(stored);
}

static void stored_runs_open_whole(void **state)
{
    for_each_release(FIXTURES "/releases/*/*/samples.jsonl", check_run);
}

static void stored_models_open_whole(void **state)
{
    for_each_release(FIXTURES "/releases/*/fitted.json", check_model);
}

static void stored_snapshots_open_whole(void **state)
{
    for_each_release(FIXTURES "/releases/*/snapshot.json", check_snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_runs_open_whole),
        cmocka_unit_test(stored_models_open_whole),
        cmocka_unit_test(stored_snapshots_open_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
