#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "results/run.h"

static void add_sample(struct rm_run *run, const char *peer_host, double rate)
{
    struct rm_port_name peer = { peer_host, "0000:03:00.0" };
    struct rm_sample sample = rm_sample_blank();

    sample.probe = "pairs";
    sample.host = "a";
    sample.peers = &peer;
    sample.peer_count = 1;
    sample.size_bytes = 4294967297;
    sample.bytes_per_s = rate;
    sample.error = rate ? NULL : "port down";
    assert_true(rm_run_add_sample(run, &sample, NULL));
}

static void append_text(const char *folder, const char *text)
{
    char *path = rm_format("%s/" RM_RUN_FILE, folder);
    FILE *file = fopen(path, "a");

    fputs(text, file);
    fclose(file);
    free(path);
}

static void records_come_back_from_the_file(void **state)
{
    struct rm_run *run = rm_run_create(*state, RM_ORIGIN_SIMULATED, NULL, NULL);
    json_t *big = json_pack("{s:i}", "gpus", 8), *small = json_pack("{s:i}", "gpus", 7);

    assert_true(rm_run_add_host(run, "a", small, NULL, NULL));
    assert_true(rm_run_add_host(run, "b", big, NULL, NULL));
    assert_true(rm_run_add_host(run, "c", big, NULL, NULL));
    add_sample(run, "fe80::1", 5e9);
    add_sample(run, "b", 0);
    rm_run_destroy(run);

    run = rm_run_load(*state, NULL);
    assert_int_equal(run->origin, RM_ORIGIN_SIMULATED);
    assert_int_equal(run->sample_count, 1);
    assert_int_equal(run->samples[0].size_bytes, 4294967297);
    assert_string_equal(run->samples[0].peers[0].host, "fe80::1");
    assert_string_equal(run->samples[0].peers[0].nic, "0000:03:00.0");
    assert_string_equal(run->failures[0].error, "port down");
    assert_true(json_equal(rm_run_usual_topology(run), big));
    assert_true(json_equal(rm_run_host(run, "a")->topology, small));
    json_decref(big);
    json_decref(small);
    rm_run_destroy(run);
}

static void a_cut_run_opens_and_goes_on(void **state)
{
    struct rm_run *run = rm_run_create(*state, RM_ORIGIN_MEASURED, NULL, NULL);

    add_sample(run, "b", 1);
    rm_run_destroy(run);
    append_text(*state, "{\"record\":\"sample\",\"pro");
    run = rm_run_reopen(*state, NULL);
    assert_true(run->cut);
    add_sample(run, "b", 2);
    rm_run_destroy(run);

    run = rm_run_load(*state, NULL);
    assert_false(run->cut);
    assert_int_equal(run->sample_count, 2);
    rm_run_destroy(run);
}

static void a_run_has_one_writer_and_is_never_overwritten(void **state)
{
    struct rm_run *run = rm_run_create(*state, RM_ORIGIN_MEASURED, NULL, NULL);
    struct rm_error again = { 0 }, second = { 0 };

    assert_null(rm_run_create(*state, RM_ORIGIN_MEASURED, NULL, &again));
    assert_contains(again.text, "never overwritten");
    assert_null(rm_run_reopen(*state, &second));
    assert_contains(second.text, "still writing");
    rm_run_destroy(run);
}

static void bad_lines_are_refused_with_their_place(void **state)
{
    static const struct {
        const char *text, *want;
    } cases[] = {
        { "{\"record\":\"run\",\"format\":\"railmap-run\",\"version\":2}\n", "version 2" },
        { "\n{\"record\":\"sample\",\"qps\":-3}\n", "test:2: \"qps\"" },
        { "{\"record\":\"sample\",\"probe\":\"x\"}\n", "\"origin\"" },
        { "{\"record\":\n{}\n", "test:1: this is not a record" },
        { "", "no sample" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_input input = unit_input(cases[i].text);
        struct rm_error err = { 0 };

        assert_null(rm_run_parse(&input, &err));
        assert_int_equal(err.status, RM_BAD_INPUT);
        assert_contains(err.text, cases[i].want);
        rm_input_clear(&input);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(records_come_back_from_the_file, unit_make_folder,
                                        unit_remove_folder),
        cmocka_unit_test_setup_teardown(a_cut_run_opens_and_goes_on, unit_make_folder,
                                        unit_remove_folder),
        cmocka_unit_test_setup_teardown(a_run_has_one_writer_and_is_never_overwritten,
                                        unit_make_folder, unit_remove_folder),
        cmocka_unit_test(bad_lines_are_refused_with_their_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
