#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void every_way_of_saving_gives_the_same_text(void **state)
{
    static const struct {
        const char *bytes;
        size_t length;
    } cases[] = {
        { BYTES("a \xc3\xa9\nb\n") },
        { BYTES("a \xc3\xa9\r\nb\r\n") },
        { BYTES("a \xc3\xa9\rb\r") },
        { BYTES("\xef\xbb\xbf"
                "a \xc3\xa9\nb\n") },
        { BYTES("a \xe9\nb\n") },
        { BYTES("a\xc2\xa0\xc3\xa9\nb\n") },
        { BYTES("\033[1;32ma\033[0m \xc3\xa9\033(B\nb\n") },
        { BYTES("\xff\xfe"
                "a\0 \0\xe9\0\r\0\n\0b\0\n\0") },
        { BYTES("\xfe\xff\0a\0 \0\xe9\0\n\0b\0\n") },
        { BYTES("\xfe\xff\0a\0 \0\xe9\0\n\0b\0") },
        { BYTES("a \xc3\xa9\nb\n\0\0\0") },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_input input;

        assert_true(rm_input_from_bytes(&input, "test", cases[i].bytes, cases[i].length, NULL));
        assert_string_equal(rm_input_line(&input), "a \xc3\xa9");
        assert_string_equal(rm_input_line(&input), "b");
        assert_null(rm_input_line(&input));
        assert_int_equal(input.line, 2);
        rm_input_clear(&input);
    }
}

static void a_last_byte_or_one_after_a_mark_changes_no_other_line(void **state)
{
    static const struct {
        const char *bytes;
        size_t length;
        const char *want;
    } cases[] = {
        { BYTES("a\ncaf\xe9"), "a\ncafé" },
        { BYTES("\xe9\xe9\n\xe9"), "éé\né" },
        { BYTES("é\nx\xc3"), "é\nxÃ" },
        { BYTES("é\rx\xc3\0\0"), "é\nxÃ" },
        { BYTES("é\né"), "é\né" },
        { BYTES("\xef\xbb\xbf\xe9\né\n"), "?\né\n" },
        { BYTES(""), "" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_input input;

        assert_true(rm_input_from_bytes(&input, "test", cases[i].bytes, cases[i].length, NULL));
        assert_string_equal(input.text, cases[i].want);
        assert_int_equal(input.length, strlen(cases[i].want));
        rm_input_clear(&input);
    }
}

static void text_that_doubles_in_size_is_converted_whole(void **state)
{
    enum { LENGTH = 100000 };
    char *bytes = memset(rm_alloc(LENGTH, 1), 0xe9, LENGTH);
    struct rm_input input;

    assert_true(rm_input_from_bytes(&input, "test", bytes, LENGTH, NULL));
    assert_int_equal(strspn(input.text, "é"), 2 * LENGTH);
    rm_input_clear(&input);
    free(bytes);
}

static void json_keeps_the_valid_characters_around_a_bad_byte(void **state)
{
    json_t *value = rm_json_string("é\xff é\xc3");

    assert_string_equal(json_string_value(value), "é? é?");
    json_decref(value);
}

static void what_is_not_text_is_refused_with_its_cause(void **state)
{
    static const struct {
        const char *bytes;
        size_t length;
        const char *want;
    } cases[] = {
        { BYTES("\x1f\x8b\x08\x01"), "gunzip" },
        { BYTES("PK\x03\x04"), "workbook" },
        { BYTES("\177ELF\0\0\1"), "not a text file" },
        { BYTES("\0\0\0"), "not a text file" },
        { BYTES("a\0b\0\n\0"), "UTF-16 with no byte-order mark: save it as UTF-8" },
        { BYTES("\xfe\xff\xdc\0\0a"), "its UTF-16 is damaged" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_error err = { 0 };
        struct rm_input input;

        assert_false(rm_input_from_bytes(&input, "test", cases[i].bytes, cases[i].length, &err));
        assert_int_equal(err.status, RM_BAD_INPUT);
        assert_contains(err.text, cases[i].want);
    }
}

static void a_file_is_read_up_to_its_limit_and_no_further(void **state)
{
    char *path = rm_format("%s/a/b/file", (char *)*state),
         *folder = rm_format("%s/a/b", (char *)*state);
    struct rm_error large = { 0 }, endless = { 0 };
    struct rm_input input;

    assert_true(rm_file_write_in(folder, "file", "12345", NULL));
    assert_true(rm_input_load(&input, path, 5, NULL));
    assert_string_equal(input.text, "12345");
    rm_input_clear(&input);
    assert_false(rm_input_load(&input, path, 4, &large));
    assert_contains(large.text, "larger than 4 B");
    assert_false(rm_input_load(&input, "/dev/zero", RM_MIB, &endless));
    assert_contains(endless.text, "larger than 1 MiB");
    free(path);
    free(folder);
}

static void launcher_prefixes_are_skipped_and_data_is_not(void **state)
{
    static const char *const cases[][2] = {
        { "[1,0]<stdout>:  8 1.5", " 8 1.5" }, { " 12: text", "text" },
        { "0: [rank3]: text", "text" },        { "[pod/a/b] text", "text" },
        { "12:30:01 text", "12:30:01 text" },  { "0000:03:00.0", "0000:03:00.0" },
        { "[a b] text", "[a b] text" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        char *line = rm_strdup(cases[i][0]);

        assert_string_equal(rm_skip_launcher_prefix(line), cases[i][1]);
        free(line);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_gives_the_same_text),
        cmocka_unit_test(a_last_byte_or_one_after_a_mark_changes_no_other_line),
        cmocka_unit_test(text_that_doubles_in_size_is_converted_whole),
        cmocka_unit_test(json_keeps_the_valid_characters_around_a_bad_byte),
        cmocka_unit_test(what_is_not_text_is_refused_with_its_cause),
        cmocka_unit_test_setup_teardown(a_file_is_read_up_to_its_limit_and_no_further,
                                        unit_make_folder, unit_remove_folder),
        cmocka_unit_test(launcher_prefixes_are_skipped_and_data_is_not),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
